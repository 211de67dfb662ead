// The defaults and checks of a convolution's geometry.
#include "runtime/ops/conv/operator.hpp"
#include "runtime/problem/addressing.hpp"
#include "runtime/problem/conv_sizes.hpp"
#include "runtime/problem/validation.hpp"

namespace kiln {
namespace {

void broadcast_extents(Extents& extents, int rank, int default_value) {
  if (extents.rank > 1) return;
  const int value = extents.rank == 0 ? default_value : extents.at[0];
  extents = rank == 1 ? Extents(value) : rank == 2 ? Extents(value, value) : Extents(value, value, value);
}

void apply_same_padding(ConvDesc& conv) {
  conv.pad = conv.pad_end = conv.size;
  for (int i = 0; i < conv.size.rank; ++i) {
    const Index stride = std::max(conv.stride.at[i], 1);
    const Index padded_extent = (infer_same_padding_extent<Index>(conv.size.at[i], stride) - 1) * stride +
                                compute_dilated_extent<Index>(conv.filter.at[i], conv.dilation.at[i]);
    const Index padding = std::clamp<Index>(padded_extent - conv.size.at[i], 0, kMaxK);
    conv.pad.at[i] = static_cast<int>(padding / 2);
    conv.pad_end.at[i] = static_cast<int>(padding - padding / 2);
  }
}

void check_extents(std::string_view name, const Extents& extents, int rank, int min_value) {
  if (extents.rank == 0) throw_error("{} is missing", name);
  if (extents.rank != rank) throw_error("{} has {} extents, but the image has {} dimensions", name, extents.rank, rank);
  for (int i = 0; i < rank; ++i) {
    if (extents.at[i] < min_value) throw_error("{} is {}; its extents must be at least {}", name, extents, min_value);
  }
}

void check_axis(const ConvDesc& conv, int axis) {
  constexpr std::array kAxisNames = {"depth", "height", "width"};
  const Index padded_extent = get_padded_extent(conv, axis);
  const Index filter_extent = get_dilated_filter_extent(conv, axis);
  if (filter_extent > padded_extent) {
    throw_error("dilated filter {0} {1} (filter={2}, dilation={3}) exceeds padded input {0} {4} (size={5}, pad={6})",
                kAxisNames.at(axis), filter_extent, conv.filter, conv.dilation, padded_extent, conv.size, conv.pad);
  }
  if (padded_extent > kMaxRows)
    throw_error("the padded input {} is {}; the limit is {}", kAxisNames.at(axis), padded_extent, kMaxRows);
}

}  // namespace

void apply_geometry_defaults(ConvDesc& conv) {
  for (const Extents& extents : {conv.size, conv.filter, conv.stride, conv.pad, conv.pad_end, conv.dilation}) {
    if (extents.rank < 0 || extents.rank > 3)
      throw_error("an Extents has rank {}; it must be from 0 to 3", extents.rank);
  }
  const int rank = std::max(conv.size.rank, 1);
  if (conv.filter.rank != 0) broadcast_extents(conv.filter, rank, 1);
  broadcast_extents(conv.stride, rank, 1);
  broadcast_extents(conv.dilation, rank, 1);
  if (conv.pad == kSamePadding && conv.pad_end.rank == 0) apply_same_padding(conv);
  broadcast_extents(conv.pad, rank, 0);
  if (conv.pad_end.rank == 0) conv.pad_end = conv.pad;
  broadcast_extents(conv.pad_end, rank, 0);
  if (conv.layout == Layout::automatic) conv.layout = Layout::nhwc;
  if (conv.w_layout == Layout::automatic) conv.w_layout = conv.layout;
  if (conv.out_layout == Layout::automatic) conv.out_layout = conv.layout;
  // With one tap or one channel, the two layouts of a filter are the same bytes.
  const bool has_one_tap = std::ranges::count(conv.filter.at, 1) == conv.filter.rank;
  if (has_one_tap || conv.in_channels == conv.groups) conv.w_layout = conv.layout;
}

void check_geometry(const ConvDesc& conv) {
  check_range("n", conv.batch_size, 0, kMaxRows);
  check_range("c", conv.in_channels, 1, kMaxK);
  check_range("k", conv.out_channels, 0, kMaxRows);
  check_range("groups", conv.groups, 1, kMaxBatch);
  if (conv.in_channels % conv.groups != 0 || conv.out_channels % conv.groups != 0) {
    throw_error("groups is {}, which must divide both c ({}) and k ({})", conv.groups, conv.in_channels,
                conv.out_channels);
  }
  const int rank = conv.size.rank;
  check_extents("size", conv.size, rank, 1);
  check_extents("filter", conv.filter, rank, 1);
  check_extents("stride", conv.stride, rank, 1);
  check_extents("dilation", conv.dilation, rank, 1);
  check_extents("pad", conv.pad, rank, 0);
  check_extents("pad_end", conv.pad_end, rank, 0);
  auto pixel_count = static_cast<double>(std::max<Index>(conv.batch_size, 1));
  auto filter_size = static_cast<double>(conv.in_channels) / static_cast<double>(conv.groups);
  auto input_count = pixel_count * static_cast<double>(conv.in_channels);
  for (int axis = 3 - rank; axis < 3; ++axis) {
    check_axis(conv, axis);
    pixel_count *= static_cast<double>(get_output_extent(conv, axis));
    filter_size *= get_axis_value(conv.filter, axis, 1);
    input_count *= get_axis_value(conv.size, axis, 1);
  }
  if (pixel_count > kMaxRows)
    throw_error("the output has {:.0f} pixels in all; the limit is {}", pixel_count, kMaxRows);
  if (filter_size > kMaxK) throw_error("a filter has {:.0f} elements; the limit is {}", filter_size, kMaxK);
  check_element_count("x", input_count);
}

int get_nchw_alignment_pixels(const ConvDesc& conv) {
  int pixel_count = 1;  // modulo 16
  for (int i = 0; i < conv.size.rank; ++i) pixel_count *= conv.size.at[i] % 16;
  return is_pointwise(conv) && pixel_count % 4 == 0 ? get_alignment(pixel_count) : 1;
}

Index get_images_per_tile(const ConvDesc& conv) {
  return std::min(conv.batch_size,
                  ceil_div(kMaxTileExtent * kMaxThreadTilePixels - 1, get_output_pixel_count(conv)) + 1);
}

}  // namespace kiln
