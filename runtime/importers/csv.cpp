#include "runtime/importers/csv.hpp"

#include <boost/tokenizer.hpp>

#include "runtime/util/strings.hpp"

namespace kiln {

std::vector<std::string> split_csv_record(std::string_view record, char separator) {
  using Separator = boost::escaped_list_separator<char>;
  const boost::tokenizer<Separator, std::string_view::const_iterator> tokens(
      record, Separator("", std::string{separator}, "\""));
  std::vector<std::string> cells;
  for (const std::string& token : tokens) cells.emplace_back(trim_whitespace(token));
  return cells;
}

bool has_open_csv_quote(std::string_view record, char separator) {
  bool is_open = false;
  char previous = separator;
  for (const char c : record) {
    // A quote opens only at the start of a cell, or as the second half of an escaped quote.
    if (c == '"') is_open = !is_open && (previous == separator || previous == '"');
    if (c != ' ') previous = c;
  }
  return is_open;
}

std::string normalize_column_name(std::string_view name) {
  std::string result = to_lower_case(name);
  std::erase_if(result, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '*' || c == '`' || c == '\''; });
  return result;
}

}  // namespace kiln
