#pragma once

#include <cstdio>

#include "kiln/compiler.hpp"

namespace kiln {

inline void log_message(const Options& options, const std::string& message) {
  if (options.log) options.log(message);
}

// For problems that do not fail the call, such as an ignored setting. Without a log callback, prints to stderr.
inline void log_warning(const Options& options, const std::string& message) {
  if (options.log) return options.log(message);
  std::fputs(("kiln: " + message + '\n').c_str(), stderr);
}

}  // namespace kiln
