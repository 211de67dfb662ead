// Text files and their lines.
#pragma once

#include <filesystem>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

constexpr std::size_t kMaxLineBytes = 8192;
constexpr std::size_t kMaxFileBytes = std::size_t{64} << 20;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Reads a file or a pipe. Throws an ArgumentError that names `description` on failure, or beyond kMaxFileBytes.
std::string read_input_file(const std::filesystem::path& file, std::string_view description);

// Like read_input_file, but rejects NUL bytes and removes the byte order mark.
std::string read_text_file(const std::filesystem::path& file);

// Removes the first line from `text`, and returns it without its terminator: LF, CRLF or CR.
std::string_view pop_line(std::string_view& text);

// A lazy range, so that memory use does not grow with the line count. It is its own iterator.
class LineRange {
 public:
  explicit LineRange(std::string_view text) : remaining_(text) { ++*this; }

  [[nodiscard]] LineRange begin() const { return *this; }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

  std::string_view operator*() const { return *line_; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !line_; }
  LineRange& operator++() {
    line_ = remaining_.empty() ? std::nullopt : std::optional(pop_line(remaining_));
    return *this;
  }

 private:
  std::string_view remaining_;
  std::optional<std::string_view> line_;
};

inline LineRange split_lines(std::string_view text) { return LineRange(text); }

}  // namespace kiln
