#include "runtime/kernels/direct/family.hpp"
#include "mainloop/direct/layout.hpp"
#include "runtime/kernels/search_space.hpp"
#include "runtime/kernels/tile_counts.hpp"
#include "runtime/kernels/tile_step.hpp"
#include "runtime/kernels/wave_mma/constraints.hpp"
#include "runtime/kernels/wave_mma/registers.hpp"

namespace kiln {
namespace {

// Extents that divide the usual images: multiples of 7, and powers of two.
std::vector<Extents> list_direct_patches(const GemmDesc& gemm) {
  std::vector<Extents> patches;
  for (const int width : list_tile_extents(get_output_extent(gemm.conv, 2), {7, 8, 14, 16, 28, 32, 56, 64, 128, 256})) {
    for (const int height : list_tile_extents(get_output_extent(gemm.conv, 1), {1, 2, 4, 7, 8, 14, 16})) {
      for (const int depth : list_tile_extents(get_output_extent(gemm.conv, 0), {1, 2, 4})) {
        const int pixel_count = depth * height * width;
        if (pixel_count > kMaxTileExtent || (pixel_count < 48 && 4 * gemm.conv.batch_size * pixel_count < gemm.m))
          continue;
        patches.push_back(make_patch(gemm, depth, height, width));
      }
    }
  }
  return patches;
}

bool is_narrow_convolution(const GemmDesc& gemm) {
  return (gemm.conv.in_channels > gemm.conv.groups || gemm.n >= 8) &&
         gemm.conv.in_channels / gemm.conv.groups <= (gemm.conv.groups > 1 ? 64 : 32);
}

// Workgroups are persistent, and each keeps the weights of one column tile in LDS.
class DirectTileStep : public PatchTileStep {
 public:
  explicit DirectTileStep(const Module& module)
      : PatchTileStep(module), column_tile_count_(DirectLayout(module.traits).n_tile_count) {}

 private:
  void set_chunk_params(KernelParams& params) const override {
    const Index max_patch_count = Index{module_.gpu.compute_units} * module_.occupancy / column_tile_count_;
    const Index patch_count =
        std::min(params.work_tile_count / column_tile_count_, std::max<Index>(max_patch_count, 1));
    params.workgroup_count = static_cast<u32>(patch_count * column_tile_count_);
  }

  Index column_tile_count_;
};

}  // namespace

bool DirectFamily::check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const {
  const GemmDesc& gemm = traits.gemm;
  KILN_REQUIRE(gemm.op == Op::conv, "loop=direct is for conv, not {}", gemm.op);
  KILN_REQUIRE(gemm.b.type == gemm.a.type && get_mma_type(traits, OperandId::a) == gemm.a.type,
               "loop=direct needs x and w of one type that the MMA instructions of {} take; they are {} and {}",
               traits.arch, gemm.a.type, gemm.b.type);
  KILN_REQUIRE(is_between(gemm.conv.out_channels, 1, 1 << 20) && gemm.k <= 4096,
               "loop=direct takes 1 to 2^20 filters of up to 4096 elements; the problem has {} of {}",
               gemm.conv.out_channels, gemm.k);
  for (int i = 0; i < gemm.conv.filter.rank; ++i) {
    KILN_REQUIRE(gemm.conv.stride.at[i] <= 4 && Index{gemm.conv.dilation.at[i]} * (gemm.conv.filter.at[i] - 1) <= 64,
                 "loop=direct takes strides up to 4 and dilated filter extents up to 65; the problem has stride={} "
                 "filter={} dilation={}",
                 gemm.conv.stride, gemm.conv.filter, gemm.conv.dilation);
  }
  return true;
}

[[gnu::flatten]] bool DirectFamily::check_config(const GpuModel& /*gpu*/, const KernelTraits& traits,
                                                 Diagnostic& diagnostic) const {
  const Config& config = traits.config;
  if (!check_wave_mma_constraints(traits, diagnostic)) return false;
  KILN_REQUIRE(config.tile.k == get_fragment_k(traits) && config.waves.k == 1,
               "loop=direct needs a tile with k={} and 1 wave along k; the config has tile={} waves={}",
               get_fragment_k(traits), config.tile, config.waves);
  KILN_REQUIRE(config.split_k == 1 && config.stages == 1 && config.band == 1 && config.xcds == 1,
               "split_k={} stages={} band={} xcds={} must all be 1 for loop=direct", config.split_k, config.stages,
               config.band, config.xcds);
  KILN_REQUIRE(config.patch.rank == traits.gemm.conv.filter.rank && get_element_count(config.patch) <= config.tile.m,
               "patch={} must have {} dimensions, and no more pixels than tile={} has rows", config.patch,
               traits.gemm.conv.filter.rank, config.tile);
  const DirectLayout layout(traits);
  const int group_n = layout.merged_group_columns;
  KILN_REQUIRE(layout.merged_group_count == traits.gemm.conv.groups ||
                   (group_n % (config.tile.n / config.waves.n) == 0 &&
                    (config.tile.n % group_n == 0 || group_n % config.tile.n == 0)),
               "merged groups have {} columns; a wave's n must divide that, and the tile's n must divide it or be a "
               "multiple; the config has tile={} waves={}",
               group_n, config.tile, config.waves);
  const int thread_count = get_volume(config.waves) * get_wave_size(traits.arch);
  KILN_REQUIRE(layout.get_halo_vector_count() <= 24 * thread_count,
               "patch={} with tile={} waves={} gives each thread {} vectors of the halo; the maximum is 24",
               config.patch, config.tile, config.waves, ceil_div(layout.get_halo_vector_count(), thread_count));
  return true;
}

void DirectFamily::enumerate_configs(KernelTraits traits, ConfigSearch& search) const {
  const GemmDesc& gemm = traits.gemm;
  const Config& pinned = search.pinned;
  if (!search.has_pins && !is_narrow_convolution(gemm)) return;
  const ConfigSearch::Position position = search.get_position();
  Config& config = traits.config;
  const int merged_count = get_merged_group_count(traits);
  const Index padded_n = ceil_div(gemm.conv.groups, merged_count) * round_up(merged_count * gemm.n, 16);
  const auto wave_layouts = list_pinned_or<GemmShape>(
      pinned.waves, {{1, 1, 1}, {4, 1, 1}, {2, 2, 1}, {8, 1, 1}, {4, 2, 1}, {2, 3, 1}, {2, 4, 1}});
  for (const Extents& patch : list_pinned_or(pinned.patch, list_direct_patches(gemm))) {
    config.patch = patch;
    for (const GemmShape waves : wave_layouts) {
      config.waves = waves;
      const auto m = static_cast<int>(round_up(std::min<Index>(get_element_count(patch), 1024), 16 * waves.m));
      for (const int wave_n : {16, 32, 48, 64}) {
        config.tile = get_pinned_or(pinned.tile, GemmShape{m, waves.n * wave_n, get_fragment_k(traits)});
        if (search.has_pins || config.tile.n < padded_n + wave_n) search.add_with_max_occupancy(traits);
        if (pinned.tile != GemmShape{}) break;
      }
    }
  }
  skip_implicit_gemm_if_narrow(search, gemm, position);
}

[[gnu::flatten]] WorkgroupSize DirectFamily::get_workgroup_size(const KernelTraits& traits) const {
  return {get_volume(traits.config.waves) * get_wave_size(traits.arch), DirectLayout(traits).bytes};
}

[[gnu::flatten]] int DirectFamily::estimate_registers(const KernelTraits& traits) const {
  const DirectLayout layout(traits);
  const GemmShape wave_tile = get_wave_tile(traits.config);
  const int load_count = layout.vector_bytes / std::min(layout.vector_bytes, get_a_alignment(traits));
  const int vector_registers =
      layout.vector_bytes / 4 + load_count + (traits.gemm.wide ? 3 : 1) + traits.gemm.conv.filter.rank;
  const int thread_count = get_volume(traits.config.waves) * get_wave_size(traits.arch);
  return get_wave_mma_registers(traits) + ceil_div(layout.get_halo_vector_count(), thread_count) * vector_registers +
         wave_tile.m / 16 * (get_fragment_registers(traits, OperandId::a) + 4) +
         wave_tile.n / 16 * get_fragment_registers(traits, OperandId::b);
}

Index DirectFamily::get_work_tile_count(const GemmDesc& gemm, const Config& config) const {
  return gemm.conv.batch_size * get_patches_per_image(gemm, config) *
         DirectLayout({.gemm = gemm, .config = config}).n_tile_count;
}

Index DirectFamily::get_max_work_tiles_per_launch(const Config& /*config*/) const { return kMaxRows; }

Steps DirectFamily::make_steps(const Module& module) const {
  Steps steps;
  steps.push_back(std::make_unique<DirectTileStep>(module));
  return steps;
}

}  // namespace kiln
