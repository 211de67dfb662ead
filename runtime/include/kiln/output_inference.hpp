// The shape and the default type of each operator's output. `Size` is Index, or a framework's symbolic integer.
#pragma once

#include <optional>
#include <span>

#include "kiln/abi.hpp"
#include "kiln/gemm_desc.hpp"

namespace kiln {

// The type of the output of a GEMM or a convolution that states none. `input` is the type of a or x.
KILN_API Type infer_output_type(Op op, Type input);

// [batch, m, n], or [m, n].
template <class Size>
struct GemmOutputShape {
  std::optional<Size> batch;
  Size m;
  Size n;
};

// `a` and `b` are shapes with at least 2 dimensions. Their compatibility is not checked.
template <class Size>
GemmOutputShape<Size> infer_gemm_shape(std::span<const Size> a, std::span<const Size> b, bool has_counts) {
  GemmOutputShape<Size> shape = {std::nullopt, a[a.size() - 2], b[b.size() - 2]};
  if (a.size() > 2) {
    shape.batch = b.size() > 2 && a[0] == 1 ? b[0] : a[0];
  } else if (b.size() > 2 && !has_counts) {  // with counts, the experts share the rows of one output
    shape.batch = b[0];
  }
  return shape;
}

// The input pixels from the first tap to the last, along one axis.
template <class Size>
Size compute_dilated_extent(const Size& filter, const Size& dilation) {
  return dilation * (filter - 1) + 1;
}

// One spatial extent of a convolution's output.
template <class Size>
Size infer_conv_extent(const Size& padded_input, const Size& dilated_filter, const Size& stride) {
  return (padded_input - dilated_filter) / stride + 1;
}

// The same with kSamePadding, where the filter has no effect.
template <class Size>
Size infer_same_padding_extent(const Size& input, const Size& stride) {
  return (input - 1) / stride + 1;
}

}  // namespace kiln
