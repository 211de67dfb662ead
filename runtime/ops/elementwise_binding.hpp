// What the calls of quantize and pack share.
#pragma once

#include "runtime/ops/tensor_checks.hpp"

namespace kiln {

constexpr Preshuffle make_preshuffle(Packing packing) {
  return {packing == Packing::weights, packing == Packing::a_scale, packing == Packing::b_scale};
}

// Binds x as operand a and an output of the same shape, and returns the view of x.
template <class P>
MatrixView bind_elementwise_matrices(const Tensor& x, const Tensor& out, const P* planned, BoundCall<P>& bound) {
  add_tensor(bound, "x", x, TensorUse::input);
  P& problem = bound.problem;
  MatrixView view = make_matrix_view("x", x);
  bind_operand("x", x, view, planned != nullptr ? &planned->x : nullptr, problem.x, problem.wide);
  const MatrixView out_view = make_matrix_view("out", out);
  check_matrix_shape("out", out, out_view, view.batch, view.rows, view.columns);
  problem.m = view.rows;
  problem.k = view.columns;
  problem.batch = view.batch;
  problem.out = out.type;
  bound.params.operands.a = view.matrix;
  bound.params.operands.out = out_view.matrix;
  bound.params.operands.m = static_cast<int>(problem.m);
  return view;
}

}  // namespace kiln
