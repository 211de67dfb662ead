#include "runtime/kernels/search_space.hpp"

#include <ranges>

#include "common/tiling.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {

std::vector<TileConfig> combine_tiles_and_waves(const Config& pinned, std::vector<GemmShape> tiles,
                                                std::vector<GemmShape> waves) {
  std::vector<TileConfig> tile_configs;
  tiles = list_pinned_or(pinned.tile, std::move(tiles));
  waves = list_pinned_or(pinned.waves, std::move(waves));
  for (const auto& [tile, wave_layout] : std::views::cartesian_product(tiles, waves))
    tile_configs.push_back({tile, wave_layout});
  return tile_configs;
}

std::vector<TileConfig> sort_by_tile_area(std::vector<TileConfig> tile_configs) {
  std::ranges::stable_sort(tile_configs, std::greater(), [](const TileConfig& each) { return get_area(each.tile); });
  return tile_configs;
}

std::vector<int> list_tile_extents(Index extent, std::vector<int> sizes) {
  const auto covering = std::ranges::lower_bound(sizes, extent);
  sizes.erase(covering == sizes.end() ? covering : covering + 1, sizes.end());
  return sizes;
}

Index get_search_extent(const Config& pinned, Index extent) {
  return pinned.waves == GemmShape{} && pinned.cluster == GemmShape{} ? extent : Index{1} << 20;
}

Index get_expected_tile_count(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  const GemmShape tile = traits.config.tile;
  return gemm.batch * ceil_div(get_expected_m(gemm), tile.m) * ceil_div(gemm.n, tile.n);
}

std::vector<int> list_split_counts(const ConfigSearch& search, const KernelTraits& traits,
                                   std::initializer_list<int> counts) {
  const Config& pinned = search.pinned;
  if (pinned.split_k != 0 || pinned.cluster.k > 1) return {get_pinned_or(pinned.split_k, pinned.cluster.k)};
  std::vector<int> useful_counts = {1};
  if (traits.gemm.batch_invariant) return useful_counts;
  const Index tile_count = get_expected_tile_count(traits);
  for (const int count : counts) {
    if (tile_count * count <= Index{2} * search.gpu.compute_units &&
        traits.gemm.k >= Index{2} * count * get_split_k_alignment(traits))
      useful_counts.push_back(count);
  }
  return useful_counts;
}

bool is_stream_k_profitable(const KernelTraits& traits) {
  return get_area(traits.config.tile) >= get_area({96, 128}) &&
         get_byte_count(get_mma_type(traits, OperandId::a), get_padded_k(traits)) >= 2048;
}

Extents make_patch(const GemmDesc& gemm, int depth, int height, int width) {
  const int rank = gemm.conv.filter.rank;
  return rank == 1 ? Extents(width) : rank == 2 ? Extents(height, width) : Extents(depth, height, width);
}

void skip_implicit_gemm_if_narrow(ConfigSearch& search, const GemmDesc& gemm, ConfigSearch::Position position) {
  if (gemm.conv.groups == 1 || gemm.n >= 16 || !search.has_added_since(position)) return;
  search.skip_family(Loop::streaming);
  search.skip_family(Loop::staged);
}

}  // namespace kiln
