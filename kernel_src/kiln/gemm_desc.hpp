// The descriptors to which operators lower their problems. The planner and the kernels know only these.
#pragma once

#include "kiln/types.hpp"

namespace kiln {

// What a kernel computes.
enum class Op { gemm, conv, quantize, pack };

// out = activation(accumulator + bias[n] + residual[m, n]).
struct EpilogueDesc {
  Type out = Type::none;
  int out_align = 16;  // as Operand::align, for the output and the residual
  Type bias = Type::none;
  bool residual = false;
  Activation activation = Activation::none;

  constexpr bool operator==(const EpilogueDesc&) const = default;
};

// The geometry and the layouts of a convolution. See [Convolution](convolution.md).
struct ConvDesc {
  Index batch_size = -1;
  Index in_channels = -1;
  Index out_channels = -1;
  Index groups = 1;
  Extents size = {};  // of the input image
  Extents filter = {};
  Extents stride = {};
  Extents pad = {};
  Extents pad_end = {};
  Extents dilation = {};
  Layout layout = Layout::automatic;  // of the input
  Layout w_layout = Layout::automatic;
  Layout out_layout = Layout::automatic;

  constexpr bool operator==(const ConvDesc&) const = default;
};

// `batch` products a[m, k] * b[n, k], each through the epilogue. A convolution is an implicit GEMM for each group.
// Quantize and pack map a[m, k] to the output, and have no b. Inside a kernel, dynamic sizes have their defaults.
struct GemmDesc {
  Op op = Op::gemm;
  Index m = -1;
  Index n = -1;
  Index k = -1;
  Index batch = 1;
  Grouping grouping = Grouping::strided;
  Operand a = {};
  Operand b = {};
  Preshuffle preshuffle = {};
  bool zero_points = false;
  bool batch_invariant = false;
  bool wide = false;  // one tile spans 2 GiB or more, so offsets inside it need 64 bits
  EpilogueDesc epilogue = {};
  ConvDesc conv = {};

  constexpr bool operator==(const GemmDesc&) const = default;
};

}  // namespace kiln
