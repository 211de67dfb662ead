// The enumeration that the staged and streaming families share.
#pragma once

#include "runtime/kernels/search_space.hpp"

namespace kiln {

// The fields of Config that set a software pipeline.
struct PipelineConfig {
  Pipeline pipeline;
  Scheduler scheduler;
  int lds_buffers;
  int wave_groups;
  int stages;

  bool operator==(const PipelineConfig&) const = default;
};

inline constexpr std::initializer_list<int> kWaveMmaSplitCounts = {2, 3, 4, 6, 8, 12, 16};

// Adds each pipeline with each split, for the tile and waves of `traits`. A stream_k_split above 1 adds stream-K.
void add_pipelines_and_splits(KernelTraits& traits, std::span<const PipelineConfig> pipelines,
                              std::span<const int> split_counts, int stream_k_split, ConfigSearch& search);

}  // namespace kiln
