// Every piece of Hopper's PTX but wgmma: the copy engine (TMA), and the barriers by which waves
// learn of its progress and of each other's. An address is a byte's place in LDS.
#include "../shared/elements.h"

constexpr int CLUSTER = CLUSTER_M * CLUSTER_N;  // workgroups
#if CLUSTER_M * CLUSTER_N > 1
#define IN_CLUSTERS __cluster_dims__(CLUSTER)
#else
#define IN_CLUSTERS
#endif

// A tensor as the driver describes it to the engine. All of ours have three axes.
struct alignas(64) TensorMap {
  u64 opaque[16];
};

// The corner of the box to copy, innermost axis first. What lies past the tensor's end is read
// as zeros, and is not written.
struct Corner {
  u32 inner, outer, matrix;
};

alignas(1024) extern __shared__ char lds[];
DEVICE u32 lds_start() { return lds_address(lds); }
DEVICE char* pointer_to(u32 address) { return (char*)__cvta_shared_to_generic(address); }

DEVICE u32 workgroup_count() { return gridDim.x; }
// The compiler knows this to be the same in all lanes, and does not work it out again in a loop.
DEVICE u32 uniform(u32 value) { return __shfl_sync(~0u, value, 0); }
DEVICE u32 from_lane(u32 value, u32 lane) { return __shfl_sync(~0u, value, lane % 32); }
DEVICE float from_lane(float value, u32 lane) { return __shfl_sync(~0u, value, lane % 32); }
DEVICE u32 lanes_where(bool holds) { return __popc(__ballot_sync(~0u, holds)); }
DEVICE void wave_barrier() { __syncwarp(); }

// An address in memory that stays in registers, where a loop would otherwise work it out again.
DEVICE const char* kept(const char* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

// A warpgroup gives registers up, or waits for those that another has given up.
template <int COUNT>
DEVICE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}
template <int COUNT>
DEVICE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// One of 16 numbered barriers opens when so many WAVES have met or passed it.
template <int WAVES>
DEVICE void meet_at(u32 number) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(32 * WAVES) : "memory");
}
template <int WAVES>
DEVICE void pass_by(u32 number) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "n"(32 * WAVES) : "memory");
}

// A flag in memory. Whoever reads its value also sees all that was written before it.
DEVICE void write_flag(u64* flag, u64 value) {
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
}
DEVICE u64 read_flag(const u64* flag) {
  u64 value;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  return value;
}

// The reverse of `load_matrices`.
template <bool TRANSPOSED>
DEVICE void store_matrices(u32 line, const u32 (&from)[4]) {
  if (TRANSPOSED)
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(line), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
                 : "memory");
  else
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(line), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
                 : "memory");
}

// True in one lane of a converged wave, the same one each time.
DEVICE bool is_elected() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// A barrier passes to its next phase when all its arrivals, and the bytes they announced, are in.
DEVICE void barrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Whether a phase has ended, of which only the parity counts. Phase -1 always has.
DEVICE bool has_ended(u32 barrier, u32 phase) {
  u32 ended;
  asm volatile(
      "{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
      : "=r"(ended)
      : "r"(barrier), "r"(phase % 2)
      : "memory");
  return ended;
}

DEVICE void barrier_wait(u32 barrier, u32 phase) {
  u32 ended;
  do {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(barrier), "r"(phase % 2)
        : "memory");
  } while (!ended);
}

DEVICE void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Arrives at a barrier of the workgroup that has `rank` in the cluster.
DEVICE void barrier_arrive(u32 barrier, u32 rank) {
  if (CLUSTER == 1) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
  } else {
    asm volatile(
        "{ .reg .u32 theirs; mapa.shared::cluster.u32 theirs, %0, %1;"
        "  mbarrier.arrive.shared::cluster.b64 _, [theirs]; }" ::"r"(barrier),
        "r"(rank)
        : "memory");
  }
}

// Waits for every thread of the cluster, and shows them the barriers that this one has set up.
DEVICE void cluster_sync() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __syncthreads();
  if (CLUSTER > 1)
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Orders this thread's use of LDS before what the engine does next.
DEVICE void show_to_engine() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// The same for the writes to memory that this thread has seen.
DEVICE void show_memory_to_engine() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

DEVICE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// A hint: brings a box as far as L2.
DEVICE void prefetch_box(const TensorMap& map, Corner at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];"
               :
               : "l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.matrix));
}

// Starts copying a box to `address` in this workgroup. Its bytes count towards `barrier`.
DEVICE void load_box(u32 address, const TensorMap& map, Corner at, u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];"
      :
      : "r"(address), "l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.matrix), "r"(barrier)
      : "memory");
}

// The same for each workgroup of the cluster whose bit is set in `ranks`, with one read of L2.
DEVICE void multicast_box(u32 address, const TensorMap& map, Corner at, u32 barrier, u16 ranks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
      :
      : "r"(address), "l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.matrix), "r"(barrier),
        "h"(ranks)
      : "memory");
}

// Here and in `store_bytes`, both ends and the size are multiples of 16 bytes.
DEVICE void load_bytes(u32 address, const char* from, u32 bytes, u32 barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
      :
      : "r"(address), "l"(from), "r"(bytes), "r"(barrier)
      : "memory");
}

// Makes one group of the stores that this thread has started since the last.
DEVICE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

DEVICE void store_box(u32 address, const TensorMap& map, Corner at) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %4}], [%0];"
               :
               : "r"(address), "l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.matrix)
               : "memory");
}

DEVICE void store_bytes(u32 address, char* to, u32 bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%1], [%0], %2;"
               :
               : "r"(address), "l"(to), "r"(bytes)
               : "memory");
}

// Waits until all but this thread's last `GROUPS` of stores have left LDS.
template <int GROUPS>
DEVICE void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(GROUPS) : "memory");
}
