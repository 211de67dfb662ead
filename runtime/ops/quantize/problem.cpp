// A quantize problem's defaults, canonical form and lowering.
#include "auxiliary/layout.hpp"
#include "runtime/ops/quantize/operator.hpp"
#include "runtime/problem/addressing.hpp"
#include "runtime/problem/validation.hpp"

namespace kiln {

void Operator<QuantizeProblem>::apply_defaults(Self& problem) {
  if (problem.x.type == Type::none) problem.x.type = Type::bf16;
  limit_dense_alignment(problem.x, problem.m, problem.k);
  limit_alignment(problem.out_align, problem.out, problem.k);
}

void Operator<QuantizeProblem>::canonicalize(Self& problem, Arch arch) {
  const Operand x = problem.x = {.type = problem.x.type, .order = problem.x.order, .align = problem.x.align};
  const Type out = problem.out = resolve_fp8_type(arch, problem.out);
  const Scale scale = problem.scale;
  const Preshuffle preshuffle = problem.preshuffle;
  check_matrix_sizes(problem.batch, problem.m, problem.k);
  if (!is_fp32_or_16bit_float(x.type) || x.order != Order::row)
    throw_error("x must be fp32, fp16 or bf16 with k contiguous, but is {} in {} order", x.type, x.order);
  if (!is_quantized_type(out)) throw_error("out is {}; quantising gives int8, int4, fp4 or an fp8 type", out);
  if (!is_fp32_or_16bit_float(scale.type) && scale.type != Type::e8m0)
    throw_error("the scale is {}; quantising gives fp32, fp16, bf16 or e8m0", scale.type);
  if (scale.rows == 0 && scale.k != 0) throw_error("the scale is {}; groups along k must have 1 to 128 rows", scale);
  if (preshuffle.b || (preshuffle.a_scale && preshuffle.b_scale))
    throw_error("quantising takes preshuffle=a_scale or b_scale, not {}; pack the weights afterwards", preshuffle);
  if (problem.zero_points && (out != Type::int4 || scale.rows == 0))
    throw_error("zero_points need out=int4 and a scale for each row or group; out is {} and the scale is {}", out,
                scale);
  check_scale("the scale", scale, preshuffle.a_scale || preshuffle.b_scale, out);
  check_alignment("a", x.align, x.type);
  if (problem.out_nibbles != Nibbles::low && sizeof_bits(out) != 4)
    throw_error("a_nibbles applies to int4 and fp4, but out is {}", out);
  check_storage("out", {.type = out, .align = problem.out_align, .nibbles = problem.out_nibbles}, problem.k);
  problem.wide = problem.wide || is_wide_quantize(lower_to_gemm(problem), problem.k);
}

// The kernel reads the output's scale and nibble order from operand a, which the output becomes in a GEMM.
GemmDesc Operator<QuantizeProblem>::lower_to_gemm(const Self& problem) {
  return {.op = Op::quantize,
          .m = problem.m,
          .k = problem.k,
          .batch = problem.batch,
          .a = {.type = problem.x.type,
                .order = problem.x.order,
                .align = problem.x.align,
                .nibbles = problem.out_nibbles,
                .scale = problem.scale},
          .preshuffle = problem.preshuffle,
          .zero_points = problem.zero_points,
          .wide = problem.wide,
          .epilogue = {.out = problem.out, .out_align = problem.out_align}};
}

QuantizeProblem Operator<QuantizeProblem>::get_call_form(Self problem, bool /*infers_groups*/) { return problem; }

bool is_wide_quantize(const GemmDesc& gemm, Index pitch) {
  return needs_64bit_offsets(Type::fp32, get_quantize_workgroup_rows(gemm, gemm.m), pitch);
}

}  // namespace kiln
