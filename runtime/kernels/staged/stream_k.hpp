// The staged family's stream-K. Its workgroups are not persistent, so the tail wave is split evenly, and the reduction
// kernel adds the splits.
#pragma once

#include "common/kernel_params.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {

// A tail wave has fewer tiles than any GPU has compute units, and its splits must take less time than it would.
constexpr Index get_max_split_work_tiles(const Config& config) {
  constexpr Index kMaxComputeUnits = 320;
  return limit_work_tiles_to_workspace(config, kMaxComputeUnits * (config.split_k - 1));
}

// Where splitting is not profitable, no tile is split.
constexpr StreamKParams plan_split_stream_k(const Config& config, Index work_tile_count, Index cu_count) {
  const Index tail_tile_count = work_tile_count / config.split_k % cu_count;
  const Index split_count = tail_tile_count * config.split_k;
  if (ceil_div(split_count, cu_count) >= config.split_k || split_count > get_max_split_work_tiles(config))
    return {.first_work_tile = static_cast<u32>(work_tile_count)};
  return {.first_work_tile = static_cast<u32>(work_tile_count - split_count),
          .tile_count = static_cast<u32>(tail_tile_count)};
}

}  // namespace kiln
