// Scales come straight from memory, since a lane needs few and LDS is full. The lanes that need the
// same ones each load a part, long before its use, and pass it round.
#include "../shared/output.h"
#include "ring.h"

constexpr u32 SPAN = HAS_BLOCK_SCALES ? 4 : 1;  // steps whose scales are loaded at once

// What a lane multiplies one step's sums of one block by. A has a scale for each of its rows, and
// B one for each PIECE of its columns.
template <int N>
struct Factors {
  static constexpr int PIECE = SWAPS ? WGMMA_M : WIDTH_STEP || N % 64 ? 32 : N % 128 ? 64 : 128;
  static constexpr int OF_A = SWAPS ? N / 4 : 2, OF_B = SWAPS ? 1 : ceil_div(N, PIECE);
  float at[OF_A][OF_B];

  DEVICE float of_sum(int i) const {
    return SWAPS ? at[i / 4 * 2 + i % 2][0] : at[i / 2 % 2][columns_past(i) / PIECE];
  }
};

// The block scales of a SPAN of steps, each one block deep, and those of the next span on their
// way. A lane holds one step of them: of one in each 8 rows of A, and of one piece of B.
template <int N, int USED>
struct BlockScales {
  static constexpr int PIECE = Factors<N>::PIECE;
  static constexpr int OF_B = SWAPS ? N / 8 : 2 * USED;  // its place, after all of A's
  static constexpr int PIECES = SWAPS ? USED : Factors<N>::OF_B;
  static constexpr bool IS_JOINED = PIECES == 1;  // then A's are held with B's in them
  const Arguments& args;
  const char* starts[OF_B + 1];
  float held[OF_B + 1] = {}, next[OF_B + 1];
  u32 k;  // of the lane's next

  static DEVICE u32 own_line() { return lane_id() / SPAN; }
  static DEVICE bool has(int place) { return SCALE_DEPTH_OF(place == OF_B); }

  DEVICE BlockScales(const Arguments& args, const Job& job, const WaveSums& sums)
      : args(args), k(job.k + lane_id() % SPAN * TILE_K) {
    UNROLLED (int i = 0; i < OF_B; i++) {
      const u32 top = job.row + sums.block(i / 2) * WGMMA_M + sums.top_in_block() + i % 2 * 8;
      const u32 row = (SWAPS ? job.column + i * 8 : top) + own_line();
      if (has(i)) starts[i] = kept(scale_address(&args, false, job.matrix, row, 0));
    }
    const u32 piece = IS_JOINED ? 0 : own_line();
    const u32 column = SWAPS ? job.row + sums.block(piece) * PIECE : job.column + piece * PIECE;
    if (has(OF_B)) starts[OF_B] = kept(scale_address(&args, true, job.matrix, column, 0));
    load();
  }

  DEVICE void load() {
    const u32 block = smaller<u32>(k, args.k - 1) / TILE_K;
    UNROLLED (int i = 0; i <= OF_B; i++) {
      next[i] = 1;
      if (!has(i)) continue;
      const Strides* strides = scale_strides(&args, i == OF_B);
      const i64 bytes = block * (i == OF_B ? strides->row : strides->column) * sizeof(float);
      next[i] = *(const float*)(starts[i] + bytes);
    }
    k += SPAN * TILE_K;
  }

  // It makes no mere copies, since ptxas would put those after the loads, and wait for them there.
  DEVICE void advance() {
    UNROLLED (int i = 0; i <= OF_B; i++)
      held[i] = IS_JOINED ? next[i] * next[OF_B] : next[i] + 0.0f;
    load();
  }

  DEVICE float at(int place, u32 step, u32 line) const {
    return HAS_BLOCK_SCALES ? from_lane(held[place], line * SPAN + step) : 1;
  }

  DEVICE void give(Factors<N> (&factors)[USED], u32 step) const {
    constexpr int OF_A = Factors<N>::OF_A, COUNT = SWAPS ? OF_A : OF_A * USED;
    float a[COUNT];
    UNROLLED (int i = 0; i < COUNT; i++)
      a[i] = SWAPS ? at(i / 2, step, first_column() + i % 2) : at(i, step, own_line());
    UNROLLED (int piece = 0; piece < PIECES; piece++) {
      const float b = IS_JOINED ? 1 : at(OF_B, step, piece);
      UNROLLED (int i = 0; i < COUNT; i++)
        factors[SWAPS ? piece : i / OF_A].at[i % OF_A][SWAPS ? 0 : piece] = a[i] * b;
    }
  }
};

// A job's outer scales: those of the lane's own rows, and of one in each 32 columns.
struct OuterScales {
  static constexpr bool APPLY = HAS_OUTER_SCALES && !SPLIT_K;  // or else `sum_slices` has them
  float of_row[BLOCKS][2], of_column[ceil_div(TILE_N, WAVE_SIZE)];

  DEVICE OuterScales(const Arguments& args, const Job& job, const WaveSums& sums) {
    if (!APPLY) return;
    UNROLLED (int i = 0; i < 2 * BLOCKS; i++) {
      const u32 top = job.row + sums.block(i / 2) * WGMMA_M + sums.top_in_block();
      of_row[i / 2][i % 2] = outer_scale(&args, SWAPS, job.matrix, top + row_of_sum(i % 2 * 2));
    }
    UNROLLED (int left = 0; left < TILE_N; left += WAVE_SIZE)
      of_column[left / WAVE_SIZE] =
          outer_scale(&args, !SWAPS, job.matrix, job.column + left + lane_id());
  }

  DEVICE void apply(const Job& job, WaveSums& sums) const {
    constexpr bool VARY = SCALE_SIDE_OF(!SWAPS) && !SCALE_DEPTH_OF(!SWAPS);
    UNROLLED (int left = 0; left < TILE_N * APPLY; left += 8) {
      if (left >= LEAST_N && left % 16 == 0 && left >= job.columns) break;
      UNROLLED (int next = 0; next < 2; next++) {
        float scale = of_column[left / WAVE_SIZE];
        if (VARY) scale = from_lane(scale, left + first_column() + next);
        UNROLLED (int i = 0; i < 2 * BLOCKS; i++) {
          Sum& sum = sums.of[i / 2][left / 2 + i % 2 * 2 + next];
          sum = Output::scaled(sum, of_row[i / 2][i % 2] * scale);
        }
      }
    }
  }
};
