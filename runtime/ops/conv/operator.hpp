// Forward convolution.
#pragma once

#include "runtime/ops/operator.hpp"

namespace kiln {

template <>
struct Operator<ConvProblem> {
  using Self = ConvProblem;

  static constexpr std::string_view kName = "conv";
  static constexpr std::array kFields = {
      KILN_FIELD("n", conv.batch_size, interpolated),
      KILN_FIELD("c", conv.in_channels, primary),
      KILN_FIELD("k", conv.out_channels, primary),
      KILN_FIELD("groups", conv.groups, primary),
      KILN_FIELD("size", conv.size, dynamic),
      KILN_FIELD("filter", conv.filter, primary),
      KILN_FIELD("stride", conv.stride, primary),
      KILN_FIELD("pad", conv.pad, primary),
      KILN_FIELD("pad_end", conv.pad_end, detail),
      KILN_FIELD("dilation", conv.dilation, primary),
      KILN_FIELD("type", x.type, primary),
      KILN_FIELD("w_type", w.type, detail),
      KILN_FIELD("out", epilogue.out, detail),
      KILN_FIELD("layout", conv.layout, primary),
      KILN_FIELD("w_layout", conv.w_layout, detail),
      KILN_FIELD("out_layout", conv.out_layout, detail),
      KILN_FIELD("a_align", x.align, alignment),
      KILN_FIELD("b_align", w.align, alignment),
      KILN_FIELD("out_align", epilogue.out_align, alignment),
      KILN_FIELD("a_scale", x.scale, detail),
      KILN_FIELD("b_scale", w.scale, detail),
      KILN_FIELD("bias", epilogue.bias, detail),
      KILN_FIELD("residual", epilogue.residual, detail),
      KILN_FIELD("activation", epilogue.activation, detail),
      KILN_FIELD("wide", wide, offset_width),
  };

  static void apply_defaults(Self& problem);
  static void canonicalize(Self& problem, Arch arch);
  static GemmDesc lower_to_gemm(const Self& problem);
  static Self get_call_form(Self problem, bool infers_groups);
};

BoundCall<ConvProblem> bind_arguments(const ConvCall& call, const ConvProblem* planned = nullptr);

void apply_geometry_defaults(ConvDesc& conv);
void check_geometry(const ConvDesc& conv);

// Under a 1x1 filter, an NCHW image is aligned as its dense channels are; otherwise, as one element. This is the most
// that the sizes allow, in pixels.
int get_nchw_alignment_pixels(const ConvDesc& conv);

// The images that one tile's rows can touch.
Index get_images_per_tile(const ConvDesc& conv);

}  // namespace kiln
