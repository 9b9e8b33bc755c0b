// The producer: one thread has the engine fill the ring, job after job.
#include "ring.h"
#include "addends.h"

// What a job loads of A or B in each step: blocks of rows of A, or of columns of B. The engine is
// slow to make zeros, so it skips a block that lies wholly outside, and a small matrix's box ends
// where the matrix does. What then stays in LDS reaches only sums that are never stored.
template <int SIDE, bool ACROSS_K, int BOX_LINES, int SHARERS, int RANKS_APART>
struct Source {
  static constexpr bool ONE_BLOCK = !ACROSS_K && !BOX_LINES;
  static constexpr int BLOCK = ACROSS_K ? TILE_K : ONE_BLOCK ? SIDE : BOX_LINES;
  // Two workgroups that share it load every other block, or else half the lines of each.
  static constexpr int TURNS = SIDE / BLOCK % 2 ? 1 : SHARERS, CUTS = SHARERS / TURNS;

  const TensorMap& map;
  u32 matrix, first;
  int count;      // of the job's rows or columns that the panel has
  u32 side, end;  // of the tile, and of the panel

  DEVICE u32 lines() const {  // of a block
    const u32 whole = ONE_BLOCK ? side : BLOCK;
    return ACROSS_K ? BLOCK : CUTS > 1 ? (whole + 15) / 16 * 16 : smaller(end, whole);
  }
  DEVICE u32 bytes() const {
    return ceil_div(larger(smaller(count, SIDE), 0), BLOCK) * lines() * LINE_BYTES;
  }

  // Calls `visit(place in the stage, corner)` for each box of this workgroup's share of one step.
  template <class Visit>
  DEVICE void each_box(u32 k, Visit visit) const {
    const u32 sharer = rank() / RANKS_APART % SHARERS, line = sharer % CUTS * lines() / CUTS;
    UNROLLED (int pair = 0; pair < SIDE; pair += TURNS * BLOCK) {
      const int at = pair + sharer % TURNS * BLOCK;
      if (at < count)
        visit((at + line) * LINE_BYTES, ACROSS_K ? Corner{first + at, k + line, matrix}
                                                 : Corner{k, first + at + line, matrix});
    }
  }

  DEVICE void prefetch(u32 k) const {
    each_box(k, [&](u32, Corner at) { prefetch_box(map, at); });
  }

  DEVICE void load(u32 address, u32 k, u32 full) const {
    const u16 ranks = 1 << rank() | 1 << (rank() ^ RANKS_APART);
    each_box(k, [&](u32 place, Corner at) {
      if (SHARERS == 1)
        load_box(address + place, map, at, full);
      else
        multicast_box(address + place, map, at, full, ranks);
    });
  }
};

struct Sources {
  Source<TILE_M, A_ACROSS_K, WGMMA_M, CLUSTER_N, CLUSTER_M> a;
  Source<TILE_N, B_ACROSS_K, B_BOX_LINES, CLUSTER_M, 1> b;
};

DEVICE Sources sources_of(const Arguments& args, const Maps& maps, const Job& job) {
  const u32 m = args.panel.row + args.panel.rows, n = args.panel.column + args.panel.columns;
  const u32 of_a = matrix_coordinate(args, args.a_strides, job.matrix, IN_BITS);
  const u32 of_b = matrix_coordinate(args, args.b_strides, job.matrix, IN_BITS);
  return {{maps.a, SWAPS ? of_b : of_a, job.row, job.rows, TILE_M, SWAPS ? n : m},
          {maps.b, SWAPS ? of_a : of_b, job.column, job.columns, tile_width(args), SWAPS ? m : n}};
}

// For as long as the kernel before this one runs, a consumer brings the first steps as far as L2.
DEVICE void prefetch_factors(const Arguments& args, const Maps& maps, const Job& job) {
  if (HAS_OFFSETS) return;  // its job is known only afterwards
  const auto [a, b] = sources_of(args, maps, job);
  const u32 end = job.k + smaller<u32>(job_steps(args, job), smaller(STAGES, 4)) * TILE_K;
  ROLLED (u32 k = job.k; k < end && !has_ended(start_barrier(), 0); k += TILE_K)
    a.prefetch(k), b.prefetch(k);
}

DEVICE void load_factors(const Arguments& args, const Maps& maps, const Job& job, Slot slot,
                         bool is_first) {
  const auto [a, b] = sources_of(args, maps, job);
  const u32 end = job.k + job_steps(args, job) * TILE_K, bytes = a.bytes() + b.bytes();
  if (is_first) follow_previous_kernel(), barrier_arrive(start_barrier(), rank());
  ROLLED (u32 k = job.k; k < end; k += TILE_K, slot.advance()) {
    slot.await_empty();
    barrier_expect(slot.full(), bytes);
    a.load(slot.a(), k, slot.full());
    b.load(slot.b(), k, slot.full());
  }
#if C_IN_RING
  if (!hands_over(job)) prefetch_c(args, job, maps.c);  // it is a whole ring ahead of the sums
#endif
}

// The wave's other lanes count along, and help to wait for flags.
DEVICE void produce(const Arguments& args, const Maps& maps, OwnJobs jobs, Job job, Slot slot) {
  if (HAS_OFFSETS && !jobs.remain()) return;
  while (true) {
    if (is_elected()) load_factors(args, maps, job, slot, jobs.is_first());
    wave_barrier();
    slot.skip(job_steps(args, job));
    if (hands_over(job)) return;
    if (FILLS && __builtin_expect(job.slice, 0)) {
      await_slices(args, job);
      if (is_elected()) load_slices(args, job, slot);
      wave_barrier();
      slot.skip(steps_of_slices(args, job));
    }
#if C_IN_RING
    if (is_elected()) load_c(args, job, maps.c, slot);
    wave_barrier();
    slot.skip(C_STEPS);
#endif
    if (jobs.advance(), !jobs.remain()) return;
    job = jobs.current();
  }
}
