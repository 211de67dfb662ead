// The geometry of a convolution as an implicit GEMM.
#pragma once

#include "common/math.hpp"
#include "common/operand.hpp"

namespace kiln {

// The value for axis 0, 1 or 2 (depth, height, width), or `default_value` if the rank of `extents` omits that axis.
constexpr int get_axis_value(Extents extents, int axis, int default_value) {
  return axis < 3 - extents.rank ? default_value : extents.at[axis - 3 + extents.rank];
}

constexpr Index get_element_count(Extents extents) {
  return Index{get_axis_value(extents, 0, 1)} * get_axis_value(extents, 1, 1) * get_axis_value(extents, 2, 1);
}

constexpr bool is_pointwise(const ConvDesc& conv) {
  for (int axis = 0; axis < 3; ++axis) {
    if (get_axis_value(conv.filter, axis, 1) != 1 || get_axis_value(conv.stride, axis, 1) != 1) return false;
    if (get_axis_value(conv.pad, axis, 0) != 0 || get_axis_value(conv.pad_end, axis, 0) != 0) return false;
  }
  return true;
}

// Whether the rows of A are gathered from an image. A pointwise NHWC convolution reads a plain matrix.
constexpr bool uses_im2col(const GemmDesc& gemm) {
  return gemm.op == Op::conv && !(gemm.conv.layout == Layout::nhwc && is_pointwise(gemm.conv));
}

constexpr bool has_nchw_output(const GemmDesc& gemm) {
  return gemm.op == Op::conv && gemm.conv.out_layout == Layout::nchw;
}

constexpr bool is_direct_conv(Loop loop) { return loop == Loop::direct || loop == Loop::depthwise; }

// The number of adjacent convolution groups that are loaded and stored as one merged group.
constexpr int get_merged_group_count(const KernelTraits& traits) {
  if (traits.config.loop == Loop::depthwise) return static_cast<int>(traits.gemm.conv.groups);
  if (traits.config.loop != Loop::direct || traits.gemm.n == 0 || traits.gemm.n > 8) return 1;
  return static_cast<int>(min(16 / traits.gemm.n, traits.gemm.conv.groups));
}

// Taps that are this far apart in a filter row read the same input pixels, so they can share a load. Each tap in
// between needs its own load.
constexpr int get_tap_period(const GemmDesc& gemm) {
  return get_axis_value(gemm.conv.stride, 2, 1) /
         gcd(get_axis_value(gemm.conv.stride, 2, 1), get_axis_value(gemm.conv.dilation, 2, 1));
}

// The row offset at which `tap` reads the load that it shares.
constexpr int get_tap_row_offset(const GemmDesc& gemm, int tap) {
  return (tap - tap % get_tap_period(gemm)) * get_axis_value(gemm.conv.dilation, 2, 1) /
         get_axis_value(gemm.conv.stride, 2, 1);
}

// When `config.taps` taps share one load, each reads it at a row offset. Every output line is padded with this many
// GEMM rows, so that its filter windows stay within the line. The results of these rows are discarded.
constexpr int get_padding_row_count(const GemmDesc& gemm, const Config& config) {
  return config.taps > 1 ? get_tap_row_offset(gemm, config.taps - 1) : 0;
}

}  // namespace kiln
