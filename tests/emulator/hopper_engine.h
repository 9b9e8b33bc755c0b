// What the hopper family's engine.h and wgmma.h offer, for the host.
#include "hopper_units.h"

#define IN_CLUSTERS
#define __builtin_assume(holds) \
  if (!(holds)) emulator::fault("not true: " #holds)

constexpr int CLUSTER = CLUSTER_M * CLUSTER_N;
constexpr int PRODUCER_WAVES = CONSUMER_REGISTERS ? 4 : 1;

struct TensorMap {
  hopper_units::Map map;
  char unused[128 - sizeof map];
};

struct Corner {
  u32 inner, outer, matrix;
};

inline u32 lds_start() { return 0; }
inline char* pointer_to(u32 address) { return emulator::dynamic_lds() + address; }
inline u32 workgroup_count() { return emulator::workgroup_count(); }
inline u32 uniform(u32 value) { return value; }
inline const char* kept(const char* address) { return address; }
inline bool is_elected() { return lane_id() == 5; }
using emulator::wave_barrier;

struct Exchange {
  u32 value, lane, result;

  UNCHECKED static void shuffle(void** all) {
    Exchange** lanes = (Exchange**)all;
    for (int i = 0; i < 32; i++) lanes[i]->result = lanes[lanes[i]->lane]->value;
  }
  UNCHECKED static void add_up(void** all) {
    Exchange** lanes = (Exchange**)all;
    for (int i = 0; i < 32 * 32; i++) lanes[i / 32]->result += lanes[i % 32]->value;
  }
};

inline u32 from_lane(u32 value, u32 lane) {
  Exchange mine = {value, lane % 32};
  return emulator::meet(&mine, Exchange::shuffle), mine.result;
}

inline float from_lane(float value, u32 lane) {
  return float_from_bits(from_lane(bits_of_float(value), lane));
}

inline u32 lanes_where(bool holds) {
  Exchange mine = {holds};
  return emulator::meet(&mine, Exchange::add_up), mine.result;
}

inline void cluster_sync() { emulator::barrier(); }

template <int>
void lower_registers() {}
template <int>
void raise_registers() {}
inline void show_to_engine() {}
inline void show_memory_to_engine() {}
inline void prefetch_map(const TensorMap&) {}
inline void prefetch_box(const TensorMap&, Corner) {}

template <int WAVES>
void meet_at(u32 number) {
  hopper_units::numbered_barrier(number, WAVES, true);
}
template <int WAVES>
void pass_by(u32 number) {
  hopper_units::numbered_barrier(number, WAVES, false);
}

// Workgroups run in their order, so one that has to wait for a flag waits for a later one.
inline void write_flag(u64* flag, u64 value) { *flag = value; }
inline u64 read_flag(const u64* flag) {
  if (*flag == 0 || *flag == ~0ull) emulator::fault("it waits for a flag that was not raised");
  return *flag;
}

template <bool TRANSPOSED>
void store_matrices(u32 line, const u32 (&from)[4]) {
  struct Lane {
    const u16* from;
    u16 line[8];
  } mine = {(const u16*)from};
  emulator::meet(&mine, [](void** lanes) UNCHECKED {
    for (int lane = 0; lane < 32; lane++)
      for (int i = 0; i < 8; i++) {
        const int row = lane / 4, column = lane % 4 * 2 + i % 2;
        Lane& to = *(Lane*)lanes[i / 2 * 8 + (TRANSPOSED ? column : row)];
        to.line[TRANSPOSED ? row : column] = ((Lane*)lanes[lane])->from[i];
      }
  });
  if (line % 16) emulator::fault("misaligned stmatrix");
  emulator::copy(pointer_to(line), mine.line, 16);
}

using hopper_units::barrier_init, hopper_units::commit_stores;
using hopper_units::load_bytes, hopper_units::store_bytes;

inline bool has_ended(u32, u32) { return false; }
inline void barrier_wait(u32 barrier, u32 phase) {
  hopper_units::barrier_wait(barrier, phase % 2, wave_id() >= THREADS / 32 - PRODUCER_WAVES);
}
inline void barrier_arrive(u32 barrier, u32 rank) {
  hopper_units::barrier_arrive(barrier, rank, 0);
}
inline void barrier_expect(u32 barrier, u32 bytes) {
  hopper_units::barrier_arrive(barrier, emulator::rank(), bytes);
}

inline void multicast_box(u32 address, const TensorMap& map, Corner at, u32 barrier, u16 ranks) {
  hopper_units::load_box(address, map.map, &at.inner, barrier, ranks);
}
inline void load_box(u32 address, const TensorMap& map, Corner at, u32 barrier) {
  multicast_box(address, map, at, barrier, 1 << emulator::rank());
}
inline void store_box(u32 address, const TensorMap& map, Corner at) {
  hopper_units::store_box(address, map.map, &at.inner);
}
template <int GROUPS>
void wait_for_stores() {
  hopper_units::wait_for_stores(GROUPS);
}

template <int N, int COUNT>
void wgmma(Sum (&sums)[COUNT], u64 a, u64 b, u32 adds) {
  using namespace hopper_units;
  const int type = IN_TYPE == F16      ? F16_TYPE
                   : IN_TYPE == BF16   ? BF16_TYPE
                   : IN_TYPE == TF32   ? TF32_TYPE
                   : IN_TYPE == I8     ? I8_TYPE
                   : IN_TYPE == F8E4M3 ? E4M3_TYPE
                                       : E5M2_TYPE;
  hopper_units::wgmma({sums, a, b, (int)adds, N, type, A_ACROSS_K, B_ACROSS_K});
}
inline void wgmma_begin() {}
inline void wgmma_commit() {}
template <int>
void wgmma_wait() {}
template <int N, int COUNT>
void wgmma_settle(Sum (&)[COUNT]) {}

inline void mma_f64_pairs(double* sums, const double* upper, const double* lower, const double* b) {
  for (int k = 0; k < 2; k++) {
    const double a[2] = {upper[k], lower[k]};
    mma_f64(sums, a, b[k]);
  }
}
