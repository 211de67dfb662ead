#include "runtime/kernels/streaming/family.hpp"
#include "mainloop/streaming/layout.hpp"
#include "runtime/kernels/grouping_steps.hpp"
#include "runtime/kernels/tile_step.hpp"
#include "runtime/kernels/wave_mma/constraints.hpp"
#include "runtime/kernels/wave_mma/cost_model.hpp"
#include "runtime/kernels/wave_mma/registers.hpp"
#include "runtime/kernels/wave_mma/search_space.hpp"

namespace kiln {
namespace {

// The k that a wave covers with one load in every lane.
int get_wave_load_k(const KernelTraits& traits) {
  return get_streaming_vector_k(traits) * get_fragment_chunk_count(get_mma_kind(traits));
}

std::vector<TileConfig> list_streaming_tiles(const KernelTraits& traits, const Config& pinned) {
  const GemmDesc& gemm = traits.gemm;
  std::vector<int> wave_k_sizes = {get_wave_load_k(traits)};
  // A wave may also read a whole cache line of each row.
  if (const int line_k = 1024 / sizeof_bits(gemm.b.type); line_k > wave_k_sizes[0]) wave_k_sizes.push_back(line_k);
  std::vector<TileConfig> tile_configs;
  for (const GemmShape waves : list_pinned_or<GemmShape>(
           pinned.waves, {{1, 1, 4}, {1, 1, 8}, {1, 1, 16}, {1, 2, 4}, {1, 2, 8}, {1, 4, 1}, {1, 4, 2}, {1, 4, 4}})) {
    if (pinned.tile != GemmShape{}) {
      tile_configs.push_back({pinned.tile, waves});
      continue;
    }
    for (const int m : list_tile_extents(get_expected_m(gemm), {16, 32, 64})) {
      for (const int n : list_tile_extents(gemm.n, {16, 32, 64})) {
        for (const int k : wave_k_sizes) tile_configs.push_back({{m * waves.m, n * waves.n, k * waves.k}, waves});
      }
    }
  }
  return tile_configs;
}

}  // namespace

bool StreamingFamily::check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const {
  if (!KernelFamily::check_problem(traits, diagnostic)) return false;
  KILN_REQUIRE(!traits.gemm.batch_invariant,
               "batch_invariant fixes the order of accumulation, which loop=streaming does not keep");
  return true;
}

[[gnu::flatten]] bool StreamingFamily::check_config(const GpuModel& /*gpu*/, const KernelTraits& traits,
                                                    Diagnostic& diagnostic) const {
  const Config& config = traits.config;
  if (!check_wave_mma_constraints(traits, diagnostic)) return false;
  KILN_REQUIRE(is_power_of_two(config.waves.k) && config.tile.k / config.waves.k >= get_wave_load_k(traits),
               "loop=streaming needs a power of two of waves along k, each with a k of at least {}; the config has "
               "tile={} waves={}",
               get_wave_load_k(traits), config.tile, config.waves);
  return true;
}

void StreamingFamily::enumerate_configs(KernelTraits traits, ConfigSearch& search) const {
  if (!search.has_pins && get_expected_m(traits.gemm) > 128) return;
  Config& config = traits.config;
  config.xcds = get_pinned_or(search.pinned.xcds, search.gpu.xcd_count);
  std::vector<PipelineConfig> pipelines;
  // With one stage, each wait drains the loads. NVIDIA's many small waves hide that.
  for (const int stages :
       list_pinned_or(search.pinned.stages, is_cdna(traits.arch) ? std::vector{2, 4} : std::vector{1, 2, 4}))
    pipelines.push_back({config.pipeline, config.scheduler, config.lds_buffers, config.wave_groups, stages});
  for (const auto& [tile, waves] : sort_by_tile_area(list_streaming_tiles(traits, search.pinned))) {
    if (search.should_prune_tile(tile)) break;
    config.tile = tile;
    config.waves = waves;
    add_pipelines_and_splits(traits, pipelines, list_split_counts(search, traits, kWaveMmaSplitCounts), 1, search);
  }
}

WorkgroupSize StreamingFamily::get_workgroup_size(const KernelTraits& traits) const {
  return {get_volume(traits.config.waves) * get_wave_size(traits.arch), get_streaming_lds_bytes(traits.config)};
}

[[gnu::flatten]] int StreamingFamily::estimate_registers(const KernelTraits& traits) const {
  const GemmShape wave_tile = get_wave_tile(traits.config);
  const int loads_in_flight = traits.config.stages * (wave_tile.k / get_wave_load_k(traits));
  int count = get_wave_mma_registers(traits);
  for (const OperandId operand_id : {OperandId::a, OperandId::b}) {
    const int row_count = get_extent(wave_tile, operand_id) / 16 * get_fragment_registers(traits, operand_id) / 4;
    count += row_count * (get_row_address_registers(traits, operand_id) +
                          loads_in_flight * get_vector_registers(traits, operand_id, get_streaming_vector_k(traits)));
  }
  if (!needs_b_upconvert(traits)) return count;
  // gfx11's compiler upconverts a whole k-tile before its first MMA.
  const bool is_gfx11 = get_arch_info(traits.arch).mma_kind == MmaKind::wmma_gfx11;
  const int fragment_count = wave_tile.m / 16 + (is_gfx11 ? wave_tile.n / 16 + 2 : 1);
  return count + fragment_count * get_fragment_registers(traits, OperandId::a) * std::min(wave_tile.k, 128) /
                     get_fragment_k(traits);
}

CoefficientSet StreamingFamily::make_default_coefficients(Arch arch) const { return make_wave_mma_coefficients(arch); }

double StreamingFamily::estimate_time_us(const CostModel& model, const KernelTraits& traits) const {
  return estimate_wave_mma_us(*this, model, traits, compute_workload(traits));
}

Steps StreamingFamily::make_steps(const Module& module) const {
  Steps steps = make_grouping_steps(module);
  steps.push_back(std::make_unique<TileStep>(module));
  return steps;
}

}  // namespace kiln
