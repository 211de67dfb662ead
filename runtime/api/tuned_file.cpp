#include "runtime/api/tuned_file.hpp"

#include <array>

#include "cache/files.hpp"
#include "runtime/util/strings.hpp"
#include "runtime/util/text_file.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

constexpr std::string_view kHeaderPrefix = "kiln-tuned";
constexpr int kTableVersion = 1;
constexpr std::size_t kMaxErrorCount = 100;

// Parses an entry at the start of `line`, and removes it.
std::optional<TunedEntry> pop_entry(std::string_view& line) {
  std::array<std::string_view, 4> cells;
  std::string_view remaining = line;
  for (std::string_view& cell : cells) {
    const std::size_t separator_index = remaining.find('|');
    if (separator_index == std::string_view::npos) return std::nullopt;
    cell = trim_whitespace(remaining.substr(0, separator_index));
    remaining.remove_prefix(separator_index + 1);
  }
  remaining = trim_whitespace(remaining);
  double default_us = 0;
  const auto [end, error] = std::from_chars(remaining.begin(), remaining.end(), default_us);
  const auto time_us = parse_number<double>(cells[3]);
  if (!time_us || error != std::errc()) return std::nullopt;
  line = {end, remaining.end()};
  return TunedEntry{std::string(cells[0]), std::string(cells[1]), std::string(cells[2]), *time_us, default_us};
}

// A line contains several items if `cat` has concatenated a table that lacks its final newline.
void parse_table_line(std::string_view line, std::size_t line_number, TunedFile& table) {
  const auto add_error = [&](std::string_view error_message) {
    if (table.errors.size() < kMaxErrorCount)
      table.errors.push_back(fmt::format("line {} {}", line_number, error_message));
  };
  while (!(line = trim_whitespace(line)).empty() && !line.starts_with('#')) {
    int version = 0;
    if (line.starts_with(kByteOrderMark)) {
      line.remove_prefix(kByteOrderMark.size());
    } else if (to_lower_case(line.substr(0, kHeaderPrefix.size())) == kHeaderPrefix) {
      line = trim_whitespace(line.substr(kHeaderPrefix.size()));
      const auto [end, error] = std::from_chars(line.begin(), line.end(), version);
      if (error != std::errc()) return add_error("is a header with no version");
      line = {end, line.end()};
      table.has_header = true;
      table.ends_in_current_version = version == kTableVersion;
      if (version != kTableVersion)
        add_error(fmt::format("starts a table of version {}; this Kiln reads version {}", version, kTableVersion));
    } else if (!table.ends_in_current_version) {
      return;
    } else if (auto entry = pop_entry(line)) {
      table.entries.push_back(std::move(*entry));
    } else {
      return add_error("is not TARGET | PROBLEM | CONFIG | US | DEFAULT_US");
    }
  }
}

}  // namespace

TunedFile parse_tuned_table(std::string_view text) {
  TunedFile table;
  // A crash can leave NUL bytes instead of a line terminator.
  constexpr std::string_view kLineEnds("\n\r\0", 3);
  for (std::size_t line_number = 1; !text.empty();) {
    const std::size_t end = std::min(text.find_first_of(kLineEnds), text.size() - 1);
    const bool has_line_end = kLineEnds.contains(text[end]);
    parse_table_line(text.substr(0, has_line_end ? end : end + 1), line_number, table);
    line_number += text[end] == '\n' ? 1 : 0;
    text.remove_prefix(end + 1);
  }
  return table;
}

TunedFile read_tuned_file(const std::filesystem::path& file) {
  const std::string text = read_input_file(file, "the tuned table " + file.string());
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw_error("the tuned table {} is UTF-16; save it as UTF-8", file.string());
  return parse_tuned_table(text);
}

void append_to_tuned_file(const std::filesystem::path& path, const std::string& lines) {
  const auto throw_write_error = [&](std::string_view cause) {
    throw_error<Error>("cannot write the tuned table {}: {}{}{}", path.string(), cause,
                       lines.empty() ? "" : "\nThis entry was not stored: ", trim_whitespace(lines));
  };
  try {
    const cache::AppendFile file(path);
    if (const std::error_code error = file.get_lock_error())
      throw_write_error(
          fmt::format("it cannot be locked ({}); set KILN_TUNED to a table on another file system", error.message()));
    const std::string text = file.read(kMaxFileBytes + 1);
    const TunedFile table = parse_tuned_table(text);
    if (!table.has_header && table.entries.empty() && !table.errors.empty())
      throw_write_error("it is not a tuned table, as " + table.errors.front());
    const bool needs_header = !table.has_header || !table.ends_in_current_version;
    const std::string new_text = (needs_header ? fmt::format("{} {}\n", kHeaderPrefix, kTableVersion) : "") + lines;
    if (text.size() + new_text.size() >= kMaxFileBytes)
      throw_write_error(
          fmt::format("it has reached the limit of {} MiB; set KILN_TUNED to another table", kMaxFileBytes >> 20));
    if (!new_text.empty()) file.append(new_text);
  } catch (const std::system_error& error) {
    throw_write_error(error.what());
  }
}

}  // namespace kiln
