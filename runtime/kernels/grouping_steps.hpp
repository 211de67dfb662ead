// The steps that come before the tiles of a grouped GEMM.
#pragma once

#include "runtime/kernels/list_step.hpp"
#include "runtime/kernels/zero_fill_step.hpp"

namespace kiln {

template <class UploadStep = ListUploadStep<false>>
Steps make_grouping_steps(const Module& module) {
  Steps steps;
  if (has_experts(module.traits.gemm)) steps.push_back(std::make_unique<ZeroFillStep>(module));
  if (module.traits.gemm.grouping == Grouping::list) steps.push_back(std::make_unique<UploadStep>(module));
  return steps;
}

}  // namespace kiln
