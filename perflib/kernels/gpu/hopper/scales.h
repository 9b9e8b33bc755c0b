// Scales come straight from memory, since a lane needs few and LDS is full. The lanes that need the
// same ones each load a part, long before its use, and pass it round.
#include "../shared/output.h"
#include "ring.h"

// The producer, which runs ahead, brings the first of a job's scales as far as L2.
template <bool of_rows>
DEVICE void prefetch_scales(const Arguments& args, const Job& job) {
  constexpr bool is_b = of_rows == SWAPS;
  constexpr u32 SIDE = SCALE_SIDE_OF(is_b);
  if constexpr (SCALE_DEPTH_OF(is_b) > 0) {
    const int count = of_rows ? smaller(job.rows, TILE_M) : job.columns;
    const u32 first = of_rows ? job.row : job.column;
    ROLLED (int side = lane_id() * SIDE; side < count; side += WAVE_SIZE * SIDE)
      prefetch_to_l2(scale_address(&args, is_b, job.matrix, first + side, job.k));
  }
}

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

// The block scales of a SPAN of steps, each one block deep. Lanes with the same rows of A hold one
// step each. Those with the same step hold one piece of B each.
template <int N, int USED>
struct BlockScales {
  static constexpr int SPAN = SWAPS ? 8 : 4, OF_A = Factors<N>::OF_A, PIECE = Factors<N>::PIECE;
  float of_a[SWAPS ? 1 : USED][OF_A], of_b;

  static DEVICE u32 own_step() { return SWAPS ? lane_id() / 4 : lane_id() % 4; }
  static DEVICE u32 own_piece() { return SWAPS ? lane_id() % 4 : lane_id() / 4; }
  static DEVICE float from(bool is_b, float held, u32 step, u32 piece) {
    if (!SCALE_DEPTH_OF(is_b)) return 1;
    return from_lane(held, SWAPS ? step % SPAN * 4 + piece : piece * 4 + step % SPAN);
  }

  DEVICE void load(const Arguments& args, const Job& job, const WaveSums& sums, u32 first_step) {
    const u32 k = job.k + (first_step + own_step()) * TILE_K;
    UNROLLED (int i = 0; i < (SWAPS ? 1 : USED) * OF_A; i++) {
      const u32 top = job.row + sums.block(i / OF_A) * WGMMA_M + sums.top_in_block();
      const u32 row = SWAPS ? job.column + first_column() + columns_past(i / 2 * 4 + i % 2)
                            : top + row_of_sum(i % 2 * 2);
      of_a[i / OF_A][i % OF_A] = block_scale(&args, false, job.matrix, row, k);
    }
    const u32 column =
        SWAPS ? job.row + sums.block(own_piece()) * PIECE : job.column + own_piece() * PIECE;
    of_b = block_scale(&args, true, job.matrix, column, k);
  }

  // The sums are no mere copies. Those, ptxas would make after the next loads, and wait for them.
  DEVICE void take(const BlockScales& next) {
    UNROLLED (int i = 0; i < (SWAPS ? 1 : USED) * OF_A; i++)
      of_a[i / OF_A][i % OF_A] = next.of_a[i / OF_A][i % OF_A] + 0.0f;
    of_b = next.of_b + 0.0f;
  }

  DEVICE Factors<N> factors(u32 step, int block) const {
    Factors<N> each;
    float a[OF_A];
    UNROLLED (int i = 0; i < OF_A; i++)
      a[i] = from(false, of_a[SWAPS ? 0 : block][i], step, own_piece());
    UNROLLED (int piece = 0; piece < each.OF_B; piece++) {
      const float b = from(true, of_b, step, SWAPS ? block : piece);
      UNROLLED (int i = 0; i < OF_A; i++) each.at[i][piece] = a[i] * b;
    }
    return each;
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
