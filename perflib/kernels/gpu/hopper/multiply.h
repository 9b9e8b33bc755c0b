// A job's steps along K, for the first N columns of the tile and the first USED of a warpgroup's
// blocks. `when_all_started` is called as soon as another team may have the tensor cores.
#include "ring.h"
#include "scales.h"
#include "wgmma.h"

template <int N, int USED>
DEVICE void clear(WaveSums& sums) {
  UNROLLED (int i = 0; i < USED * N / 2; i++) sums.of[i % USED][i / USED] = 0;
}

#if IN_TYPE == F64
// wgmma has no f64, so each wave reads its operands into registers for mma, whose sums lie alike.
struct alignas(16) Pair {
  double at[2];
};

// The `pair`th two elements along K, of the lane's row among the 8 from `top` on.
template <bool ACROSS_K>
DEVICE Pair read_pair(u32 tile, u32 top, u32 pair) {
  const u32 row = lane_id() / 4;
  if (!ACROSS_K) return *(Pair*)pointer_to(tile + top * LINE_BYTES + swizzled(row, 16 * pair));
  const u32 block = tile + top / TILE_K * TILE_K * LINE_BYTES, byte = (top % TILE_K + row) * 8;
  return {*(double*)pointer_to(block + swizzled(2 * pair, byte)),
          *(double*)pointer_to(block + swizzled(2 * pair + 1, byte))};
}

template <int N, int USED, class Call>
DEVICE void multiply_columns(const Arguments& args, const Job& job, WaveSums& sums, Slot slot,
                             u32 steps, Call when_all_started) {
  clear<N, USED>(sums);
  ROLLED (u32 step = 0; step < steps; step++, slot.advance()) {
    slot.await_full();
    UNROLLED (int half = 0; half < 2; half++) {
      // Any order along K will do. With pairs 0, 3, 5 and 6, four lanes share no bank either way.
      const u32 pair = 0x6530 >> lane_id() % 4 * 4 & 7 ^ half;
      Pair a[USED][2];
      UNROLLED (int i = 0; i < 2 * USED; i++) {
        const u32 strip = (sums.block(i / 2) * WGMMA_M + sums.top_in_block()) * LINE_BYTES;
        a[i / 2][i % 2] = read_pair<A_ACROSS_K>(slot.a() + strip, i % 2 * 8, pair);
      }
      UNROLLED (int left = 0; left < N; left += 8) {
        const Pair b = read_pair<B_ACROSS_K>(slot.b(), left, pair);
        UNROLLED (int block = 0; block < USED; block++)
          mma_f64_pairs(sums.of[block] + left / 2, a[block][0].at, a[block][1].at, b.at);
      }
    }
    slot.release_after_reads();
  }
  when_all_started();
}

#else
// Starts one step's product for the `block`th 64 rows of the tile, and N columns from `left` on.
template <int N>
DEVICE void multiply_block(Sum (&sums)[LANE_SUMS], Slot slot, u32 block, bool adds, int left = 0) {
  const u32 a = slot.ring + block * BLOCK_BYTES, b = slot.ring + A_BYTES + left * LINE_BYTES;
  const u32 sixteenths = slot.stage * (STAGE_BYTES / 16);
  UNROLLED (int part = 0; part < LINE_BYTES / WGMMA_K_BYTES; part++)
    wgmma<N>(sums, describe<!A_ACROSS_K>(a, part, sixteenths),
             describe<!B_ACROSS_K>(b, part, sixteenths), adds || part > 0);
}

#if PROMOTES
// wgmma keeps only about 14 bits of an 8-bit float's sum. So it sums one step at a time, and the
// steps are added in true f32, with any block scales, while another warpgroup has the tensor cores.
// Whatever can be is done while a product runs. Registers hold the widest tiles only in two parts.
template <int N, int USED, class Call>
DEVICE void multiply_columns(const Arguments& args, const Job& job, WaveSums& sums, Slot slot,
                             u32 steps, Call when_all_started) {
  constexpr int PARTS = TILE_N > 192 && N > 128 ? 2 : 1, PART = ceil_div(N, 8 * PARTS) * 8;
  Sum partial[LANE_SUMS] = {};  // left undefined, it has ptxas wait for each wgmma
  clear<N, USED>(sums);
  BlockScales<N, USED> scales(args, job, sums);
  Factors<N> factors[USED];
  const auto take_step = [&](u32 in_span, bool ends_job) {
    const Slot own = slot;
    UNROLLED (int pass = 0; pass < USED * PARTS; pass++) {
      const int block = pass / PARTS, left = pass % PARTS * PART;
      const bool is_last = pass == USED * PARTS - 1;
      wgmma_settle<PART>(partial);
      wgmma_begin();
      multiply_block<PART>(partial, own, sums.block(block), false, left);
      wgmma_commit();
      if (in_span == 0 && pass == 0) scales.advance(), scales.give(factors, 0);
      if (is_last) slot.advance();
      if (is_last && !ends_job) slot.await_full();
      wgmma_wait<0>();
      wgmma_settle<PART>(partial);
      if (is_last) own.release();
      UNROLLED (int i = 0; i < PART / 2; i++)
        if (const int at = left / 2 + i; at < N / 2)
          sums.of[block][at] += factors[block].of_sum(at) * partial[i];
    }
    if (in_span + 1 < SPAN) scales.give(factors, in_span + 1);
  };
  slot.await_full();
  ROLLED (u32 first = 0; first < steps; first += SPAN)
    UNROLLED (u32 step = 0; step < SPAN; step++) {
      if (step > 0 && first + step >= steps) break;
      take_step(step, first + step + 1 == steps);
    }
  when_all_started();
}
#else
// A step starts before the one before it is waited for, so the tensor cores never run dry.
template <int N, int USED, class Call>
DEVICE void multiply_columns(const Arguments& args, const Job& job, WaveSums& sums, Slot slot,
                             u32 steps, Call when_all_started) {
  // In a build with several loops, ptxas may otherwise serialise wgmma.
  UNROLLED (int block = 0; block < USED; block++) wgmma_settle<N>(sums.of[block]);
  Slot last = slot;
  ROLLED (u32 step = 0; step < steps; step++, last = slot, slot.advance()) {
    slot.await_full();
    wgmma_begin();
    UNROLLED (int block = 0; block < USED; block++)
      multiply_block<N>(sums.of[block], slot, sums.block(block), step > 0);
    wgmma_commit();
    wgmma_wait<1>();
    if (step > 0) last.release();
  }
  when_all_started();
  wgmma_wait<0>();
  last.release();
  UNROLLED (int block = 0; block < USED; block++) wgmma_settle<N>(sums.of[block]);
}
#endif
#endif

// Takes the least loop that holds the job. A group's tiles are often short, and a warpgroup that
// has no part of one only passes its stages on.
template <int N = TILE_N, int USED = BLOCKS, class Call>
DEVICE void multiply(const Arguments& args, const Job& job, WaveSums& sums, Slot slot, u32 steps,
                     Call when_all_started) {
  if constexpr (N > LEAST_N)
    if (job_width(args, job) <= N - WIDTH_STEP)
      return multiply<N - WIDTH_STEP>(args, job, sums, slot, steps, when_all_started);
  if constexpr (HAS_OFFSETS && !SWAPS && USED > 0)
    if (job.rows <= (int)sums.block(USED - 1) * WGMMA_M)
      return multiply<N, USED - 1>(args, job, sums, slot, steps, when_all_started);
  if constexpr (USED > 0) {
    multiply_columns<N, USED>(args, job, sums, slot, steps, when_all_started);
  } else {
    ROLLED (u32 step = 0; step < steps; step++, slot.advance())
      slot.await_full(), wave_barrier(), slot.release();
    when_all_started();
  }
}
