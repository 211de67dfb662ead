// Descriptors as C++ initialisers.
#pragma once

#include <string>
#include "kiln/config.hpp"

namespace kiln {

std::string format_as_source(const KernelTraits& traits);

}  // namespace kiln
