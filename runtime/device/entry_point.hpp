#pragma once

#include <string>

namespace kiln {

struct EntryPoint {
  std::string name;
  int thread_count;
  int lds_bytes;
};

}  // namespace kiln
