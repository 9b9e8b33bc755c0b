// What the producer and the consumers agree on: the workgroup's jobs, and the ring of STAGES in LDS
// that their operands pass through. Each stage has two barriers: `full` counts its bytes in, and
// `empty` counts its readers out.
#include "../shared/jobs.h"
#include "engine.h"
#include "group_jobs.h"
#include "layout.h"

constexpr int TILE_K = 8 * LINE_BYTES / IN_BITS;
constexpr int BLOCKS = INNER_M / WGMMA_M;  // of rows, in one warpgroup
constexpr int TEAM_WAVES = 4 * TILE_M / INNER_M;
constexpr int CONSUMER_WAVES = TEAMS * TEAM_WAVES;

constexpr int A_BYTES = TILE_M * LINE_BYTES;
constexpr int STAGE_BYTES = A_BYTES + PADDED_N * LINE_BYTES;

// The numbered barriers: one for each team, then each warpgroup's, then one for a team's sums.
constexpr int TURN_BARRIERS = 1, WARPGROUP_BARRIERS = 3, SUMS_BARRIER = 7;

// LDS holds the ring, then the consumers' outlets, then the barriers. One more comes last: it opens
// when the kernel before this one has ended.
DEVICE u32 outlets() { return lds_start() + STAGES * STAGE_BYTES; }
constexpr int BARRIERS_PAST = STAGES * STAGE_BYTES + CONSUMER_WAVES * OUTLET_BYTES;
DEVICE u32 start_barrier() { return lds_start() + BARRIERS_PAST + 2 * STAGES * 8; }

// The engine's maps of the operands. Those that a build has no use for are not passed.
struct Maps {
  const TensorMap &a, &b, &d;
  const TensorMap& d_end;  // with a smaller box, for the end of a tile that is no whole chunk
  const TensorMap& c;
};

// The third axis of an operand advances by 16 bytes, so that it reaches a matrix under any
// broadcast.
DEVICE u32 matrix_coordinate(const Arguments& args, const Strides& strides, u32 matrix, int bits) {
  return (u64)batch_offset(&args, &strides, matrix) / (128 / bits);
}

// A build with a WIDTH_STEP has a loop for each such width down to LEAST_N, and the launch says
// which to take. With groups, each job takes the narrowest that holds its columns.
DEVICE u32 tile_width(const Arguments& args) {
  return WIDTH_STEP && !HAS_OFFSETS ? args.schedule.width : TILE_N;
}
DEVICE int job_width(const Arguments& args, const Job& job) {
  return HAS_OFFSETS ? job.columns : tile_width(args);
}

// The workgroups of a cluster go through the jobs together, and rank down the patch's columns.
DEVICE u32 rank() { return workgroup_id() % CLUSTER; }

#if HAS_OFFSETS
constexpr int PATCH_M = CLUSTER_M * TILE_M, PATCH_N = CLUSTER_N * TILE_N;
typedef CountedGroupJobs<SWAPS ? PATCH_N : PATCH_M, SWAPS ? PATCH_M : PATCH_N,
                         SWAPS ? STRIP_ROWS : TILE_M / BLOCKS>
    Patches;
#else
struct Patches : ScheduledJobs {
  DEVICE Patches(const Arguments&) {}

  static DEVICE Job at(const Arguments& args, u32 index) {
    const u32 high = CLUSTER_M * TILE_M, wide = CLUSTER_N * tile_width(args);
    const u32 along_m = SWAPS ? wide : high, along_n = SWAPS ? high : wide;
    return FILLS ? FillingJobs<TileJobs<0, 0> >::at(args, index, along_m, along_n)
                 : TileJobs<0, 0>::at(args, index, along_m, along_n);
  }
};
#endif

DEVICE Job exchanged(const Job& job) {
  return {job.matrix, job.slice, job.column, job.row, job.k, job.columns, job.rows, job.depth};
}

// The workgroup's own tile of each patch, with wgmma's rows and columns.
struct PatchJobs : Patches {
  DEVICE PatchJobs(const Arguments& args) : Patches(args) {}

  DEVICE Job at(const Arguments& args, u32 index) const {
    const u32 width = tile_width(args);
    Job job = Patches::at(args, index);
    if (SWAPS) job = exchanged(job);
    const u32 down = rank() % CLUSTER_M * TILE_M, across = rank() / CLUSTER_M * width;
    job.row += down, job.rows -= down;
    job.column += across, job.columns = smaller<int>(job.columns - across, width);
    return job;
  }
};

typedef Jobs<PatchJobs, CLUSTER> OwnJobs;

// All jobs but a workgroup's last are equally long, so that a team can skip the other's. Under
// SPLIT_K the last slice runs into zeros.
DEVICE u32 usual_steps(const Arguments& args) { return args.schedule.slice_k / TILE_K; }

DEVICE u32 job_steps(const Arguments& args, const Job& job) {
  const u32 steps = FILLS ? ((u32)job.depth + TILE_K - 1) / TILE_K : usual_steps(args);
  __builtin_assume(steps > 0);
  return steps;
}

// Whether a job leaves its sums for another workgroup to add.
DEVICE bool hands_over(const Job& job) { return FILLS && __builtin_expect(job.k > 0, 0); }

// A place in the ring, which the producer and the consumers each count for themselves. A step of a
// narrow tile takes as long as its instructions do, so this keeps them few.
struct Slot {
  u32 ring;  // its address
  u32 stage, lap;

  DEVICE void advance() {
    if (++stage == STAGES) stage = 0, lap++;
  }
  DEVICE void skip(u32 steps) { lap += (stage + steps) / STAGES, stage = (stage + steps) % STAGES; }

  DEVICE u32 a() const { return ring + stage * STAGE_BYTES; }
  DEVICE u32 b() const { return a() + A_BYTES; }
  DEVICE u32 full() const { return ring + BARRIERS_PAST + stage * 8; }
  DEVICE u32 empty() const { return full() + STAGES * 8; }

  DEVICE void await_empty() const { barrier_wait(empty(), lap + 1); }
  DEVICE void await_full() const { barrier_wait(full(), lap); }

  // Tells each producer of the cluster that one more wave has done with this stage.
  DEVICE void release() const {
    if (lane_id() < CLUSTER) barrier_arrive(empty(), lane_id());
  }

  // The same after ordinary reads. Without the fence, the engine's next load can overtake them.
  DEVICE void release_after_reads() const {
    show_to_engine();
    wave_barrier();
    release();
  }
};

// One wave's sums: a strip of each of its blocks. The warpgroups have the tile's blocks in turn, so
// that they share a short tile evenly.
struct WaveSums {
  Sum of[BLOCKS][LANE_SUMS];
  u32 wave;  // in the workgroup

  DEVICE u32 block(int own) const { return own * (TEAM_WAVES / 4) + wave % TEAM_WAVES / 4; }
  DEVICE u32 top_in_block() const { return wave % 4 * STRIP_ROWS; }
};
