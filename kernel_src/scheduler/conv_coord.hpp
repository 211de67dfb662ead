// Conversions between rows of the implicit GEMM and output coordinates of a convolution.
#pragma once

#include "arch/base.hpp"
#include "common/conv_geometry.hpp"

namespace kiln {

constexpr int kPaddingRowCount = get_padding_row_count(kGemm, kConfig);

// The output pixel that corresponds to a row of the implicit GEMM.
struct Pixel {
  int image;
  int coord[3];

  KILN_FN Pixel(const ImageParams& params, int row) {
    u32 remainder = row;
    image = divide_in_place(remainder, params.out_pixels);
    coord[0] = kConv.filter.rank > 2 ? divide_in_place(remainder, params.out_plane) : 0;
    coord[1] = kConv.filter.rank > 1 ? divide_in_place(remainder, params.out_width) : 0;
    coord[2] = static_cast<int>(remainder);
  }

 private:
  static KILN_FN int divide_in_place(u32& remainder, const FastDivmod& divisor) {
    const u32 quotient = divisor.divide(remainder);
    remainder -= quotient * divisor.value;
    return static_cast<int>(quotient);
  }
};

// Maps a GEMM row to a row of the output, which has no padding rows. A padding row maps to the first row of the next
// line.
struct OutputRow {
  int index;
  int contiguous_rows;  // from this row to the next padding row

  KILN_FN OutputRow(const ImageParams& params, int row) : index(row), contiguous_rows(0x7fffffff) {
    if constexpr (kPaddingRowCount > 0) {
      const int output_line = static_cast<int>(params.out_width.divide(row));
      contiguous_rows = params.out_size[2] - (row - output_line * static_cast<int>(params.out_width.value));
      index = (output_line + 1) * params.out_size[2] - max(contiguous_rows, 0);
    }
  }
};

// The origin of a block of output pixels in one image. Direct convolutions tile by patches instead of GEMM rows.
struct Patch {
  int image;
  int coord[3];

  KILN_FN Patch(const ImageParams& params, u32 index) {
    constexpr int kExtents[3] = {get_axis_value(kConfig.patch, 0, 1), get_axis_value(kConfig.patch, 1, 1),
                                 get_axis_value(kConfig.patch, 2, 1)};
    KILN_UNROLL for (int axis = 2; axis >= 0; --axis) {
      const u32 quotient = axis < 3 - kConv.filter.rank ? index : params.patches[axis].divide(index);
      coord[axis] = axis < 3 - kConv.filter.rank
                        ? 0
                        : static_cast<int>(index - quotient * params.patches[axis].value) * kExtents[axis];
      index = quotient;
    }
    image = static_cast<int>(index);
  }

  static KILN_FN int get_row_in_image(const ImageParams& params, const int* coord) {
    return static_cast<int>(coord[0] * params.out_plane.value + coord[1] * params.out_width.value + coord[2]);
  }

  KILN_FN int get_first_row(const ImageParams& params) const {
    return image * static_cast<int>(params.out_pixels.value) + get_row_in_image(params, coord);
  }
};

}  // namespace kiln
