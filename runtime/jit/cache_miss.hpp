#pragma once

#include "kiln/compiler.hpp"

namespace kiln {

// Explains why neither the cache nor a prebuilt cache has a usable entry for `key`, whose instance string is
// `instance`.
std::string explain_cache_miss(const Options& options, std::string_view partition, std::string_view key,
                               const std::string& instance);

}  // namespace kiln
