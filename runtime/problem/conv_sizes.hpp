// The sizes that follow from a convolution's geometry, which must be valid.
#pragma once

#include "common/conv_geometry.hpp"
#include "kiln/output_inference.hpp"

namespace kiln {

// Axis 0, 1 or 2 is depth, height or width.
inline Index get_padded_extent(const ConvDesc& conv, int axis) {
  return Index{get_axis_value(conv.size, axis, 1)} + get_axis_value(conv.pad, axis, 0) +
         get_axis_value(conv.pad_end, axis, 0);
}

inline Index get_dilated_filter_extent(const ConvDesc& conv, int axis) {
  return compute_dilated_extent<Index>(get_axis_value(conv.filter, axis, 1), get_axis_value(conv.dilation, axis, 1));
}

inline Index get_output_extent(const ConvDesc& conv, int axis) {
  return infer_conv_extent<Index>(get_padded_extent(conv, axis), get_dilated_filter_extent(conv, axis),
                                  get_axis_value(conv.stride, axis, 1));
}

// Of one image.
inline Index get_output_pixel_count(const ConvDesc& conv) {
  return get_output_extent(conv, 0) * get_output_extent(conv, 1) * get_output_extent(conv, 2);
}

}  // namespace kiln
