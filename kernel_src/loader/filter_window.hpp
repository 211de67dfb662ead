// Filter taps, and the input coordinates that they read.
#pragma once

#include "arch/base.hpp"
#include "common/conv_geometry.hpp"
#include "scheduler/conv_coord.hpp"

namespace kiln {

// A K coordinate of the implicit GEMM, as a filter tap and a channel. K follows the storage order of the filter.
struct FilterTap {
  static constexpr int kChannels = static_cast<int>(max(kConv.in_channels / kConv.groups, 1));
  static constexpr int kCount = static_cast<int>(get_element_count(kConv.filter));

  u32 index;
  int channel;
  int shift[3];  // in input pixels, from the origin of the filter window

  KILN_FN FilterTap(u32 index, int channel) : index(index), channel(channel) {
    constexpr u32 kHeight = get_axis_value(kConv.filter, 1, 1);
    constexpr u32 kWidth = get_axis_value(kConv.filter, 2, 1);
    constexpr int kDilation[3] = {get_axis_value(kConv.dilation, 0, 0), get_axis_value(kConv.dilation, 1, 0),
                                  get_axis_value(kConv.dilation, 2, 0)};
    shift[0] = static_cast<int>(index / (kHeight * kWidth)) * kDilation[0];
    shift[1] = static_cast<int>(index / kWidth % kHeight) * kDilation[1];
    shift[2] = static_cast<int>(index % kWidth) * kDilation[2];
  }

  static KILN_FN FilterTap from_k(u32 k) {
    if constexpr (kConv.w_layout == Layout::nhwc) return {k / kChannels, static_cast<int>(k % kChannels)};
    return {k % kCount, static_cast<int>(k / kCount)};
  }
};

template <int axis>
constexpr int kConvStride = get_axis_value(kConv.stride, axis, 1);

constexpr int kFilterHeight = get_axis_value(kConv.filter, 1, 1);
constexpr int kFilterRowStride = gcd(kConvStride<1>, kFilterHeight) == 1 ? kConvStride<1> % kFilterHeight : 1;

// Filter rows that are one convolution stride apart read the same input lines, so they are visited consecutively,
// while those lines are still cached. `index` counts along the filter, with `row_length` indices per row.
template <int row_length>
KILN_FN int permute_filter_rows(u32 index) {
  const u32 row = kFilterRowStride > 1 ? index / row_length % kFilterHeight : 0;
  return static_cast<int>(index + (row * kFilterRowStride % kFilterHeight - row) * row_length);
}

// The input coordinate of the first tap of the filter window at coordinate `output`. It may be in the padding.
KILN_FN int get_input_coord(int output, int axis) {
  constexpr int kStride[3] = {kConvStride<0>, kConvStride<1>, kConvStride<2>};
  constexpr int kPad[3] = {get_axis_value(kConv.pad, 0, 0), get_axis_value(kConv.pad, 1, 0),
                           get_axis_value(kConv.pad, 2, 0)};
  return output * kStride[axis] - kPad[axis];
}

KILN_FN Pixel get_window_origin(const ImageParams& params, int row) {
  Pixel pixel(params, row);
  KILN_UNROLL for (int axis = 0; axis < 3; ++axis) pixel.coord[axis] = get_input_coord(pixel.coord[axis], axis);
  return pixel;
}

}  // namespace kiln
