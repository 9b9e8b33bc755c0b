// Batched matmul on Hopper's own units: the copy engine (TMA) loads, and wgmma multiplies.
//
// A workgroup does one job after another: a tile of D, over one slice of K.
// - One wave, the producer, has the engine fill a ring of stages in LDS (load.h), each with 128
//   bytes of K of the job's A and B. It runs ahead into the next job. The engine pads K with zeros.
// - A team of warpgroups consumes the ring (multiply.h). Each keeps INNER_M of the rows in
//   registers, as sums, adds to them (addends.h), and then stores them by way of LDS (store.h).
// - With two TEAMS, jobs alternate between them: one stores while the other multiplies.
// - A cluster of CLUSTER_M x CLUSTER_N workgroups takes a patch of tiles. Two that need the same
//   rows of A, or columns of B, load half each, and the engine writes it to both.
// Groups are a kind of job (group_jobs.h), and scales.h has the scales.
// constants.py declares what it is compiled with.
#include "ring.h"
#include "addends.h"
#include "load.h"
#include "multiply.h"
#include "store.h"

// The teams take turns at the ring: a barrier's parity cannot tell laps that lie two apart.
DEVICE void consume(const Arguments& args, const Maps& maps, OwnJobs jobs, Job job, Slot slot,
                    u32 wave) {
  const u32 team = wave / TEAM_WAVES, job_slots = usual_steps(args) + C_STEPS;
  u32 chunks = 0;
  WaveSums sums;
  sums.wave = wave;
  if ((TEAMS > 1 || HAS_OFFSETS) && !jobs.remain()) return;
  if (TEAMS > 1) slot.skip(team * job_slots);
  if (A_SCALE_BITS || B_SCALE_BITS) follow_previous_kernel();  // they are read before any stage
  while (true) {
    const auto give_turn = [&] {
      if (TEAMS > 1 && jobs.has_next()) pass_by<CONSUMER_WAVES>(TURN_BARRIERS + 1 - team);
    };
    prefetch_loose_c(args, job, wave % TEAM_WAVES);
    const OuterScales scales(args, job, sums);
    if (TEAMS > 1 && !jobs.is_first()) meet_at<CONSUMER_WAVES>(TURN_BARRIERS + team);
    multiply(args, job, sums, slot, job_steps(args, job), [&] {
      if (!C_IN_RING) give_turn();
    });
    if (hands_over(job)) {
      hand_over(args, sums);
      break;
    }
    Slot addends = slot;
    addends.skip(job_steps(args, job));
    if (FILLS && __builtin_expect(job.slice, 0)) add_slices(args, job, addends, sums);
    scales.apply(job, sums);
#if C_IN_RING
    add_c(args, job, addends, sums);
    give_turn();
#endif
    store(args, job, maps, sums, chunks);
    if (jobs.advance(TEAMS), !jobs.remain()) break;
    job = jobs.current();
    slot.skip(TEAMS * job_slots);
  }
  wait_for_stores<0>();
}

KERNEL(THREADS, RESIDENT)
IN_CLUSTERS void hopper(BY_VALUE Arguments args, BY_VALUE TensorMap a, BY_VALUE TensorMap b,
#if HAS_D_END
                        BY_VALUE TensorMap d_end,
#endif
#if C_IN_RING
                        BY_VALUE TensorMap c,
#endif
                        BY_VALUE TensorMap d) {
#if !HAS_D_END
  const TensorMap& d_end = d;
#endif
#if !C_IN_RING
  const TensorMap& c = d;
#endif
  const Maps maps = {a, b, d, d_end, c};
  const u32 wave = uniform(wave_id());
  if (wave == CONSUMER_WAVES && is_elected()) {
    prefetch_map(a);
    prefetch_map(b);
    if (WAY == BOXES) prefetch_map(d);
    if (HAS_D_END) prefetch_map(d_end);
    if (C_IN_RING) prefetch_map(c);
  }
  const Slot slot = {uniform(lds_start())};
  if (wave == 0 && is_elected()) {  // given a lane each, they would go in turn with a fence each
    UNROLLED (Slot each = slot; each.stage != STAGES; each.stage++) {
      barrier_init(each.full(), 1);
      barrier_init(each.empty(), CLUSTER * TEAM_WAVES);
    }
    barrier_init(start_barrier(), 1);
    show_to_engine();
  }
  if (HAS_OFFSETS) follow_previous_kernel();  // which may have written them
  OwnJobs jobs(args, workgroup_count(), args);
  jobs.advance(TEAMS > 1 && wave < CONSUMER_WAVES ? wave / TEAM_WAVES : 0);
  const Job job = jobs.current();
  cluster_sync();

  // A producer that is a whole warpgroup can hand its registers to the consumers.
  if (wave >= CONSUMER_WAVES) {
    if constexpr (CONSUMER_REGISTERS > 0) lower_registers<PRODUCER_REGISTERS>();
    if (wave == CONSUMER_WAVES) produce(args, maps, jobs, job, slot);
  } else {
    if (wave == 1 && is_elected()) prefetch_factors(args, maps, job);
    wave_barrier();
    if constexpr (CONSUMER_REGISTERS > 0) raise_registers<CONSUMER_REGISTERS>();
    consume(args, maps, jobs, job, slot, wave);
  }
  if (CLUSTER > 1) cluster_sync();  // no workgroup may leave while another signals to it
}
