// Selecting and timing the candidates of one problem, for the tuner and for calibration.
#pragma once

#include <optional>

#include "kiln/profiler.hpp"

namespace kiln {

void check_tune_options(const TuneOptions& options);

// `baseline`, and then up to max_count - 1 others. They are ordered by predicted time, with a penalty for each repeat
// of a tile and split, so that they are diverse.
std::vector<Solution> select_candidates(std::vector<Solution> candidates, const Solution& baseline, int max_count);

// Unlike Runtime::plan, this does not record the candidate. A candidate that fails to compile is skipped.
std::optional<Plan> load_candidate(const Runtime& runtime, const Solution& solution, bool may_spill);

struct TimedCandidates {
  Profiler profiler;
  std::vector<TimedSolution> timings;
};

// Times `solutions` in their order, until the deadline but at least one. Only the first may spill.
TimedCandidates time_candidates(
    const Runtime& runtime, const std::vector<Solution>& solutions,
    std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>> deadline,
    const std::function<void(const TimedSolution&)>& on_timed);

}  // namespace kiln
