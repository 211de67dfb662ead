// Collecting timings, and fitting the cost model's coefficients to them.
#include "kiln/calibration.hpp"

#include <cmath>

#include "kiln/text.hpp"
#include "runtime/kernels/kernel_family.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/profiler/candidate_timer.hpp"
#include "runtime/util/parallel.hpp"

namespace kiln {
namespace {

struct Sample {
  KernelTraits traits;
  double log_measured;
  double log_regret;  // against the problem's fastest sample
  double weight;      // in the error terms, which only need to hold for configs that could be chosen
  double log_predicted = 0;
};

using ProblemSamples = std::vector<Sample>;

ProblemSamples make_samples(const Target& target, const ProblemTimings& data) {
  const GemmDesc gemm = lower_problem(canonicalize_problem(data.problem, target.arch));
  if (data.timings.empty()) throw_error("{} has no timings", to_string(data.problem));
  const double min_us = std::ranges::min(data.timings, {}, &ConfigTiming::time_us).time_us;
  ProblemSamples samples;
  for (const auto& [config, time_us] : data.timings) {
    const KernelTraits traits = {target.arch, gemm, config};
    auto error = find_constraint_violation(target, traits);
    if (!std::isnormal(time_us) || time_us < 0)
      error = fmt::format("its time is {} us, which must be positive", time_us);
    if (error) throw_error("the timing of {} {} is invalid: {}", to_string(data.problem), to_string(config), *error);
    samples.push_back({traits, std::log(time_us), std::log(time_us / min_us), std::pow(min_us / time_us, 2)});
  }
  return samples;
}

std::vector<ProblemSamples> make_all_samples(const Target& target, std::span<const ProblemTimings> data) {
  std::vector<ProblemSamples> problems;
  for (const ProblemTimings& timings : data) problems.push_back(make_samples(target, timings));
  return problems;
}

void predict_family(const CostModel& model, const KernelFamily& family, std::span<ProblemSamples> problems) {
  for (ProblemSamples& samples : problems) {
    for (Sample& sample : samples) {
      if (sample.traits.config.loop == family.loop)
        sample.log_predicted = std::log(family.estimate_time_us(model, sample.traits));
    }
  }
}

void predict_all(const CostModel& model, std::span<ProblemSamples> problems) {
  for (const KernelFamily* family : list_kernel_families()) predict_family(model, *family, problems);
}

// From each sample's latest prediction.
Regret compute_regret(std::span<const ProblemSamples> problems) {
  double log_sum = 0;
  double log_max = 0;
  for (const ProblemSamples& samples : problems) {
    const double log_regret = std::ranges::min_element(samples, {}, &Sample::log_predicted)->log_regret;
    log_sum += log_regret;
    log_max = std::max(log_max, log_regret);
  }
  return {std::exp(log_sum / static_cast<double>(std::max<std::size_t>(problems.size(), 1))), std::exp(log_max)};
}

// The planner needs only the order of one problem's configs. So the loss is a smoothed regret plus the variance of the
// errors, and their mean counts for little.
double compute_loss(const ProblemSamples& samples) {
  constexpr double kTemperature = 0.04;  // of the soft minimum, in log time
  constexpr double kRegretWeight = 0.25;
  constexpr double kBiasWeight = 0.1;
  const double min_predicted = std::ranges::min_element(samples, {}, &Sample::log_predicted)->log_predicted;
  double weight_sum = 0;
  double error_sum = 0;
  double square_sum = 0;
  double choice_sum = 0;
  double regret_sum = 0;
  for (const Sample& sample : samples) {
    const double error = sample.log_predicted - sample.log_measured;
    weight_sum += sample.weight;
    error_sum += sample.weight * error;
    square_sum += sample.weight * error * error;
    const double choice = std::exp((min_predicted - sample.log_predicted) / kTemperature);
    choice_sum += choice;
    regret_sum += choice * sample.log_regret;
  }
  const double bias = error_sum / weight_sum;
  return square_sum / weight_sum - (1 - kBiasWeight) * bias * bias + kRegretWeight * regret_sum / choice_sum;
}

// The model has maxima and ceilings, so the search takes no derivatives: it multiplies one coefficient at a time by a
// shrinking step. A penalty keeps a coefficient at its default unless the data disagrees.
class CoefficientSearch {
 public:
  CoefficientSearch(const Target& target, std::vector<ProblemSamples> problems)
      : defaults_(target), model_(target), problems_(std::move(problems)) {
    predict_all(model_, problems_);
  }

  CostModel run() && {
    for (const double log_step : {0.4, 0.4, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.05, 0.05, 0.025}) {
      for (const KernelFamily* family : list_kernel_families()) {
        CancellationScope::throw_if_cancelled();
        const auto uses_family = [&](const ProblemSamples& samples) {
          return std::ranges::any_of(samples,
                                     [&](const Sample& sample) { return sample.traits.config.loop == family->loop; });
        };
        const std::span affected(problems_.begin(), std::ranges::partition(problems_, uses_family).begin());
        for (std::size_t i = 0; i < model_.get_coefficients(family->loop).get_names().size(); ++i)
          improve_coefficient(*family, i, log_step, affected);
        predict_family(model_, *family, affected);
      }
    }
    return std::move(model_);
  }

 private:
  void improve_coefficient(const KernelFamily& family, std::size_t index, double log_step,
                           std::span<ProblemSamples> problems) {
    constexpr double kPenaltyWeight = 0.02;
    constexpr double kMaxLogRatio = 2.1;  // about 8 times the default, or an eighth
    CoefficientSet& set = model_.get_coefficients(family.loop);
    const double default_value = defaults_.get_coefficients(family.loop).get_values()[index];
    const auto evaluate_loss = [&](double value) {
      set.set_value(index, value);
      predict_family(model_, family, problems);
      double loss = kPenaltyWeight * std::pow(std::log(value / default_value), 2);
      for (const ProblemSamples& samples : problems) loss += compute_loss(samples);
      return loss;
    };
    double best_value = set.get_values()[index];
    double best_loss = evaluate_loss(best_value);
    for (const double factor : {std::exp(log_step), std::exp(-log_step)}) {
      const double start_value = best_value;
      while (std::abs(std::log(best_value * factor / default_value)) <= kMaxLogRatio) {
        const double loss = evaluate_loss(best_value * factor);
        if (!(loss < best_loss)) break;  // NaN too
        best_loss = loss;
        best_value *= factor;
      }
      if (best_value != start_value) break;
    }
    set.set_value(index, best_value);
  }

  CostModel defaults_;
  CostModel model_;
  std::vector<ProblemSamples> problems_;
};

std::vector<Coefficient> list_changed_coefficients(const CostModel& model) {
  const CostModel defaults(model.target);
  std::vector<Coefficient> changed;
  for (const KernelFamily* family : list_kernel_families()) {
    const CoefficientSet& set = model.get_coefficients(family->loop);
    for (std::size_t i = 0; i < set.get_names().size(); ++i) {
      const double default_value = defaults.get_coefficients(family->loop).get_values()[i];
      if (std::abs(set.get_values()[i] / default_value - 1) > 1e-9)
        changed.push_back({fmt::format("{}.{}", family->loop, set.get_names()[i]), default_value, set.get_values()[i]});
    }
  }
  return changed;
}

}  // namespace

ProblemTimings collect_timings(const Runtime& runtime, const Problem& problem, const Config& pinned_config,
                               const TuneOptions& options) {
  constexpr int kPoolRatio = 12;
  check_tune_options(options);
  const auto deadline = std::chrono::steady_clock::now() + options.budget;
  const Compiler& compiler = runtime.compiler();
  const Solution baseline = compiler.find_untuned_solution(problem, pinned_config);
  const std::vector<Solution> pool = select_candidates(compiler.list_candidates(problem, pinned_config), baseline,
                                                       std::min(options.max_candidate_count, 1 << 20) * kPoolRatio);
  // The stride through the pool grows, as a model that is far off ranks the best config anywhere.
  const std::size_t count = std::min<std::size_t>(options.max_candidate_count, pool.size());
  std::vector<Solution> solutions;
  for (std::size_t i = 0; i < count; ++i) {
    const double skipped_share = std::pow(static_cast<double>(i) / static_cast<double>(count), 3);
    solutions.push_back(pool[i + static_cast<std::size_t>(skipped_share * static_cast<double>(pool.size() - count))]);
  }
  ProblemTimings result = {baseline.problem, {}};
  for (const TimedSolution& timed : time_candidates(runtime, solutions, deadline, options.on_timed).timings) {
    if (timed.time_us > 0) result.timings.push_back({timed.solution.instance.traits().config, timed.time_us});
  }
  return result;
}

Regret compute_default_regret(const Target& target, std::span<const ProblemTimings> data) {
  std::vector<ProblemSamples> problems = make_all_samples(target, data);
  predict_all(CostModel(target), problems);
  return compute_regret(problems);
}

Calibration fit_cost_model(const Target& target, std::span<const ProblemTimings> data) {
  if (data.size() < 2) throw_error("a fit needs the timings of at least 2 problems, but there are {}", data.size());
  // The first two sets are the halves for cross-validation, and the last has all problems.
  std::array<std::vector<ProblemSamples>, 3> sets = {{{}, {}, make_all_samples(target, data)}};
  for (std::size_t i = 0; i < data.size(); ++i) sets.at(std::popcount(i) % 2).push_back(sets[2][i]);
  std::vector<CostModel> models(sets.size(), CostModel(target));
  parallel_for(sets.size(), [&](std::size_t i) { models[i] = CoefficientSearch(target, sets.at(i)).run(); });
  predict_all(models[1], sets[0]);
  predict_all(models[0], sets[1]);
  predict_all(models[2], sets[2]);
  std::ranges::move(sets[1], std::back_inserter(sets[0]));
  return {list_changed_coefficients(models[2]), compute_default_regret(target, data), compute_regret(sets[0]),
          compute_regret(sets[2])};
}

}  // namespace kiln
