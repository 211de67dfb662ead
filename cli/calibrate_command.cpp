// The subcommand that times configs and fits the cost model to them.
#include <fmt/format.h>

#include <fstream>
#include <map>

#include "cli/jobs.hpp"
#include "runtime/util/strings.hpp"

namespace kiln::cli {
namespace {

using TimingsByTarget = std::map<std::string, std::vector<ProblemTimings>>;

auto find_problem(std::vector<ProblemTimings>& problems, const Problem& problem) {
  // The string is the same with and without the defaults.
  return std::ranges::find(problems, to_string(problem),
                           [](const ProblemTimings& other) { return to_string(other.problem); });
}

// Adds a line of a timings file. It replaces an earlier line for the same problem.
void add_record(const Record& record, TimingsByTarget& timings) {
  const Target target = Target::parse(record.at("target").get<std::string>());
  ProblemTimings problem = {parse_problem(record.at("problem").get<std::string>()), {}};
  for (const auto& [config, time_us] : record.at("us").items())
    problem.timings.push_back({parse_config(config), time_us.get<double>()});
  compute_default_regret(target, {&problem, 1});  // checks the configs and the times
  std::vector<ProblemTimings>& problems = timings[target.name()];
  if (const auto earlier = find_problem(problems, problem.problem); earlier != problems.end()) problems.erase(earlier);
  problems.push_back(std::move(problem));
}

// Invalid lines are reported and skipped.
TimingsByTarget read_timings(const std::filesystem::path& file, Report& report) {
  std::ifstream stream(file);
  if (!stream) throw ArgumentError(fmt::format("cannot read the timings {}: {}", file.string(), std::strerror(errno)));
  TimingsByTarget timings;
  std::string line;
  for (int line_number = 1; std::getline(stream, line); ++line_number) {
    try {
      if (!trim_whitespace(line).empty()) add_record(Record::parse(line), timings);
    } catch (const Record::exception& error) {
      report.print_error(fmt::format(R"({}: line {} is not a JSON object with "target", "problem" and "us": {})",
                                     file.string(), line_number, error.what()));
    } catch (const ArgumentError& error) {
      report.print_error(fmt::format("{}: line {}: {}", file.string(), line_number, error.what()));
    }
  }
  return timings;
}

// The newline comes first, as an interrupted run may have left a partial line.
void append_timings(const std::filesystem::path& file, const Target& target, const ProblemTimings& problem) {
  Record record = {{"target", target.name()}, {"problem", to_string(problem.problem)}};
  for (const auto& [config, time_us] : problem.timings)
    record["us"][to_string(config)] = std::round(time_us * 1e3) / 1e3;
  std::ofstream stream(file, std::ios::app);
  if (!(stream << (std::filesystem::is_empty(file) ? "" : "\n") << record << std::flush))
    throw Error(fmt::format("cannot write the timings {}: {}", file.string(), std::strerror(errno)));
}

// The device's timings: those of the file, and new ones for the other problems.
TimingsByTarget measure_timings(const Settings& settings, Report& report) {
  const bool has_own_problems = !settings.problem_arguments.empty() || !settings.problem_file.empty();
  const std::vector<Job> jobs = has_own_problems ? read_jobs(settings, report) : list_calibration_jobs();
  const std::filesystem::path& file = settings.timings_file;
  const Runtime runtime(settings.options);
  const std::string target = runtime.target().name();
  if (!file.empty() && !std::ofstream(file, std::ios::app))
    throw Error(fmt::format("cannot write the timings {}: {}", file.string(), std::strerror(errno)));
  std::vector<ProblemTimings> problems =
      file.empty() ? std::vector<ProblemTimings>() : read_timings(file, report)[target];
  for_each_job(settings, jobs, report, [&](const Job& job) -> Continuation {
    check_runnable(runtime, job.request);
    const Request& request = job.request;
    return [&, problem = runtime.compiler().find_untuned_solution(request.problem, request.config).problem] {
      if (find_problem(problems, problem) != problems.end()) return;
      ProblemTimings timings = collect_timings(runtime, problem, request.config,
                                               {.budget = std::chrono::duration<double>(settings.budget_seconds),
                                                .max_candidate_count = settings.max_candidate_count});
      if (timings.timings.empty()) return;  // an empty problem
      if (!file.empty()) append_timings(file, runtime.target(), timings);
      problems.push_back(std::move(timings));
    };
  });
  return {{target, std::move(problems)}};
}

void add_regret(Record& record, const std::string& prefix, const Regret& regret) {
  record[prefix + "_regret"] = regret.mean;
  record[prefix + "_max_regret"] = regret.max;
}

}  // namespace

void run_calibrate_command(const Settings& settings, Report& report) {
  if (!settings.skips_fit) create_cache_directory(settings.options);
  const TimingsByTarget timings =
      settings.skips_measuring ? read_timings(settings.timings_file, report) : measure_timings(settings, report);
  if (timings.empty()) throw ArgumentError(fmt::format("{} has no timings", settings.timings_file.string()));
  for (const auto& [name, problems] : timings) {
    const Target target = Target::parse(name);
    std::size_t timing_count = 0;
    for (const ProblemTimings& problem : problems) timing_count += problem.timings.size();
    Record record = {{"target", name}, {"problems", problems.size()}, {"timings", timing_count}};
    add_regret(record, "default", compute_default_regret(target, problems));
    if (!settings.skips_fit) {
      const Calibration calibration = fit_cost_model(target, problems);
      add_regret(record, "held_out", calibration.held_out_regret);
      add_regret(record, "fitted", calibration.fitted_regret);
      const bool is_better = calibration.held_out_regret.mean < calibration.default_regret.mean;
      record["file"] = is_better ? store_calibration(target, calibration.coefficients, settings.options).string() : "";
      if (!is_better)
        report.print_note(
            "the fit has no lower regret on held-out problems, so nothing is stored and any existing calibration "
            "stays");
    }
    report.print_record(record);
  }
}

}  // namespace kiln::cli
