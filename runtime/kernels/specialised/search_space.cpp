// The configs that the planner tries for the specialised family.
#include "runtime/kernels/search_space.hpp"
#include "mainloop/specialised/layout.hpp"
#include "runtime/kernels/specialised/family.hpp"
#include "runtime/kernels/specialised/stream_k.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {
namespace {

// One tap, or as much of a filter's row as leaves a pipeline of some depth.
std::vector<int> list_tap_counts(const GemmDesc& gemm, const Config& pinned) {
  if (gemm.op != Op::conv || pinned.taps != 0) return {pinned.taps};
  const int filter_width = get_axis_value(gemm.conv.filter, 2, 1);
  int max_count = std::min(filter_width, 7);
  while (filter_width % max_count != 0) --max_count;
  return max_count > get_tap_period(gemm) ? std::vector{1, max_count} : std::vector{1};
}

std::vector<int> list_tile_k_sizes(const KernelTraits& traits) {
  if (needs_wgmma_upconvert(traits)) return {64, 128, 256};
  const GemmDesc& gemm = traits.gemm;
  const int max_k = 8 * get_chunk_k(traits);
  const Index contiguous_k = uses_im2col(gemm) ? gemm.conv.in_channels / gemm.conv.groups : gemm.k;
  std::vector<int> sizes = {max_k};
  for (int k = max_k / 2; contiguous_k % (Index{2} * k) != 0 && contiguous_k < 256 && k >= max_k / 4; k /= 2)
    sizes.push_back(k);
  if (traits.config.taps > 1 && sizes.size() == 1) sizes.push_back(max_k / 2);
  return sizes;
}

// The tile's m where A and B are swapped, so that it is wgmma's n.
std::vector<int> list_swapped_m_sizes(const KernelTraits& traits, const Config& pinned) {
  const GemmDesc& gemm = traits.gemm;
  const Index m = get_expected_m(gemm);
  if (needs_wgmma_upconvert(traits) || has_nchw_output(gemm) || pinned.waves.n > 1 ||
      ((m <= 256 || gemm.op == Op::conv) && !gemm.batch_invariant))
    return list_tile_extents(m, {8, 16, 32, 48, 64, 96, 128, 160, 192, 256});
  // Over a few hundred rows, only the sizes that wgmma's m cannot have are worth trying.
  return m <= 1024 && !gemm.batch_invariant ? std::vector{96, 160} : std::vector<int>{};
}

std::vector<TileConfig> list_specialised_tiles(const KernelTraits& traits, const Config& pinned) {
  if (pinned.tile != GemmShape{})
    return combine_tiles_and_waves(pinned, {}, {{4, 1, 1}, {8, 1, 1}, {12, 1, 1}, {1, 4, 1}, {1, 8, 1}, {1, 12, 1}});
  const Index max_m = get_search_extent(pinned, get_expected_m(traits.gemm));
  const Index max_n = get_search_extent(pinned, traits.gemm.n);
  const auto n_sizes =
      list_tile_extents(max_n, {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256});
  const auto swapped_m_sizes = list_swapped_m_sizes(traits, pinned);
  const auto k_sizes = list_tile_k_sizes(traits);
  std::vector<TileConfig> tile_configs;
  const auto add_tile = [&](GemmShape tile, GemmShape waves) {
    if (get_pinned_or(pinned.waves, waves) == waves) tile_configs.push_back({tile, waves});
  };
  for (const auto& [mma_m, warp_count] : {std::pair(64, 4), {128, 4}, {128, 8}, {192, 12}, {256, 8}}) {
    for (const int k : k_sizes) {
      if (!needs_wgmma_upconvert(traits) && mma_m < max_m + 64 && (mma_m == 16 * warp_count || warp_count > 4)) {
        for (const int n : n_sizes) add_tile({mma_m, n, k}, {warp_count, 1, 1});
      }
      if (mma_m >= max_n + 64) continue;
      for (const int m : swapped_m_sizes) add_tile({m, mma_m, k}, {1, warp_count, 1});
    }
  }
  // Pinned waves that fit no tile are tried anyway, so that a constraint gives the reason.
  if (tile_configs.empty() && pinned.waves != GemmShape{})
    tile_configs.push_back({{64, 64, k_sizes.front()}, pinned.waves});
  return tile_configs;
}

std::vector<GemmShape> list_multicast_clusters(const KernelTraits& traits, const ConfigSearch& search) {
  const GemmDesc& gemm = traits.gemm;
  const int split = traits.config.split_k;
  const GemmShape tile = traits.config.tile;
  const Index m = get_expected_m(gemm);
  std::vector<GemmShape> clusters;
  if (search.pinned.cluster != GemmShape{} || split > 4 || (split > 1 && tile.m < 128)) return clusters;
  // An expert would often leave the second of two tiles along m empty.
  const bool can_cluster_m = !has_experts(gemm);
  if (can_cluster_m && m > tile.m) clusters.push_back({2, 1, split});
  if (gemm.n > tile.n) clusters.push_back({1, 2, split});
  if (split > 1) return clusters;
  if (clusters.size() == 2) clusters.push_back({2, 2, 1});
  // Larger clusters leave SMs unused, so they are profitable only for small tiles that all run at once.
  for (const GemmShape large : {GemmShape{4, 1, 1}, GemmShape{1, 4, 1}, GemmShape{4, 2, 1}, GemmShape{2, 4, 1}}) {
    const Config config = {.tile = tile, .cluster = large, .occupancy = 1};
    const Index count = gemm.batch * get_tile_count(config, m, gemm.n);
    const Index max_count = search.gpu.get_max_active_clusters(config);
    if ((can_cluster_m || large.m == 1) && count <= max_count && 3 * count > 2 * max_count &&
        m > (large.m - 1) * Index{tile.m})
      clusters.push_back(large);
  }
  return clusters;
}

// Neighbouring clusters should share the operand that a cluster does not multicast, while L2 can hold the other.
int get_specialised_band(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  const GemmShape cluster = traits.config.cluster;
  if (has_merged_l2_requests(traits.config)) return 4;  // gives a GPC a square of tiles
  const bool fits_b_in_l2 = get_byte_count(gemm.b.type, gemm.n * gemm.k) <= Index{32} << 20;
  const bool has_few_columns = fits_b_in_l2 && gemm.n <= 16 * Index{traits.config.tile.n};
  if (uses_im2col(gemm) ? cluster.n == 1 : cluster == GemmShape(2, 1, 1) && has_few_columns) return 1;
  return cluster.m == 2 ? 8 : 16;
}

// A stage that holds several im2col loads takes long enough to hide the next.
int get_min_stages(const KernelTraits& traits) {
  return traits.config.taps > 1 && get_tap_period(traits.gemm) > 1 ? 2 : 3;
}

// Over many tiles, CTAs drift apart, and their L2 requests no longer merge.
bool is_late_start_profitable(const KernelTraits& traits, const GpuModel& gpu) {
  const Config& config = traits.config;
  return get_volume(config.cluster) == 1 && config.split_k == 1 && config.occupancy == 1 &&
         get_expected_m(traits.gemm) > config.tile.m && traits.gemm.n > config.tile.n &&
         get_expected_tile_count(traits) <= Index{2} * gpu.compute_units;
}

void add_with_and_without_stream_k(KernelTraits& traits, ConfigSearch& search) {
  Config& config = traits.config;
  search.add_candidate(traits);
  if (search.pinned.stream_k != StreamK::automatic || !can_persistent_stream_k(traits) || config.occupancy != 1 ||
      get_volume(config.cluster) > 2 || !is_stream_k_profitable(traits))
    return;
  config.stream_k = StreamK::on;
  search.add_candidate(traits);
  config.stream_k = StreamK::off;
}

// More stages that fit, a late start and stream-K cannot make a legal config illegal.
[[gnu::flatten]] void add_deepest_pipeline(KernelTraits& traits, int occupancy, ConfigSearch& search) {
  const Config& pinned = search.pinned;
  Config& config = traits.config;
  const auto set_start = [&](Start start) {
    config.start = start;
    config.band = get_pinned_or(pinned.band, get_specialised_band(traits));
  };
  set_start(get_pinned_or(pinned.start, Start::early));
  config.occupancy = get_pinned_or(pinned.occupancy, occupancy);
  config.stages = get_pinned_or(pinned.stages, 2);
  if (!search.is_legal(traits)) return;
  if (pinned.stages == 0) {
    const int capacity = search.gpu.lds_bytes_per_cu / config.occupancy - search.gpu.reserved_lds_bytes;
    config.stages = std::min(16, capacity / SpecialisedLayout(traits).stage_bytes);
    while (SpecialisedLayout(traits).bytes > capacity) --config.stages;
  }
  if (config.stages < get_min_stages(traits) && !search.has_pins) return;
  add_with_and_without_stream_k(traits, search);
  if (pinned.start != Start::automatic || !is_late_start_profitable(traits, search.gpu)) return;
  set_start(Start::late);
  add_with_and_without_stream_k(traits, search);
}

void add_clusters_and_occupancies(KernelTraits& traits, ConfigSearch& search) {
  Config& config = traits.config;
  // `config` has the stages of occupancy 1, of which two CTAs get half each.
  const auto add_occupancy_two = [&] {
    if (search.pinned.occupancy == 0 && (search.has_pins || config.stages >= 2 * get_min_stages(traits)))
      add_deepest_pipeline(traits, 2, search);
  };
  const ConfigSearch::Position position = search.get_position();
  config.cluster = get_pinned_or(search.pinned.cluster, GemmShape{1, 1, config.split_k > 8 ? 1 : config.split_k});
  add_deepest_pipeline(traits, 1, search);
  // Without pins, no other cluster or occupancy is legal where the first is not.
  if ((!search.has_pins && !search.has_added_since(position)) || search.should_prune_variants(position)) return;
  add_occupancy_two();
  for (const GemmShape cluster : list_multicast_clusters(traits, search)) {
    config.cluster = cluster;
    add_deepest_pipeline(traits, 1, search);
    add_occupancy_two();
  }
}

// The portable families compete only where TMA is slow or needs a staged copy. `traits` has the smallest tile tried.
void skip_portable_families(KernelTraits traits, ConfigSearch& search) {
  const GemmDesc& gemm = traits.gemm;
  const bool needs_staging =
      uses_im2col(gemm) ? is_staged_in_workspace(traits, OperandId::a) : has_workspace_staging(traits);
  const bool has_short_unaligned_rows = gemm.k < 256 && get_byte_count(gemm.a.type, gemm.k) % 32 != 0;
  const bool has_fine_scales = get_scale_block_k(traits) < 64;  // the others load these a lane at a time
  if (!gemm.batch_invariant && !has_fine_scales && (needs_staging || has_short_unaligned_rows)) return;
  search.skip_family(Loop::staged);
  traits.config.loop = Loop::streaming;
  if (gemm.b.type != get_mma_type(traits, OperandId::b)) search.skip_family(Loop::streaming);
}

}  // namespace

void SpecialisedFamily::enumerate_configs(KernelTraits traits, ConfigSearch& search) const {
  const ConfigSearch::Position position = search.get_position();
  Config& config = traits.config;
  for (const int taps : list_tap_counts(traits.gemm, search.pinned)) {
    config.taps = taps;
    for (const auto& [tile, waves] : sort_by_tile_area(list_specialised_tiles(traits, search.pinned))) {
      if (search.should_prune_tile(tile)) break;
      config.tile = tile;
      config.waves = waves;
      for (const int split : list_split_counts(search, traits, {2, 3, 4, 5, 6, 7, 8})) {
        config.split_k = split;
        if (search.is_pruning_enabled() && split > 1 &&
            split * get_expected_tile_count(traits) > search.gpu.compute_units)
          break;
        add_clusters_and_occupancies(traits, search);
      }
    }
  }
  if (search.has_added_since(position)) skip_portable_families(traits, search);
}

}  // namespace kiln
