// Problem files: dispatches each line to its parser.
#pragma once

#include "kiln/text.hpp"
#include "runtime/util/text_file.hpp"

namespace kiln {

std::vector<Row> parse_rows(std::string_view text);

}  // namespace kiln
