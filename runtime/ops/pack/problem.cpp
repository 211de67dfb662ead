// A pack problem's defaults, canonical form and lowering.
#include "runtime/ops/pack/operator.hpp"
#include "runtime/problem/addressing.hpp"
#include "runtime/problem/validation.hpp"

namespace kiln {

void Operator<PackProblem>::apply_defaults(Self& problem) {
  if (problem.x.type == Type::none) problem.x.type = Type::bf16;
  if (problem.out == Type::none) problem.out = problem.x.type;
  limit_dense_alignment(problem.x, problem.m, problem.k);
}

void Operator<PackProblem>::canonicalize(Self& problem, Arch arch) {
  Operand& x = problem.x;
  x = {.type = resolve_fp8_type(arch, x.type), .order = x.order, .align = x.align, .nibbles = x.nibbles};
  const Type out = problem.out = resolve_fp8_type(arch, problem.out);
  const Preshuffle preshuffle = problem.preshuffle;
  check_matrix_sizes(problem.batch, problem.m, problem.k);
  if (int{preshuffle.b} + int{preshuffle.a_scale} + int{preshuffle.b_scale} != 1)
    throw_error("packing takes one of preshuffle=b, a_scale or b_scale, not {}", preshuffle);
  const bool converts_to_fnuz = preshuffle.b && is_ocp(x.type) && is_fnuz(out) && is_e4m3(x.type) == is_e4m3(out);
  if (out != x.type && !converts_to_fnuz)
    throw_error("x is {} and out is {}; packing keeps the type, or converts OCP fp8 weights to fnuz", x.type, out);
  if (!preshuffle.b && sizeof_bits(x.type) == 4) throw_error("x is {}, which is not a valid scale type", x.type);
  check_storage("a", x, problem.k);
  // A workgroup writes 16 columns of scales, whose rows are padded to a multiple of up to 64.
  problem.wide =
      problem.wide || is_wide_dense_operand(x, problem.m, problem.k) || needs_64bit_offsets(out, 16, problem.m + 64);
}

GemmDesc Operator<PackProblem>::lower_to_gemm(const Self& problem) {
  return {.op = Op::pack,
          .m = problem.m,
          .k = problem.k,
          .batch = problem.batch,
          .a = problem.x,
          .preshuffle = problem.preshuffle,
          .wide = problem.wide,
          .epilogue = {.out = problem.out, .out_align = problem.out_align}};
}

PackProblem Operator<PackProblem>::get_call_form(Self problem, bool /*infers_groups*/) {
  if (problem.m == 1 || problem.k == 1) problem.x.order = Order::row;
  return problem;
}

}  // namespace kiln
