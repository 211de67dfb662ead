// Extracts the register usage of a compiled module.
#pragma once

#include "runtime/jit/compile_result.hpp"

namespace kiln::worker {

// Reads the metadata note of an AMD code object. Returns zeros for any other ELF file.
RegisterUsage read_code_object_usage(const std::string& code);

// Parses the output of ptxas -v.
RegisterUsage parse_ptxas_usage(const std::string& log);

}  // namespace kiln::worker
