// The command line parser.
#include <CLI/CLI.hpp>

#include "cli/commands.hpp"

namespace kiln::cli {
namespace {

using Subcommand = void (*)(const Settings&, Report&);

class CommandLineParser {
 public:
  CommandLineParser() {
    app_.require_subcommand(1)->fallthrough()->set_version_flag("--version", KILN_VERSION);
    app_.footer(
        "A problem is an operation and KEY=VALUE options:\n  gemm m=16 n=2112 k=7168 a=fp8 b=fp8 a_scale=1x128 "
        "b_scale=128x128\n"
        "  conv n=32 c=256 k=256 size=112x112 filter=3x3 pad=1 type=fp16");
    add_common_options();
    add_problem_subcommands();
    add_subcommand(app_, "devices", "List the devices and the targets", run_devices_command);
    add_subcommand(app_, "tuned", "List the tuned entries in effect", run_tuned_command);
    CLI::App* cache = app_.add_subcommand("cache", "Manage the kernel cache")->require_subcommand(1);
    add_subcommand(*cache, "list", "List the entries", run_cache_list_command);
    add_subcommand(*cache, "verify", "Check every entry, and fail if one is corrupt", run_cache_verify_command);
    add_subcommand(*cache, "prune", "Remove corrupt entries, then the least recently used", run_cache_prune_command)
        ->add_option("--keep-mb", settings_.keep_mb, "The size to prune to; the cache's limit by default")
        ->check(CLI::Range(0, 1 << 30));
  }

  int run(int argc, char** argv) {
    CLI11_PARSE(app_, argc, argv);
    Report report(json_ ? Format::json : csv_ ? Format::csv : Format::text);
    if (verbose_) settings_.options.log = [](const std::string& message) { std::cerr << "kiln: " + message + '\n'; };
    try {
      subcommand_(settings_, report);
    } catch (const std::exception& error) {
      report.print_error(error.what());
    }
    return report.has_failed() ? 1 : 0;
  }

 private:
  CLI::App* add_subcommand(CLI::App& parent, const std::string& name, const std::string& help, Subcommand action) {
    return parent.add_subcommand(name, help)->callback([this, action] { subcommand_ = action; });
  }

  CLI::App* add_problem_subcommand(const std::string& name, const std::string& help, Subcommand action) {
    CLI::App* command = add_subcommand(app_, name, help, action);
    command->add_option("problem", settings_.problem_arguments,
                        "A problem string and config options; with --file, they extend or override each row");
    CLI::Option* file = command->add_option(
        "-f,--file", settings_.problem_file,
        "Problem lines, an aiter or TunableOp CSV, or MIOpenDriver, hipblaslt-bench or rocblas-bench lines");
    command
        ->add_flag("--keep-configs", settings_.keeps_configs,
                   "Use the config nearest to each row's kernel in a tuned CSV")
        ->needs(file);
    return command;
  }

  void add_common_options() {
    Options& options = settings_.options;
    CLI::Option* json = app_.add_flag("--json", json_, "Print one JSON object per line");
    app_.add_flag("--csv", csv_, "Print CSV")->excludes(json);
    app_.add_flag("-v,--verbose", verbose_, "Log compiles and skipped entries");
    app_.add_option("--device", options.device, "hip:0, cuda:0 or sim:gfx942 (KILN_DEVICE)");
    app_.add_option("--cache-dir", options.cache_dir, "The directory for kernels and tuned entries (KILN_CACHE_DIR)");
    app_.add_option("--tuned", options.tuned_tables,
                    "A tuned table; earlier ones take precedence, and tune writes the first (KILN_TUNED)")
        ->allow_extra_args(false);
    app_.add_option("--clang", options.clang, "Compile for AMD with this clang instead of hipRTC (KILN_CLANG)");
    app_.add_flag("--portable", options.portable, "Disable the Hopper-only features (KILN_PORTABLE)");
  }

  void add_problem_subcommands() {
    for (CLI::App* command :
         {add_problem_subcommand("run", "Run on random data, and check against an fp64 reference", run_run_command),
          add_problem_subcommand("bench", "Check, then time", run_bench_command)}) {
      command->add_option("--seed", settings_.profiler_options.seed, "The seed of the random data");
      command->add_flag("--integers", settings_.profiler_options.uses_integers,
                        "Use small integers, for which the result must be exact");
      command->add_flag("--padded", settings_.profiler_options.is_padded, "Pad rows with NaN");
    }
    CLI::App* tune_command = add_problem_subcommand("tune", "Search configs and store the fastest", run_tune_command);
    CLI::App* calibrate_command = add_problem_subcommand(
        "calibrate", "Time configs, of built-in problems by default, and fit the cost model to them",
        run_calibrate_command);
    for (CLI::App* command : {tune_command, calibrate_command}) {
      command->add_option("--budget", settings_.budget_seconds, "The time budget per problem, in seconds")
          ->check(CLI::Range(0.0, 1e6))
          ->capture_default_str();
      command->add_option("--candidates", settings_.max_candidate_count, "The maximum number of configs to time")
          ->check(CLI::Range(1, 100000))
          ->capture_default_str();
    }
    CLI::Option* timings = calibrate_command->add_option(
        "--timings", settings_.timings_file, "Append the timings to this file, and skip the problems that it has");
    calibrate_command->add_flag("--no-measure", settings_.skips_measuring, "Use only the file's timings, with no GPU")
        ->needs(timings)
        ->excludes("--file")
        ->excludes("problem");
    calibrate_command->add_flag("--no-fit", settings_.skips_fit, "Only report the built-in coefficients' regret");
    tune_command->add_flag("--again", settings_.retunes, "Also tune problems that have an entry");
    tune_command->add_flag("--all", settings_.prints_all_candidates, "Print the time of every candidate");
    CLI::App* build_command = add_problem_subcommand("build", "Compile into the cache, with no GPU", run_build_command);
    CLI::Option* output = build_command->add_option("-o,--output", settings_.output_directory,
                                                    "Also write each source and code object into this directory");
    build_command->add_flag("--assembly", settings_.writes_assembly, "Also write the assembly; for NVIDIA, the PTX")
        ->needs(output);
    CLI::App* explain_command = add_problem_subcommand(
        "explain", "Show the selected config and the reason, without compiling", run_explain_command);
    explain_command->add_flag("--source", settings_.prints_source, "Print the kernel's source");
    explain_command->add_flag("--candidates", settings_.lists_candidates,
                              "Show every config that the planner considers, best predicted first");
    for (CLI::App* command : {build_command, explain_command})
      command->add_option("--target", settings_.target,
                          "Such as mi300x, gfx942:cu=80 or h100; the device's by default");
  }

  CLI::App app_{"Kiln writes, compiles and runs GEMM and convolution kernels.", "kiln"};
  Settings settings_;
  Subcommand subcommand_ = nullptr;
  bool json_ = false;
  bool csv_ = false;
  bool verbose_ = false;
};

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  try {
    const int status = kiln::cli::CommandLineParser().run(argc, argv);
    if (!std::cout.flush() || std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    std::cerr << "kiln: " << error.what() << '\n';
    return 1;
  }
}
