#pragma once

#include <set>
#include <string>

#include "runtime/jit/embedded.hpp"

namespace kiln {

// Appends each header once, after those that it includes, to make a self-contained source.
class IncludeInliner {
 public:
  explicit IncludeInliner(std::span<const EmbeddedFile> headers = get_kernel_sources());

  void append(std::string_view text) { text_ += text; }

  // Throws Error if the header is missing, lacks #pragma once, or has code before an #include.
  void include(std::string_view name);

  std::string take() && { return std::move(text_); }

 private:
  std::span<const EmbeddedFile> headers_;
  std::string text_;
  std::set<std::string_view> included_;
};

}  // namespace kiln
