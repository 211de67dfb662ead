// aiter's GEMM tables, tuned and untuned. docs/migrating.md lists the columns.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/text.hpp"

namespace kiln {

// The separator, if `line` is a header with the columns M, N and K.
std::optional<char> find_gemm_header_separator(std::string_view line);

class AiterTable {
 public:
  // Throws if a column is repeated, or belongs to another tool's table.
  AiterTable(std::string_view header, char separator);

  [[nodiscard]] std::size_t get_column_count() const { return column_names_.size(); }

  [[nodiscard]] Row parse_row(std::string_view text) const;

 private:
  char separator_;
  std::vector<std::string> column_names_;                   // as written
  std::map<std::string_view, std::size_t> column_indices_;  // by aiter's spelling
  std::vector<std::size_t> ignored_indices_;
};

}  // namespace kiln
