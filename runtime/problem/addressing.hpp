// The alignment and the offset width that tensors allow. A call gives its real strides, and a problem dense ones.
#pragma once

#include <algorithm>
#include "common/alignment.hpp"
#include "runtime/problem/limits.hpp"

namespace kiln {

// Lowers `align` to what a stride or a contiguous extent of element_count allows. A missing size changes nothing.
inline void limit_alignment(int& align, Type type, Index element_count) {
  if (element_count >= 0 && element_count <= kMaxElements)
    align = std::min(align, get_alignment(get_byte_count(type, element_count)));
}

// Whether offsets up to `count` strides and extra_count elements exceed the 31 bits that a kernel has by default.
inline bool needs_64bit_offsets(Type type, Index count, Index stride, Index extra_count = 0) {
  return (static_cast<double>(count) * static_cast<double>(stride) + static_cast<double>(extra_count)) *
             sizeof_bits(type) / 8 >=
         0x7fff0000;
}

// For the tiles of a [rows, columns] matrix whose strided dimension has `pitch`.
inline bool is_wide_matrix(Type type, Order order, Index rows, Index columns, Index pitch) {
  return needs_64bit_offsets(
      type, order == Order::row ? std::min<Index>(rows, kMaxTileExtent) : std::min<Index>(columns, kMaxWaveK), pitch);
}

// For [rows, columns] scales.
inline bool is_wide_scale(Type type, Index rows, Index columns, Index row_stride, Index col_stride) {
  return needs_64bit_offsets(type, rows, row_stride, std::min<Index>(columns, kMaxWaveK / 32) * col_stride);
}

constexpr Index get_group_count(Index extent, int group_extent) {
  return group_extent <= 0 ? 1 : ceil_div(extent, group_extent);
}

// The next two are for a dense [rows, k] operand.
inline void limit_dense_alignment(Operand& operand, Index rows, Index k) {
  limit_alignment(operand.align, operand.type, operand.order == Order::row ? k : rows);
}

inline bool is_wide_dense_operand(const Operand& operand, Index rows, Index k) {
  const Index k_group_count = get_group_count(k, operand.scale.k);
  return is_wide_matrix(operand.type, operand.order, rows, k, operand.order == Order::row ? k : rows) ||
         is_wide_scale(operand.scale.type, get_group_count(rows, operand.scale.rows), k_group_count, k_group_count, 1);
}

}  // namespace kiln
