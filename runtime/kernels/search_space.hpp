// The parts of a search space that several families share.
#pragma once

#include <vector>

#include "runtime/kernels/config_search.hpp"

namespace kiln {

template <class Value>
Value get_pinned_or(Value pinned, Value fallback) {
  return pinned == Value{} ? fallback : pinned;
}

template <class Value>
std::vector<Value> list_pinned_or(Value pinned, std::vector<Value> values) {
  return pinned == Value{} ? std::move(values) : std::vector{pinned};
}

constexpr Start get_default_start(Arch arch) {
  return get_arch_info(arch).has_hopper_features ? Start::early : Start::late;
}

struct TileConfig {
  GemmShape tile;
  GemmShape waves;
};

// Each tile with each wave layout.
std::vector<TileConfig> combine_tiles_and_waves(const Config& pinned, std::vector<GemmShape> tiles,
                                                std::vector<GemmShape> waves);

// Largest first, so that the many small tiles are pruned against a good candidate.
std::vector<TileConfig> sort_by_tile_area(std::vector<TileConfig> tile_configs);

// The ascending `sizes` up to the first that covers `extent`.
std::vector<int> list_tile_extents(Index extent, std::vector<int> sizes);

// Pinned waves or clusters may need a larger tile than `extent` does.
Index get_search_extent(const Config& pinned, Index extent);

// The tiles of all matrices at the expected M, whatever the cluster and the split.
Index get_expected_tile_count(const KernelTraits& traits);

// The pinned split, or 1 and those of `counts` that leave each workgroup a compute unit and some work.
std::vector<int> list_split_counts(const ConfigSearch& search, const KernelTraits& traits,
                                   std::initializer_list<int> counts);

// Passing partial tiles takes as long as several k-tiles, and small tiles fill the tail wave well enough.
bool is_stream_k_profitable(const KernelTraits& traits);

// With as many dimensions as the problem's image.
Extents make_patch(const GemmDesc& gemm, int depth, int height, int width);

// For narrow groups, the implicit GEMM would load each input once for every tap, into a mostly empty tile.
void skip_implicit_gemm_if_narrow(ConfigSearch& search, const GemmDesc& gemm, ConfigSearch::Position position);

}  // namespace kiln
