#pragma once

#include <string>

namespace kiln {

struct RegisterUsage {
  int register_count = 0;  // per thread; the maximum over a module's kernels
  int spill_count = 0;     // the sum over its kernels
};

struct CompileResult {
  std::string code = {};  // empty if the compile failed
  std::string log = {};
  RegisterUsage usage = {};
};

}  // namespace kiln
