// Split-K reduction within a cluster. One K split owns each warp's part of the tile, and the other splits send their
// accumulators to its shared memory.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/pipeline.hpp"

namespace kiln {

constexpr int kClusterSizeK = kConfig.cluster.k;

KILN_FN int get_reduction_buffer_offset(int warp) {
  return kLayout.reduction_buffer_offset + warp / kClusterSizeK * kLayout.warp_reduction_bytes;
}

KILN_FN int get_reduction_tx_bytes(int split_index) {
  return ceil_div(kLayout.consumer_warps - split_index, kClusterSizeK) * kLayout.warp_reduction_bytes;
}

// Returns whether this warp is the owner. Its accumulators are then final: its own, plus those of the other splits in
// increasing order.
KILN_FN bool reduce_in_cluster(LaneAccumulators& accumulators, int split_index, const ConsumerCoord& coord) {
  const int owner = coord.warp % kClusterSizeK;
  const auto get_fragment_offset = [&](int sender, int fragment) {
    return get_reduction_buffer_offset(coord.warp) + ((sender * kLaneFragments + fragment) * 32 + coord.lane) * 16;
  };
  if (split_index != owner) {
    KILN_UNROLL for (int i = 0; i < kLaneFragments; ++i) {
      store_async_remote(owner * kClusterSizeMN + get_workgroup_index() % kClusterSizeMN,
                         get_fragment_offset(split_index - int{split_index > owner}, i), accumulators.get_fragment(i),
                         PipelineState::get_reduction_barrier());
    }
    return false;
  }
  PipelineState::get_reduction_barrier().wait_cluster_scope(0);
  constexpr int kBatchSize = kLaneFragments <= 2 ? max(kClusterSizeK - 1, 1) : 1;
  KILN_NO_UNROLL for (int first = 0; first < kClusterSizeK - 1; first += kBatchSize) {
    KILN_UNROLL for (int i = 0; i < kBatchSize * kLaneFragments; ++i) {
      accumulators.add(i % kLaneFragments,
                       lds_load<16>(get_fragment_offset(first + i / kLaneFragments, i % kLaneFragments)));
    }
  }
  return true;
}

}  // namespace kiln
