// Thread tile shape and LDS layout of the depthwise mainloop.
#pragma once

#include "common/alignment.hpp"
#include "common/conv_geometry.hpp"
#include "common/math.hpp"

namespace kiln {

// The inputs along the row axis of a thread tile are all in registers at once, which limits the dilated filter extent
// along that axis.
constexpr bool fits_thread_tile(const GemmDesc& gemm, int axis) {
  return Index{get_axis_value(gemm.conv.dilation, axis, 1)} * (get_axis_value(gemm.conv.filter, axis, 1) - 1) < 64 &&
         get_axis_value(gemm.conv.stride, axis, 1) <= 16;
}

// The rows of a thread tile lie along the image height, or along the only axis of a 1D convolution.
constexpr int get_thread_tile_row_axis(const GemmDesc& gemm) {
  return gemm.conv.filter.rank == 1 && fits_thread_tile(gemm, 2) ? 2 : 1;
}
constexpr int get_thread_tile_column_axis(const GemmDesc& gemm) { return 3 - get_thread_tile_row_axis(gemm); }

struct DepthwiseLayout {
  int row_axis = 0;
  int column_axis = 0;
  int rows = 0;  // of outputs
  int columns = 0;
  int input_rows = 0;
  int plane_columns = 0;  // input columns per depth plane
  int input_columns = 0;
  int column_words = 0;
  int prefetch_column_count = 0;  // several short columns are in flight, to hide memory latency
  int store_vector_size = 1;      // samples of a 1D NCHW output per store

  int tap_bytes = 0;  // of the weights in LDS, padded so that adjacent taps are in different banks
  int bytes = 0;

  constexpr explicit DepthwiseLayout(const KernelTraits& traits) {
    const GemmDesc& gemm = traits.gemm;
    const Config& config = traits.config;
    row_axis = get_thread_tile_row_axis(gemm);
    column_axis = get_thread_tile_column_axis(gemm);
    rows = get_axis_value(config.patch, row_axis, 1);
    columns = get_axis_value(config.patch, column_axis, 1);
    input_rows = (rows - 1) * get_axis_value(gemm.conv.stride, row_axis, 1) +
                 (get_axis_value(gemm.conv.filter, row_axis, 1) - 1) * get_axis_value(gemm.conv.dilation, row_axis, 1) +
                 1;
    plane_columns = (columns - 1) * get_axis_value(gemm.conv.stride, column_axis, 1) +
                    get_axis_value(gemm.conv.filter, column_axis, 1);
    input_columns = get_axis_value(gemm.conv.filter, 0, 1) * plane_columns;
    column_words = input_rows * ceil_div(config.tile.k * sizeof_bits(gemm.a.type), 32);
    prefetch_column_count = max(1, min(min(18 / column_words, 8), plane_columns));
    if (has_nchw_output(gemm) && row_axis == 2 && config.tile.k == 1)
      store_vector_size = gcd(rows, gemm.epilogue.out_align * 8 / sizeof_bits(gemm.epilogue.out));
    tap_bytes = (config.tile.n / config.tile.k | 1) * config.tile.k * 4;
    bytes = static_cast<int>(get_element_count(gemm.conv.filter)) * tap_bytes;
  }
};

}  // namespace kiln
