#include "runtime/kernels/depthwise/family.hpp"
#include "mainloop/depthwise/layout.hpp"
#include "runtime/kernels/search_space.hpp"
#include "runtime/kernels/tile_counts.hpp"
#include "runtime/kernels/tile_step.hpp"

namespace kiln {
namespace {

// Tiles that give each thread about one, two or four thread tiles.
std::vector<TileConfig> list_depthwise_tiles(const KernelTraits& traits, const Config& pinned) {
  const GemmDesc& gemm = traits.gemm;
  const Index channel_count = gemm.conv.out_channels;
  const bool is_nhwc = gemm.conv.layout == Layout::nhwc;
  std::vector<int> n_sizes;
  if (is_nhwc) {
    for (const int max_n : {32, 64, 128, 256}) {
      const Index even_n = ceil_div(channel_count, ceil_div(channel_count, max_n));
      const auto n = static_cast<int>(round_up(even_n, channel_count > 16 ? 8 : 1));
      if (!std::ranges::contains(n_sizes, n)) n_sizes.push_back(n);
    }
  } else {
    n_sizes = list_tile_extents(channel_count, {1, 2, 4, 8, 16, 32});
  }
  const bool can_vectorize = is_nhwc && gemm.n == 1 && get_byte_count(gemm.a.type, 2) <= get_a_alignment(traits);
  std::vector<GemmShape> tiles;
  for (const int n : n_sizes) {
    for (int k = can_vectorize ? 2 : 1; k <= 4; k *= 2) {
      for (const int pass_count : {1, 2, 4})
        tiles.push_back({pass_count * 4 * get_wave_size(traits.arch) * k / n, n, k});
    }
  }
  return combine_tiles_and_waves(pinned, tiles, {{4, 1, 1}});
}

std::vector<Extents> list_thread_tiles(const GemmDesc& gemm) {
  const int row_axis = get_thread_tile_row_axis(gemm);
  // Along an NCHW signal, lanes are one thread tile apart, and long even lengths would conflict in the cache's banks.
  const auto row_counts = gemm.conv.layout == Layout::nhwc ? std::vector{1, 2, 4, 5, 7, 8, 10}
                          : row_axis == 2                  ? std::vector{1, 2, 4, 7}
                                                           : std::vector{1, 2, 4, 7, 8, 14};
  std::vector<Extents> patches;
  for (const int rows : list_tile_extents(get_output_extent(gemm.conv, row_axis), row_counts)) {
    for (const int columns : list_tile_extents(get_output_extent(gemm.conv, get_thread_tile_column_axis(gemm)), {1, 2}))
      patches.push_back(make_patch(gemm, 1, rows, row_axis == 2 ? rows : columns));
  }
  return patches;
}

}  // namespace

bool DepthwiseFamily::check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const {
  const GemmDesc& gemm = traits.gemm;
  KILN_REQUIRE(gemm.op == Op::conv, "loop=depthwise is for conv, not {}", gemm.op);
  KILN_REQUIRE(
      gemm.conv.in_channels == gemm.conv.groups && gemm.n >= 1,
      "loop=depthwise needs one input channel and at least one filter in each group; the problem has c={} k={} "
      "groups={}",
      gemm.conv.in_channels, gemm.conv.out_channels, gemm.conv.groups);
  KILN_REQUIRE(gemm.k <= 4096 && fits_thread_tile(gemm, get_thread_tile_row_axis(gemm)),
               "loop=depthwise takes up to 4096 taps, a dilated filter height up to 64 and strides up to 16; the "
               "problem has filter={} dilation={} stride={}",
               gemm.conv.filter, gemm.conv.dilation, gemm.conv.stride);
  return true;
}

bool DepthwiseFamily::check_config(const GpuModel& /*gpu*/, const KernelTraits& traits, Diagnostic& diagnostic) const {
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  KILN_REQUIRE(config.waves.m == get_volume(config.waves), "waves={} must all be along m for loop=depthwise",
               config.waves);
  KILN_REQUIRE(config.split_k == 1 && config.stages == 1 && config.band == 1,
               "split_k={} stages={} band={} must all be 1 for loop=depthwise", config.split_k, config.stages,
               config.band);
  const int column_axis = get_thread_tile_column_axis(gemm);
  const int columns = get_axis_value(config.patch, column_axis, 1);
  KILN_REQUIRE(config.patch.rank == gemm.conv.filter.rank && get_axis_value(config.patch, 0, 1) == 1 && columns <= 2 &&
                   get_element_count(config.patch) <= kMaxThreadTilePixels,
               "patch={} must have {} dimensions, a depth of 1, 1 or 2 columns and up to {} pixels for loop=depthwise",
               config.patch, gemm.conv.filter.rank, kMaxThreadTilePixels);
  KILN_REQUIRE(
      columns == 1 ||
          (get_axis_value(gemm.conv.dilation, column_axis, 1) == 1 &&
           get_axis_value(gemm.conv.stride, column_axis, 1) < get_axis_value(gemm.conv.filter, column_axis, 1)),
      "patch={} has two columns, whose windows must overlap with no dilation; the problem has filter={} stride={} "
      "dilation={}",
      config.patch, gemm.conv.filter, gemm.conv.stride, gemm.conv.dilation);
  KILN_REQUIRE(config.tile.k <= 4 && is_power_of_two(config.tile.k) && config.tile.n % config.tile.k == 0,
               "tile={} must have a k of 1, 2 or 4 that divides its n: for loop=depthwise, k is a thread's channels",
               config.tile);
  KILN_REQUIRE(
      config.tile.k == 1 || (gemm.n == 1 && get_byte_count(gemm.a.type, config.tile.k) <= get_a_alignment(traits)),
      "tile={} gives a thread {} channels, which must be contiguous, aligned and have one filter each; x is aligned to "
      "{} bytes, with {} filters for a channel",
      config.tile, config.tile.k, get_a_alignment(traits), gemm.n);
  return true;
}

void DepthwiseFamily::enumerate_configs(KernelTraits traits, ConfigSearch& search) const {
  const ConfigSearch::Position position = search.get_position();
  const std::vector<Extents> patches = list_pinned_or(search.pinned.patch, list_thread_tiles(traits.gemm));
  Config& config = traits.config;
  config.xcds = get_pinned_or(search.pinned.xcds, search.gpu.xcd_count);
  for (const auto& [tile, waves] : list_depthwise_tiles(traits, search.pinned)) {
    config.tile = tile;
    config.waves = waves;
    for (const Extents& patch : patches) {
      config.patch = patch;
      search.add_with_max_occupancy(traits);
    }
  }
  skip_implicit_gemm_if_narrow(search, traits.gemm, position);
}

WorkgroupSize DepthwiseFamily::get_workgroup_size(const KernelTraits& traits) const {
  return {get_volume(traits.config.waves) * get_wave_size(traits.arch), DepthwiseLayout(traits).bytes};
}

int DepthwiseFamily::estimate_registers(const KernelTraits& traits) const {
  const DepthwiseLayout layout(traits);
  return 40 + traits.config.tile.k * layout.rows * layout.columns +
         std::min(1 + layout.prefetch_column_count, layout.input_columns) * layout.column_words +
         layout.input_rows * (traits.gemm.wide ? 4 : 2);
}

std::string DepthwiseFamily::describe_arithmetic(const KernelTraits& /*traits*/) const { return "fp32 on the VALU"; }

Index DepthwiseFamily::get_work_tile_count(const GemmDesc& gemm, const Config& config) const {
  return get_tile_count(config, gemm.conv.batch_size * get_patches_per_image(gemm, config), gemm.conv.out_channels);
}

Steps DepthwiseFamily::make_steps(const Module& module) const {
  Steps steps;
  steps.push_back(std::make_unique<PatchTileStep>(module));
  return steps;
}

}  // namespace kiln
