#include "kiln/compiler.hpp"
#include <utility>
#include "kiln/text.hpp"
#include "runtime/api/calibration_file.hpp"
#include "runtime/api/kernel_cache.hpp"
#include "runtime/api/tuned_table.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/planner/config_hints.hpp"
#include "runtime/planner/planner.hpp"
#include "runtime/problem/limits.hpp"
#include "runtime/target/target.hpp"
#include "runtime/util/log.hpp"
#include "runtime/util/parallel.hpp"

namespace kiln {
namespace {

// A program may have changed the fields of a parsed target.
Target check_target(Target target) {
  const Target parsed = Target::parse(fmt::format("{}:cu={}", target.processor, target.compute_units));
  if (make_portable(parsed).arch != make_portable(target).arch)
    throw_error("the target has arch={}, but {} has arch={}", target.arch, target.processor, parsed.arch);
  return target;
}

void add_distinct(std::vector<Solution>& solutions, Solution solution) {
  const auto get_traits = [](const Solution& other) -> auto& { return other.instance.traits(); };
  if (!std::ranges::contains(solutions, solution.instance.traits(), get_traits))
    solutions.push_back(std::move(solution));
}

std::string join_notes(std::string first, const std::string& second) {
  return first.append(first.empty() || second.empty() ? "" : "; ").append(second);
}

Origin get_untuned_origin(const Config& pinned_config) {
  return pinned_config == Config{} ? Origin::model : Origin::pinned;
}

}  // namespace

class Compiler::Impl {
 public:
  Impl(Target requested_target, Options requested_options)
      : options(apply_environment(std::move(requested_options))),
        target(options.portable ? make_portable(std::move(requested_target)) : std::move(requested_target)) {}

  [[nodiscard]] Solution make_solution(const Problem& problem, const Candidate& candidate, Origin origin,
                                       std::string note = {}) const {
    if (origin != Origin::tuned && !calibration_file.empty())
      note = join_notes(std::move(note), "the cost model is calibrated by " + calibration_file.string());
    return {problem, Instance(target, problem, candidate.config), origin, candidate.time_us, std::move(note)};
  }

  [[nodiscard]] Candidate make_candidate(const Problem& problem, const Config& config) const {
    return {config, cost_model.estimate_time_us(lower_problem(problem), config)};
  }

  void check_instance_target(const Instance& instance) const {
    if (instance.target() != target)
      throw_error("the instance is for {}, but this compiler is for {}", instance.target().name(), target.name());
  }

  Options options;
  Target target;
  CostModel cost_model{target};
  std::filesystem::path calibration_file = load_calibration(options, cost_model);
  Planner planner{cost_model};
  TunedTables tuned_tables{target, options};
  KernelCache kernel_cache{target, options};
};

Compiler::Compiler(Target target, Options options)
    : impl_(std::make_shared<Impl>(check_target(std::move(target)), std::move(options))) {}

const Target& Compiler::target() const { return impl_->target; }
const Options& Compiler::options() const { return impl_->options; }
Counters Compiler::counters() const { return impl_->kernel_cache.get_counters(); }

Solution Compiler::find_solution(const Problem& problem, const Config& pinned_config) const {
  if (pinned_config != Config{}) return find_untuned_solution(problem, pinned_config);
  const Problem canonical = canonicalize_problem(problem, target().arch);
  TunedTables::Match match = impl_->tuned_tables.find_config(canonical);
  if (match.config)
    return impl_->make_solution(canonical, impl_->make_candidate(canonical, *match.config), Origin::tuned,
                                std::move(match.note));
  Solution solution = find_untuned_solution(canonical, pinned_config);
  solution.note = join_notes(std::move(match.note), solution.note);
  return solution;
}

Solution Compiler::find_untuned_solution(const Problem& problem, const Config& pinned_config) const {
  const Problem canonical = canonicalize_problem(problem, target().arch);
  const GemmDesc gemm = lower_problem(canonical);
  ResolvedHints resolved = resolve_hints(impl_->cost_model, gemm, pinned_config);
  return impl_->make_solution(canonical, impl_->planner.find_best(gemm, resolved.pinned_config),
                              get_untuned_origin(pinned_config), std::move(resolved.note));
}

std::vector<Solution> Compiler::list_candidates(const Problem& problem, const Config& pinned_config) const {
  const Problem canonical = canonicalize_problem(problem, target().arch);
  const GemmDesc gemm = lower_problem(canonical);
  std::vector<Candidate> candidates = kiln::list_candidates(
      impl_->cost_model, gemm, resolve_hints(impl_->cost_model, gemm, pinned_config).pinned_config);
  std::ranges::stable_sort(candidates, {}, &Candidate::time_us);
  std::vector<Solution> solutions;
  solutions.reserve(candidates.size());
  for (const Candidate& candidate : candidates)
    solutions.push_back(impl_->make_solution(canonical, candidate, get_untuned_origin(pinned_config)));
  return solutions;
}

std::vector<Solution> Compiler::find_range_solutions(const Problem& problem, Index max_m,
                                                     const Config& pinned_config) const {
  const Index min_m = get_range_start(problem, max_m);
  // Two static fields can depend on M: the alignment of a column-major a, and `wide`.
  std::vector<Problem> forms;
  for (Index offset = 0; offset < std::min<Index>(16, max_m - min_m + 1); ++offset) {
    for (const Index m : {min_m + offset, max_m - offset}) {
      const Problem form = make_with_m(canonicalize_problem(make_with_m(problem, m), target().arch), min_m);
      if (!std::ranges::contains(forms, form)) forms.push_back(form);
    }
  }
  std::vector<Solution> solutions;
  for (const Problem& form : forms) {
    const GemmDesc gemm = lower_problem(form);
    const ResolvedHints resolved = resolve_hints(impl_->cost_model, gemm, pinned_config);
    for (const Candidate& candidate : impl_->planner.list_for_range(gemm, max_m, resolved.pinned_config))
      add_distinct(solutions, impl_->make_solution(form, candidate, get_untuned_origin(pinned_config), resolved.note));
    // An entry matches from half its M to a quarter above it, so one outside the range may match its ends.
    for (const Index m :
         pinned_config == Config{} ? impl_->tuned_tables.list_tuned_m_values(form) : std::vector<Index>{})
      add_distinct(solutions, find_solution(make_with_m(form, std::clamp(m, min_m, max_m))));
  }
  return solutions;
}

std::vector<Solution> Compiler::find_call_solutions(const Problem& problem, Index max_m,
                                                    const Config& pinned_config) const {
  const auto find_up_to = [&](const Problem& first, Index last_m) {
    return max_m < 0 ? std::vector{find_solution(first, pinned_config)}
                     : find_range_solutions(first, last_m, pinned_config);
  };
  std::vector<Solution> solutions = find_up_to(problem, max_m);
  const auto add_call_forms = [&](const Problem& first, Index last_m) {
    Problem previous = canonicalize_problem(first, target().arch);
    for (const bool infers_groups : {false, true}) {
      const Problem form = get_call_form(first, infers_groups);
      const Problem canonical = canonicalize_problem(form, target().arch);
      if (std::exchange(previous, canonical) == canonical) continue;
      try {
        for (Solution& solution : find_up_to(form, last_m)) add_distinct(solutions, std::move(solution));
      } catch (const ArgumentError& error) {
        log_warning(options(),
                    fmt::format("a call with dense tensors is bound as {}, but {}", to_string(form), error.what()));
      }
    }
  };
  if (max_m < 0) {
    add_call_forms(problem, max_m);
    return solutions;
  }
  // The call forms are constant for M = 1, for M within one group of a's scale, and for larger M.
  const GemmDesc gemm = lower_problem(problem);
  const Index group_rows = std::max(gemm.a.scale.rows, 1);
  for (const auto& [first, last] : {std::pair<Index, Index>(1, 1), {2, group_rows}, {group_rows + 1, kMaxRows}}) {
    if (std::max(gemm.m, first) <= std::min(max_m, last))
      add_call_forms(make_with_m(problem, std::max(gemm.m, first)), std::min(max_m, last));
  }
  return solutions;
}

CodeObject Compiler::build(const Instance& instance) const {
  impl_->check_instance_target(instance);
  return impl_->kernel_cache.build(instance);
}

std::string Compiler::generate_assembly(const Instance& instance) const {
  impl_->check_instance_target(instance);
  if (options().no_compile) throw CompileError("compilation is disabled (KILN_NO_COMPILE), and assembly is not cached");
  return impl_->kernel_cache.get_toolchain().assembly(instance);
}

std::vector<CodeObject> Compiler::build(const std::vector<Solution>& solutions) const {
  std::vector<CodeObject> code_objects(solutions.size());
  parallel_for(solutions.size(), [&](std::size_t i) { code_objects[i] = build(solutions[i].instance); });
  return code_objects;
}

// Registers are only estimated before a compile, and each release of the compiler allocates them a little differently.
CompiledSolution Compiler::build_with_spill_fallback(const Solution& solution) const {
  CompiledSolution compiled = {solution, build(solution.instance)};
  if (compiled.code_object.resources.spills == 0 || solution.origin != Origin::model || is_nvidia(target().arch))
    return compiled;
  const Config& spilled = solution.instance.traits().config;
  for (const Config& config : impl_->planner.get_spill_fallbacks(lower_problem(solution.problem), spilled)) {
    Solution fallback = impl_->make_solution(solution.problem, impl_->make_candidate(solution.problem, config),
                                             Origin::model, to_string(spilled) + " spills");
    CodeObject code_object = build(fallback.instance);
    if (code_object.resources.spills == 0) return {std::move(fallback), std::move(code_object)};
  }
  return compiled;
}

std::vector<CompiledSolution> Compiler::build_with_spill_fallback(const std::vector<Solution>& solutions) const {
  std::vector<CompiledSolution> compiled;
  compiled.reserve(solutions.size());
  for (const Solution& solution : solutions) compiled.push_back({solution, {}});
  parallel_for(compiled.size(), [&](std::size_t i) { compiled[i] = build_with_spill_fallback(solutions[i]); });
  return compiled;
}

void Compiler::check_tuned_table() const { impl_->tuned_tables.append_lines(""); }

void Compiler::store_tuned(const Solution& winner, double time_us, double default_us) const {
  impl_->tuned_tables.store_entry(winner.problem, winner.instance.traits().config, time_us, default_us);
}

std::string_view to_string(Origin origin) { return format_as(origin); }
std::string_view to_string(CacheStatus status) { return format_as(status); }

}  // namespace kiln
