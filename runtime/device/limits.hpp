#pragma once

#include "kiln/problem.hpp"

namespace kiln {

constexpr Index kMaxWorkspaceBytes = Index{240} << 20;

}  // namespace kiln
