// kiln.gemm and kiln.grouped_gemm.
#include "python/ops/common.hpp"
#include "python/ops/symbolic_size.hpp"

namespace kiln::python {
namespace {

template <class Size>
GemmOutputShape<Size> check_and_infer_shape(std::span<const Size> a, std::span<const Size> b, bool has_counts) {
  if (a.size() < 2 || b.size() < 2)
    throw_error("a has {} dimensions and b has {}; expected [M, K] and [N, K], with an optional batch", a.size(),
                b.size());
  return infer_gemm_shape(a, b, has_counts);
}

// Fills `call` from the arguments of kiln.gemm, and returns its output.
nb::object read_gemm(CallContext& context, GemmCall& call, nb::handle a, nb::handle b, nb::handle a_scale,
                     nb::handle b_scale, nb::handle bias, OptionalString activation, nb::handle out,
                     nb::handle out_dtype, OptionalString config, nb::handle residual, nb::handle zero_points,
                     nb::handle counts, std::optional<GroupExtents> a_group, std::optional<GroupExtents> b_group,
                     ClampBounds clamp, bool batch_invariant) {
  call.a = context.read_input("a", a);
  call.b = context.read_input("b", b);
  // Most optional tensors are None, and assigning an absent Tensor is measurable in the host time.
  if (!a_scale.is_none()) call.a_scale = context.read_scale("a_scale", a_scale);
  if (!b_scale.is_none()) call.b_scale = context.read_scale("b_scale", b_scale);
  if (!bias.is_none()) call.bias = context.read_input("bias", bias);
  if (!residual.is_none()) call.residual = context.read_input("residual", residual);
  if (!zero_points.is_none()) call.zero_points = context.read_input("zero_points", zero_points);
  if (!counts.is_none()) call.counts = context.read_input("counts", counts);
  set_activation(call, activation, clamp);
  if (config) call.config = parse_config(*config);
  call.a_group = a_group.transform(make_group);
  call.b_group = b_group.transform(make_group);
  call.batch_invariant = batch_invariant;
  call.zero_unused_rows = out.is_none();
  const auto [batch, m, n] = check_and_infer_shape<Index>(
      std::span(call.a.shape).first(call.a.rank), std::span(call.b.shape).first(call.b.rank), !counts.is_none());
  const std::array shape = {batch.value_or(1), m, n};
  return bind_output(context, out, out_dtype,
                     {.shape = std::span(shape).last(batch ? 3 : 2), .type = infer_output_type(Op::gemm, call.a.type)},
                     call.out);
}

// The problems of one grouped_gemm. The caller keeps their arrays alive.
struct GemmList {
  CallContext context;
  std::vector<GemmCall> calls;
};

void launch_list(GemmList& pending) {
  GemmList list = std::move(pending);  // freeing an array may release the GIL, so it must happen inside the ActiveCall
  if (!list.calls.empty()) launch_call(list.context, &Runtime::grouped_gemm, list.calls);
}

// Defines gemm and GemmList.add, whose parameters are those of `read`, named by `annotations`.
template <class... Parameters>
void define_entry_points(nb::module_& module, nb::object (*read)(CallContext&, GemmCall&, Parameters...),
                         const auto&... annotations) {
  const auto run_gemm = [read](Parameters... arguments) {
    CallContext context;
    GemmCall call;
    nb::object out = read(context, call, arguments...);
    launch_call(context, &Runtime::gemm, call);
    return out;
  };
  const auto add_gemm = [read](GemmList& list, Parameters... arguments) {
    return read(list.context, list.calls.emplace_back(), arguments...);
  };
  module.def("gemm", run_gemm, annotations..., kActiveCall);
  nb::class_<GemmList>(module, "GemmList")
      .def(nb::init<>())
      .def("add", add_gemm, annotations..., kActiveCall)
      .def("launch", launch_list, kActiveCall);
}

nb::tuple infer_symbolic_gemm_shape(const std::vector<nb::object>& a_shape, const std::vector<nb::object>& b_shape,
                                    bool has_counts) {
  const std::vector<SymbolicSize> a(a_shape.begin(), a_shape.end());
  const std::vector<SymbolicSize> b(b_shape.begin(), b_shape.end());
  const auto [batch, m, n] = check_and_infer_shape<SymbolicSize>(a, b, has_counts);
  return batch ? nb::make_tuple(batch->value, m.value, n.value) : nb::make_tuple(m.value, n.value);
}

}  // namespace

void define_gemm(nb::module_& module) {
  const nb::object none = nb::none();
  define_entry_points(module, read_gemm, "a"_a.none(), "b"_a.none(), "a_scale"_a = none, "b_scale"_a = none,
                      "bias"_a = none, "activation"_a = none, "out"_a = none, "out_dtype"_a = none, "config"_a = none,
                      nb::kw_only(), "residual"_a = none, "zero_points"_a = none, "counts"_a = none, "a_group"_a = none,
                      "b_group"_a = none, "clamp"_a = none, "batch_invariant"_a = false);
  module.def("infer_gemm_shape", infer_symbolic_gemm_shape, "a_shape"_a, "b_shape"_a, "has_counts"_a);
  module.def("infer_gemm_type",
             [](nb::handle a_dtype) { return to_string(infer_output_type(Op::gemm, parse_dtype("a", a_dtype))); });
}

}  // namespace kiln::python
