// What a job adds to its product: the sums of its tile's other slices, and then C. Both follow A
// and B through the ring, so the engine fetches them early and they take no registers.
#include "../shared/output.h"
#include "ring.h"

// A workgroup that hands its sums over leaves them in its own part of the workspace, after a flag.
// Its one reader lowers the flag again. So the workspace needs no clearing: RAISED is two f32
// NaNs that no arithmetic makes, and other stale bytes would have to match all its 64 bits.
constexpr u64 RAISED = 0x7fa5c3e17f96d2b4;
constexpr int COLUMN_BYTES = TILE_M * sizeof(Sum);
constexpr int COLUMNS_A_STAGE = STAGE_BYTES / COLUMN_BYTES / 8 * 8;

struct alignas(16) FourSums {
  Sum at[4];
};

DEVICE char* handed_by(const Arguments& args, u32 workgroup) {
  return args.workspace + workgroup * (u64)(LINE_BYTES + tile_width(args) * COLUMN_BYTES);
}

// Of each 8 columns, where this lane's four sums lie.
DEVICE u32 place_of_four(const WaveSums& sums, int block) {
  return ((sums.block(block) * 4 + sums.wave % 4) * WAVE_SIZE + lane_id()) * sizeof(FourSums);
}

DEVICE void hand_over(const Arguments& args, const WaveSums& sums) {
  char* const own = handed_by(args, workgroup_id());
  UNROLLED (int left = 0; left < TILE_N; left += 8) {
    if (left >= LEAST_N && left >= tile_width(args)) break;
    UNROLLED (int block = 0; block < BLOCKS; block++) {
      const Sum* four = sums.of[block] + left / 2;
      char* const to = own + LINE_BYTES + left * COLUMN_BYTES + place_of_four(sums, block);
      *(FourSums*)to = {four[0], four[1], four[2], four[3]};
    }
  }
  meet_at<TEAM_WAVES>(SUMS_BARRIER);
  if (sums.wave % TEAM_WAVES == 0 && lane_id() == 0) write_flag((u64*)own, RAISED);
}

// It waits only for workgroups that started before this one, and that wait for nobody.
DEVICE void await_slices(const Arguments& args, const Job& job) {
  ROLLED (u32 slice = lane_id(); slice < job.slice; slice += WAVE_SIZE) {
    u64* const flag = (u64*)handed_by(args, workgroup_id() - (job.slice - slice) * CLUSTER);
    while (read_flag(flag) != RAISED) {
    }
    *flag = 0;
  }
  wave_barrier();
  show_memory_to_engine();
}

DEVICE void load_slices(const Arguments& args, const Job& job, Slot slot) {
  const u32 first = workgroup_id() - job.slice * CLUSTER, width = tile_width(args);
  ROLLED (u32 slice = 0; slice < job.slice; slice++) {
    const char* const from = handed_by(args, first + slice * CLUSTER) + LINE_BYTES;
    ROLLED (u32 left = 0; left < width; left += COLUMNS_A_STAGE, slot.advance()) {
      const u32 bytes = smaller<u32>(width - left, COLUMNS_A_STAGE) * COLUMN_BYTES;
      slot.await_empty();
      barrier_expect(slot.full(), bytes);
      load_bytes(slot.a(), from + left * COLUMN_BYTES, bytes, slot.full());
    }
  }
}

DEVICE u32 steps_of_slices(const Arguments& args, const Job& job) {
  return job.slice * ((tile_width(args) + COLUMNS_A_STAGE - 1) / COLUMNS_A_STAGE);
}

// In a fixed order, so a result repeats bit for bit.
DEVICE void add_slices(const Arguments& args, const Job& job, Slot& slot, WaveSums& sums) {
  ROLLED (u32 slice = 0; slice < job.slice; slice++) {
    UNROLLED (int first = 0; first < TILE_N; first += COLUMNS_A_STAGE) {
      if (first >= LEAST_N && first >= tile_width(args)) break;
      slot.await_full();
      UNROLLED (int left = first; left < smaller(first + COLUMNS_A_STAGE, TILE_N); left += 8) {
        if (left >= LEAST_N && left >= tile_width(args)) break;
        UNROLLED (int block = 0; block < BLOCKS; block++) {
          const u32 from = slot.a() + (left - first) * COLUMN_BYTES + place_of_four(sums, block);
          const FourSums four = *(FourSums*)pointer_to(from);
          UNROLLED (int i = 0; i < 4; i++) sums.of[block][left / 2 + i] += four.at[i];
        }
      }
      slot.release_after_reads();
      slot.advance();
    }
  }
}

// A stage holds a few chunks' columns of C, for all the tile's rows.
constexpr bool C_TURNED = IS_TRANSPOSED(C_ORDER) != SWAPS;
constexpr int C_LINE = LINE_BYTES / OUT_BYTES;  // elements
constexpr int C_COLUMNS = STAGE_BYTES / A_BYTES * C_LINE;
constexpr int C_STEPS = C_IN_RING ? ceil_div(TILE_N, C_COLUMNS) : 0;

#if C_IN_RING
// Calls `visit(place in the stage, corner)` for each box of one step that holds any of the job's C.
template <class Visit>
DEVICE void each_box_of_c(const Arguments& args, const Job& job, int step, Visit visit) {
  const u32 matrix = matrix_coordinate(args, args.c_strides, job.matrix, OUT_BITS);
  const int first = step * C_COLUMNS;
  ROLLED (int left = first; left < smaller(first + C_COLUMNS, job.columns); left += C_LINE)
    ROLLED (int top = 0; top < smaller(TILE_M, job.rows); top += C_TURNED ? C_LINE : WGMMA_M) {
      const u32 row = job.row + top, column = job.column + left;
      visit((left - first) / C_LINE * A_BYTES + top * LINE_BYTES,
            C_TURNED ? Corner{row, column * !C_REPEATS, matrix}
                     : Corner{column, row * !C_REPEATS, matrix});
    }
}

DEVICE void prefetch_c(const Arguments& args, const Job& job, const TensorMap& map) {
  ROLLED (int step = 0; step < C_STEPS; step++)
    each_box_of_c(args, job, step, [&](u32, Corner at) { prefetch_box(map, at); });
}

DEVICE void load_c(const Arguments& args, const Job& job, const TensorMap& map, Slot slot) {
  constexpr int BOX_BYTES = (C_REPEATS ? 1 : C_TURNED ? C_LINE : WGMMA_M) * LINE_BYTES;
  ROLLED (int step = 0; step < C_STEPS; step++, slot.advance()) {
    slot.await_empty();
    u32 bytes = 0;
    each_box_of_c(args, job, step, [&](u32, Corner) { bytes += BOX_BYTES; });
    barrier_expect(slot.full(), bytes);
    each_box_of_c(args, job, step,
                  [&](u32 place, Corner at) { load_box(slot.a() + place, map, at, slot.full()); });
  }
}

// The 8 elements of C that go with the lane's sums of 16 columns, from `left` of a chunk on.
DEVICE void read_c(Sum (&c)[8], u32 chunk, u32 top, int left) {
  const auto at = [&](int row, int column) {
    return pointer_to(chunk +
                      place_in_chunk<OUT_BYTES, C_TURNED, C_REPEATS>(top + row, left + column));
  };
  Pack<16, 8> codes;
  if constexpr (OUT_BITS == 16)
    load_matrices<C_TURNED>(codes.word, at(square_row<C_TURNED>(), square_column<C_TURNED>()));
  UNROLLED (int i = 0; i < 8; i++) {
    const char* const from = at(row_of_sum(i), first_column() + columns_past(i));
    c[i] = decode<OUT_TYPE>(OUT_BITS == 16 ? codes.get(i) : load_element<OUT_BITS>(from, 0));
  }
}

// Applies alpha and beta. What the engine did not load reaches only sums that are never stored.
DEVICE void add_c(const Arguments& args, const Job& job, Slot slot, WaveSums& sums) {
  UNROLLED (int first = 0; first < TILE_N; first += C_COLUMNS) {
    slot.await_full();
    UNROLLED (int left = first; left < smaller(first + C_COLUMNS, TILE_N); left += 16) {
      if (left >= LEAST_N && left >= job.columns) break;
      UNROLLED (int block = 0; block < BLOCKS; block++) {
        const u32 chunk = (left - first) / C_LINE * A_BYTES + sums.block(block) * BLOCK_BYTES;
        Sum c[8], *const own = sums.of[block] + left / 2;
        read_c(c, slot.a() + chunk, sums.top_in_block(), left % C_LINE);
        UNROLLED (int i = 0; i < 8; i++)
          own[i] = Output::plus(Output::times(args.alpha, own[i]), Output::times(args.beta, c[i]));
      }
    }
    slot.release_after_reads();
    slot.advance();
  }
}
#endif
