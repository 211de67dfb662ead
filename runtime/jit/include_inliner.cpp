#include "runtime/jit/include_inliner.hpp"

#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {

IncludeInliner::IncludeInliner(std::span<const EmbeddedFile> headers) : headers_(headers) {
  text_.reserve(std::size_t{1} << 18);  // reallocation would dominate a first call that hits the disk cache
}

void IncludeInliner::include(std::string_view name) {
  constexpr std::string_view kPragmaOnce = "#pragma once\n";
  constexpr std::string_view kInclude = "#include \"";
  const auto header = std::ranges::find(headers_, name, &EmbeddedFile::name);
  if (header == headers_.end()) throw_error<Error>("the kernel header {} does not exist", name);
  if (!included_.insert(header->name).second) return;
  std::string_view remaining = header->text;
  const std::string_view preamble = remaining.substr(0, remaining.find(kPragmaOnce));
  if (preamble.size() == remaining.size()) throw_error<Error>("the kernel header {} lacks #pragma once", name);
  remaining.remove_prefix(preamble.size() + kPragmaOnce.size());
  for (auto offset = remaining.find(kInclude); offset != std::string_view::npos; offset = remaining.find(kInclude)) {
    if (!trim_whitespace(remaining.substr(0, offset)).empty())
      throw_error<Error>("the kernel header {} has code before an #include; its includes must come first", name);
    remaining.remove_prefix(offset + kInclude.size());
    include(remaining.substr(0, remaining.find('"')));
    remaining.remove_prefix(remaining.find('\n') + 1);
  }
  text_ += fmt::format("\n// ---- {}\n{}", name, preamble);
  text_ += remaining;
}

}  // namespace kiln
