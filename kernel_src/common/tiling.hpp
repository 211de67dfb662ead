// Split-K, stream-K and tile rasterization.
#pragma once

#include "common/math.hpp"
#include "common/tma_traits.hpp"

namespace kiln {

// K splits begin at multiples of this, so that they end on k-tile and scale group boundaries.
constexpr int get_split_k_alignment(const KernelTraits& traits) {
  return max(traits.config.tile.k, max(traits.gemm.a.scale.k, traits.gemm.b.scale.k));
}

// Whether a second kernel reduces the K splits, through the workspace.
constexpr bool needs_reduction_kernel(const Config& config) { return config.split_k > 1 && config.cluster.k == 1; }
constexpr int kReduceThreads = 256;

// The two forms of stream-K. The staged family applies split-K to the tiles of the last wave of workgroups. The
// specialised family assigns contributor clusters to them.
constexpr bool uses_split_stream_k(const Config& config) {
  return config.stream_k == StreamK::on && config.loop == Loop::staged;
}
constexpr bool uses_persistent_stream_k(const Config& config) {
  return config.stream_k == StreamK::on && config.loop == Loop::specialised;
}

// The maximum number of tile rows that the last band may lack. A shorter band would read all of B for little work, so
// it is merged into the preceding one, unless a staged row chunk may end between the two.
constexpr int get_max_band_shortfall(const KernelTraits& traits) {
  return (traits.config.band - 1) / (has_workspace_staging(traits) ? 1 : 2);
}

}  // namespace kiln
