#include "runtime/kernels/specialised/staging_plan.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/kernels/tile_counts.hpp"
#include "runtime/problem/limits.hpp"

namespace kiln {
namespace {

constexpr Index kCopyAlignment = 256;  // of the copy of a

}  // namespace

// A long row starts on a cache line, where TMA reads it fastest.
Index get_staging_pitch_bytes(const KernelTraits& traits, OperandId operand_id) {
  const GemmDesc& gemm = traits.gemm;
  const Index contiguous_k = !uses_im2col(gemm)           ? gemm.k
                             : operand_id == OperandId::a ? gemm.conv.in_channels
                                                          : gemm.conv.in_channels / gemm.conv.groups;
  const Index bytes = get_byte_count(get_tma_type(traits, operand_id), contiguous_k);
  return round_up(bytes, !uses_im2col(gemm) && bytes > 512 ? 128 : 16);
}

Range<Index> get_uncopied_prefix(const GemmDesc& gemm, Range<Index> inputs) {
  const Index outer_stride = get_element_count(gemm.conv.size) / gemm.conv.size.at[0];
  return {std::min<Index>(inputs.begin / outer_stride, gemm.conv.size.at[0] - 1) * outer_stride, inputs.begin};
}

StagingPlan::StagingPlan(const KernelTraits& traits) : traits_(traits) {
  const GemmDesc& gemm = traits.gemm;
  const bool is_im2col = uses_im2col(gemm);
  item_count_ = std::max<Index>(is_im2col ? gemm.conv.batch_size : gemm.batch, 1);
  inputs_per_item_ = is_im2col ? get_element_count(gemm.conv.size) : gemm.m;
  if (is_staged_in_workspace(traits, OperandId::a)) a_pitch_bytes_ = get_staging_pitch_bytes(traits, OperandId::a);
  const Index b_pitch =
      is_staged_in_workspace(traits, OperandId::b) ? get_staging_pitch_bytes(traits, OperandId::b) : 0;
  if (is_im2col) {
    filter_bytes_ = gemm.conv.out_channels * get_element_count(gemm.conv.filter) * b_pitch;
  } else {
    b_bytes_per_item_ = gemm.n * b_pitch;
  }
  const Index a_capacity_bytes = kMaxWorkspaceBytes - get_b_bytes(1);
  if (a_capacity_bytes < 0) return;
  // Chunks are of about equal size, so that no launch has too few items to fill the GPU.
  const Index item_bytes = std::max<Index>(inputs_per_item_ * a_pitch_bytes_ + b_bytes_per_item_, 1);
  const Index max_item_count = std::max<Index>((kMaxWorkspaceBytes - filter_bytes_ - kCopyAlignment) / item_bytes, 1);
  chunk_item_count_ = ceil_div(item_count_, ceil_div(item_count_, max_item_count));
  row_count_ =
      std::max<Index>(is_im2col ? get_padded_m(gemm, traits.config) / item_count_ * chunk_item_count_ : gemm.m, 1);
  plan_row_chunks(a_pitch_bytes_ == 0 ? kMaxElements : a_capacity_bytes / a_pitch_bytes_);
}

Index StagingPlan::get_b_bytes(Index item_count) const {
  return round_up(filter_bytes_ + item_count * b_bytes_per_item_, kCopyAlignment);
}

void StagingPlan::plan_row_chunks(Index max_input_count) {
  constexpr Index kMaxRowChunks = 256;  // of an image; each is checked
  const Config& config = traits_.config;
  const Index band = Index{config.band} * config.cluster.m * config.tile.m;
  const auto get_even_chunk_rows = [&](Index count) { return round_up(ceil_div(row_count_, count), band); };
  if (!uses_im2col(traits_.gemm)) {
    // Whether a config fits must not depend on M.
    if (max_input_count >= band)
      chunk_row_count_ = get_even_chunk_rows(ceil_div(row_count_, max_input_count / band * band));
    return;
  }
  if (inputs_per_item_ <= max_input_count) {
    chunk_row_count_ = row_count_;
    return;
  }
  // With a group dimension, TMA continues from a group's last pixel to the next group's first, outside the chunk.
  if (max_input_count == 0 || inputs_per_item_ > kMaxRows || needs_tma_group_dim(traits_)) return;
  const auto fits = [&](Index row_chunk) {
    const Range<Index> inputs = get_inputs(0, row_chunk);
    return inputs.end - get_uncopied_prefix(traits_.gemm, inputs).begin <= max_input_count;
  };
  for (Index count = ceil_div(inputs_per_item_, max_input_count); count <= kMaxRowChunks; count += ceil_div(count, 8)) {
    chunk_row_count_ = get_even_chunk_rows(count);
    if (std::ranges::all_of(std::views::iota(Index{0}, get_row_chunk_count()), fits)) return;
  }
  chunk_row_count_ = 0;
}

Index StagingPlan::get_workspace_bytes() const {
  return std::min(get_b_bytes(item_count_) + item_count_ * inputs_per_item_ * a_pitch_bytes_, kMaxWorkspaceBytes);
}

double StagingPlan::get_copied_bytes() const {
  Index input_count = inputs_per_item_;
  for (Index row_chunk = 1; row_chunk < get_row_chunk_count(); ++row_chunk)
    input_count += get_inputs(0, row_chunk - 1).end - get_inputs(0, row_chunk).begin;
  return static_cast<double>(item_count_ * input_count * a_pitch_bytes_ + get_b_bytes(item_count_));
}

Range<Index> StagingPlan::get_items(Index batch_chunk) const {
  return {batch_chunk * chunk_item_count_, std::min((batch_chunk + 1) * chunk_item_count_, item_count_)};
}

Range<Index> StagingPlan::get_rows(Index row_chunk) const {
  return {row_chunk * chunk_row_count_, std::min((row_chunk + 1) * chunk_row_count_, row_count_)};
}

// In multiples of four pixels, which the copy may read as a vector. A tile also loads the padding rows after it.
Range<Index> StagingPlan::get_inputs(Index batch_chunk, Index row_chunk) const {
  const Index input_count = get_items(batch_chunk).size() * inputs_per_item_;
  if (get_row_chunk_count() == 1) return {0, input_count};
  const Range<Index> range = get_rows(row_chunk);
  if (!uses_im2col(traits_.gemm)) return range;
  const Index last = range.end - 1 + get_padding_row_count(traits_.gemm, traits_.config);
  return {
      count_pixels_before(range.begin, false) / 4 * 4,
      last + 1 >= row_count_ ? input_count : std::min(round_up(count_pixels_before(last, true) + 1, 4), input_count)};
}

// The pixels of an image that come before a row's first or last tap. Their count rises with the row.
Index StagingPlan::count_pixels_before(Index row, bool is_last_tap) const {
  const GemmDesc& gemm = traits_.gemm;
  const Index width = get_output_extent(gemm.conv, 2) + get_padding_row_count(gemm, traits_.config);
  const std::array<Index, 3> output = {row / width / get_output_extent(gemm.conv, 1),
                                       row / width % get_output_extent(gemm.conv, 1), row % width};
  Index pixel_count = 0;
  Index outer_stride = get_element_count(gemm.conv.size);
  for (int axis = 0; axis < 3; ++axis) {
    const Index size = get_axis_value(gemm.conv.size, axis, 1);
    const Index tap_offset = is_last_tap ? Index{get_axis_value(gemm.conv.dilation, axis, 1)} *
                                               (get_axis_value(gemm.conv.filter, axis, 1) - 1)
                                         : 0;
    const Index coordinate = output.at(axis) * get_axis_value(gemm.conv.stride, axis, 1) -
                             get_axis_value(gemm.conv.pad, axis, 0) + tap_offset;
    outer_stride /= size;
    pixel_count += std::clamp<Index>(coordinate, 0, size) * outer_stride;
    if (coordinate < 0 || coordinate >= size) break;
  }
  return pixel_count;
}

}  // namespace kiln
