// The subcommands that need only a target: build and explain.
#include <fmt/format.h>
#include <sys/stat.h>

#include <fstream>
#include <map>
#include <mutex>

#include "cli/jobs.hpp"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

// Caches a compiler for each target: that of --target, else of an instance string, else of the device.
class CompilerCache {
 public:
  CompilerCache(const Settings& settings, Options options) : options_(std::move(options)) {
    if (!settings.target.empty()) target_ = Target::parse(settings.target);
  }

  const Compiler& get_compiler(const Request& request) {
    const std::optional<Target>& target = target_ ? target_ : request.target;
    const std::lock_guard lock(mutex_);
    const std::string name = target ? target->name() : "";
    if (!compilers_by_target_.contains(name))
      compilers_by_target_.emplace(name, target ? Compiler(*target, options_) : Runtime(options_).compiler());
    return compilers_by_target_.at(name);
  }

 private:
  Options options_;
  std::optional<Target> target_;
  std::mutex mutex_;
  std::map<std::string, Compiler> compilers_by_target_;
};

std::vector<Solution> find_solutions_to_explain(const Settings& settings, const Compiler& compiler,
                                                const Request& request) {
  if (settings.lists_candidates && request.max_m >= 0)
    throw ArgumentError("--candidates needs a single m, not a range");
  if (settings.lists_candidates) return compiler.list_candidates(request.problem, request.config);
  if (request.max_m >= 0) return compiler.find_range_solutions(request.problem, request.max_m, request.config);
  return {compiler.find_solution(request.problem, request.config)};
}

void write_file(const std::filesystem::path& file, const std::string& content) {
  std::ofstream stream(file, std::ios::binary);
  if (!(stream << content).flush()) throw Error("cannot write " + file.string());
}

void check_stored(const Settings& settings, const CodeObject& binary) {
  // With -o and no explicit cache directory, the cache is optional.
  if (!binary.file.empty() || (!settings.output_directory.empty() && !has_explicit_cache_directory(settings.options)))
    return;
  throw Error(fmt::format("the kernel compiled, but cannot be stored in the cache directory {}; -v gives the cause",
                          apply_environment(settings.options).cache_dir.string()));
}

// The prebuilt cache may be deployed without the table that has the entry.
void build_untuned_choice(const Settings& settings, const Compiler& compiler, const Solution& solution) {
  if (solution.origin != Origin::tuned || compiler.options().no_compile) return;
  check_stored(settings,
               compiler.build_with_spill_fallback(compiler.find_untuned_solution(solution.problem)).code_object);
}

void warn_if_private(const Options& options, Report& report) {
  const fs::path directory = apply_environment(options).cache_dir;
  constexpr fs::perms kReadable = fs::perms::others_read | fs::perms::others_exec;
  std::error_code ignored;
  if (has_explicit_cache_directory(options) && (fs::status(directory, ignored).permissions() & kReadable) != kReadable)
    report.print_note(fmt::format("other users cannot read {0}; to share it, run chmod a+rx {0}", directory.string()));
}

}  // namespace

void create_cache_directory(const Options& options) {
  if (!has_explicit_cache_directory(options)) return;
  fs::path directory;
  for (const fs::path& component : apply_environment(options).cache_dir) {
    directory /= component;
    if (mkdir(directory.c_str(), 0755) == 0) chmod(directory.c_str(), 0755);  // regardless of the umask
  }
}

void run_build_command(const Settings& settings, Report& report) {
  Options options = settings.options;
  options.builds_prebuilt_cache = true;
  create_cache_directory(options);
  warn_if_private(options, report);
  CompilerCache compilers(settings, options);
  if (!settings.output_directory.empty()) std::filesystem::create_directories(settings.output_directory);
  for_each_job(settings, read_jobs(settings, report), report, [&](const Job& job) -> Continuation {
    const Compiler& compiler = compilers.get_compiler(job.request);
    const Request& request = job.request;
    std::vector<CompiledSolution> solutions = compiler.build_with_spill_fallback(
        compiler.find_call_solutions(request.problem, request.max_m, request.config));
    for (const CompiledSolution& solution : solutions) build_untuned_choice(settings, compiler, solution.solution);
    return [&, solutions = std::move(solutions)] {
      for (const auto& [solution, binary] : solutions) {
        const ResourceUsage& usage = binary.resources;
        check_stored(settings, binary);
        Record record = make_record(job, solution);
        record.update({{"cache", to_string(binary.cache_status)},
                       {"compile_ms", binary.compile_ms},
                       {"file", binary.file},
                       {"registers", usage.registers},
                       {"spills", usage.spills},
                       {"lds_bytes", usage.lds_bytes},
                       {"occupancy", usage.occupancy}});
        if (!settings.output_directory.empty()) {
          const auto stem =
              settings.output_directory / fmt::format("{}_{:.8}", solution.instance.kernel_name(), binary.key);
          record["code_object"] = stem.string() + ".co";
          write_file(stem.string() + ".co", *binary.code);
          write_file(stem.string() + ".cpp", solution.instance.source());
          if (settings.writes_assembly) {
            record["assembly"] = stem.string() + ".s";
            write_file(stem.string() + ".s", compiler.generate_assembly(solution.instance));
          }
        }
        report.print_record(record);
      }
    };
  });
}

void run_explain_command(const Settings& settings, Report& report) {
  CompilerCache compilers(settings, settings.options);
  for_each_job(settings, read_jobs(settings, report), report, [&](const Job& job) -> Continuation {
    return [&, solutions = find_solutions_to_explain(settings, compilers.get_compiler(job.request), job.request)] {
      for (const Solution& solution : solutions) {
        const Instance& instance = solution.instance;
        Record record = make_record(job, solution);
        record.update({{"target", instance.target().name()},
                       {"origin", to_string(solution.origin)},
                       {"predicted_us", solution.predicted_us},
                       {"workspace_bytes", solution.workspace_bytes()},
                       {"kernel", instance.kernel_name()},
                       {"config", to_string(instance.traits().config)},
                       {"arithmetic", instance.describe_arithmetic()},
                       {"why", solution.note}});
        if (settings.prints_source) record["source"] = instance.source();
        report.print_record(record);
      }
    };
  });
}

}  // namespace kiln::cli
