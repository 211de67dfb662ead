// A convolution problem's defaults, canonical form and lowering to an implicit GEMM.
#include "runtime/ops/conv/operator.hpp"
#include "runtime/problem/addressing.hpp"
#include "runtime/problem/conv_sizes.hpp"
#include "runtime/problem/validation.hpp"

namespace kiln {

void Operator<ConvProblem>::apply_defaults(Self& problem) {
  ConvDesc& conv = problem.conv;
  EpilogueDesc& epilogue = problem.epilogue;
  if (problem.x.type == Type::none) problem.x.type = Type::fp16;
  if (problem.w.type == Type::none) problem.w.type = problem.x.type;
  if (epilogue.out == Type::none) epilogue.out = infer_output_type(Op::conv, problem.x.type);
  apply_geometry_defaults(conv);
  limit_alignment(problem.x.align, problem.x.type,
                  conv.layout == Layout::nhwc ? conv.in_channels : get_nchw_alignment_pixels(conv));
  Index filter_size = conv.in_channels / std::max<Index>(conv.groups, 1) % 32;  // modulo 32, which cannot overflow
  for (int i = 0; i < conv.filter.rank; ++i) filter_size *= conv.filter.at[i] % 32;
  limit_alignment(problem.w.align, problem.w.type, filter_size);
  limit_alignment(epilogue.out_align, epilogue.out, conv.out_layout == Layout::nhwc ? conv.out_channels : 0);
}

void Operator<ConvProblem>::canonicalize(Self& problem, Arch arch) {
  const ConvDesc& conv = problem.conv;
  Operand& x = problem.x;
  Operand& w = problem.w;
  EpilogueDesc& epilogue = problem.epilogue;
  check_geometry(conv);
  for (const auto& [name, operand] : {std::pair("x", &x), std::pair("w", &w)}) {
    const Scale scale = {operand->scale.rows, operand->scale.k, resolve_fp8_type(arch, operand->scale.type)};
    *operand = {.type = resolve_fp8_type(arch, operand->type), .align = operand->align, .scale = scale};
    if (sizeof_bits(operand->type) == 4)
      throw_error("{} is {}; a convolution takes fp32, fp16, bf16, int8 or an fp8 type", name, operand->type);
  }
  const Index pixel_count = get_output_pixel_count(conv);
  if (conv.out_layout == Layout::nchw && conv.batch_size > 0)
    limit_alignment(epilogue.out_align, epilogue.out, pixel_count);
  const GemmDesc gemm = lower_to_gemm(problem);
  check_gemm_desc(gemm, "x", "w");
  if (x.scale.rows != 0 || x.scale.k != 0 || w.scale.rows > 1 || w.scale.k != 0) {
    throw_error(
        "a convolution takes a_scale=tensor, and b_scale=tensor or row (one for each output channel); they are {} and "
        "{}",
        x.scale, w.scale);
  }
  if (conv.out_channels == 1) w.scale.rows = 0;
  const Index image_count = get_images_per_tile(conv);
  problem.wide = problem.wide || is_wide_dense_operand(w, conv.out_channels, gemm.k) ||
                 needs_64bit_offsets(x.type, image_count * get_element_count(conv.size), conv.in_channels) ||
                 needs_64bit_offsets(epilogue.out, image_count * pixel_count, conv.out_channels);
}

GemmDesc Operator<ConvProblem>::lower_to_gemm(const Self& problem) {
  const ConvDesc& conv = problem.conv;
  return {.op = Op::conv,
          .m = conv.batch_size < 0 ? -1 : conv.batch_size * get_output_pixel_count(conv),
          .n = conv.out_channels / conv.groups,
          .k = conv.in_channels / conv.groups * get_element_count(conv.filter),
          .batch = conv.groups,
          .a = problem.x,
          .b = problem.w,
          .wide = problem.wide,
          .epilogue = problem.epilogue,
          .conv = conv};
}

ConvProblem Operator<ConvProblem>::get_call_form(Self problem, bool /*infers_groups*/) {
  ConvDesc complete = problem.conv;
  apply_geometry_defaults(complete);
  check_geometry(complete);
  ConvDesc& conv = problem.conv;
  conv.layout = conv.in_channels == 1 || get_element_count(conv.size) == 1 ? Layout::nhwc : complete.layout;
  conv.w_layout = complete.w_layout;
  const bool has_one_output_pixel = conv.batch_size == 0 || get_output_pixel_count(complete) == 1;
  conv.out_layout = conv.out_channels == 1 || has_one_output_pixel ? conv.layout : complete.out_layout;
  return problem;
}

}  // namespace kiln
