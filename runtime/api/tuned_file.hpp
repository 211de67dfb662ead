// The file format of a tuned table. docs/serving.md describes it.
#pragma once

#include "kiln/cache.hpp"

namespace kiln {

struct TunedFile {
  std::vector<TunedEntry> entries;
  std::vector<std::string> errors;  // for the first lines that were skipped
  bool has_header = false;
  bool ends_in_current_version = true;
};

// Skips corrupt lines, and keeps all other entries.
TunedFile parse_tuned_table(std::string_view text);

// Throws ArgumentError if the file cannot be read or exceeds the size limit.
TunedFile read_tuned_file(const std::filesystem::path& file);

// Creates the file and writes a header if needed. On failure, throws Error and appends nothing.
void append_to_tuned_file(const std::filesystem::path& file, const std::string& lines);

}  // namespace kiln
