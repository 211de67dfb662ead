// The file of a target's calibrated coefficients. docs/calibration.md describes it.
#pragma once

#include "kiln/compiler.hpp"
#include "runtime/kernels/cost_model.hpp"

namespace kiln {

// Applies the first calibration of model.target in the cache directories, and returns its path, or else an empty one.
// An invalid file is skipped whole, with a warning.
std::filesystem::path load_calibration(const Options& options, CostModel& model);

}  // namespace kiln
