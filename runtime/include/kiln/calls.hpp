// The arguments of each operator. [GEMM](gemm.md), [Convolution](convolution.md) and [Quantisation](quantisation.md)
// give their semantics and limits. All tensors are on the device, and those after `out` are optional.
#pragma once

#include <limits>
#include <optional>

#include "kiln/config.hpp"
#include "kiln/tensor.hpp"

namespace kiln {

// A hipStream_t or cudaStream_t. Null is the default stream.
using Stream = void*;

// The bounds of Activation::clamp.
struct Clamp {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// out = activation(a * transpose(b) + bias + residual), with a and b first multiplied by their scales.
struct GemmCall {
  Tensor a = {};            // [M, K], or [batch, M, K]
  Tensor b = {};            // [N, K], or [batch, N, K]
  Tensor out = {};          // [M, N], or [batch, M, N]
  Tensor a_scale = {};      // [row groups, k groups], with or without a batch
  Tensor b_scale = {};      // likewise
  Tensor zero_points = {};  // int8, with the groups of b_scale
  Tensor bias = {};         // [N], or [batch, N]
  Tensor residual = {};     // with the type, shape and strides of out; it may be out itself
  Tensor counts = {};       // int32 [batch]: the rows of each expert
  Activation activation = Activation::none;
  Clamp clamp = {};
  std::optional<ScaleGranularity> a_group = {};  // inferred from the scale's shape unless specified
  std::optional<ScaleGranularity> b_group = {};  // likewise
  bool batch_invariant = false;                  // a row's bits do not depend on M
  Config config = {};                            // the fields to pin
  bool zero_unused_rows = false;  // with counts: rows of no expert get zeros; otherwise they are not written
};

// A forward convolution in one to three dimensions. Shapes are PyTorch's, and the strides give the layout.
struct ConvCall {
  Tensor x = {};    // [N, C, ...]
  Tensor w = {};    // [K, C / groups, ...]
  Tensor out = {};  // [N, K, ...], as output_shape gives
  Extents stride = {};
  Extents pad = {};
  Extents pad_end = {};  // the same as `pad` unless specified
  Extents dilation = {};
  Index groups = 1;
  Tensor x_scale = {};   // one value
  Tensor w_scale = {};   // one value, or [K]
  Tensor bias = {};      // [K]
  Tensor residual = {};  // with the type, shape and strides of out
  Activation activation = Activation::none;
  Clamp clamp = {};
  Config config = {};  // the fields to pin
};

// As `pad`: the padding that keeps ceil(size / stride) outputs, with the odd pixel at the end.
inline constexpr Extents kSamePadding = -1;

// Quantises x, and computes its scales.
struct QuantizeCall {
  Tensor x = {};                               // [M, K], or [batch, M, K]
  Tensor out = {};                             // the same shape, in a quantised type
  Tensor scale = {};                           // a required output, [row groups, k groups]
  Tensor zero_points = {};                     // an int8 output of the same shape, for asymmetric int4
  std::optional<ScaleGranularity> group = {};  // inferred from the scale's shape unless specified
  std::optional<OperandId> role = {};          // of a preshuffled scale whose `packing` is not set
};

// Copies weights or scales to a preshuffled layout.
struct PackCall {
  Tensor x = {};
  Tensor out = {};                      // from packed_like
  std::optional<Packing> packing = {};  // that of `out` unless specified
};

// The preshuffled form of `x`, with no memory yet: allocate storage_bytes() and set `data`.
KILN_API Tensor packed_like(const Tensor& x, Packing packing);

// Whether a call would infer another group from the shape of this group's scale, for an operand of [rows, k].
// Such a scale must carry its group.
KILN_API bool implies_other_granularity(Index rows, Index k, ScaleGranularity group);

// The shape of a convolution's output, whose `out` may still be absent. It has as many dimensions as x.
KILN_API std::array<Index, Tensor::kMaxRank> output_shape(const ConvCall& call);

}  // namespace kiln
