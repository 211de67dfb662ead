// Hopper's primitives on the CPU. arch/hopper.hpp documents them.
//
// Memory is sequentially consistent here, so fences do nothing.
#pragma once

#include "arch/sim.hpp"
#include "arch/sim_cta.hpp"

#define KILN_TMA_KERNEL(name, threads, occupancy, Parameter, body)         \
  KILN_SIM_KERNEL(                                                         \
      name, kiln::sim::Cta, kiln::uses_persistent_stream_k(kiln::kConfig), \
      body(*static_cast<const Parameter*>(launch.params), *static_cast<const kiln::TmaParams*>(launch.tma_params)))

namespace kiln {
namespace sim {

inline Cta& get_cta() { return Cta::get_current(); }

// Yields, so that a thread which the arrival unblocks may overtake the rest of the warp.
KILN_SIM_NOINLINE inline void arrive_on_mbarrier(Cta& owner, u32 address, int tx_count, int arrival_count) {
  owner.update_mbarrier(address, tx_count, arrival_count);
  get_cta().yield();
}

inline AsyncCopy make_tensor_copy(int smem_offset, const TensorCopy& tensor) {
  const int bytes = tensor.get_byte_count();
  return {AsyncCopy::Source::tensor, smem_offset, bytes, bytes, 0, {.tensor = tensor}};
}

KILN_SIM_NOINLINE inline void start_tensor_load(int smem_offset, const TensorCopy& tensor, SimTensorMap::Mode mode,
                                                int rank, u32 mbarrier_address, bool is_multicast, u32 cta_mask) {
  if (!tensor.check_operands(mode, rank)) return;
  const AsyncCopy copy = make_tensor_copy(smem_offset, tensor);
  if (!is_multicast) return get_cta().start_copy(copy, 128, mbarrier_address);
  for (u32 cta_rank = 0; cta_rank < 16; ++cta_rank) {
    if ((cta_mask >> cta_rank & 1) != 0) get_cta().get_peer(cta_rank).start_copy(copy, 128, mbarrier_address);
  }
}

// One lane's operands of an ldmatrix or stmatrix.
struct MatrixMove {
  char* row;
  u16 fragments[4][2];
};

template <bool is_store, bool is_transposed>
void move_matrices(const Lane* lanes) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 8; ++i) {
      const int row = is_transposed ? lane % 4 * 2 + i % 2 : lane / 4;
      const int column = is_transposed ? lane / 4 : lane % 4 * 2 + i % 2;
      void* const element = lanes[i / 2 * 8 + row].get_operands<MatrixMove>().row + 2 * column;
      void* const fragment = &lanes[lane].get_operands<MatrixMove>().fragments[i / 2][i % 2];
      __builtin_memcpy(is_store ? element : fragment, is_store ? fragment : element, 2);
    }
  }
}

}  // namespace sim

inline u32 get_smem_address(int offset) { return sim::kSmemBaseAddress + offset; }

inline void sync_warp() {
  sim::get_cta().run_wave_collective(nullptr, [](const sim::Lane* /*lanes*/) {});
}

inline void sync_cta() { barrier(); }
inline void sync_warpgroup(int warpgroup) {
  sim::get_cta().sync_named_barrier(kFirstWarpgroupBarrier + warpgroup, 128);
}

template <int thread_count>
void sync_consumers() {
  sim::get_cta().sync_named_barrier(kConsumerBarrier, thread_count);
}

inline void sync_cluster() { sim::get_cta().sync_cluster(); }

// The ISA does not say which lane is elected.
inline bool elect_one_sync() {
  sync_warp();
  return (get_thread_index() + get_workgroup_index() + sim::get_cta().get_launch().schedule_seed) % 32 == 0;
}

template <int register_count>
void setmaxnreg_dec() {
  sync_warp();
}

template <int register_count>
void setmaxnreg_inc() {
  sync_warp();
}

struct Mbarrier {
  u32 address;

  void init(int arrival_count) const { sim::get_cta().init_mbarrier(address, arrival_count); }
  static void fence_init() {}
  void arrive() const { arrive_with_count(1); }
  void arrive_with_count(int count) const { sim::arrive_on_mbarrier(sim::get_cta(), address, 0, count); }
  void arrive_remote(u32 rank) const { sim::arrive_on_mbarrier(sim::get_cta().get_peer(rank), address, 0, 1); }
  void arrive_and_expect_tx(int bytes) const { sim::arrive_on_mbarrier(sim::get_cta(), address, bytes, 1); }
  KILN_SIM_NOINLINE void arrive_on_cp_async() const { sim::get_cta().track_cp_async(address); }

  KILN_SIM_NOINLINE void wait(u32 parity) const {
    sim::get_cta().wait_until(sim::get_cta().make_phase_condition(address, parity));
  }

  // Copies occasionally complete here, or the result would hardly ever be true.
  KILN_SIM_NOINLINE bool test_wait(u32 parity) const {
    sim::Cta& cta = sim::get_cta();
    const sim::WaitCondition condition = cta.make_phase_condition(address, parity);
    if (!condition.is_satisfied() && cta.get_random().draw_below(256) == 0) cta.complete_copies(address);
    return condition.is_satisfied();
  }

  void wait_cluster_scope(u32 parity) const { wait(parity); }
};

KILN_SIM_NOINLINE inline void store_async_remote(u32 rank, int smem_offset, const float* values, Mbarrier mbarrier) {
  const sim::AsyncCopy copy = {sim::AsyncCopy::Source::registers,
                               smem_offset,
                               16,
                               16,
                               0,
                               {.values = {values[0], values[1], values[2], values[3]}}};
  sim::get_cta().get_peer(rank).start_copy(copy, 16, mbarrier.address);
}

KILN_SIM_NOINLINE inline void cp_async_word(int smem_offset, const char* source) {
  if (sim::get_cta().check_global_access(source, 4, 4, false))
    sim::get_cta().start_cp_async({sim::AsyncCopy::Source::global, smem_offset, 4, 0, 0, {source}});
}

KILN_SIM_NOINLINE inline void cp_async_bulk(int smem_offset, const char* source, int bytes, Mbarrier mbarrier) {
  sim::Cta& cta = sim::get_cta();
  if (bytes % 16 != 0) cta.fail("issued a bulk copy of %d bytes; expected a multiple of 16", bytes);
  if (cta.check_global_access(source, bytes, 16, false))
    cta.start_copy({sim::AsyncCopy::Source::global, smem_offset, bytes, bytes, 0, {source}}, 16, mbarrier.address);
}

KILN_SIM_NOINLINE inline void store_global_float4(char* destination, const float* values) {
  if (sim::get_cta().check_global_access(destination, 16, 16, true)) __builtin_memcpy(destination, values, 16);
}

KILN_SIM_NOINLINE inline void release_flag(u64* flag, u64 value) {
  if (sim::get_cta().check_global_access(reinterpret_cast<char*>(flag), 8, 8, true)) *flag = value;
  sim::get_cta().yield();
}

KILN_SIM_NOINLINE inline void acquire_flag(u64* flag, u64 value) {
  if (!sim::get_cta().check_global_access(reinterpret_cast<char*>(flag), 8, 8, true)) return;
  sim::get_cta().wait_until({flag, ~u64{0}, value, "the flag at address", reinterpret_cast<u64>(flag)});
  *flag = ~value;
}

KILN_SIM_NOINLINE inline void prefetch_tensor_map(const TensorMap& map) {
  const SimTensorMap::Mode mode = sim::get_sim_tensor_map(map).mode;
  if (mode != SimTensorMap::Mode::tiled && mode != SimTensorMap::Mode::im2col)
    sim::get_cta().fail("prefetched a tensor map that is not encoded");
}

inline void fence_tensor_map_release() {}
inline void fence_tensor_map_acquire(const TensorMap& /*map*/) {}
inline void fence_proxy_async() {}

template <int rank, bool is_multicast>
void tma_load(int smem_offset, const TensorMap& map, const TmaCoord& coord, Mbarrier mbarrier, u32 cta_mask,
              bool /*evict_first*/) {
  sim::start_tensor_load(smem_offset, {&sim::get_sim_tensor_map(map), coord, {}}, SimTensorMap::Mode::tiled, rank,
                         mbarrier.address, is_multicast, cta_mask);
}

template <int rank, bool is_multicast>
void tma_load_im2col(int smem_offset, const TensorMap& map, const TmaCoord& coord, const TmaCoord& im2col_offsets,
                     Mbarrier mbarrier, u32 cta_mask, bool /*evict_first*/) {
  sim::start_tensor_load(smem_offset, {&sim::get_sim_tensor_map(map), coord, im2col_offsets},
                         SimTensorMap::Mode::im2col, rank, mbarrier.address, is_multicast, cta_mask);
}

template <int rank>
void tma_prefetch(const TensorMap& map, const TmaCoord& coord, bool /*evict_first*/) {
  sim::TensorCopy{&sim::get_sim_tensor_map(map), coord, {}}.check_operands(SimTensorMap::Mode::tiled, rank);
}

KILN_SIM_NOINLINE inline void tma_store(const TensorMap& map, int smem_offset, const TmaCoord& coord) {
  const sim::TensorCopy tensor = {&sim::get_sim_tensor_map(map), coord, {}};
  if (tensor.check_operands(SimTensorMap::Mode::tiled, 3))
    sim::get_cta().start_store(sim::make_tensor_copy(smem_offset, tensor));
}

KILN_SIM_NOINLINE inline void tma_store_commit_group() { sim::get_cta().commit_stores(); }

template <int pending_count>
KILN_SIM_NOINLINE void tma_store_wait_group() {
  sim::get_cta().complete_stores(pending_count);
}

template <bool is_transposed>
KILN_SIM_NOINLINE void stmatrix(int smem_offset, const RegisterArray<16>& fragments) {
  sim::MatrixMove move = {sim::get_cta().access_lds(smem_offset, 16, true), {}};
  __builtin_memcpy(move.fragments, &fragments, 16);
  sim::get_cta().run_wave_collective(&move, sim::move_matrices<true, is_transposed>);
}

KILN_SIM_NOINLINE inline RegisterArray<16> ldmatrix(int smem_offset) {
  sim::MatrixMove move = {sim::get_cta().access_lds(smem_offset, 16, false), {}};
  sim::get_cta().run_wave_collective(&move, sim::move_matrices<false, false>);
  return __builtin_bit_cast(RegisterArray<16>, move.fragments);
}

template <class T, int count>
void fence_operand(T (& /*registers*/)[count]) {}

inline void wgmma_fence() { sync_warp(); }

inline void wgmma_commit_group() {
  sim::get_cta().run_wave_collective(
      nullptr, [](const sim::Lane* /*lanes*/) { sim::get_cta().get_wgmma_queue().commit_group(); });
}

template <int pending_count>
void wgmma_wait_group() {
  sim::get_cta().run_wave_collective(
      nullptr, [](const sim::Lane* /*lanes*/) { sim::get_cta().get_wgmma_queue().wait_group(pending_count); });
}

KILN_SIM_NOINLINE inline void wgmma(Accumulator* accumulators, MatrixDescriptor a, const RegisterArray<16>& a_fragment,
                                    MatrixDescriptor b, bool scale_d) {
  sim::WgmmaOperands operands = {accumulators, a.get_bits(), b.get_bits(), a_fragment, scale_d};
  sim::get_cta().run_wave_collective(&operands,
                                     [](const sim::Lane* lanes) { sim::get_cta().get_wgmma_queue().issue(lanes); });
}

}  // namespace kiln
