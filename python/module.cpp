// kiln._core: the native part of the Python package. kiln/_core.pyi declares its functions.
#include "python/module.hpp"

#include "kiln/error.hpp"
#include "python/interruption.hpp"

NB_MODULE(_core, module) {
  using namespace kiln;
  using namespace kiln::python;
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<ArgumentError> argument_error(module, "ArgumentError",
                                                    nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<CompileError> compile_error(module, "CompileError", error);
  const nb::exception<DeviceError> device_error(module, "DeviceError", error);
  error.attr("__doc__") = "The base of Kiln's errors. It is a `RuntimeError`.";
  argument_error.attr("__doc__") = "An invalid or unsupported argument, problem or config. It is also a `ValueError`.";
  compile_error.attr("__doc__") = "A kernel could not be compiled.";
  device_error.attr("__doc__") = "The device or its driver reported a failure.";
  module.attr("version") = KILN_VERSION;
  register_exit_handler();
  define_gemm(module);
  define_conv(module);
  define_quantize(module);
  define_pack(module);
  define_serving(module);
}
