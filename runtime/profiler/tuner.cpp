// Searching for a problem's fastest config.
#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/ops/operators.hpp"
#include "runtime/profiler/candidate_timer.hpp"

namespace kiln {
namespace {

constexpr int kFinalReplayCount = 9;
constexpr std::size_t kFinalistCount = 3;
constexpr double kMaxTimeRatio = 0.99;  // a smaller gain over the baseline is noise

}  // namespace

TuningResult tune(const Runtime& runtime, const Problem& problem, const Config& pinned_config,
                  const TuneOptions& options) {
  check_tune_options(options);
  const auto deadline =
      std::chrono::steady_clock::now() + options.budget * 0.8;  // the remainder is for timing the finalists
  const Compiler& compiler = runtime.compiler();
  const Solution baseline =
      compiler.build_with_spill_fallback(compiler.find_untuned_solution(problem, pinned_config)).solution;
  compiler.check_tuned_table();
  auto [profiler, timings] = time_candidates(
      runtime,
      select_candidates(compiler.list_candidates(problem, pinned_config), baseline, options.max_candidate_count),
      deadline, options.on_timed);

  const auto verify_and_time = [&](const Solution& solution) {
    const Plan plan = load_candidate(runtime, solution, true).value();
    const VerificationResult verification = profiler.verify(plan);
    if (!verification.passed)
      throw_error<Error>("a kernel gave a wrong result, and nothing was stored: {}\ninstance: {}",
                         verification.failure_message, plan.instance());
    return TimedSolution{solution, profiler.measure_time_us(plan, kFinalReplayCount)};
  };
  TuningResult tuning = {verify_and_time(baseline)};
  tuning.default_us = tuning.winner.time_us;
  std::ranges::sort(timings, {}, &TimedSolution::time_us);
  for (const TimedSolution& finalist : std::span(timings).first(std::min(kFinalistCount, timings.size()))) {
    if (finalist.solution.instance.traits() == baseline.instance.traits()) break;
    const TimedSolution final_timing = verify_and_time(finalist.solution);
    if (final_timing.time_us < std::min(tuning.winner.time_us, kMaxTimeRatio * tuning.default_us))
      tuning.winner = final_timing;
  }

  // A narrower search must not replace a faster entry. The entry is timed again, because its stored time is from
  // another run.
  const Solution existing_entry = compiler.find_solution(problem);
  if (existing_entry.origin == Origin::tuned &&
      existing_entry.instance.traits() != tuning.winner.solution.instance.traits()) {
    const std::optional<Plan> plan = load_candidate(runtime, existing_entry, true);
    const double time_us =
        plan && profiler.verify(*plan).passed ? profiler.measure_time_us(*plan, kFinalReplayCount) : HUGE_VAL;
    const bool is_existing_faster = kMaxTimeRatio * time_us <= tuning.winner.time_us;
    if (is_existing_faster && pinned_config == Config{}) tuning.winner = {existing_entry, time_us};
    tuning.is_stored = !is_existing_faster || pinned_config == Config{};
  }
  if (tuning.is_stored) runtime.store_tuned(tuning.winner.solution, tuning.winner.time_us, tuning.default_us);
  return tuning;
}

std::vector<Problem> expand_range_for_tuning(const Problem& problem, Index max_m) {
  if (max_m < 0) return {problem};
  // An entry matches every M above half of its own.
  std::vector<Problem> problems;
  for (auto m = static_cast<Index>(std::bit_ceil<std::uint64_t>(get_range_start(problem, max_m)));; m *= 2) {
    problems.push_back(make_with_m(problem, std::min(m, max_m)));
    if (m >= max_m) return problems;
  }
}

}  // namespace kiln
