// Preshuffled layouts. docs/quantisation.md states the same formulas for users.
#pragma once

#include "common/math.hpp"
#include "common/operand.hpp"

namespace kiln {

constexpr int kPreshuffleRows = 16;

template <class T>
constexpr T get_shuffled_byte_offset(T row, T byte, T row_bytes) {
  return row / 16 * 16 * row_bytes + byte / 16 * 256 + row % 16 * 16 + byte % 16;
}

constexpr int get_shuffled_scale_row_multiple(OperandId operand_id) { return operand_id == OperandId::a ? 64 : 16; }

// The index of a row's scale among the scales of one K group.
constexpr u32 get_shuffled_scale_index(OperandId operand_id, u32 row) {
  return operand_id == OperandId::a ? row / 64 * 64 + row % 16 * 4 + row / 16 % 4 : row;
}

}  // namespace kiln
