#include "runtime/profiler/candidate_timer.hpp"

#include <atomic>
#include <future>
#include <map>
#include <ranges>

#include "runtime/kernels/kernel.hpp"
#include "runtime/util/log.hpp"
#include "runtime/util/parallel.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

// Compiles candidates on all cores while the caller times those that are ready.
class BackgroundCompiler {
 public:
  BackgroundCompiler(const Compiler& compiler, const std::vector<Solution>& solutions)
      : task_(std::async(std::launch::async, [&] {
          const CancellationScope scope([this] { return is_stopped_.load(); });
          parallel_for(solutions.size(), [&](std::size_t i) {
            CancellationScope::throw_if_cancelled();
            try {
              compiler.build(solutions[i].instance);
            } catch (const CompileError&) {  // NOLINT(bugprone-empty-catch): the caller's own build reports it
            }
          });
        })) {}
  BackgroundCompiler(const BackgroundCompiler&) = delete;
  BackgroundCompiler& operator=(const BackgroundCompiler&) = delete;
  ~BackgroundCompiler() { is_stopped_ = true; }

 private:
  std::atomic<bool> is_stopped_ = false;
  std::future<void> task_;
};

}  // namespace

void check_tune_options(const TuneOptions& options) {
  if (!(options.budget.count() >= 0)) throw_error("invalid budget={} s: expected at least 0 s", options.budget.count());
  if (options.max_candidate_count < 1)
    throw_error("invalid max_candidate_count={}: expected an integer >= 1", options.max_candidate_count);
}

std::vector<Solution> select_candidates(std::vector<Solution> candidates, const Solution& baseline, int max_count) {
  constexpr double kPruneRatio = 4;  // relative to the lowest predicted time
  std::erase_if(candidates, [&, best_us = candidates.front().predicted_us](const Solution& solution) {
    return solution.predicted_us > kPruneRatio * best_us || solution.instance.traits() == baseline.instance.traits();
  });
  std::map<std::tuple<Loop, int, int, int, StreamK>, int> repeat_counts;
  std::vector<std::pair<double, std::size_t>> ranking;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const Config& config = candidates[i].instance.traits().config;
    const int repeat_count =
        repeat_counts[{config.loop, config.tile.m, config.tile.n, config.split_k, config.stream_k}]++;
    ranking.emplace_back(candidates[i].predicted_us * (1 + 0.05 * repeat_count), i);
  }
  std::ranges::sort(ranking);
  std::vector<Solution> selected = {baseline};
  for (const auto& [penalized_us, index] : ranking | std::views::take(max_count - 1))
    selected.push_back(candidates[index]);
  return selected;
}

std::optional<Plan> load_candidate(const Runtime& runtime, const Solution& solution, bool may_spill) {
  try {
    const CodeObject code_object = runtime.compiler().build(solution.instance);
    if (!may_spill && code_object.resources.spills > 0) return std::nullopt;
    return Plan(solution, std::make_shared<const Kernel>(runtime.device(), solution.instance, code_object),
                code_object.cache_status);
  } catch (const CompileError& error) {
    log_warning(runtime.compiler().options(), fmt::format("a candidate is skipped: {}", error.what()));
    return std::nullopt;
  }
}

TimedCandidates time_candidates(
    const Runtime& runtime, const std::vector<Solution>& solutions,
    std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>> deadline,
    const std::function<void(const TimedSolution&)>& on_timed) {
  constexpr int kReplayCount = 3;
  const BackgroundCompiler background_compiler(runtime.compiler(), solutions);
  const Profiler profiler(runtime, solutions.front().problem);
  std::vector<TimedSolution> timings;
  for (const Solution& solution : solutions) {
    CancellationScope::throw_if_cancelled();
    if (!timings.empty() && std::chrono::steady_clock::now() > deadline) break;
    const std::optional<Plan> plan = load_candidate(runtime, solution, timings.empty());
    if (!plan) continue;
    timings.push_back({solution, profiler.measure_time_us(*plan, kReplayCount)});
    if (on_timed) on_timed(timings.back());
  }
  return {profiler, std::move(timings)};
}

}  // namespace kiln
