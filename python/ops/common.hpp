// What the operators' bindings share: argument types, the epilogue, the output and the launch.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "kiln/output_inference.hpp"
#include "python/interruption.hpp"
#include "python/module.hpp"
#include "python/runtime_registry.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln::python {

using namespace nb::literals;

using OptionalString = std::optional<std::string_view>;
using GroupExtents = std::pair<int, int>;
using ClampBounds = std::optional<std::pair<float, float>>;

inline ScaleGranularity make_group(GroupExtents extents) { return {extents.first, extents.second}; }

template <class Call>
void set_activation(Call& call, OptionalString activation, ClampBounds clamp) {
  try {
    call.activation = activation ? parse_activation(*activation) : clamp ? Activation::clamp : Activation::none;
  } catch (const ArgumentError& error) {
    throw_error("activation: {}", error.what());
  }
  if (clamp) call.clamp = {clamp->first, clamp->second};
}

struct OutputDefaults {
  std::span<const Index> shape;
  Type type = Type::none;
  bool is_channels_last = false;
};

// Returns `out`, or a new array if that is None. `tensor` receives its view.
inline nb::object bind_output(CallContext& context, nb::handle out, nb::handle out_dtype,
                              const OutputDefaults& defaults, Tensor& tensor) {
  const Type type = out_dtype.is_none() ? defaults.type : parse_dtype("out_dtype", out_dtype);
  if (out.is_none()) {
    if (type != Type::fp32 && sizeof_bits(type) != 16)
      throw_error("out_dtype is {}; expected fp32, fp16 or bf16", to_string(type));
    return context.allocate_array(defaults.shape, type, defaults.is_channels_last, tensor);
  }
  tensor = context.read_output("out", out);
  if (!out_dtype.is_none() && tensor.type != type)
    throw_error("out is {}, but out_dtype is {}", to_string(tensor.type), to_string(type));
  return nb::borrow(out);
}

// Runs `call` on the device and the current stream of its arrays.
template <class Call>
void launch_call(CallContext& context, void (Runtime::*operation)(Call, Stream, const WorkspaceAllocator&) const,
                 std::type_identity_t<Call> call) {
  const Runtime runtime = get_registry().get_runtime(context.get_device());
  Stream stream = context.get_stream();
  WorkspaceAllocator allocator;
  if (context.uses_torch()) allocator = [&](std::size_t bytes) { return context.allocate_workspace(bytes); };
  run_without_gil([&] {
    (runtime.*operation)(call, stream, allocator);
    if (!context.uses_torch()) runtime.synchronize(stream);  // another library's current stream is unknown
  });
  context.increment_versions();
}

}  // namespace kiln::python
