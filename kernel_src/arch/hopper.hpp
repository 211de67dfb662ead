// Hopper's primitives: named barriers, mbarriers, clusters, TMA and wgmma. arch/sim_hopper.hpp has them for the CPU.
#pragma once

#include "arch/hopper_base.hpp"
#include "arch/nvidia.hpp"

#define KILN_TMA_KERNEL(name, threads, occupancy, Parameter, body)                                         \
  extern "C" __global__ void __launch_bounds__(threads, occupancy)                                         \
      name(const __grid_constant__ Parameter params, const __grid_constant__ kiln::TmaParams tma_params) { \
    body(params, tma_params);                                                                              \
  }

namespace kiln {

KILN_FN u32 get_smem_address(int offset) { return static_cast<u32>(__cvta_generic_to_shared(get_lds_base())) + offset; }
KILN_FN void sync_warp() { __syncwarp(); }

// As barrier(), for warps that execute different instructions.
KILN_FN void sync_cta() { asm volatile("barrier.sync 0;" ::: "memory"); }

KILN_FN void sync_warpgroup(int warpgroup) {
  asm volatile("bar.sync %0, 128;" ::"r"(warpgroup + kFirstWarpgroupBarrier) : "memory");
}

template <int thread_count>
KILN_FN void sync_consumers() {
  asm volatile("bar.sync %0, %1;" ::"n"(kConsumerBarrier), "n"(thread_count) : "memory");
}

// True in one lane of the warp.
KILN_FN bool elect_one_sync() {
  u32 is_elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(is_elected));
  return is_elected != 0;
}

template <int register_count>
KILN_FN void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(register_count));
}

template <int register_count>
KILN_FN void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(register_count));
}

KILN_FN u32 map_to_cluster_rank(u32 address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// After fence_init, this also makes the CTA's mbarriers visible to the rest of the cluster.
KILN_FN void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// A phase completes when its pending count and its tx-count are both zero.
struct Mbarrier {
  u32 address;

  KILN_FN void init(int arrival_count) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrival_count) : "memory");
  }

  static KILN_FN void fence_init() {
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
  }

  KILN_FN void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }

  KILN_FN void arrive_with_count(int count) const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(count) : "memory");
  }

  KILN_FN void arrive_remote(u32 rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(map_to_cluster_rank(address, rank)) : "memory");
  }

  KILN_FN void arrive_and_expect_tx(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  // Arrives once this thread's earlier cp_async_word copies have completed.
  KILN_FN void arrive_on_cp_async() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  KILN_FN void wait(u32 parity) const {
    asm volatile(
        "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }

  KILN_FN bool test_wait(u32 parity) const {
    u32 is_complete;
    asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
                 : "=r"(is_complete)
                 : "r"(address), "r"(parity)
                 : "memory");
    return is_complete != 0;
  }

  // As wait, for data that other CTAs of the cluster stored.
  KILN_FN void wait_cluster_scope(u32 parity) const {
    asm volatile(
        "{.reg .pred p; again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%0], %1; @!p bra again;}" ::
            "r"(address),
        "r"(parity)
        : "memory");
  }
};

// Stores four values to the shared memory of CTA `rank`, and completes their bytes on that CTA's `mbarrier`.
KILN_FN void store_async_remote(u32 rank, int smem_offset, const float* values, Mbarrier mbarrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
                   map_to_cluster_rank(get_smem_address(smem_offset), rank)),
               "r"(map_to_cluster_rank(mbarrier.address, rank)), "f"(values[0]), "f"(values[1]), "f"(values[2]),
               "f"(values[3])
               : "memory");
}

KILN_FN void cp_async_word(int smem_offset, const char* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(get_smem_address(smem_offset)), "l"(source) : "memory");
}

KILN_FN void store_global_float4(char* destination, const float* values) {
  asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(destination), "f"(values[0]), "f"(values[1]),
               "f"(values[2]), "f"(values[3])
               : "memory");
}

// A thread that acquires the flag sees this thread's stores, and those of the threads that it has synchronised with.
KILN_FN void release_flag(u64* flag, u64 value) {
  asm volatile("st.release.gpu.global.b64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
}

// Waits until the flag holds `value`, and resets it. The async proxy may then read the released data.
KILN_FN void acquire_flag(u64* flag, u64 value) {
  asm volatile(
      "{.reg .pred p; .reg .b64 observed; again: ld.acquire.gpu.global.b64 observed, [%0]; setp.ne.b64 p, observed, %1;"
      "@p bra again; not.b64 observed, observed; st.relaxed.gpu.global.b64 [%0], observed; "
      "fence.proxy.async.global;}" ::"l"(flag),
      "l"(value)
      : "memory");
}

KILN_FN void cp_async_bulk(int smem_offset, const char* source, int bytes, Mbarrier mbarrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   get_smem_address(smem_offset)),
               "l"(source), "r"(bytes), "r"(mbarrier.address)
               : "memory");
}

KILN_FN void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// For a tensor map that a kernel wrote: TMA caches tensor maps, and may hold a stale one for the same address.
KILN_FN void fence_tensor_map_release() { asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory"); }

KILN_FN void fence_tensor_map_acquire(const TensorMap& map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(&map) : "memory");
}

// Other loads take no L2 cache policy at all: even evict_normal slows down lines that several CTAs read.
KILN_FN u64 make_evict_first_policy() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

#define KILN_TMA(text)                                                                                   \
  asm volatile(text::"r"(get_smem_address(smem_offset)), "l"(&map), "r"(mbarrier.address),               \
               "h"(static_cast<u16>(cta_mask)), "r"(coord.at[0]), "r"(coord.at[1]), "r"(coord.at[2]),    \
               "r"(coord.at[3]), "r"(coord.at[4]), "h"(static_cast<u16>(im2col_offsets.at[0])),          \
               "h"(static_cast<u16>(im2col_offsets.at[1])), "h"(static_cast<u16>(im2col_offsets.at[2])), \
               "l"(make_evict_first_policy())                                                            \
               : "memory")
#define KILN_TMA_FORM(form) "cp.async.bulk.tensor." form ".shared::cluster.global.mbarrier::complete_tx::bytes"
#define KILN_TMA_LOAD(form, coordinates, offsets)                                                          \
  if constexpr (is_multicast) {                                                                            \
    KILN_TMA(KILN_TMA_FORM(form) ".multicast::cluster [%0], [%1, " coordinates "], [%2]" offsets ", %3;"); \
  } else if (evict_first) {                                                                                \
    KILN_TMA(KILN_TMA_FORM(form) ".L2::cache_hint [%0], [%1, " coordinates "], [%2]" offsets ", %12;");    \
  } else {                                                                                                 \
    KILN_TMA(KILN_TMA_FORM(form) " [%0], [%1, " coordinates "], [%2]" offsets ";");                        \
  }

// A multicast writes the box to each CTA in `cta_mask`, and completes its bytes on the `mbarrier` of each.
template <int rank, bool is_multicast>
KILN_FN void tma_load(int smem_offset, const TensorMap& map, const TmaCoord& coord, Mbarrier mbarrier, u32 cta_mask,
                      bool evict_first) {
  const TmaCoord im2col_offsets = {};
  if constexpr (rank == 3) {
    KILN_TMA_LOAD("3d", "{%4, %5, %6}", "")
  } else if constexpr (rank == 4) {
    KILN_TMA_LOAD("4d", "{%4, %5, %6, %7}", "")
  } else {
    KILN_TMA_LOAD("5d", "{%4, %5, %6, %7, %8}", "")
  }
}

// Loads one filter tap for consecutive output pixels. `coord` is the filter base of the first.
template <int rank, bool is_multicast>
KILN_FN void tma_load_im2col(int smem_offset, const TensorMap& map, const TmaCoord& coord,
                             const TmaCoord& im2col_offsets, Mbarrier mbarrier, u32 cta_mask, bool evict_first) {
  if constexpr (rank == 3) {
    KILN_TMA_LOAD("3d.im2col", "{%4, %5, %6}", ", {%9}")
  } else if constexpr (rank == 4) {
    KILN_TMA_LOAD("4d.im2col", "{%4, %5, %6, %7}", ", {%9, %10}")
  } else {
    KILN_TMA_LOAD("5d.im2col", "{%4, %5, %6, %7, %8}", ", {%9, %10, %11}")
  }
}

#define KILN_TMA_PREFETCH(form, coordinates)                                                                 \
  if (evict_first) {                                                                                         \
    KILN_TMA("cp.async.bulk.prefetch.tensor." form ".L2.global.L2::cache_hint [%1, " coordinates "], %12;"); \
  } else {                                                                                                   \
    KILN_TMA("cp.async.bulk.prefetch.tensor." form ".L2.global [%1, " coordinates "];");                     \
  }

template <int rank>
KILN_FN void tma_prefetch(const TensorMap& map, const TmaCoord& coord, bool evict_first) {
  const int smem_offset = 0;
  const u32 cta_mask = 0;
  const TmaCoord im2col_offsets = {};
  const Mbarrier mbarrier = {};
  if constexpr (rank == 3) {
    KILN_TMA_PREFETCH("3d", "{%4, %5, %6}")
  } else if constexpr (rank == 4) {
    KILN_TMA_PREFETCH("4d", "{%4, %5, %6, %7}")
  } else {
    KILN_TMA_PREFETCH("5d", "{%4, %5, %6, %7, %8}")
  }
}

// Each thread that wrote shared memory calls this before TMA or wgmma may read it.
KILN_FN void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

KILN_FN void tma_store(const TensorMap& map, int smem_offset, const TmaCoord& coord) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];" ::"l"(&map),
               "r"(get_smem_address(smem_offset)), "r"(coord.at[0]), "r"(coord.at[1]), "r"(coord.at[2])
               : "memory");
}

KILN_FN void tma_store_commit_group() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Returns when all but the latest `pending_count` bulk async-groups have read their source.
template <int pending_count>
KILN_FN void tma_store_wait_group() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending_count) : "memory");
}

// Four 8x8 matrices of 16-bit values in accumulator layout. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool is_transposed>
KILN_FN void stmatrix(int smem_offset, const RegisterArray<16>& fragments) {
#define KILN_STMATRIX(form)                                                                                   \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" form                                                           \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(get_smem_address(smem_offset)),                    \
               "r"(fragments.word[0]), "r"(fragments.word[1]), "r"(fragments.word[2]), "r"(fragments.word[3]) \
               : "memory")
  if constexpr (is_transposed) {
    KILN_STMATRIX(".trans");
  } else {
    KILN_STMATRIX("");
  }
}

// Lane l gets word l % 4 of row l / 4 of each of four 8x8 matrices. Addresses are as for stmatrix.
KILN_FN RegisterArray<16> ldmatrix(int smem_offset) {
  RegisterArray<16> fragments;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragments.word[0]), "=r"(fragments.word[1]), "=r"(fragments.word[2]), "=r"(fragments.word[3])
               : "r"(get_smem_address(smem_offset))
               : "memory");
  return fragments;
}

// Stops the compiler from moving uses of registers across the asynchronous instructions that read or write them.
template <class T, int count>
KILN_FN void fence_operand(T (&accumulators)[count]) {
  KILN_UNROLL for (int i = 0; i < count; ++i) {
    if constexpr (static_cast<T>(0.5) == 0) {
      asm volatile("" : "+r"(accumulators[i])::"memory");
    } else {
      asm volatile("" : "+f"(accumulators[i])::"memory");
    }
  }
}

KILN_FN void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KILN_FN void wgmma_commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int pending_count>
KILN_FN void wgmma_wait_group() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending_count) : "memory");
}

// An asm statement cannot take a list of operands from a template, so the generated source defines the shape, the types
// and the operands as KILN_WGMMA_* macros. They select either the descriptor `a` or `a_fragment`.
KILN_FN void wgmma(Accumulator* accumulators, MatrixDescriptor a, const RegisterArray<16>& a_fragment,
                   MatrixDescriptor b, bool scale_d) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, " KILN_WGMMA_SCALE_D ", 0; wgmma.mma_async.sync.aligned." KILN_WGMMA_FORM
               " " KILN_WGMMA_OPERANDS ";}"
               : KILN_WGMMA_ACCUMULATORS(accumulators)
               : "l"(a.get_bits()), "l"(b.get_bits()), "r"(int{scale_d}), "r"(a_fragment.word[0]),
                 "r"(a_fragment.word[1]), "r"(a_fragment.word[2]), "r"(a_fragment.word[3]));
}

}  // namespace kiln
