// The version of instance strings.
#pragma once

#include <string_view>

namespace kiln {

constexpr std::string_view kInstanceVersion = "v1";

}  // namespace kiln
