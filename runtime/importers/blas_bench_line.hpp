// Converts a hipblaslt-bench or rocblas-bench command to a problem string.
#pragma once

#include <string_view>

#include "kiln/text.hpp"
#include "runtime/importers/shell_command.hpp"

namespace kiln {

FlagValue get_blas_bench_flag_value(std::string_view flag);

// For a line with no command. Throws if it has a command's sizes, as when a script keeps the program in a variable.
void check_no_bench_sizes(std::string_view line);

// The row has a note where Kiln's problem differs from the command's.
Row parse_blas_bench_command(const CommandText& source);

}  // namespace kiln
