#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/report.hpp"
#include "kiln/kiln.hpp"

namespace kiln::cli {

struct Settings {
  Options options;
  std::vector<std::string> problem_arguments;
  std::filesystem::path problem_file;
  std::string target;
  std::filesystem::path output_directory;
  std::filesystem::path timings_file;
  ProfilerOptions profiler_options;
  double budget_seconds = 8;
  int max_candidate_count = 64;
  std::optional<std::uint64_t> keep_mb;
  bool keeps_configs = false;
  bool writes_assembly = false;
  bool prints_source = false;
  bool lists_candidates = false;
  bool retunes = false;
  bool prints_all_candidates = false;
  bool skips_measuring = false;
  bool skips_fit = false;
};

// Creates an explicitly specified cache directory, readable by all users because it may become a prebuilt cache.
void create_cache_directory(const Options& options);

void run_run_command(const Settings& settings, Report& report);
void run_bench_command(const Settings& settings, Report& report);
void run_tune_command(const Settings& settings, Report& report);
void run_calibrate_command(const Settings& settings, Report& report);
void run_build_command(const Settings& settings, Report& report);
void run_explain_command(const Settings& settings, Report& report);

void run_devices_command(const Settings& settings, Report& report);
void run_cache_list_command(const Settings& settings, Report& report);
void run_cache_verify_command(const Settings& settings, Report& report);
void run_cache_prune_command(const Settings& settings, Report& report);
void run_tuned_command(const Settings& settings, Report& report);

}  // namespace kiln::cli
