// Stream-K fixup: a contributor passes each partial tile through the workspace to the CTA that finishes the tile.
// Contributors never block and have the lowest CTA indices, so they are dispatched before any CTA waits on their flags.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/cluster.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/pipeline.hpp"

namespace kiln {

constexpr int kConsumerThreads = 32 * kLayout.consumer_warps;
constexpr int kFragmentBytes = 16 * kConsumerThreads;  // one fragment from each consumer thread
constexpr int kStageFragments = min(kLayout.stage_bytes / kFragmentBytes, kLaneFragments);

// One CTA's part of a partial tile, in the workspace.
class PartialTile {
 public:
  KILN_FN PartialTile(const KernelParams& params, u32 partial_index)
      : workspace_(reinterpret_cast<char*>(params.partials)),
        index_(partial_index * kClusterSizeMN + get_workgroup_index() % kClusterSizeMN) {}

  KILN_FN u64* get_flag_address() const { return reinterpret_cast<u64*>(workspace_) + index_; }
  KILN_FN char* get_fragment_address(int index) const {
    return workspace_ + kPartialTileFlagBytes + (index_ * kLaneFragments + index) * kFragmentBytes;
  }

 private:
  char* workspace_;
  u32 index_;
};

KILN_FN void store_partials(const KernelParams& params, u32 partial_index, const LaneAccumulators& accumulators) {
  const PartialTile partial_tile(params, partial_index);
  KILN_UNROLL for (int i = 0; i < kLaneFragments; ++i) {
    store_global_float4(partial_tile.get_fragment_address(i) + 16 * get_thread_index(), accumulators.get_fragment(i));
  }
}

// Called once for all partial tiles of a contributor, because each release waits for the preceding stores.
KILN_FN void signal_partials(const KernelParams& params) {
  const StreamKParams& stream_k = params.stream_k;
  sync_consumers<kConsumerThreads>();
  KILN_NO_UNROLL for (u32 partial_index = get_cluster_index() + get_thread_index() * stream_k.contributor_count;
                      partial_index < stream_k.tile_count * stream_k.splits_per_tile;
                      partial_index += kConsumerThreads * stream_k.contributor_count) {
    release_flag(PartialTile(params, partial_index).get_flag_address(), params.flag_value);
  }
}

// The partial tiles follow the last k-tile through the pipeline, so their loads overlap its MMAs.
KILN_FN void load_partials(const KernelParams& params, u32 first, PipelineState& state) {
  KILN_NO_UNROLL for (u32 partial_index = first; partial_index < first + params.stream_k.splits_per_tile;
                      ++partial_index) {
    const PartialTile partial_tile(params, partial_index);
    acquire_flag(partial_tile.get_flag_address(), params.flag_value);
    KILN_NO_UNROLL for (int fragment = 0; fragment < kLaneFragments; fragment += kStageFragments, state.advance()) {
      const int bytes = min(kStageFragments, kLaneFragments - fragment) * kFragmentBytes;
      state.producer_acquire();
      if constexpr (kFullBarrierArrivalCount > 1)
        state.get_full_barrier().arrive_with_count(kFullBarrierArrivalCount - 1);
      state.get_full_barrier().arrive_and_expect_tx(bytes);
      cp_async_bulk(state.get_stage_offset(), partial_tile.get_fragment_address(fragment), bytes,
                    state.get_full_barrier());
    }
  }
}

KILN_FN void reduce_partials(const KernelParams& params, PipelineState& state, const ConsumerCoord& coord,
                             LaneAccumulators& accumulators) {
  KILN_NO_UNROLL for (u32 partial_index = 0; partial_index < params.stream_k.splits_per_tile; ++partial_index) {
    KILN_UNROLL for (int i = 0; i < kLaneFragments; ++i) {
      if (i % kStageFragments == 0) state.consumer_wait();
      accumulators.add(
          i, lds_load<16>(state.get_stage_offset() + i % kStageFragments * kFragmentBytes + 16 * get_thread_index()));
      if ((i + 1) % kStageFragments != 0 && i + 1 < kLaneFragments) continue;
      sync_warp();
      state.consumer_release(coord.lane);
      state.advance();
    }
  }
}

}  // namespace kiln
