#pragma once

#include <span>
#include <string_view>

namespace kiln {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

// The headers of kernel_src/, embedded when the library is built.
std::span<const EmbeddedFile> get_kernel_sources();

}  // namespace kiln
