// The tile scheduler that every warp role runs, including the stream-K assignment.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/cluster.hpp"
#include "mainloop/specialised/constants.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

// Iterates over the work tiles of a persistent CTA, with a stride of the cluster count.
class PersistentTileScheduler {
 public:
  KILN_FN PersistentTileScheduler(const KernelParams& params, const TmaParams& tma_params)
      : params_(params), tma_params_(&tma_params), tile_scheduler_(params, &tma_params) {}

  KILN_FN bool advance() {
    work_tile_index = next_index_;
    next_index_ += params_.workgroup_count / kClusterSizeMN;
    // The assignment rotates with each wave of tiles. Otherwise the same CTAs would always get the experts' last,
    // partial tiles.
    if constexpr (kSkipsIdleWarpgroups) {
      const u32 next_rotation = rotation_ + 1 < params_.workgroup_count / kClusterSizeMN ? rotation_ + 1 : 0;
      next_index_ += next_rotation - rotation_;
      rotation_ = next_rotation;
    }
    const bool is_stream_k = kUsesStreamK && work_tile_index >= params_.stream_k.first_work_tile;
    if (!(is_stream_k ? assign_stream_k_work() : work_tile_index < params_.work_tile_count) ||
        !tile_scheduler_.find_work_tile(work_tile_index, tile))
      return false;
    tile.row += get_cluster_coord<OperandId::a>() * kTile.m;
    tile.column += get_cluster_coord<OperandId::b>() * kTile.n;
    if (!is_stream_k) k_range = get_split_k_range(kIsList ? tile.get_k() : kPaddedK, tile.split_index);
    return true;
  }

  KILN_FN const TensorMaps& get_tensor_maps() const {
    return kIsList ? reinterpret_cast<const ListEntry*>(tile.operands)->maps
                   : *static_cast<const TensorMaps*>(tma_params_);
  }

  // Called by the thread that will pass `map` to TMA.
  KILN_FN void acquire_tensor_map(const TensorMap& map) const {
    if (tile_scheduler_.is_entry_uploaded()) fence_tensor_map_acquire(map);
  }

  KILN_FN bool is_first_tile() const { return !has_waited_; }

  // Each warp role computes its first addresses before this call, which keeps them off the critical path.
  KILN_FN void wait_for_operands() {
    if (!has_experts(kGemm) && !has_waited_) wait_on_dependent_grids();
    has_waited_ = true;
  }

  KILN_FN bool is_partial_tile() const { return kUsesStreamK && k_range.end < kPaddedK; }
  KILN_FN bool needs_partials() const { return kUsesStreamK && k_range.end == kPaddedK && k_range.begin > 0; }

  u32 work_tile_index = 0;
  WorkTile tile = {};
  Range<int> k_range = {};
  u32 partial_index = 0;  // of this partial tile, or of the first one that this tile reduces

 private:
  KILN_FN bool assign_stream_k_work() {
    const StreamKParams& stream_k = params_.stream_k;
    u32 index = work_tile_index - stream_k.first_work_tile;
    if (get_cluster_index() < stream_k.contributor_count) {
      next_index_ = work_tile_index + stream_k.contributor_count;
      partial_index = index;
      index /= stream_k.splits_per_tile;
      k_range.begin = static_cast<int>(partial_index % stream_k.splits_per_tile) * stream_k.split_k_extent;
      k_range.end = k_range.begin + stream_k.split_k_extent;
    } else {
      index -= stream_k.contributor_count;
      partial_index = index * stream_k.splits_per_tile;
      k_range = {static_cast<int>(stream_k.splits_per_tile) * stream_k.split_k_extent, kPaddedK};
    }
    work_tile_index = stream_k.first_work_tile + index;
    return index < stream_k.tile_count;
  }

  const KernelParams& params_;
  const void* tma_params_;
  TileScheduler tile_scheduler_;
  u32 rotation_ = get_cluster_index();
  u32 next_index_ = rotation_;
  bool has_waited_ = false;
};

}  // namespace kiln
