// kiln.pack and kiln.pack_scale, and the query with which Python allocates their outputs.
#include "python/ops/common.hpp"

namespace kiln::python {
namespace {

void run_pack(nb::handle x, nb::handle out) {
  CallContext context;
  launch_call(context, &Runtime::pack,
              PackCall{.x = context.read_input("x", x), .out = context.read_new_output("out", out)});
}

// The padded row and column counts of a packed matrix.
std::pair<Index, Index> get_packed_extents(std::string_view type, Index rows, Index columns, int packing_index) {
  const auto packing = static_cast<Packing>(packing_index);
  const Tensor packed = packed_like(Tensor(nullptr, parse_type(type), {1, rows, columns}), packing);
  const Index pitch = std::max(packed.strides[1] * packed.strides[2], Index{1});
  return packing == Packing::weights ? std::pair(packed.strides[0] / pitch, packed.strides[1])
                                     : std::pair(packed.strides[2], columns);
}

}  // namespace

void define_pack(nb::module_& module) {
  module.def("pack", run_pack, "x"_a, "out"_a, kActiveCall);
  module.def("get_packed_extents", get_packed_extents);
}

}  // namespace kiln::python
