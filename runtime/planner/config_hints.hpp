// From hints, such as another library's config, to the nearest fields that Kiln can pin.
#pragma once

#include <string>

#include "runtime/kernels/cost_model.hpp"

namespace kiln {

struct ResolvedHints {
  Config pinned_config;
  std::string note;
};

// Without `nearest`, all hints. With it, those that are legal and do not spill, the tile first.
// The result does not depend on a GEMM's M.
ResolvedHints resolve_hints(const CostModel& model, GemmDesc gemm, const Config& hints);

}  // namespace kiln
