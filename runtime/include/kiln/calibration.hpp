// Fitting the cost model to a GPU. See [Calibration](calibration.md).
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "kiln/profiler.hpp"

namespace kiln {

// The measured time of a config that has every field set.
struct ConfigTiming {
  Config config;
  double time_us = 0;
};

// The measured configs of one problem.
struct ProblemTimings {
  Problem problem;
  std::vector<ConfigTiming> timings;
};

// Times the configs that are predicted best, and a sample of slower ones. It stores nothing.
KILN_API ProblemTimings collect_timings(const Runtime& runtime, const Problem& problem,
                                        const Config& pinned_config = {}, const TuneOptions& options = {});

// The measured time of the config that a model ranks first, over that of the fastest measured config.
struct Regret {
  double mean = 1;  // geometric, over the problems
  double max = 1;
};

// A value of the cost model.
struct Coefficient {
  std::string name;  // FAMILY.MEMBER
  double default_value = 0;
  double value = 0;
};

// The result of fit_cost_model.
struct Calibration {
  std::vector<Coefficient> coefficients;  // those that the fit changed
  Regret default_regret;                  // of the built-in coefficients
  Regret held_out_regret;                 // of fits to half of the problems, on the other half
  Regret fitted_regret;                   // of these coefficients, on the problems that they were fitted to
};

// The regret of the built-in coefficients. A config that is not legal on the target throws ArgumentError.
KILN_API Regret compute_default_regret(const Target& target, std::span<const ProblemTimings> data);

// Starts from the built-in coefficients, and needs no GPU. It takes the timings of at least two problems.
KILN_API Calibration fit_cost_model(const Target& target, std::span<const ProblemTimings> data);

// Replaces the target's calibration file in the cache directory, and returns its path. Each Compiler and Runtime that
// is constructed afterwards uses it. The file that it replaces is kept, with the suffix .previous.
KILN_API std::filesystem::path store_calibration(const Target& target, std::span<const Coefficient> coefficients,
                                                 const Options& options = {});

}  // namespace kiln
