// The circular buffer of shared memory stages between producers and consumers, and its mbarriers.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/cluster.hpp"
#include "mainloop/specialised/constants.hpp"

namespace kiln {

// The arrivals on a full barrier: the TMA producer, the scale producers, and the warp that permutes A.
constexpr int kFullBarrierArrivalCount = 1 +
                                         (kUsesCpAsyncScales ? kCpAsyncThreads
                                          : kLoadsScales     ? kLayout.scale_warps
                                                             : 0) +
                                         int{kUsesMmaSync};

// The state carries over from one tile to the next, so the next tile loads during the epilogue.
struct PipelineState {
  int stage = 0;
  u32 parity = 0;

  static KILN_FN Mbarrier get_barrier(int index) { return {get_smem_address(kLayout.barrier_offset + 8 * index)}; }
  static KILN_FN Mbarrier get_reduction_barrier() { return get_barrier(2 * kConfig.stages); }

  KILN_FN Mbarrier get_full_barrier() const { return get_barrier(stage); }
  KILN_FN Mbarrier get_empty_barrier() const { return get_barrier(kConfig.stages + stage); }
  KILN_FN Mbarrier get_a_full_barrier() const {
    return kUsesMmaSync ? get_barrier(2 * kConfig.stages + 1 + stage) : get_full_barrier();
  }
  KILN_FN int get_stage_offset() const { return stage * kLayout.stage_bytes; }

  // A scale block holds the scales of A, the scales of B, and the zero points, in that order.
  template <OperandId operand_id>
  KILN_FN int get_scale_offset(int scale_block) const {
    return kLayout.scale_offset + stage * kStageScaleBytes +
           (scale_block * kScaleBlockWords + (operand_id == OperandId::a ? 0 : kLayout.a_scales)) * 4;
  }

  KILN_FN int get_zero_point_offset(int scale_block) const {
    return get_scale_offset<OperandId::b>(scale_block) + kLayout.b_scales * 4;
  }

  KILN_FN bool consumer_test_wait() const { return get_full_barrier().test_wait(parity); }
  KILN_FN void consumer_wait() const { get_full_barrier().wait(parity); }

  // With the inverted parity, the first pass over the stages does not wait.
  KILN_FN void producer_acquire() const { get_empty_barrier().wait(parity ^ 1); }

  KILN_FN void consumer_release(int lane) const {
    if constexpr (kClusterSizeMN > 1) {
      if (lane < kClusterSizeMN) get_empty_barrier().arrive_remote(get_cluster_k_rank() * kClusterSizeMN + lane);
    } else if (lane == 0) {
      get_empty_barrier().arrive();
    }
  }

  KILN_FN void advance() {
    if (++stage == kConfig.stages) {
      stage = 0;
      parity ^= 1;
    }
  }
};

}  // namespace kiln
