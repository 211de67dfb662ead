// The subcommands that need a device: run, bench and tune.
#include <fmt/format.h>

#include <map>

#include "cli/jobs.hpp"
#include "runtime/util/strings.hpp"

namespace kiln::cli {
namespace {

// Verifies each job's plan. If it passes, `measure` may add fields to its record.
void verify_jobs(const Settings& settings, Report& report,
                 const std::function<void(const Profiler&, const Plan&, Record&)>& measure) {
  const std::vector<Job> jobs = read_jobs(settings, report);
  const Runtime runtime(settings.options);
  for_each_job(settings, jobs, report, [&](const Job& job) -> Continuation {
    check_runnable(runtime, job.request);
    const Compiler& compiler = runtime.compiler();
    return [&, built = compiler.build_with_spill_fallback(
                   compiler.find_solution(job.request.problem, job.request.config))] {
      const auto& [solution, binary] = built;
      const Plan plan = runtime.plan(solution);
      const Profiler profiler(runtime, plan.problem(), settings.profiler_options);
      const VerificationResult verification = profiler.verify(plan);
      Record record = make_record(job, solution);
      record["device"] = runtime.device_name();
      record["check"] = verification.passed ? "pass" : "fail";
      record["checksum"] = fmt::format("{:016x}", verification.checksum);
      record["cache"] = to_string(binary.cache_status);
      if (verification.passed) measure(profiler, plan, record);
      report.print_record(record);
      if (!verification.passed) throw Error("wrong result: " + verification.failure_message);
    };
  });
}

std::optional<int> get_env_integer(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr) return std::nullopt;
  if (const auto value = parse_number<int>(text); value >= 0) return value;
  throw ArgumentError(fmt::format("invalid {}={:?}: expected an integer >= 0", name, text));
}

// Under torchrun or Slurm, problems are distributed round-robin over the ranks, each with its own GPU. A process with
// no rank keeps all problems.
void shard_jobs_by_rank(std::vector<Job>& jobs, Options& options) {
  for (const auto& [size_name, rank_name, local_rank_name] :
       {std::array{"WORLD_SIZE", "RANK", "LOCAL_RANK"}, {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"}}) {
    const int rank_count = get_env_integer(size_name).value_or(1);
    const std::optional<int> rank = rank_count > 1 ? get_env_integer(rank_name) : std::nullopt;
    if (!rank) continue;
    if (*rank >= rank_count)
      throw ArgumentError(fmt::format("{} is {}, but {} is {}", rank_name, *rank, size_name, rank_count));
    int index = 0;
    std::erase_if(jobs, [&](const Job&) { return index++ % rank_count != *rank; });
    if (!apply_environment(options).device.empty()) return;
    // Ranks share one table, so they use only GPUs with the default device's target.
    std::vector<DeviceListing> devices = list_devices();
    const std::string target = std::ranges::find(devices, Runtime(options).device_name(), &DeviceListing::name)->target;
    std::erase_if(devices, [&](const DeviceListing& device) { return device.target != target; });
    options.device = devices.at(get_env_integer(local_rank_name).value_or(0) % devices.size()).name;
    return;
  }
}

std::vector<Job> expand_ranges(const std::vector<Job>& jobs) {
  std::vector<Job> expanded_jobs;
  for (const Job& job : jobs) {
    try {
      for (const Problem& problem : expand_range_for_tuning(job.request.problem, job.request.max_m)) {
        Request& request = expanded_jobs.emplace_back(job).request;
        request.problem = problem;
        request.max_m = -1;
      }
    } catch (const ArgumentError&) {
      expanded_jobs.push_back(job);  // which then reports its range, with its line
    }
  }
  return expanded_jobs;
}

}  // namespace

void run_run_command(const Settings& settings, Report& report) {
  verify_jobs(settings, report, [](const Profiler&, const Plan&, Record&) {});
}

void run_bench_command(const Settings& settings, Report& report) {
  verify_jobs(settings, report, [](const Profiler& profiler, const Plan& plan, Record& record) {
    const double time_us = profiler.measure_time_us(plan);
    record["us"] = time_us;
    record["tflops"] = time_us > 0 ? profiler.get_flop_count() / time_us / 1e6 : 0;
    record["gbps"] = time_us > 0 ? profiler.get_byte_count() / time_us / 1e3 : 0;
  });
}

void run_tune_command(const Settings& settings, Report& report) {
  std::vector<Job> jobs = expand_ranges(read_jobs(settings, report));
  Options options = settings.options;
  shard_jobs_by_rank(jobs, options);
  create_cache_directory(options);
  const Runtime runtime(options);
  runtime.compiler().check_tuned_table();
  std::map<std::string, TunedEntry> existing_entries;
  for (TunedEntry& entry : settings.retunes ? std::vector<TunedEntry>() : list_tuned(options)) {
    if (entry.target == runtime.target().name()) existing_entries.emplace(entry.problem, entry);
  }
  for_each_job(settings, jobs, report, [&](const Job& job) -> Continuation {
    check_runnable(runtime, job.request);
    return [&] {
      Solution solution = runtime.compiler().find_solution(job.request.problem, job.request.config);
      TunedEntry entry = existing_entries[to_string(solution.problem)];
      bool is_stored = true;
      const bool is_resumed = !entry.config.empty() && solution.origin == Origin::tuned;
      if (!is_resumed) {
        const auto on_timed = [&](const TimedSolution& timed) {
          report.show_progress(&job - jobs.data(), jobs.size(), fmt::format("{:.1f} us", timed.time_us));
          if (!settings.prints_all_candidates) return;
          Record record = make_record(job, timed.solution);
          record.update({{"candidate_us", timed.time_us}, {"predicted_us", timed.solution.predicted_us}});
          report.print_record(record);
        };
        const TuningResult tuning = kiln::tune(
            runtime, job.request.problem, job.request.config,
            {std::chrono::duration<double>(settings.budget_seconds), settings.max_candidate_count, on_timed});
        solution = tuning.winner.solution;
        entry = {"", "", to_string(solution.instance.traits().config), tuning.winner.time_us, tuning.default_us};
        is_stored = tuning.is_stored;
        if (is_stored) existing_entries[to_string(solution.problem)] = entry;
      }
      Record record = make_record(job, solution);
      record.update(
          {{"us", entry.time_us}, {"default_us", entry.default_us}, {"resumed", is_resumed}, {"stored", is_stored}});
      report.print_record(record);
    };
  });
}

}  // namespace kiln::cli
