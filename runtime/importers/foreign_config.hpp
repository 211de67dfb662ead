// Converts the configs of CK and aiter. docs/migrating.md has the mapping.
#pragma once

#include <optional>
#include <string_view>

#include "kiln/config.hpp"

namespace kiln {

// Parses a lower-case CK-Tile convolution instance string, an aiter kernel name, or a row of an aiter table that
// contains "splitK,us,kernelName". Returns nullopt if `token` is none of these.
std::optional<Config> parse_foreign_config(std::string_view token);

// False for a lower-case kernel name that gives no config, such as a library call's "native" or Triton's "auto".
bool has_aiter_tile(std::string_view kernel_name);

}  // namespace kiln
