// Shapes and LDS layout of the direct mainloop.
#pragma once

#include "common/alignment.hpp"
#include "common/conv_geometry.hpp"
#include "common/math.hpp"
#include "common/mma_traits.hpp"

namespace kiln {

struct DirectLayout {
  // Narrow groups are merged and multiplied together, by a block-diagonal weight matrix.
  int group_inputs = 0;
  int group_outputs = 0;
  int merged_group_count = 0;
  int merged_group_columns = 0;  // output channels, padded to whole fragments
  int merged_groups_per_tile = 0;
  int n_tile_count = 0;

  // The halo is the input region of a patch of outputs. Each merged group has its own plane of the halo, in which
  // pixels are padded to whole vectors.
  int patch[3] = {1, 1, 1};
  int halo[3] = {1, 1, 1};
  int halo_pixels = 0;
  int vector_bytes = 0;
  int vectors_per_pixel = 0;
  int plane_bytes = 0;

  int k_vector_count = 0;  // K is ordered by tap, and then by vector within a pixel
  int k_block_count = 0;   // k-blocks
  int k_block_bytes = 0;   // of the weights
  int weights_offset = 0;
  int bytes = 0;

  constexpr explicit DirectLayout(const KernelTraits& traits) {
    const GemmDesc& gemm = traits.gemm;
    const Config& config = traits.config;
    group_inputs = static_cast<int>(gemm.conv.in_channels / gemm.conv.groups);
    group_outputs = static_cast<int>(gemm.n);
    merged_group_count = get_merged_group_count(traits);
    merged_group_columns = round_up(merged_group_count * group_outputs, 16);
    const int total_merged_groups = static_cast<int>(ceil_div(gemm.conv.groups, merged_group_count));
    merged_groups_per_tile = min(total_merged_groups, ceil_div(config.tile.n, merged_group_columns));
    n_tile_count = ceil_div(total_merged_groups * merged_group_columns, config.tile.n);

    for (int axis = 0; axis < 3; ++axis) {
      patch[axis] = get_axis_value(config.patch, axis, 1);
      halo[axis] = (patch[axis] - 1) * get_axis_value(gemm.conv.stride, axis, 1) +
                   (get_axis_value(gemm.conv.filter, axis, 1) - 1) * get_axis_value(gemm.conv.dilation, axis, 1) + 1;
    }
    halo_pixels = halo[0] * halo[1] * halo[2];
    const int input_bytes = merged_group_count * group_inputs * get_mma_bits(traits) / 8;
    vector_bytes = input_bytes <= 4 ? 4 : input_bytes <= 8 ? 8 : 16;
    vectors_per_pixel = ceil_div(input_bytes, vector_bytes);
    // Successive planes start in successive banks, as if the merged groups of a pixel were contiguous.
    plane_bytes = round_up(halo_pixels * get_pixel_bytes(), 128) + round_up(get_pixel_bytes(), 16) % 128;

    const int chunks = get_fragment_chunk_count(get_mma_kind(traits));
    k_vector_count = static_cast<int>(get_element_count(gemm.conv.filter)) * vectors_per_pixel;
    k_block_count = ceil_div(k_vector_count * vector_bytes, 16 * chunks);
    k_block_bytes = config.tile.n * chunks * 16;
    weights_offset = round_up(merged_groups_per_tile * plane_bytes, 128);
    bytes = weights_offset + k_block_count * k_block_bytes;
  }

  constexpr int get_pixel_bytes() const { return vectors_per_pixel * vector_bytes; }
  constexpr int get_halo_vector_count() const { return merged_groups_per_tile * halo_pixels * vectors_per_pixel; }
};

}  // namespace kiln
