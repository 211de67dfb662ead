#include "python/arrays.hpp"

#include <dlpack/dlpack.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <optional>

#include "kiln/text.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln::python {
namespace {

// Never freed, because the interpreter may be finalised before this library is unloaded.
struct CachedPythonObjects {
  nb::module_ contributor_count = nb::module_::import_("kiln._arrays");
  nb::object packed_class = nb::module_::import_("kiln._packed").attr("Packed");
  nb::object allocate_array = contributor_count.attr("allocate_array");
  nb::dict types_by_dtype;
  nb::object tensor_class, is_grad_enabled, get_raw_stream, forward_ad, increment_version;
  bool is_hip = false;
  DLPackDLTensorFromPyObjectNoSync get_dlpack_view = nullptr;
  nb::object dtype = intern_string("dtype"), shape = intern_string("shape"), stride = intern_string("stride"),
             data_ptr = intern_string("data_ptr"), get_device = intern_string("get_device"),
             requires_grad = intern_string("requires_grad"), is_cuda = intern_string("is_cuda"),
             is_cpu = intern_string("is_cpu"), description = intern_string("_description"),
             is_neg = intern_string("is_neg"), new_empty_strided = intern_string("new_empty_strided"),
             current_level = intern_string("_current_level"), is_shuffled = intern_string("is_shuffled"),
             group = intern_string("_kiln_group");
  nb::tuple dtype_keyword = nb::make_tuple(dtype);
  std::array<nb::object, static_cast<std::size_t>(Type::bf8) + 1> torch_dtypes;

  static nb::object intern_string(const char* text) { return nb::steal(PyUnicode_InternFromString(text)); }
};

// Guarded by the GIL. A static's initialisation guard could deadlock with it, because an import releases the GIL.
CachedPythonObjects& get_cached_objects() {
  static CachedPythonObjects* objects = nullptr;
  if (objects == nullptr) objects = new CachedPythonObjects;
  return *objects;
}

bool is_torch_tensor(nb::handle object) {
  CachedPythonObjects& cached = get_cached_objects();
  if (!cached.tensor_class) {
    const nb::object torch_api = cached.contributor_count.attr("get_torch_api")();
    if (torch_api.is_none()) return false;
    cached.is_grad_enabled = torch_api.attr("is_grad_enabled");
    cached.get_raw_stream = torch_api.attr("get_raw_stream");
    cached.is_hip = nb::cast<bool>(torch_api.attr("is_hip"));
    if (nb::capsule exchange; nb::try_cast(torch_api.attr("dlpack_exchange_api"), exchange)) {
      const auto* api = static_cast<const DLPackExchangeAPI*>(exchange.data());
      if (api->header.version.major == DLPACK_MAJOR_VERSION)
        cached.get_dlpack_view = api->dltensor_from_py_object_no_sync;
    }
    cached.forward_ad = torch_api.attr("forward_ad");
    cached.increment_version = torch_api.attr("increment_version");
    cached.tensor_class = torch_api.attr("tensor_class");
  }
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(cached.tensor_class.ptr())) != 0;
}

bool is_true(nb::handle object, nb::handle attribute) { return object.attr(attribute).is(Py_True); }

// Faster than object.attr(name)(), and every call needs it for each tensor.
nb::object call_method(nb::handle object, nb::handle name) {
  nb::object result = nb::steal(PyObject_CallMethodNoArgs(object.ptr(), name.ptr()));
  if (!result) throw nb::python_error();
  return result;
}

int read_integers(const char* name, nb::handle tuple, std::array<Index, Tensor::kMaxRank>& values) {
  const auto count = static_cast<int>(PyTuple_Size(tuple.ptr()));
  if (count > Tensor::kMaxRank) throw_error("{} has {} dimensions; the maximum is {}", name, count, Tensor::kMaxRank);
  for (int i = 0; i < count; ++i) values.at(i) = nb::cast<Index>(nb::handle(PyTuple_GET_ITEM(tuple.ptr(), i)));
  return count;
}

std::optional<ScaleGranularity> read_group(nb::handle group) {
  if (group.is_none()) return {};
  const auto [rows, k] = nb::cast<std::pair<int, int>>(group);
  return ScaleGranularity{rows, k};
}

// Borrowed from Packed._description, which is a tuple so that a call needs only one attribute lookup.
struct PackedDescription {
  nb::handle data, dtype, shape, strides, packing, is_high_nibble_first, group;
};

PackedDescription read_packed_description(nb::handle fields) {
  Py_ssize_t index = 0;
  const auto read_next = [&] { return PyTuple_GET_ITEM(fields.ptr(), index++); };
  return {read_next(), read_next(), read_next(), read_next(), read_next(), read_next(), read_next()};
}

template <class Dtype>
std::optional<Type> find_dlpack_type(Dtype dtype) {
  struct TypeCode {
    DLDataTypeCode code;
    Type type;
  };
  static constexpr auto kTypeCodes = std::to_array<TypeCode>({{kDLFloat, Type::fp32},
                                                              {kDLFloat, Type::fp16},
                                                              {kDLBfloat, Type::bf16},
                                                              {kDLInt, Type::int8},
                                                              {kDLInt, Type::int32},
                                                              {kDLUInt, Type::none},
                                                              {kDLFloat8_e4m3fn, Type::e4m3},
                                                              {kDLFloat8_e4m3fnuz, Type::e4m3fnuz},
                                                              {kDLFloat8_e5m2, Type::e5m2},
                                                              {kDLFloat8_e5m2fnuz, Type::e5m2fnuz},
                                                              {kDLFloat8_e8m0fnu, Type::e8m0}});
  for (const TypeCode& entry : kTypeCodes) {
    if (entry.code == dtype.code && dtype.lanes == 1 &&
        dtype.bits == (entry.type == Type::none ? 8 : sizeof_bits(entry.type)))
      return entry.type;
  }
  return {};
}

// One call instead of six attribute lookups. If it fails, the caller reads the attributes and reports the cause.
std::optional<Tensor> try_view_torch_tensor(nb::handle object, DeviceId& device) {
  const CachedPythonObjects& cached = get_cached_objects();
  DLTensor view;
  if (cached.get_dlpack_view == nullptr || cached.get_dlpack_view(object.ptr(), &view) != 0) {
    PyErr_Clear();
    return {};
  }
  const std::optional<Type> type = find_dlpack_type(view.dtype);
  const bool is_gpu = view.device.device_type == kDLCUDA || view.device.device_type == kDLROCM;
  if (!type || view.ndim > Tensor::kMaxRank || !(is_gpu || view.device.device_type == kDLCPU)) return {};
  if (is_gpu) device = {view.device.device_id, cached.is_hip};
  Tensor tensor;
  tensor.data = static_cast<char*>(view.data) + view.byte_offset;
  tensor.type = *type;
  tensor.rank = view.ndim;
  std::copy_n(view.shape, view.ndim, tensor.shape.begin());
  std::copy_n(view.strides, view.ndim, tensor.strides.begin());
  return tensor;
}

}  // namespace

std::string DeviceId::get_name() const {
  return is_cpu() ? "cpu" : fmt::format("{}:{}", is_hip ? "hip" : "cuda", ordinal);
}

Type parse_dtype(const char* name, nb::handle dtype) {
  CachedPythonObjects& cached = get_cached_objects();
  if (PyObject* found = PyDict_GetItem(cached.types_by_dtype.ptr(), dtype.ptr()))
    return static_cast<Type>(PyLong_AsLong(found));
  const auto text = nb::cast<std::string>(cached.contributor_count.attr("get_type_name")(dtype));
  try {
    const Type type = parse_type(text);
    cached.types_by_dtype[dtype] = static_cast<int>(type);
    return type;
  } catch (const ArgumentError&) {
    throw_error("{} is {}; expected float32, float16, bfloat16, int8, a float8 type, or a 4-bit type in a kiln.Packed",
                name, text);
  }
}

Tensor CallContext::read_torch_tensor(const char* name, nb::handle object, DeviceId& device) {
  const CachedPythonObjects& cached = get_cached_objects();
  if (is_true(object, cached.requires_grad) && cached.is_grad_enabled().is(Py_True)) {
    throw_error(
        "{} requires a gradient, and Kiln has no backward pass; call it under torch.no_grad(), or detach the tensor",
        name);
  }
  if (!is_forward_ad_active_)
    is_forward_ad_active_ = PyLong_AsLong(cached.forward_ad.attr(cached.current_level).ptr()) >= 0;
  if (*is_forward_ad_active_ && !cached.forward_ad.attr("unpack_dual")(object).attr("tangent").is_none()) {
    throw_error("{} has a forward-mode tangent, and Kiln computes no derivatives; detach the tensor", name);
  }
  if (call_method(object, cached.is_neg).is(Py_True))
    throw_error("{} is a negated view; pass {}.resolve_neg()", name, name);
  if (const std::optional<Tensor> view = try_view_torch_tensor(object, device)) return *view;
  if (is_true(object, cached.is_cuda)) {
    device = {nb::cast<int>(object.attr(cached.get_device)()), cached.is_hip};
  } else if (!is_true(object, cached.is_cpu)) {
    throw_error("{} is on {}; expected a GPU or the CPU", name, nb::repr(object.attr("device")).c_str());
  }
  Tensor tensor;
  tensor.type = parse_dtype(name, object.attr(cached.dtype));
  tensor.rank = read_integers(name, object.attr(cached.shape), tensor.shape);
  read_integers(name, object.attr(cached.stride)(), tensor.strides);
  tensor.data = PyLong_AsVoidPtr(call_method(object, cached.data_ptr).ptr());
  return tensor;
}

Tensor CallContext::read_dlpack_array(const char* name, nb::handle object, bool is_written, DeviceId& device) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(object, array, false)) {
    throw nb::type_error(
        fmt::format("{} is a {}; expected a PyTorch tensor or a DLPack array", name, nb::inst_name(object).c_str())
            .c_str());
  }
  if (nb::ndarray<> is_writable; is_written && !nb::try_cast(object, is_writable, false))
    throw_error("{} is read-only", name);
  const int device_type = array.device_type();
  if (device_type == kDLCUDA || device_type == kDLROCM) {
    device = {array.device_id(), device_type == kDLROCM};
  } else if (device_type != kDLCPU) {
    throw_error("{} is on DLPack device type {}; expected a GPU or the CPU", name, device_type);
  }
  const std::vector<Index> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const std::vector<Index> strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  const std::optional<Type> type = find_dlpack_type(array.dtype());
  if (!type) {
    throw_error(
        "{} has {}-bit elements with DLPack type code {}; expected float32, float16, bfloat16, int8 or a float8 type",
        name, array.dtype().bits, array.dtype().code);
  }
  borrowed_arrays_.push_back(array);
  return {array.data(), *type, shape, strides};
}

Tensor CallContext::read_tensor(const char* name, nb::handle object, Access access) {
  const bool is_packed = object.type().is(get_cached_objects().packed_class);
  const nb::object fields = is_packed ? nb::object(object.attr(get_cached_objects().description)) : nb::object();
  const PackedDescription packed = is_packed ? read_packed_description(fields) : PackedDescription();
  const nb::object array = nb::borrow(is_packed ? packed.data : object);
  const bool is_torch = is_torch_tensor(array);
  DeviceId device;
  Tensor tensor = is_torch ? read_torch_tensor(name, array, device)
                           : read_dlpack_array(name, array, access != Access::input, device);
  if (first_name_ == nullptr) {
    first_name_ = name;
    first_array_ = array;
    first_type_ = tensor.type;
    device_ = device;
    uses_torch_ = is_torch;
  } else if (device != device_) {
    throw_error("{} is on {}, but {} is on {}; all tensors must be on one device", name, device.get_name(), first_name_,
                device_.get_name());
  }
  if (is_packed) {
    tensor.type = parse_dtype(name, packed.dtype);
    tensor.rank = read_integers(name, packed.shape, tensor.shape);
    read_integers(name, packed.strides, tensor.strides);
    tensor.preshuffled = !packed.packing.is_none();
    if (tensor.preshuffled) tensor.packing = static_cast<Packing>(nb::cast<int>(packed.packing));
    tensor.nibbles = packed.is_high_nibble_first.is(Py_True) ? Nibbles::high : Nibbles::low;
    tensor.group = read_group(packed.group);
  } else if (is_torch && nb::getattr(array, get_cached_objects().is_shuffled, nb::none()).is(Py_True)) {
    throw_error("{0} has is_shuffled set; for aiter's (16, 16) layout, pass kiln.Packed({0}, layout=\"weights\")",
                name);
  }
  if (access == Access::output && is_torch) written_tensors_.push_back(array);
  if (!tensor) throw_error("{} is raw bytes; state their element type, as in kiln.Packed({}, \"int4\")", name, name);
  return tensor;
}

Tensor CallContext::read_scale(const char* name, nb::handle object) {
  Tensor tensor = read_input(name, object);
  if (tensor && !tensor.group) tensor.group = read_group(nb::getattr(object, get_cached_objects().group, nb::none()));
  return tensor;
}

void CallContext::increment_versions() const {
  for (const nb::object& tensor : written_tensors_) get_cached_objects().increment_version(tensor);
}

nb::object CallContext::allocate_array(std::span<const Index> shape, Type type, bool is_channels_last, Tensor& tensor) {
  tensor = is_channels_last ? Tensor::channels_last(nullptr, type, shape) : Tensor(nullptr, type, shape);
  const auto make_tuple = [](std::span<const Index> values) {
    nb::object result = nb::steal(PyTuple_New(std::ssize(values)));
    for (Index i = 0; i < std::ssize(values); ++i) PyTuple_SetItem(result.ptr(), i, PyLong_FromLongLong(values[i]));
    return result;
  };
  CachedPythonObjects& cached = get_cached_objects();
  if (!uses_torch_) {
    nb::object array = cached.allocate_array(first_array_, make_tuple(shape), to_string(type), is_channels_last);
    tensor = read_new_output("out", array);
    return array;
  }
  // Most calls allocate an output, so this path executes no Python bytecode.
  nb::object& dtype = cached.torch_dtypes.at(static_cast<std::size_t>(type));
  if (!dtype)
    dtype = cached.contributor_count.attr("get_dtype")(
        cached.contributor_count.attr("get_library")(cached.tensor_class), to_string(type));
  const nb::object sizes = make_tuple(shape);
  const nb::object strides = make_tuple(std::span(tensor.strides).first(tensor.rank));
  const std::array arguments = {first_array_.ptr(), sizes.ptr(), strides.ptr(), dtype.ptr()};
  PyObject* keywords = type == first_type_ ? nullptr : cached.dtype_keyword.ptr();
  nb::object array =
      nb::steal(PyObject_VectorcallMethod(cached.new_empty_strided.ptr(), arguments.data(), 3, keywords));
  if (!array) throw nb::python_error();
  tensor.data = PyLong_AsVoidPtr(call_method(array, cached.data_ptr).ptr());
  return array;
}

Stream CallContext::get_stream() const {
  return uses_torch_ && !device_.is_cpu() ? PyLong_AsVoidPtr(get_cached_objects().get_raw_stream(device_.ordinal).ptr())
                                          : nullptr;
}

// PyTorch's allocator reuses freed memory only for later work on the same stream, so the tensor need not outlive the
// call.
void* CallContext::allocate_workspace(std::size_t bytes) {
  const nb::gil_scoped_acquire gil;
  Tensor tensor;
  workspace_ = allocate_array(std::array{static_cast<Index>(bytes)}, Type::int8, false, tensor);
  return tensor.data;
}

}  // namespace kiln::python
