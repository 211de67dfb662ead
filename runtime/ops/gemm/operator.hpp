// GEMM: single, batched, over experts, or as a list.
#pragma once

#include "runtime/ops/operator.hpp"

namespace kiln {

template <>
struct Operator<GemmProblem> {
  using Self = GemmProblem;

  static constexpr std::string_view kName = "gemm";
  static constexpr std::array kFields = {
      KILN_FIELD("m", m, interpolated),
      KILN_FIELD("n", n, list_dynamic),
      KILN_FIELD("k", k, list_dynamic),
      KILN_FIELD("batch", batch, dynamic),
      KILN_FIELD("grouping", grouping, detail),
      KILN_FIELD("a", a.type, primary),
      KILN_FIELD("b", b.type, primary),
      KILN_FIELD("out", epilogue.out, primary),
      KILN_FIELD("a_order", a.order, detail),
      KILN_FIELD("b_order", b.order, detail),
      KILN_FIELD("a_align", a.align, alignment),
      KILN_FIELD("b_align", b.align, alignment),
      KILN_FIELD("out_align", epilogue.out_align, alignment),
      KILN_FIELD("a_nibbles", a.nibbles, detail),
      KILN_FIELD("b_nibbles", b.nibbles, detail),
      KILN_FIELD("a_scale", a.scale, detail),
      KILN_FIELD("b_scale", b.scale, detail),
      KILN_FIELD("a_scale_order", a.scale_order, interpolated),
      KILN_FIELD("b_scale_order", b.scale_order, interpolated),
      KILN_FIELD("preshuffle", preshuffle, detail),
      KILN_FIELD("zero_points", zero_points, detail),
      KILN_FIELD("bias", epilogue.bias, detail),
      KILN_FIELD("residual", epilogue.residual, detail),
      KILN_FIELD("activation", epilogue.activation, detail),
      KILN_FIELD("batch_invariant", batch_invariant, detail),
      KILN_FIELD("wide", wide, offset_width),
  };

  static void apply_defaults(Self& problem);
  static void canonicalize(Self& problem, Arch arch);
  static GemmDesc lower_to_gemm(const Self& problem);
  static Self get_call_form(Self problem, bool infers_groups);

  // Returns the key of kFields that `type` or `experts` stands for. `experts` also sets the grouping.
  static std::string_view resolve_alias(std::string_view key, Self& problem);
};

BoundCall<GemmProblem> bind_arguments(const GemmCall& call, const GemmProblem* planned = nullptr);
BoundCall<GemmProblem> bind_arguments(std::span<const GemmCall> list, const GemmProblem* planned = nullptr);

// Gives one form to scale groups that span a static dimension, so that equal problems share their kernels.
void canonicalize_scale_groups(GemmProblem& problem);

}  // namespace kiln
