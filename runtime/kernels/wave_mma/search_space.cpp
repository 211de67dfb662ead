#include "runtime/kernels/wave_mma/search_space.hpp"

namespace kiln {

void add_pipelines_and_splits(KernelTraits& traits, std::span<const PipelineConfig> pipelines,
                              std::span<const int> split_counts, int stream_k_split, ConfigSearch& search) {
  Config& config = traits.config;
  config.split_k = split_counts.front();
  // On CDNA, two waves for each SIMD keep the accumulators out of AGPRs, which avoids copies.
  const int max_occupancy = is_cdna(traits.arch) ? ceil_div(8, std::clamp(get_volume(config.waves), 1, 8)) : 1;
  for (const PipelineConfig& pipeline : pipelines) {
    const ConfigSearch::Position position = search.get_position();
    config.pipeline = pipeline.pipeline;
    config.scheduler = pipeline.scheduler;
    config.lds_buffers = pipeline.lds_buffers;
    config.wave_groups = pipeline.wave_groups;
    config.stages = pipeline.stages;
    search.add_with_max_occupancy(traits, max_occupancy);
    search.add_split_variants(position, traits.gemm, split_counts.subspan(1), stream_k_split);
    if (&pipeline == pipelines.data() && search.should_prune_variants(position)) break;
  }
}

}  // namespace kiln
