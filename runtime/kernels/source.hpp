// The source that is compiled for a kernel's traits, and the entry points that it defines.
#pragma once

#include <vector>
#include "kiln/target.hpp"
#include "runtime/device/entry_point.hpp"

namespace kiln {

// `title` becomes the comment on the first line.
std::string generate_source(const Target& target, const KernelTraits& traits, std::string_view title);

// The main one comes first.
std::vector<EntryPoint> list_entry_points(const KernelTraits& traits);

}  // namespace kiln
