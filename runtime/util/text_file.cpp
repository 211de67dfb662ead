#include "runtime/util/text_file.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "runtime/util/throw_error.hpp"

namespace kiln {

std::string read_input_file(const std::filesystem::path& file, std::string_view description) {
  std::string text;
  std::array<char, 65536> block;
  // Geometric growth would allocate up to twice the file's size. A pipe has no size to reserve.
  std::error_code size_error;
  if (const auto size = std::filesystem::file_size(file, size_error); !size_error)
    text.reserve(std::min<std::uintmax_t>(size, kMaxFileBytes + block.size()));
  std::ifstream stream(file, std::ios::binary);
  while (stream && text.size() <= kMaxFileBytes)
    text.append(block.data(), stream.read(block.data(), block.size()).gcount());
  if (text.size() > kMaxFileBytes)
    throw_error("{} is larger than the limit of {} MiB; split it", description, kMaxFileBytes >> 20);
  if (!stream.eof()) throw_error("cannot read {}: {}", description, std::strerror(errno));
  return text;
}

std::string read_text_file(const std::filesystem::path& file) {
  std::string text = read_input_file(file, file.native());
  if (const auto offset = text.find('\0'); offset != std::string::npos) {
    throw_error("{} is not UTF-8 text: line {} has a NUL byte; save it as UTF-8", file.string(),
                std::ranges::count(std::string_view(text).substr(0, offset), '\n') + 1);
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

std::string_view pop_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

}  // namespace kiln
