// Preshuffling of weights or scales.
#pragma once

#include "runtime/ops/operator.hpp"

namespace kiln {

template <>
struct Operator<PackProblem> {
  using Self = PackProblem;

  static constexpr std::string_view kName = "pack";
  static constexpr std::array kFields = {
      KILN_FIELD("m", m, interpolated),
      KILN_FIELD("k", k, primary),
      KILN_FIELD("batch", batch, dynamic),
      KILN_FIELD("a", x.type, primary),
      KILN_FIELD("out", out, primary),
      KILN_FIELD("a_order", x.order, detail),
      KILN_FIELD("a_align", x.align, alignment),
      KILN_FIELD("out_align", out_align, alignment),
      KILN_FIELD("a_nibbles", x.nibbles, detail),
      KILN_FIELD("preshuffle", preshuffle, detail),
      KILN_FIELD("wide", wide, offset_width),
  };

  static void apply_defaults(Self& problem);
  static void canonicalize(Self& problem, Arch arch);
  static GemmDesc lower_to_gemm(const Self& problem);
  static Self get_call_form(Self problem, bool infers_groups);
};

BoundCall<PackProblem> bind_arguments(const PackCall& call, const PackProblem* planned = nullptr);

}  // namespace kiln
