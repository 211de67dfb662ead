// Finds MIOpenDriver, hipblaslt-bench and rocblas-bench commands in logs, scripts and prose, and splits them into
// arguments.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace kiln {

enum class CommandProgram { miopen_driver, hipblaslt_bench, rocblas_bench };

struct CommandText {
  CommandProgram program;
  // From the program's name, or MIOpenDriver's base argument (such as convfp16), to the next command or the end.
  std::string_view text;
};

// What follows a flag. A `real` value is required, and may have a decimal separator.
enum class FlagValue { required, real, optional, none };

// `flag` has its dashes removed.
using FlagValueLookup = FlagValue (*)(std::string_view flag);

struct CommandArgument {
  std::string_view flag;  // with its dashes removed
  std::string_view value;
  std::string_view spelling;  // the flag as written
};

struct Command {
  std::string_view first_token;
  std::vector<CommandArgument> arguments;
};

std::string_view get_program_name(CommandProgram program);

std::vector<CommandText> find_commands(std::string_view text);

bool starts_with_flag(std::string_view line);

// True if `next_line` contains more arguments of the command `text`, which a terminal or an editor has wrapped.
bool is_wrapped_command(std::string_view text, std::string_view next_line, FlagValueLookup get_flag_value);

// Throws rather than drop text that may be an argument.
Command split_command(const CommandText& source, FlagValueLookup get_flag_value);

// Throws if the argument's value is not an integer.
std::int64_t parse_integer_argument(const CommandArgument& argument);

}  // namespace kiln
