// From a GemmCall, or a list of them, to its problem and kernel parameters.
#include "kiln/output_inference.hpp"
#include "runtime/ops/aliasing.hpp"
#include "runtime/ops/gemm/operator.hpp"
#include "runtime/ops/scale_view.hpp"

namespace kiln {
namespace {

// Sets the sizes and the grouping, and checks the shapes against each other.
void bind_gemm_shapes(const GemmCall& call, const MatrixView& a, const MatrixView& b, const MatrixView& out,
                      GemmProblem& problem) {
  if (a.columns != b.columns) {
    throw_error("a is {} and b is {}; they must be [M, K] and [N, K] with the same K", format_shape(call.a),
                format_shape(call.b));
  }
  const Tensor& counts = call.counts;
  const auto shape = infer_gemm_shape(std::span(call.a.shape).first(call.a.rank),
                                      std::span(call.b.shape).first(call.b.rank), static_cast<bool>(counts));
  problem.m = shape.m;
  problem.n = shape.n;
  problem.k = a.columns;
  problem.batch = counts ? b.batch : shape.batch.value_or(1);
  if (counts) {
    if (counts.type != Type::int32 || counts.rank != 1 || counts.shape[0] != problem.batch ||
        (problem.batch > 1 && counts.strides[0] != 1)) {
      throw_error("counts is {} {}; it must be contiguous int32 [{}], one for each matrix of b", counts.type,
                  format_shape(counts), problem.batch);
    }
    problem.grouping = call.a.rank == 2 ? Grouping::contiguous : Grouping::masked;
  }
  if ((a.batch != problem.batch && (a.batch != 1 || problem.grouping == Grouping::masked)) ||
      (b.batch != problem.batch && b.batch != 1)) {
    throw_error("a is {} and b is {}; their batches must be equal, or one operand must have none", format_shape(call.a),
                format_shape(call.b));
  }
  check_matrix_shape("out", call.out, out, shape.batch.value_or(1), problem.m, problem.n);
}

void bind_gemm_scales(const GemmCall& call, MatrixView a, MatrixView b, const GemmProblem* planned,
                      GemmProblem& problem, GemmOperands& operands) {
  if (problem.grouping != Grouping::contiguous) a.batch = problem.batch;
  b.batch = problem.batch;
  if (problem.grouping == Grouping::contiguous && call.a_scale.rank == 1 && call.a_scale.shape[0] == problem.batch &&
      problem.batch > 1 && !call.a_group && !call.a_scale.group && planned == nullptr) {
    throw_error(
        "a_scale has shape [{}], which fits one scale for each expert, and that is not supported; for one scale for "
        "each row, state a_group as (1, 0)",
        problem.batch);
  }
  const ScaleView a_scale = make_scale_view(
      {"a_scale", call.a_scale, "a_group", call.a_group, planned != nullptr ? &planned->a.scale : nullptr}, a,
      OperandId::a, problem.wide);
  const ScaleView b_scale = make_scale_view(
      {"b_scale", call.b_scale, "b_group", call.b_group, planned != nullptr ? &planned->b.scale : nullptr}, b,
      OperandId::b, problem.wide);
  problem.a.scale = a_scale.scale;
  problem.b.scale = b_scale.scale;
  operands.a_scale = a_scale.matrix;
  operands.b_scale = b_scale.matrix;
  if (!call.zero_points) return;
  if (call.zero_points.type != Type::int8) throw_error("zero_points is {}; it must be int8", call.zero_points.type);
  problem.zero_points = true;
  if (!call.b_scale) return;
  const ScaleGranularity group = {problem.b.scale.rows, problem.b.scale.k};
  operands.zero_points =
      make_scale_view({"zero_points", call.zero_points, "b_group", group}, b, OperandId::b, problem.wide).matrix;
}

// Sets all of `bound` but the descriptor. Scale groups stay as they are stated, as a list needs.
void bind_gemm(const GemmCall& call, const GemmProblem* planned, GemmProblem& problem, BoundArguments& bound) {
  for (const auto& parameter : kGemmTensors)
    add_tensor(bound, parameter.name, call.*parameter.member, parameter.use, parameter.packing);
  GemmOperands& operands = bound.params.operands;
  MatrixView a = make_matrix_view("a", call.a);
  MatrixView b = make_matrix_view("b", call.b);
  const MatrixView out = make_matrix_view("out", call.out);
  bind_gemm_shapes(call, a, b, out, problem);
  bind_operand("a", call.a, a, planned != nullptr ? &planned->a : nullptr, problem.a, problem.wide);
  bind_operand("b", call.b, b, planned != nullptr ? &planned->b : nullptr, problem.b, problem.wide);
  problem.epilogue.out = call.out.type;
  problem.epilogue.out_align = bind_output_matrix("out", call.out, out, problem.wide);
  problem.epilogue.bias = call.bias.type;
  problem.preshuffle = {call.b.preshuffled, call.a_scale.preshuffled, call.b_scale.preshuffled};
  problem.batch_invariant = call.batch_invariant;
  if (call.a_scale || call.b_scale || call.zero_points) bind_gemm_scales(call, a, b, planned, problem, operands);
  operands.a = a.matrix;
  operands.b = b.matrix;
  operands.out = out.matrix;
  operands.bias = make_vector_view("bias", call.bias, problem.batch, problem.n);
  operands.m = static_cast<int>(problem.m);
  operands.n = static_cast<int>(problem.n);
  operands.k = static_cast<int>(problem.k);
  bound.params.counts = static_cast<const int*>(call.counts.data);
  bind_epilogue(call.out, call.residual, call.activation, call.clamp, problem.epilogue, bound.params);
  check_no_aliasing(bound);
}

BoundArguments bind_gemm_list_entry(const BoundArguments& list, std::size_t index) {
  BoundArguments entry;
  GemmProblem problem;
  bind_gemm(list.list[index], &static_cast<const BoundCall<GemmProblem>&>(list).problem, problem, entry);
  entry.gemm = Operator<GemmProblem>::lower_to_gemm(problem);
  return entry;
}

// Widens what `list` assumes, so that it holds for `entry` too.
void merge_problem_bounds(GemmProblem& list, const GemmProblem& entry) {
  list.m = std::max(list.m, entry.m);
  list.n = std::max(list.n, entry.n);
  list.k = std::max(list.k, entry.k);
  list.a.align = std::min(list.a.align, entry.a.align);
  list.b.align = std::min(list.b.align, entry.b.align);
  list.epilogue.out_align = std::min(list.epilogue.out_align, entry.epilogue.out_align);
  list.wide = list.wide || entry.wide;
}

}  // namespace

BoundCall<GemmProblem> bind_arguments(const GemmCall& call, const GemmProblem* planned) {
  BoundCall<GemmProblem> bound;
  bind_gemm(call, planned, bound.problem, bound);
  canonicalize_scale_groups(bound.problem);
  bound.gemm = Operator<GemmProblem>::lower_to_gemm(bound.problem);
  bound.zeroes_unused_rows = call.zero_unused_rows && call.counts && call.out.storage_bytes() > 0;
  return bound;
}

BoundCall<GemmProblem> bind_arguments(std::span<const GemmCall> list, const GemmProblem* planned) {
  if (list.empty()) throw_error("the list of problems is empty");
  // Groups and orders are read from the largest problem, whose shapes are the least ambiguous.
  const auto get_size = [](const GemmCall& call) {
    return std::pair(call.a.shape[0] > 1 ? call.a.shape[1] : 0, call.b.shape[0]);
  };
  const GemmCall& largest = *std::ranges::max_element(list, {}, get_size);
  BoundCall<GemmProblem> bound;
  GemmProblem& problem = bound.problem;
  bind_gemm(largest, planned, problem, bound);
  bound.tensors.clear();
  bound.list = list;
  bound.bind_list_entry = bind_gemm_list_entry;
  problem.grouping = Grouping::list;
  problem.batch = std::ssize(list);
  ListAliasingCheck aliasing;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const GemmCall& call = list[i];
    try {
      if (call.a.rank != 2 || call.b.rank != 2 || call.counts)
        throw_error("a and b must be single matrices, with no counts");
      BoundArguments arguments;
      GemmProblem entry;
      bind_gemm(call, &problem, entry, arguments);
      aliasing.add_entry(arguments, i);
      if (std::min(sizeof_bits(entry.a.type), sizeof_bits(entry.b.type)) == 4 && entry.k % 2 != 0)
        throw_error("k is {}; with 4-bit types it must be even", entry.k);
      merge_problem_bounds(problem, entry);
      entry.grouping = Grouping::list;
      const bool has_same_clamp = call.clamp.low == largest.clamp.low && call.clamp.high == largest.clamp.high;
      if (find_unsupported_field(entry, problem) != nullptr || !has_same_clamp || call.config != largest.config)
        throw_error("the problems of a list must agree in types, orders, scale groups, epilogue and config");
    } catch (const ArgumentError& error) {
      throw_error("problem {} of the list: {}", i, error.what());
    }
  }
  aliasing.check_no_overlap();
  bound.gemm = Operator<GemmProblem>::lower_to_gemm(problem);
  return bound;
}

}  // namespace kiln
