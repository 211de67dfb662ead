// Each of these adds the functions of one source file to kiln._core.
#pragma once

#include <nanobind/nanobind.h>

namespace kiln::python {

void define_gemm(nanobind::module_& module);
void define_conv(nanobind::module_& module);
void define_quantize(nanobind::module_& module);
void define_pack(nanobind::module_& module);
void define_serving(nanobind::module_& module);

}  // namespace kiln::python
