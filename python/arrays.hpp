// Conversion of Python arrays to Tensor: PyTorch tensors, DLPack arrays, and a kiln.Packed that wraps either.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include "kiln/calls.hpp"

namespace kiln::python {

namespace nb = nanobind;

// A GPU's ordinal, or the CPU.
struct DeviceId {
  int ordinal = -1;
  bool is_hip = false;

  [[nodiscard]] bool is_cpu() const { return ordinal < 0; }
  [[nodiscard]] std::string get_name() const;
  bool operator==(const DeviceId&) const = default;
};

// Reads the arrays of one call, checks that they are on one device, and allocates its outputs and workspace there.
class CallContext {
 public:
  // None gives an absent tensor. `name` is for error messages.
  Tensor read_input(const char* name, nb::handle object) { return read_optional(name, object, Access::input); }
  Tensor read_output(const char* name, nb::handle object) { return read_optional(name, object, Access::output); }
  // An output that Kiln has allocated, whose version counter needs no increment.
  Tensor read_new_output(const char* name, nb::handle object) {
    return read_optional(name, object, Access::new_output);
  }

  // Also reads the group that kiln.quantize has recorded on the scale.
  Tensor read_scale(const char* name, nb::handle object);

  // Notifies PyTorch's autograd that the caller's outputs were written.
  void increment_versions() const;

  // A new array with the library and the device of the first argument. `tensor` receives its view.
  nb::object allocate_array(std::span<const Index> shape, Type type, bool is_channels_last, Tensor& tensor);
  void* allocate_workspace(std::size_t bytes);

  [[nodiscard]] const DeviceId& get_device() const { return device_; }
  [[nodiscard]] bool uses_torch() const { return uses_torch_; }
  [[nodiscard]] Stream get_stream() const;

 private:
  enum class Access { input, output, new_output };

  Tensor read_optional(const char* name, nb::handle object, Access access) {
    return object.is_none() ? Tensor() : read_tensor(name, object, access);
  }
  Tensor read_tensor(const char* name, nb::handle object, Access access);
  Tensor read_torch_tensor(const char* name, nb::handle object, DeviceId& device);
  Tensor read_dlpack_array(const char* name, nb::handle object, bool is_written, DeviceId& device);

  const char* first_name_ = nullptr;
  nb::object first_array_;
  Type first_type_ = Type::none;
  DeviceId device_;
  bool uses_torch_ = false;
  std::optional<bool> is_forward_ad_active_;  // read once, with the first PyTorch tensor
  nb::object workspace_;
  std::vector<nb::object> written_tensors_;
  std::vector<nb::ndarray<nb::ro>> borrowed_arrays_;
};

// `dtype` is a name such as "bf16", or a library's dtype. Raw bytes, which only kiln.Packed can type, give Type::none.
Type parse_dtype(const char* name, nb::handle dtype);

}  // namespace kiln::python
