// Configuration, and the functions that take a problem string.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/interruption.hpp"
#include "python/module.hpp"
#include "python/runtime_registry.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln::python {
namespace {

void configure(const std::filesystem::path& cache_dir, const std::string& device,
               const std::vector<std::filesystem::path>& prebuilt_dirs,
               const std::vector<std::filesystem::path>& tuned_tables, const std::filesystem::path& record_file,
               bool no_compile, bool portable) {
  get_registry() = RuntimeRegistry({.cache_dir = cache_dir,
                                    .device = device,
                                    .prebuilt_dirs = prebuilt_dirs,
                                    .tuned_tables = tuned_tables,
                                    .record_file = record_file,
                                    .no_compile = no_compile,
                                    .portable = portable});
}

nb::dict describe_choice(const Solution& solution) {
  nb::dict result;
  result["problem"] = to_string(solution.problem);
  result["instance"] = solution.instance.string();
  result["config"] = to_string(solution.instance.traits().config);
  result["origin"] = to_string(solution.origin);
  result["why"] = solution.note;
  return result;
}

nb::dict explain(std::string_view text, const std::string& device) {
  const Request request = parse_request(text);
  return describe_choice(get_registry().get_runtime(device).compiler().find_solution(request.problem, request.config));
}

void prepare(std::string_view text, const std::string& device) {
  const Request request = parse_request(text);
  const Runtime runtime = get_registry().get_runtime(device);
  run_without_gil([&] { runtime.prepare(request.problem, request.max_m, request.config); });
}

nb::list tune_problem(std::string_view text, double budget_seconds, const std::string& device) {
  const Request request = parse_request(text);
  const Runtime runtime = get_registry().get_runtime(device);
  nb::list results;
  for (const Problem& problem : expand_range_for_tuning(request.problem, request.max_m)) {
    const TuningResult tuning = run_without_gil([&] {
      return tune(runtime, problem, request.config, {.budget = std::chrono::duration<double>(budget_seconds)});
    });
    nb::dict result = describe_choice(tuning.winner.solution);
    result["origin"] = "tuned";
    result["us"] = tuning.winner.time_us;
    result["default_us"] = tuning.default_us;
    result["stored"] = tuning.is_stored;
    results.append(result);
  }
  return results;
}

std::vector<std::string> read_problems(const std::filesystem::path& file) {
  std::vector<std::string> problems;
  for_each_row(file, [&](const Row& row) {
    if (!row.error.empty()) throw_error("{}: line {}: {}", file.string(), row.line, row.error);
    if (!row.problem.empty()) problems.push_back(row.problem);
  });
  return problems;
}

nb::dict get_counters(const std::string& device) {
  const Counters counters = get_registry().get_runtime(device).compiler().counters();
  nb::dict result;
  result["memory_hits"] = counters.memory_hits;
  result["disk_hits"] = counters.disk_hits;
  result["compiles"] = counters.compiles;
  result["compile_ms"] = counters.compile_ms;
  return result;
}

}  // namespace

void define_serving(nb::module_& module) {
  using namespace nb::literals;
  module.def("configure", configure, nb::kw_only(), "cache_dir"_a, "device"_a, "prebuilt_dirs"_a, "tuned_tables"_a,
             "record_file"_a, "no_compile"_a, "portable"_a);
  module.def("explain", explain);
  module.def("prepare", prepare, kActiveCall);
  module.def("tune", tune_problem, kActiveCall);
  module.def("read_problems", read_problems);
  module.def("get_counters", get_counters);
}

}  // namespace kiln::python
