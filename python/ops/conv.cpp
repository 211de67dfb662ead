// kiln.conv.
#include "python/ops/common.hpp"
#include "python/ops/symbolic_size.hpp"

namespace kiln::python {
namespace {

Extents read_extents(std::string_view name, nb::handle argument) {
  if (argument.is_none()) return {};
  if (int value = 0; nb::try_cast(argument, value) && value >= 0) return value;
  const bool is_padding = name == "padding";
  if (std::string_view mode; is_padding && nb::try_cast(argument, mode) && (mode == "same" || mode == "valid"))
    return mode == "same" ? kSamePadding : Extents(0);
  std::vector<int> values;
  if (!nb::try_cast(argument, values) || values.empty() || values.size() > 3 || std::ranges::min(values) < 0) {
    throw_error("{} is {}; expected an integer >= 0, or one for each dimension{}", name, nb::repr(argument).c_str(),
                is_padding ? R"(, or "same" or "valid")" : "");
  }
  Extents extents;
  for (const int value : values) extents.at[extents.rank++] = value;
  return extents;
}

// Takes the arguments of kiln.conv, and the layout of a new output.
nb::object run_conv(nb::handle x, nb::handle w, nb::handle bias, nb::handle stride, nb::handle padding,
                    nb::handle dilation, Index groups, OptionalString activation, nb::handle out, OptionalString config,
                    nb::handle padding_end, nb::handle x_scale, nb::handle w_scale, nb::handle residual,
                    ClampBounds clamp, nb::handle out_dtype, std::optional<bool> is_channels_last) {
  CallContext context;
  ConvCall call = {.x = context.read_input("x", x),
                   .w = context.read_input("w", w),
                   .stride = read_extents("stride", stride),
                   .pad = read_extents("padding", padding),
                   .pad_end = read_extents("padding_end", padding_end),
                   .dilation = read_extents("dilation", dilation),
                   .groups = groups,
                   .x_scale = context.read_input("x_scale", x_scale),
                   .w_scale = context.read_input("w_scale", w_scale),
                   .bias = context.read_input("bias", bias),
                   .residual = context.read_input("residual", residual)};
  set_activation(call, activation, clamp);
  if (config) call.config = parse_config(*config);
  const auto shape = output_shape(call);
  // The output must have the layout of the residual. Without one, it takes that of x.
  const Tensor& reference = call.residual ? call.residual : call.x;
  const OutputDefaults defaults = {
      .shape = std::span(shape).first(call.x.rank),
      .type = infer_output_type(Op::conv, call.x.type),
      .is_channels_last = is_channels_last.value_or(reference.strides[1] == 1 && reference.shape[1] > 1)};
  nb::object output = bind_output(context, out, out_dtype, defaults, call.out);
  launch_call(context, &Runtime::conv, call);
  return output;
}

// `padding` is the sum of both ends, or None for "same".
nb::object infer_symbolic_conv_extent(const nb::object& input, const nb::object& filter, int stride, int dilation,
                                      std::optional<int> padding) {
  if (!padding) return infer_same_padding_extent<SymbolicSize>(input, stride).value;
  const auto dilated_filter = compute_dilated_extent<SymbolicSize>(filter, dilation);
  return infer_conv_extent<SymbolicSize>(SymbolicSize(input) + *padding, dilated_filter, stride).value;
}

}  // namespace

void define_conv(nb::module_& module) {
  const nb::object none = nb::none();
  module.def("conv", run_conv, "x"_a.none(), "w"_a.none(), "bias"_a = none, "stride"_a = none, "padding"_a = none,
             "dilation"_a = none, "groups"_a = 1, "activation"_a = none, "out"_a = none, "config"_a = none,
             nb::kw_only(), "padding_end"_a = none, "x_scale"_a = none, "w_scale"_a = none, "residual"_a = none,
             "clamp"_a = none, "out_dtype"_a = none, "is_channels_last"_a = none, kActiveCall);
  module.def("infer_conv_extent", infer_symbolic_conv_extent, "input"_a, "filter"_a, "stride"_a, "dilation"_a,
             "padding"_a.none());
  module.def("infer_conv_type",
             [](nb::handle x_dtype) { return to_string(infer_output_type(Op::conv, parse_dtype("x", x_dtype))); });
}

}  // namespace kiln::python
