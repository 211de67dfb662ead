// The records of delimited text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

constexpr std::string_view kCsvSeparators = ",;\t|";

// The cells are unquoted and trimmed.
std::vector<std::string> split_csv_record(std::string_view record, char separator);

// True if `record` ends inside a quoted cell, which then continues on the next line.
bool has_open_csv_quote(std::string_view record, char separator);

// In lower case, without word separators and Markdown emphasis, so that "Split K" and "splitK" are equal.
std::string normalize_column_name(std::string_view name);

}  // namespace kiln
