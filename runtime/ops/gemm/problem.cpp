// A GEMM problem's defaults, canonical form and lowering.
#include "kiln/output_inference.hpp"
#include "runtime/ops/gemm/operator.hpp"
#include "runtime/problem/addressing.hpp"
#include "runtime/problem/validation.hpp"

namespace kiln {
namespace {

// A preshuffled scale must have groups along k. Extents that are not accepted stay, to be rejected.
void merge_single_k_group(Scale& scale, Index k, bool is_preshuffled) {
  if (scale.k >= k && (scale.k == 32 || scale.k == 64 || scale.k == 128)) scale.k = is_preshuffled ? 128 : 0;
}

}  // namespace

void Operator<GemmProblem>::apply_defaults(Self& problem) {
  EpilogueDesc& epilogue = problem.epilogue;
  if (problem.a.type == Type::none) problem.a.type = Type::bf16;
  if (problem.b.type == Type::none) problem.b.type = problem.a.type;
  if (epilogue.out == Type::none) epilogue.out = infer_output_type(Op::gemm, problem.a.type);
  limit_dense_alignment(problem.a, problem.m, problem.k);
  if (!problem.preshuffle.b) limit_dense_alignment(problem.b, problem.n, problem.k);
  limit_alignment(epilogue.out_align, epilogue.out, problem.n);
}

void Operator<GemmProblem>::canonicalize(Self& problem, Arch arch) {
  for (Type* type : {&problem.a.type, &problem.b.type, &problem.a.scale.type, &problem.b.scale.type})
    *type = resolve_fp8_type(arch, *type);
  check_gemm_desc(lower_to_gemm(problem), "a", "b");
  canonicalize_scale_groups(problem);
  problem.wide = problem.wide || is_wide_dense_operand(problem.a, problem.m, problem.k) ||
                 is_wide_dense_operand(problem.b, problem.n, problem.k) ||
                 is_wide_matrix(problem.epilogue.out, Order::row, problem.m, problem.n, problem.n);
}

GemmDesc Operator<GemmProblem>::lower_to_gemm(const Self& problem) {
  return {.op = Op::gemm,
          .m = problem.m,
          .n = problem.n,
          .k = problem.k,
          .batch = problem.batch,
          .grouping = problem.grouping,
          .a = problem.a,
          .b = problem.b,
          .preshuffle = problem.preshuffle,
          .zero_points = problem.zero_points,
          .batch_invariant = problem.batch_invariant,
          .wide = problem.wide,
          .epilogue = problem.epilogue};
}

GemmProblem Operator<GemmProblem>::get_call_form(Self problem, bool infers_groups) {
  const auto infer_operand = [&](Operand& operand, Index rows, bool has_preshuffled_scale) {
    if (rows == 1 || problem.k == 1) operand.order = Order::row;
    if (!infers_groups || operand.scale.type == Type::none) return;
    merge_single_k_group(operand.scale, problem.k, has_preshuffled_scale);
    if (rows == 1 || operand.scale.rows >= rows) operand.scale.rows = int{rows == 1};
  };
  infer_operand(problem.a, problem.m, problem.preshuffle.a_scale);
  infer_operand(problem.b, problem.n, problem.preshuffle.b_scale);
  return problem;
}

std::string_view Operator<GemmProblem>::resolve_alias(std::string_view key, Self& problem) {
  if (key != "experts") return key == "type" ? "a" : key;
  if (problem.grouping == Grouping::strided) problem.grouping = Grouping::contiguous;
  return "batch";
}

void canonicalize_scale_groups(GemmProblem& problem) {
  if (problem.grouping == Grouping::list || problem.n == 0 || problem.k == 0) return;
  merge_single_k_group(problem.a.scale, problem.k, problem.preshuffle.a_scale);
  merge_single_k_group(problem.b.scale, problem.k, problem.preshuffle.b_scale);
  if (problem.b.scale.rows >= problem.n) problem.b.scale.rows = 0;
}

}  // namespace kiln
