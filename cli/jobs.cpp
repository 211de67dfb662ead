#include "cli/jobs.hpp"

#include <fmt/ranges.h>

#include <deque>
#include <future>

#include "runtime/util/parallel.hpp"

namespace kiln::cli {

namespace {

std::string format_location(const Settings& settings, int line) {
  return line == 0 ? "" : fmt::format("{}: line {}: ", settings.problem_file.string(), line);
}

}  // namespace

void check_runnable(const Runtime& runtime, const Request& request) {
  if (request.max_m >= 0)
    throw ArgumentError(fmt::format(
        "m is a range that ends at {}, but calibrate, run and bench need a single m; build, explain and tune also "
        "accept FIRST..LAST with FIRST <= LAST",
        request.max_m));
  if (request.target && request.target->architecture() != runtime.target().architecture()) {
    throw ArgumentError(fmt::format("the instance is for {}, but {} is {}", request.target->architecture(),
                                    runtime.device_name(), runtime.target().architecture()));
  }
}

Record make_record(const Job& job, const Solution& solution) {
  Record record = {{"problem", to_string(solution.problem)}, {"instance", solution.instance.string()}};
  if (job.line != 0) record["line"] = job.line;
  return record;
}

std::vector<Job> read_jobs(const Settings& settings, Report& report) {
  const std::string arguments = fmt::format("{}", fmt::join(settings.problem_arguments, " "));
  if (settings.problem_file.empty()) {
    if (arguments.empty())
      throw ArgumentError("no problem is given; pass one, such as `gemm m=16 n=4096 k=4096`, or use --file");
    return {{0, parse_request(arguments)}};
  }
  std::vector<Job> jobs;
  int first_line_without_config = 0;
  std::size_t count_without_config = 0;
  for_each_row(settings.problem_file, [&](const Row& row) {
    if (!row.error.empty()) report.print_error(format_location(settings, row.line) + row.error);
    if (!row.note.empty()) report.print_note(format_location(settings, row.line) + row.note);
    if (row.problem.empty()) return;
    try {
      const std::string config = settings.keeps_configs ? row.config : "";
      jobs.push_back({row.line, parse_request(fmt::format("{} {} {}", row.problem, config, arguments))});
      if (config.empty() && count_without_config++ == 0) first_line_without_config = row.line;
    } catch (const Error& error) {
      report.print_error(format_location(settings, row.line) + error.what());
    }
  });
  if (settings.keeps_configs && count_without_config != 0) {
    report.print_note(fmt::format(
        "{}--keep-configs needs a kernelName that gives a tile; the planner chooses for rows without one ({} of {})",
        format_location(settings, first_line_without_config), count_without_config, jobs.size()));
  }
  return jobs;
}

void for_each_job(const Settings& settings, const std::vector<Job>& jobs, Report& report,
                  const std::function<Continuation(const Job&)>& prepare) {
  const std::size_t max_pending_count = get_usable_core_count();
  std::deque<std::future<Continuation>> pending;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    while (pending.size() < max_pending_count && i + pending.size() < jobs.size()) {
      pending.push_back(std::async(std::launch::async, std::cref(prepare), std::cref(jobs[i + pending.size()])));
    }
    report.show_progress(i, jobs.size());
    try {
      pending.front().get()();
    } catch (const std::exception& error) {
      report.print_error(format_location(settings, jobs[i].line) + error.what());
    }
    pending.pop_front();
  }
}

}  // namespace kiln::cli
