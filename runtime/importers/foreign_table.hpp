// Recognizes the tables and logs of other tools, which must not be read as aiter's GEMM tables.
#pragma once

#include <optional>
#include <string_view>

namespace kiln {

// Throws for a line of a BLAS log that has no reader, such as a trace or a YAML profile.
void check_not_blas_log(std::string_view line);

// These check a column that AiterTable does not read, and throw if ignoring it could change the problem.
void check_ignored_column(std::string_view column);
void check_ignored_cell(std::string_view column, std::string_view cell);

struct ForeignHeader {
  char separator = ',';
  std::size_t column_count = 0;
  std::string_view description;  // of a known kind of table; otherwise empty
};

// `line` must not be a header with M, N and K. `next_line` distinguishes a header from a title.
std::optional<ForeignHeader> find_foreign_header(std::string_view line, std::string_view next_line);

}  // namespace kiln
