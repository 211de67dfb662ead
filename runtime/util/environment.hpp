#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "runtime/util/strings.hpp"

namespace kiln {

// Returns an empty string if the variable is not set.
inline std::string get_env(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Splits a colon-separated list of paths.
inline std::vector<std::filesystem::path> get_env_paths(const char* name) {
  const std::string value = get_env(name);
  const auto paths = split_tokens(value, ":");
  return {paths.begin(), paths.end()};
}

}  // namespace kiln
