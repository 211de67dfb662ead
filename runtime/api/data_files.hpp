// The files beside the kernels in a cache directory: the tuned table and calibrations.
#pragma once

#include "kiln/compiler.hpp"

namespace kiln {

// Those that exist, in order of precedence. They contain no code, so one that other users can write is listed too.
std::vector<std::filesystem::path> list_data_files(const Options& options, std::string_view name);

// Makes a new file readable to all. As for kernels, the directory's own mode decides who can read, whatever the umask.
void make_data_file_readable(const std::filesystem::path& file);

}  // namespace kiln
