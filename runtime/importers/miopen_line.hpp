// Converts a MIOpenDriver convolution command to a problem string.
#pragma once

#include <string_view>

#include "kiln/text.hpp"
#include "runtime/importers/shell_command.hpp"

namespace kiln {

FlagValue get_miopen_flag_value(std::string_view flag);

// The row has a note if Kiln runs only part of the command.
Row parse_miopen_command(const CommandText& source);

}  // namespace kiln
