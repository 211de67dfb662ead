// The configs that the planner tries for the staged family.
#include "runtime/kernels/wave_mma/search_space.hpp"
#include <array>
#include "common/alignment.hpp"
#include "runtime/kernels/staged/family.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {
namespace {

constexpr auto kStagedPipelines = std::to_array<PipelineConfig>({
    {Pipeline::basic, Scheduler::compiler, 1, 1, 1},
    {Pipeline::memory, Scheduler::compiler, 1, 1, 2},
    {Pipeline::memory, Scheduler::interwave, 1, 1, 4},
    {Pipeline::double_buffer, Scheduler::compiler, 2, 1, 1},
    {Pipeline::double_buffer, Scheduler::compiler, 2, 1, 2},
    {Pipeline::interleaved, Scheduler::intrawave, 1, 1, 1},
    {Pipeline::interleaved, Scheduler::intrawave, 2, 1, 1},
    {Pipeline::interleaved, Scheduler::intrawave, 2, 1, 2},
    {Pipeline::ping_pong, Scheduler::interwave, 1, 2, 1},
    {Pipeline::ping_pong, Scheduler::interwave, 2, 2, 2},
    {Pipeline::direct_to_lds, Scheduler::interwave, 2, 2, 1},
    {Pipeline::direct_to_lds, Scheduler::interwave, 3, 1, 1},
    {Pipeline::register_b, Scheduler::intrawave, 2, 1, 1},
    {Pipeline::register_b, Scheduler::intrawave, 2, 1, 2},
});

// Whether a pipeline is worth trying for the architecture and the problem.
bool is_pipeline_applicable(const PipelineConfig& pipeline, const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  const bool is_cdna_arch = is_cdna(traits.arch);
  // Narrow accesses have a lane mask each, and a burst of them spills SGPRs.
  if (pipeline.wave_groups == 2 &&
      std::min(get_access_bytes(traits, OperandId::a), get_access_bytes(traits, OperandId::b)) < 8)
    return false;
  switch (pipeline.pipeline) {
    case Pipeline::basic: return true;
    case Pipeline::memory: return pipeline.stages == 2 || (is_cdna_arch && traits.config.tile.m <= 32);
    // Overlapped pipelines suit CDNA's few waves. Elsewhere they only lengthen live ranges.
    case Pipeline::double_buffer: return !is_cdna_arch;
    // The compiler does not count direct loads, so its waits for scales would drain them.
    case Pipeline::direct_to_lds: return get_direct_load_bytes(traits.arch) == 16 && !has_mainloop_scales(gemm);
    case Pipeline::register_b:
      return is_cdna_arch && gemm.preshuffle.b && gemm.b.type == get_mma_type(traits, OperandId::b) &&
             traits.config.waves.m == 1;
    default: return is_cdna_arch;
  }
}

// For the tile and waves of `traits`. Pinned fields replace the table's values, legal or not.
std::vector<PipelineConfig> list_staged_pipelines(const KernelTraits& traits, const Config& pinned) {
  std::vector<PipelineConfig> pipelines;
  for (PipelineConfig each : kStagedPipelines) {
    if (pinned.pipeline == Pipeline::automatic ? !is_pipeline_applicable(each, traits)
                                               : each.pipeline != pinned.pipeline)
      continue;
    // Two groups alternate on a SIMD only if each has a wave on all four.
    const bool are_groups_pinned = pinned.wave_groups == 2 || pinned.pipeline == Pipeline::ping_pong;
    if (each.wave_groups == 2 && get_volume(traits.config.waves) != 8 && !are_groups_pinned) continue;
    if (is_nvidia(traits.arch)) each.scheduler = Scheduler::compiler;
    if (pinned.wave_groups == 2) each.scheduler = Scheduler::interwave;
    each.scheduler = get_pinned_or(pinned.scheduler, each.scheduler);
    each.lds_buffers = get_pinned_or(pinned.lds_buffers, each.lds_buffers);
    each.wave_groups = get_pinned_or(pinned.wave_groups, each.wave_groups);
    each.stages = get_pinned_or(pinned.stages, each.stages);
    if (!std::ranges::contains(pipelines, each)) pipelines.push_back(each);
  }
  return pipelines;
}

std::vector<TileConfig> list_staged_tiles(const KernelTraits& traits, const Config& pinned) {
  const GemmDesc& gemm = traits.gemm;
  std::vector<int> m_sizes = {16, 32, 64, 128, 256};
  if (gemm.op == Op::conv && is_pointwise(gemm.conv)) m_sizes.insert(m_sizes.end() - 1, 192);
  std::vector<GemmShape> tiles;
  for (const int m : list_tile_extents(get_search_extent(pinned, get_expected_m(gemm)), m_sizes)) {
    for (const int n : list_tile_extents(get_search_extent(pinned, gemm.n), {16, 32, 64, 96, 128, 192, 256})) {
      for (const int chunk_count : {4, 8, 16}) tiles.push_back({m, n, chunk_count * get_chunk_k(traits)});
    }
  }
  auto tile_configs = combine_tiles_and_waves(
      pinned, tiles, {{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {2, 2, 1}, {4, 1, 1}, {1, 4, 1}, {4, 2, 1}, {2, 4, 1}});
  // Fewer than four waves only where the tile is too small for more.
  std::erase_if(tile_configs, [&](const TileConfig& each) {
    const int wave_count = get_volume(each.waves);
    return pinned.waves == GemmShape{} && wave_count < 4 && get_area(each.tile) > Index{768} * wave_count;
  });
  return tile_configs;
}

// The split with which stream-K would fill the GPU after some full waves, or 1.
int get_stream_k_split(const KernelTraits& traits, const ConfigSearch& search) {
  constexpr Index kMaxSplit = 4;
  if (search.pinned.stream_k != StreamK::automatic || search.pinned.split_k != 0) return 1;
  if (!is_stream_k_profitable(traits) || !can_problem_stream_k(traits.gemm)) return 1;
  // With PDL, a single full wave would double up on the first SMs that become free.
  if (traits.config.start == Start::early) return 1;
  const Index cu_count = search.gpu.compute_units;
  const Index tile_count = get_expected_tile_count(traits);
  if (tile_count <= cu_count || tile_count % cu_count == 0) return 1;
  return static_cast<int>(std::min(cu_count / (tile_count % cu_count), kMaxSplit));
}

}  // namespace

void StagedFamily::enumerate_configs(KernelTraits traits, ConfigSearch& search) const {
  const GemmDesc& gemm = traits.gemm;
  const Config& pinned = search.pinned;
  Config& config = traits.config;
  config.xcds = get_pinned_or(pinned.xcds, search.gpu.xcd_count);
  const bool needs_split = pinned.stream_k == StreamK::on && pinned.split_k == 0 && pinned.cluster.k <= 1;
  for (const auto& [tile, waves] : sort_by_tile_area(list_staged_tiles(traits, pinned))) {
    if (search.should_prune_tile(tile)) break;
    config.tile = tile;
    config.waves = waves;
    const bool streams_weights =
        is_cdna(traits.arch) && gemm.op == Op::gemm && get_expected_m(gemm) <= std::min(tile.m, 64);
    config.band = get_pinned_or(pinned.band, uses_im2col(gemm) || streams_weights ? 1 : 4);
    add_pipelines_and_splits(
        traits, list_staged_pipelines(traits, pinned),
        needs_split ? std::vector{2, 3, 4} : list_split_counts(search, traits, kWaveMmaSplitCounts),
        get_stream_k_split(traits, search), search);
  }
}

}  // namespace kiln
