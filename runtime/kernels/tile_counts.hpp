// Counting a problem's tiles.
#pragma once

#include "common/tiling.hpp"
#include "runtime/device/limits.hpp"
#include "runtime/problem/conv_sizes.hpp"
#include "runtime/problem/limits.hpp"

namespace kiln {

constexpr Index kMaxWorkTilesPerLaunch = Index{1} << 21;  // HIP takes fewer than 2^32 threads in a launch
constexpr Index kAccumulatorBytes = 4;                    // in the workspace

// The tiles of one m x n output. The workgroups of a cluster that share operands count as one.
constexpr Index get_tile_count(const Config& config, Index m, Index n) {
  return ceil_div(m, config.tile.m * config.cluster.m) * ceil_div(n, config.tile.n * config.cluster.n);
}

// The GEMM's rows, with the padding rows that several taps need.
inline Index get_padded_m(const GemmDesc& gemm, const Config& config) {
  if (config.taps <= 1) return gemm.m;
  return gemm.m + gemm.m / get_output_extent(gemm.conv, 2) * get_padding_row_count(gemm, config);
}

constexpr Index get_experts_sharing_m(const GemmDesc& gemm) {
  return gemm.grouping == Grouping::contiguous ? max(gemm.batch, Index{1}) : 1;
}

// Experts that share M are planned by the mean of their row counts.
constexpr Index get_expected_m(const GemmDesc& gemm) { return ceil_div(gemm.m, get_experts_sharing_m(gemm)); }

inline Index get_patch_count(const GemmDesc& gemm, const Config& config, int axis) {
  return ceil_div(get_output_extent(gemm.conv, axis), get_axis_value(config.patch, axis, 1));
}

inline Index get_patches_per_image(const GemmDesc& gemm, const Config& config) {
  return get_patch_count(gemm, config, 0) * get_patch_count(gemm, config, 1) * get_patch_count(gemm, config, 2);
}

// Whole tiles, up to max_count work tiles, whose partial tiles fit the workspace. Later launches reuse it.
constexpr Index limit_work_tiles_to_workspace(const Config& config, Index max_count) {
  if (needs_reduction_kernel(config))
    max_count = min(max_count, kMaxWorkspaceBytes / (kAccumulatorBytes * get_area(config.tile)));
  return max(max_count / config.split_k, Index{1}) * config.split_k;
}

constexpr bool can_problem_stream_k(const GemmDesc& gemm) {
  return gemm.grouping == Grouping::strided && !gemm.batch_invariant;
}

}  // namespace kiln
