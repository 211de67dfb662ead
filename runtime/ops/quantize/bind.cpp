// From a QuantizeCall to its problem and kernel parameters.
#include "runtime/ops/aliasing.hpp"
#include "runtime/ops/elementwise_binding.hpp"
#include "runtime/ops/quantize/operator.hpp"
#include "runtime/ops/scale_view.hpp"

namespace kiln {
namespace {

Packing get_scale_packing(const QuantizeCall& call) {
  if (call.role) return *call.role == OperandId::a ? Packing::a_scale : Packing::b_scale;
  if (call.scale.preshuffled && !call.scale.packing)
    throw_error("scale is preshuffled, but has no packing; make it with packed_like, or state role");
  return call.scale.packing == Packing::b_scale ? Packing::b_scale : Packing::a_scale;
}

}  // namespace

BoundCall<QuantizeProblem> bind_arguments(const QuantizeCall& call, const QuantizeProblem* planned) {
  BoundCall<QuantizeProblem> bound;
  add_tensor(bound, "out", call.out, TensorUse::output);
  const MatrixView x = bind_elementwise_matrices(call.x, call.out, planned, bound);
  const Packing packing = get_scale_packing(call);
  add_tensor(bound, "scale", call.scale, TensorUse::output, packing);
  add_tensor(bound, "zero_points", call.zero_points, TensorUse::optional_output);
  QuantizeProblem& problem = bound.problem;
  problem.out_align = bind_output_matrix("out", call.out, make_matrix_view("out", call.out), problem.wide);
  problem.out_nibbles = call.out.nibbles;
  const OperandId operand_id = packing == Packing::a_scale ? OperandId::a : OperandId::b;
  const ScaleView scale =
      make_scale_view({"scale", call.scale, "group", call.group, planned != nullptr ? &planned->scale : nullptr}, x,
                      operand_id, problem.wide);
  problem.scale = scale.scale;
  const ScaleGranularity group = {problem.scale.rows, problem.scale.k};
  if (!call.scale.group && implies_other_granularity(x.rows, x.columns, group)) {
    throw_error("scale has shape {}, from which a GEMM would infer another group than {}x{}; set scale.group",
                format_shape(call.scale), group.rows, group.k);
  }
  problem.zero_points = static_cast<bool>(call.zero_points);
  if (call.scale.preshuffled) problem.preshuffle = make_preshuffle(packing);
  if (problem.zero_points && call.zero_points.type != Type::int8)
    throw_error("zero_points is {}; it must be int8", call.zero_points.type);
  GemmOperands& operands = bound.params.operands;
  operands.a_scale = scale.matrix;
  operands.zero_points =
      make_scale_view({"zero_points", call.zero_points, "group", group}, x, operand_id, problem.wide).matrix;
  if (problem.batch > 1 &&
      (operands.a_scale.batch_stride == 0 || (problem.zero_points && operands.zero_points.batch_stride == 0)))
    throw_error("x is a batch of {}, so scale and zero_points must have that batch too", problem.batch);
  check_no_aliasing(bound);
  bound.gemm = Operator<QuantizeProblem>::lower_to_gemm(problem);
  bound.gemm.wide = problem.wide =
      problem.wide || is_wide_quantize(bound.gemm, std::max(x.matrix.row_stride, operands.out.row_stride));
  return bound;
}

}  // namespace kiln
