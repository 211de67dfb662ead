// kiln.quantize, and the queries with which Python allocates its outputs.
#include "python/ops/common.hpp"

namespace kiln::python {
namespace {

void run_quantize(nb::handle x, nb::handle out, nb::handle scale, nb::handle zero_points, GroupExtents group) {
  CallContext context;
  QuantizeCall call = {.x = context.read_input("x", x),
                       .out = context.read_new_output("out", out),
                       .scale = context.read_new_output("scale", scale),
                       .zero_points = context.read_new_output("zero_points", zero_points)};
  call.scale.group = make_group(group);
  launch_call(context, &Runtime::quantize, call);
}

std::string_view resolve_fp8_name(std::string_view name, int ordinal, bool is_hip) {
  return to_string(get_registry().get_runtime(DeviceId{ordinal, is_hip}).target().resolve_fp8_type(parse_type(name)));
}

std::pair<GroupExtents, std::string_view> parse_scale_string(std::string_view text) {
  const Scale scale = parse_scale(text);
  return {{scale.rows, scale.k}, to_string(scale.type)};
}

}  // namespace

void define_quantize(nb::module_& module) {
  module.def("quantize", run_quantize, "x"_a, "out"_a, "scale"_a, "zero_points"_a.none(), "group"_a, kActiveCall);
  module.def("implies_other_group", [](Index rows, Index k, GroupExtents group) {
    return implies_other_granularity(rows, k, make_group(group));
  });
  module.def("resolve_fp8_type", resolve_fp8_name, "name"_a, "ordinal"_a, "is_hip"_a);
  module.def("parse_scale", parse_scale_string);
}

}  // namespace kiln::python
