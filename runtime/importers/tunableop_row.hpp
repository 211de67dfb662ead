// Converts a row of PyTorch TunableOp's tuned or untuned file to a problem string.
#pragma once

#include <string_view>

#include "kiln/text.hpp"

namespace kiln {

// True for a row with a library's version or the GPU's name, which does not affect the problems.
bool is_tunableop_validator(std::string_view line);

// True if the line has an operator or a parameter field, so that a damaged row is reported and not skipped.
bool is_tunableop_row(std::string_view line);

// `line` must satisfy is_tunableop_row.
Row parse_tunableop_row(std::string_view line);

}  // namespace kiln
