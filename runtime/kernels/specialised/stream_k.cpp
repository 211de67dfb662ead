#include "runtime/kernels/specialised/stream_k.hpp"
#include <algorithm>

namespace kiln {

StreamKParams plan_persistent_stream_k(const KernelTraits& traits, Index tile_count, Index max_active_clusters) {
  // Times are in bytes of k. A k-tile's MMAs and a partial tile both grow with the tile's area, so that cancels.
  constexpr Index kPartialStoreCostBytes = 480;
  constexpr Index kContributorLeadBytes = 640;  // covers their flags and the first loads of their partial tiles
  constexpr Index kMinSplitBytes = 256;
  constexpr Index kMaxSplitsPerTile = 4;
  const StreamKParams unsplit = {.first_work_tile = static_cast<u32>(tile_count)};
  const Index tail_count = tile_count % max_active_clusters;
  if (tail_count == 0) return unsplit;
  const Index idle_count = max_active_clusters - tail_count;
  const Index capacity = kMaxPartialTiles / get_volume(traits.config.cluster) / tail_count;
  const Index block_bytes = get_split_k_alignment(traits) * get_mma_bits(traits) / 8;
  const Index k_bytes = get_padded_k(traits) * get_mma_bits(traits) / 8;
  for (Index splits = std::min({std::max<Index>(idle_count / tail_count, 1), kMaxSplitsPerTile, capacity}); splits > 0;
       --splits) {
    const Index per_contributor = ceil_div(tail_count * splits, idle_count);
    const Index block_count = (k_bytes - kContributorLeadBytes - per_contributor * kPartialStoreCostBytes) /
                              (per_contributor + splits) / block_bytes;
    if (block_count * block_bytes < kMinSplitBytes * splits) continue;
    return {.first_work_tile = static_cast<u32>(tile_count - tail_count),
            .tile_count = static_cast<u32>(tail_count),
            .contributor_count = static_cast<u32>(
                tile_count > max_active_clusters ? idle_count : ceil_div(tail_count * splits, per_contributor)),
            .splits_per_tile = static_cast<u32>(splits),
            .split_k_extent = static_cast<int>(block_count * get_split_k_alignment(traits))};
  }
  return unsplit;
}

}  // namespace kiln
