// The element offsets of a testbed's matrices, implemented from the documented formulas.
#pragma once

#include "common/tiling.hpp"
#include "kiln/tensor.hpp"

namespace kiln {

// A [batch, rows, columns] layout whose leading dimension has `padding_count` extra elements.
inline Tensor make_matrix_layout(Type type, Index batch, Index rows, Index columns, Order order = Order::row,
                                 Index padding_count = 0) {
  const Index pitch = (order == Order::row ? columns : rows) + padding_count;
  const Index batch_stride = pitch * (order == Order::row ? rows : columns);
  return {nullptr,
          type,
          {batch, rows, columns},
          {batch_stride, order == Order::row ? pitch : 1, order == Order::row ? 1 : pitch}};
}

inline Index get_matrix_offset(const Tensor& tensor, Index batch, Index row, Index column) {
  return batch * tensor.strides[0] + row * tensor.strides[1] + column * tensor.strides[2];
}

inline Index get_preshuffled_offset(const Tensor& tensor, Index batch, Index n, Index k) {
  const Index vector_length = 128 / sizeof_bits(tensor.type);
  return batch * tensor.strides[0] + n / 16 * 16 * tensor.strides[1] + k / vector_length * 16 * vector_length +
         n % 16 * vector_length + k % vector_length;
}

inline Index get_scale_offset(const Tensor& tensor, OperandId side, Index batch, Index row, Index k_group) {
  return get_matrix_offset(
      tensor, batch, tensor.preshuffled && side == OperandId::a ? row / 64 * 64 + row % 16 * 4 + row / 16 % 4 : row,
      k_group);
}

}  // namespace kiln
