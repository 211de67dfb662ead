// What each operator computes, with no tensors. [The command line](cli.md#problem-strings) describes the fields. A size
// of -1 is missing, and Type::none or Layout::automatic takes the default.
#pragma once

#include <variant>
#include "kiln/gemm_desc.hpp"

namespace kiln {

// out[m, n] = epilogue(a[m, k] * b[n, k]), `batch` times.
struct GemmProblem {
  Index m = -1;
  Index n = -1;
  Index k = -1;
  Index batch = 1;  // matrices, experts, or the problems of a list
  Grouping grouping = Grouping::strided;
  Operand a = {};
  Operand b = {};
  Preshuffle preshuffle = {};
  bool zero_points = false;  // of b
  EpilogueDesc epilogue = {};
  bool batch_invariant = false;
  bool wide = false;  // forces 64-bit offsets, which are also chosen where the sizes need them

  bool operator==(const GemmProblem&) const = default;
};

// A forward convolution of the images x by the filters w. Of each Operand, only type, align and scale apply.
struct ConvProblem {
  ConvDesc conv = {};
  Operand x = {};
  Operand w = {};
  EpilogueDesc epilogue = {};
  bool wide = false;

  bool operator==(const ConvProblem&) const = default;
};

// Quantises `batch` matrices x[m, k].
struct QuantizeProblem {
  Index m = -1;
  Index k = -1;
  Index batch = 1;
  Operand x = {};  // type, order and align apply
  Type out = Type::none;
  int out_align = 16;
  Nibbles out_nibbles = Nibbles::low;
  Scale scale = {};
  Preshuffle preshuffle = {};  // a_scale or b_scale, if the scale is written preshuffled
  bool zero_points = false;
  bool wide = false;

  bool operator==(const QuantizeProblem&) const = default;
};

// Preshuffles `batch` matrices x[m, k] of weights or scales.
struct PackProblem {
  Index m = -1;
  Index k = -1;
  Index batch = 1;
  Operand x = {};  // type, order, align and nibbles apply
  Type out = Type::none;
  int out_align = 16;
  Preshuffle preshuffle = {};  // exactly one member is set
  bool wide = false;

  bool operator==(const PackProblem&) const = default;
};

// The problem of any operator.
using Problem = std::variant<GemmProblem, ConvProblem, QuantizeProblem, PackProblem>;

}  // namespace kiln
