// From a wave's sums to memory, 16 rows at a time. They pass through an outlet in LDS that is the
// wave's alone, so no wave waits for another. There are three ways on from there:
// - BOXES: in chunks one line wide, which the engine stores while the wave goes on. Where D's lines
//   run down the tile's columns, a warpgroup pools its outlets, so that it stores whole lines.
// - ELEMENTS: the same chunks, which the wave stores itself. It suits any layout.
// - WHOLE_ROWS: all at once, each row one bulk copy. That takes more LDS, but it cuts the fewest
//   cache lines in two, and D's rows may start anywhere.
#include "../shared/output.h"
#include "ring.h"

enum Way { BOXES, ELEMENTS, WHOLE_ROWS };

constexpr bool D_TURNED = (!SPLIT_K && IS_TRANSPOSED(D_ORDER)) != SWAPS;
constexpr int STAGED_BYTES = SPLIT_K || WAY == ELEMENTS ? sizeof(Sum) : OUT_BYTES;  // an element
constexpr int CHUNK_COLUMNS = LINE_BYTES / STAGED_BYTES;
constexpr int CHUNK_BYTES = STRIP_ROWS * LINE_BYTES;
constexpr int ROW_BYTES = PADDED_N * STAGED_BYTES;

// One wave's part of a job's tile: 16 rows from row `top` on.
struct Strip {
  const Arguments& args;
  const Job& job;
  int top;
  Sum (&sums)[LANE_SUMS];
};

// A C that the engine cannot load is brought as far as L2 while the product runs, since `finish`
// has few loads in flight.
DEVICE void prefetch_loose_c(const Arguments& args, const Job& job, u32 wave) {
#if HAS_C && !C_IN_RING && !SPLIT_K && !SWAPS && C_ORDER == ROWS
  constexpr int LINES = ceil_div(TILE_N * OUT_BYTES, LINE_BYTES);
  const char* const c = Output(args, job.matrix).c;
  ROLLED (int line = wave * WAVE_SIZE + lane_id(); line < TILE_M * LINES;
          line += TEAM_WAVES * WAVE_SIZE) {
    const int row = line / LINES, column = line % LINES * LINE_BYTES / OUT_BYTES;
    const i64 offset = (job.row + row) * args.c_strides.row + job.column + column;
    if (row < job.rows && column < job.columns) prefetch_to_l2(c + offset * OUT_BYTES);
  }
#endif
}

// Applies alpha and beta to the sums of `count` columns, unless `add_c` has.
DEVICE void finish(const Strip& strip, int left, int count) {
  if (SPLIT_K || C_IN_RING || !(HAS_ALPHA || HAS_C)) return;
  const Job& job = strip.job;
  const Output output(strip.args, job.matrix);
  UNROLLED (int i = left / 2; i < smaller(left + count, TILE_N) / 2; i++) {
    const int past_top = strip.top + row_of_sum(i);
    const bool inside = columns_past(i) < (past_top < job.rows ? job.columns - first_column() : 0);
    const int further = C_ORDER == (SWAPS ? COLUMNS : ROWS) ? columns_past(i) : 0;  // a constant
    const u32 row = job.row + past_top;
    const u32 column = job.column + first_column() + (columns_past(i) - further);
    strip.sums[i] = output.finish_scaled(strip.sums[i], SWAPS ? column : row, SWAPS ? row : column,
                                         inside, further);
  }
}

// Writes the sums of `count` columns to LDS, so far as the tile has them. `place(row, column)`
// keeps 16 bytes together, along a row or, if TURNED, down a column.
template <bool TURNED = false, class Place>
DEVICE void stage(const Strip& strip, int left, int count, Place place) {
  constexpr int AT_ONCE = STAGED_BYTES == 2 ? 16 : 8;
  UNROLLED (int column = left; column < smaller(left + count, TILE_N); column += AT_ONCE) {
    if (column >= LEAST_N && column >= tile_width(strip.args)) break;
    if constexpr (STAGED_BYTES == 2) {
      store_matrices<TURNED>(place(square_row<TURNED>(), column + square_column<TURNED>()),
                             encode<OUT_TYPE, 8>(strip.sums + column / 2).word);
    } else {
      UNROLLED (int i = column / 2; i < column / 2 + 4; i += TURNED ? 1 : 2)
        encode<F32, TURNED ? 1 : 2>(strip.sums + i)
            .store(pointer_to(place(row_of_sum(i), first_column() + columns_past(i))));
    }
  }
}

// Where a place in a job's tile lies in the tensor that the engine stores to: D, or split-K's
// workspace.
DEVICE Corner corner_of(const Arguments& args, const Job& job, u32 row, u32 column) {
  u32 matrix = matrix_coordinate(args, args.d_strides, job.matrix, OUT_BITS);
  row += job.row, column += job.column;
  if (SPLIT_K) {
    matrix = job.slice * (u32)args.batch + job.matrix;
    row -= SWAPS ? args.panel.column : args.panel.row;
    column -= SWAPS ? args.panel.row : args.panel.column;
  }
  return D_TURNED ? Corner{row, column, matrix} : Corner{column, row, matrix};
}

// Reads a chunk back so that neighbouring lanes store neighbours in memory.
DEVICE void store_elements(const Strip& strip, u32 buffer, int left) {
  const Job& job = strip.job;
  const Output output(strip.args, job.matrix);
  PARTLY_UNROLLED (u32 i = 0; i < STRIP_ROWS * CHUNK_COLUMNS / WAVE_SIZE; i++) {
    const u32 element = i * WAVE_SIZE + lane_id();
    const int row = D_TURNED ? element % STRIP_ROWS : element / CHUNK_COLUMNS;
    const int column = D_TURNED ? element / STRIP_ROWS : element % CHUNK_COLUMNS;
    const Sum sum = *(Sum*)pointer_to(buffer + swizzled(row, column * STAGED_BYTES));
    const u32 down = job.row + strip.top + row, across = job.column + left + column;
    if (strip.top + row < job.rows && left + column < job.columns)
      output.store<1>(&sum, SWAPS ? across : down, SWAPS ? down : across);
  }
}

// The engine clips a box only where D ends. So where a group ends within one, the lanes store it.
// Its corner lies at `top` and `left` of the tile, in D's terms.
DEVICE void store_short_box(const Strip& strip, u32 buffer, int top, int left) {
  const Job job = SWAPS ? exchanged(strip.job) : strip.job;
  const Output output(strip.args, job.matrix);
  const int byte = lane_id() % 8 * 16;
  if (left * OUT_BYTES + byte >= job.columns * OUT_BYTES) return;
  ROLLED (int row = lane_id() / 8; top + row < job.rows; row += WAVE_SIZE / 8)
    Chunk::load(pointer_to(buffer + swizzled(row, byte)))
        .store(output.address(job.row + top + row, job.column + left) + byte);
}

// `chunks` counts all that the wave has stored, so that it takes its buffers in turn. The box at a
// tile's end may be narrower than a line, and its rows then lie close together with no swizzle.
DEVICE void store_chunks(const Strip& strip, const Maps& maps, u32 outlet, u32& chunks) {
  const Corner corner = corner_of(strip.args, strip.job, strip.top, 0);
  UNROLLED (int left = 0; left < TILE_N; left += CHUNK_COLUMNS) {
    if (left >= strip.job.columns) break;
    const u32 buffer = outlet + chunks++ % larger(BUFFERS, 1) * CHUNK_BYTES;
    const int rest = tile_width(strip.args) - left;
    const bool is_end = HAS_D_END && left + CHUNK_COLUMNS > LEAST_N && rest < CHUNK_COLUMNS;
    finish(strip, left, CHUNK_COLUMNS);
    if (WAY == BOXES) wait_for_stores<larger(BUFFERS, 1) - 1>();
    wave_barrier();
    stage(strip, left, CHUNK_COLUMNS, [&](int row, int column) {
      if (!is_end) return buffer + swizzled(row, (column - left) * STAGED_BYTES);
      const bool is_spare = column - left >= rest;  // half of a `store_matrices`
      return buffer + (is_spare ? CHUNK_BYTES - 16 * (row + 1)
                                : (row * rest + column - left) * STAGED_BYTES);
    });
    if (WAY == BOXES) show_to_engine();
    wave_barrier();
    const bool is_short = HAS_OFFSETS && strip.top + STRIP_ROWS > strip.job.rows;
    if (WAY == BOXES && is_short) store_short_box(strip, buffer, strip.top, left), wave_barrier();
    if (WAY == ELEMENTS) {
      store_elements(strip, buffer, left);
    } else if (is_elected()) {
      const Corner at = {corner.inner + left, corner.outer, corner.matrix};
      if (!is_short) store_box(buffer, is_end ? maps.d_end : maps.d, at);
      commit_stores();
    }
  }
}

// A warpgroup fills a turned chunk together, and each wave has 16 of its lines stored, or the 8
// that end a tile.
DEVICE void store_turned(const Strip& strip, const Maps& maps, u32 wave, u32& chunks) {
  constexpr int BOXES_ACROSS = CHUNK_COLUMNS / STRIP_ROWS;
  const int top_in_block = wave % 4 * STRIP_ROWS;
  const int box_top = strip.top - top_in_block + wave % 4 / BOXES_ACROSS * CHUNK_COLUMNS;
  const int box_left = wave % 4 % BOXES_ACROSS * STRIP_ROWS;
  const Corner corner = corner_of(strip.args, strip.job, box_top, box_left);
  const u32 pool = outlets() + wave / 4 * 4 * OUTLET_BYTES, number = WARPGROUP_BARRIERS + wave / 4;
  UNROLLED (int left = 0; left < TILE_N; left += CHUNK_COLUMNS) {
    if (left >= strip.job.columns) break;
    const u32 buffer = pool + chunks++ % larger(BUFFERS, 1) * BLOCK_BYTES;
    finish(strip, left, CHUNK_COLUMNS);
    wait_for_stores<larger(BUFFERS, 1) - 1>();
    meet_at<4>(number);
    stage<true>(strip, left, CHUNK_COLUMNS, [&](int row, int column) {
      return buffer + place_in_chunk<STAGED_BYTES, true>(top_in_block + row, column - left);
    });
    show_to_engine();
    meet_at<4>(number);
    const u32 own = buffer + wave % 4 * CHUNK_BYTES;
    const bool is_short = HAS_OFFSETS && left + box_left + STRIP_ROWS > strip.job.columns;
    if (is_short) store_short_box(strip, own, left + box_left, box_top), wave_barrier();
    if (is_elected()) {
      const bool is_end = HAS_D_END && left + box_left + STRIP_ROWS > tile_width(strip.args);
      if (box_top < strip.job.rows && left + box_left < strip.job.columns && !is_short)
        store_box(own, is_end ? maps.d_end : maps.d,
                  {corner.inner, corner.outer + left, corner.matrix});
      commit_stores();
    }
  }
}

// Runs of bytes that lie in LDS as far past a 16-byte boundary as they do in memory.
struct Runs {
  char* to;
  i64 step;
  u32 from, pitch;
  int count, bytes;

  // The part of a run that is made of whole, aligned pieces of 16 bytes.
  DEVICE int begin(int run) const { return smaller<int>(-(from + run * pitch) % 16, bytes); }
  DEVICE int end(int run) const { return begin(run) + (bytes - begin(run)) / 16 * 16; }
};

// The engine copies the middle of each run, and the lanes its ragged ends.
DEVICE void store_runs(const Runs& runs) {
  if (is_elected()) {
    ROLLED (int run = 0; run < runs.count; run++) {
      const int begin = D_WHOLE ? 0 : runs.begin(run), end = D_WHOLE ? runs.bytes : runs.end(run);
      if (end > begin)
        store_bytes(runs.from + run * runs.pitch + begin, runs.to + run * runs.step + begin,
                    end - begin);
    }
    commit_stores();
  }
  if (D_WHOLE) return;
  ROLLED (int slot = lane_id() * OUT_BYTES; slot < 32 * runs.count; slot += WAVE_SIZE * OUT_BYTES) {
    const int run = slot / 32, byte = slot % 16 + (slot & 16 ? runs.end(run) : 0);
    if (byte < (slot & 16 ? runs.bytes : runs.begin(run)))
      Pack<OUT_BITS, 1>::load(pointer_to(runs.from + run * runs.pitch + byte))
          .store(runs.to + run * runs.step + byte);
  }
}

// Aligned rows are padded in LDS, so that a column reaches all banks. Unaligned ones that join up
// in memory, as when the tile spans the matrix, leave as one run, with only two ragged ends.
DEVICE void store_rows(const Strip& strip, u32 outlet) {
  const Job& job = strip.job;
  char* const to = Output(strip.args, job.matrix).address(job.row + strip.top, job.column);
  const i64 step = strip.args.d_strides.row * OUT_BYTES;
  const int rows = smaller(job.rows - strip.top, STRIP_ROWS);
  const int bytes = job.columns * OUT_BYTES;
  const bool joined = !D_WHOLE && step == bytes;
  const u32 from = outlet + (D_WHOLE ? 0 : (u32)(u64)to % 16);
  const u32 pitch = joined ? bytes : ROW_BYTES + (D_WHOLE ? 16 : (u32)step % 16);
  wait_for_stores<0>();
  wave_barrier();
  UNROLLED (int left = 0; left < TILE_N; left += 32) {
    if (left >= job.columns) break;
    finish(strip, left, 32);
    if constexpr (D_WHOLE) {
      stage(strip, left, 32,
            [&](int row, int column) { return from + row * pitch + column * OUT_BYTES; });
    } else {
      UNROLLED (int i = left / 2; i < smaller(left + 32, TILE_N) / 2; i++) {
        char* const row = pointer_to(from + row_of_sum(i) * pitch + first_column() * OUT_BYTES);
        if (columns_past(i) < job.columns - first_column())
          encode<OUT_TYPE, 1>(strip.sums + i).store(row + columns_past(i) * OUT_BYTES);
      }
    }
  }
  show_to_engine();
  wave_barrier();
  store_runs({to, step, from, pitch, joined ? 1 : rows, joined ? rows * bytes : bytes});
}

DEVICE void store(const Arguments& args, const Job& job, const Maps& maps, WaveSums& sums,
                  u32& chunks) {
  constexpr bool IS_POOLED = WAY == BOXES && D_TURNED;
  const u32 outlet = outlets() + sums.wave * OUTLET_BYTES;
  UNROLLED (int block = 0; block < BLOCKS; block++) {
    const int block_top = sums.block(block) * WGMMA_M, top = block_top + sums.top_in_block();
    if ((IS_POOLED ? block_top : top) >= job.rows || job.columns <= 0) break;
    const Strip strip = {args, job, top, sums.of[block]};
    if constexpr (WAY == WHOLE_ROWS)
      store_rows(strip, outlet);
    else if constexpr (IS_POOLED)
      store_turned(strip, maps, sums.wave, chunks);
    else
      store_chunks(strip, maps, outlet, chunks);
  }
}
