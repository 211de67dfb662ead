// The specialised family's stream-K. Persistent CTAs pass partial tiles to each other, so splits may have any length.
#pragma once

#include "common/kernel_params.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {

constexpr bool can_persistent_stream_k(const KernelTraits& traits) {
  return traits.config.split_k == 1 && can_problem_stream_k(traits.gemm) && !has_workspace_staging(traits);
}

// Where splitting the tail wave is not profitable, no tile is split.
StreamKParams plan_persistent_stream_k(const KernelTraits& traits, Index tile_count, Index max_active_clusters);

}  // namespace kiln
