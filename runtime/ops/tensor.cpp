#include "kiln/tensor.hpp"

#include <algorithm>

#include "common/math.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {

Tensor::Tensor(const void* data, Type type, std::span<const Index> sizes, std::span<const Index> element_strides)
    : data(const_cast<void*>(data)), type(type), rank(static_cast<int>(sizes.size())) {
  if (rank > kMaxRank) throw_error("a tensor has {} dimensions; the maximum is {}", rank, kMaxRank);
  if (!element_strides.empty() && element_strides.size() != sizes.size())
    throw_error("a tensor has {} dimensions but {} strides", rank, element_strides.size());
  std::ranges::copy(sizes, shape.begin());
  std::ranges::copy(element_strides, strides.begin());
  u64 dense_stride = 1;  // unsigned, since an absurd shape is rejected only by the call
  for (int i = rank - 1; element_strides.empty() && i >= 0; --i) {
    strides[i] = static_cast<Index>(dense_stride);
    dense_stride *= std::max<Index>(shape[i], 1);
  }
}

Tensor Tensor::channels_last(const void* data, Type type, std::span<const Index> shape) {
  Tensor tensor(data, type, shape);
  if (tensor.rank < 3) throw_error("a channels-last tensor has 3 to 5 dimensions, not {}", tensor.rank);
  tensor.strides[1] = 1;
  for (int i = 2; i < tensor.rank; ++i)
    tensor.strides[i] = static_cast<Index>(u64{1} * tensor.strides[i] * std::max<Index>(shape[1], 1));
  return tensor;
}

Index Tensor::storage_bytes() const {
  Index last_offset = 0;
  for (int i = 0; i < rank; ++i) {
    if (shape[i] == 0) return 0;
    if (!preshuffled || i < rank - 2) last_offset += (shape[i] - 1) * strides[i];
  }
  if (!preshuffled || rank < 2) return ceil_div((last_offset + 1) * sizeof_bits(type), 8);
  // Weights have padded rows; scales, padded columns.
  const bool is_weights = strides[rank - 1] == 1;
  return get_byte_count(type, last_offset + (is_weights ? round_up(shape[rank - 2], 16) * strides[rank - 2]
                                                        : shape[rank - 1] * strides[rank - 1]));
}

}  // namespace kiln
