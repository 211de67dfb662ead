// Planning, compiling and caching for a target. None of it needs a GPU.
#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kiln/problem.hpp"
#include "kiln/target.hpp"

namespace kiln {

[[gnu::used, gnu::retain]] static const char* const kAbiCheck = &KILN_ABI_SYMBOL;

// The settings of a Compiler or a Runtime. An empty, zero or false field takes its value from the environment variable
// named beside it. See [Serving](serving.md).
struct Options {
  std::filesystem::path cache_dir = {};                   // KILN_CACHE_DIR, else the XDG cache
  std::string device = {};                                // KILN_DEVICE: hip:0, cuda:0 or sim:gfx942
  std::vector<std::filesystem::path> prebuilt_dirs = {};  // KILN_PREBUILT_DIR: read-only caches
  std::vector<std::filesystem::path> tuned_tables = {};   // KILN_TUNED: new entries go to the first
  std::filesystem::path record_file = {};                 // KILN_RECORD: gets a line for each distinct problem
  std::filesystem::path clang = {};                       // KILN_CLANG: compiles for AMD instead of hipRTC
  bool no_compile = false;                                // KILN_NO_COMPILE: a cache miss is a CompileError
  bool portable = false;                                  // KILN_PORTABLE: no Hopper-only features
  std::uint64_t cache_limit_mb = 0;                       // KILN_CACHE_LIMIT_MB, else 2048
  std::chrono::milliseconds compile_timeout = std::chrono::minutes(2);  // of one kernel
  // Is called for each compile, skipped entry and warning. Without it, warnings go to standard error.
  std::function<void(const std::string&)> log = {};
  // Nothing is evicted from the cache, and hits in other prebuilt caches are copied into it.
  bool builds_prebuilt_cache = false;
};

// Where a config came from: the cost model, a tuned table, or the cost model under pinned fields.
enum class Origin { model, tuned, pinned };

// Where a code object came from.
enum class CacheStatus { compiled, disk, memory };

// A call's problem with its config, so that a plan for it keeps the fields that the call pins.
struct Description : Problem {
  Config config = {};
};

// What identifies a kernel: a target, a config, and the static fields of a problem.
class KILN_API Instance {
 public:
  // `problem` is canonical, as that of a Solution is, and `config` has every field set.
  Instance(Target target, const Problem& problem, const Config& config);

  // The GPU that the kernel is for.
  [[nodiscard]] const Target& target() const { return target_; }

  // With its dynamic sizes at their defaults.
  [[nodiscard]] const Problem& problem() const { return problem_; }

  // The architecture, the descriptor and the config, as the kernel has them.
  [[nodiscard]] const KernelTraits& traits() const { return traits_; }

  // The versioned instance string, with every field named. With the dynamic sizes added, parse_request accepts it.
  [[nodiscard]] std::string string() const;

  // The whole translation unit.
  [[nodiscard]] std::string source() const;

  // The symbol of the main entry point.
  [[nodiscard]] std::string kernel_name() const;

  // A sentence on the MMA instruction, and on any operand that is upconverted for it.
  [[nodiscard]] std::string describe_arithmetic() const;

 private:
  Target target_;
  Problem problem_;
  KernelTraits traits_;
};

// The planner's result for a problem.
struct KILN_API Solution {
  Problem problem;  // canonical: with every default filled in
  Instance instance;
  Origin origin = Origin::model;
  double predicted_us = 0;
  std::string note = {};  // which pinned fields were kept, which tuned entry matched, or why none did

  // The workspace that a call of this problem needs.
  [[nodiscard]] std::size_t workspace_bytes() const;
};

// What a compiled kernel uses.
struct ResourceUsage {
  int registers = 0;  // of a thread
  int spills = 0;     // registers or, in scratch memory, words
  int lds_bytes = 0;  // of a workgroup
  int occupancy = 0;  // workgroups that fit a compute unit
};

// A compiled instance.
struct CodeObject {
  std::shared_ptr<const std::string> code;  // an ELF file
  ResourceUsage resources = {};
  std::string key = {};             // in the cache
  std::filesystem::path file = {};  // the cache entry; empty if none could be written
  CacheStatus cache_status = CacheStatus::compiled;
  double compile_ms = 0;
};

// A solution with its code object.
struct CompiledSolution {
  Solution solution;
  CodeObject code_object;
};

// The totals of one Compiler.
struct Counters {
  std::uint64_t memory_hits = 0;
  std::uint64_t disk_hits = 0;
  std::uint64_t compiles = 0;
  double compile_ms = 0;
};

// Plans and compiles for one target. It is safe to use from many threads, and in the child of a fork. Copies share
// their state. Each `pinned_config` restricts the search to configs that have its non-default fields.
class KILN_API Compiler {
 public:
  // Opens no device, and starts no compiler yet.
  explicit Compiler(Target target, Options options = {});

  // With Options::portable applied.
  [[nodiscard]] const Target& target() const;

  // With the environment's values filled in.
  [[nodiscard]] const Options& options() const;

  // The cache hits and compiles so far.
  [[nodiscard]] Counters counters() const;

  // A tuned entry, else the cost model's best. Nothing is compiled or timed.
  [[nodiscard]] Solution find_solution(const Problem& problem, const Config& pinned_config = {}) const;
  [[nodiscard]] Solution find_solution(const std::same_as<Description> auto& call) const {
    return find_solution(call, call.config);
  }

  // The same, ignoring tuned tables.
  [[nodiscard]] Solution find_untuned_solution(const Problem& problem, const Config& pinned_config = {}) const;

  // Every config that the planner considers, by ascending predicted time.
  [[nodiscard]] std::vector<Solution> list_candidates(const Problem& problem, const Config& pinned_config = {}) const;

  // One solution for each kernel that is chosen for some M from the problem's m to max_m.
  [[nodiscard]] std::vector<Solution> find_range_solutions(const Problem& problem, Index max_m,
                                                           const Config& pinned_config = {}) const;

  // What to build so that calls find their kernels: the problem's solution or, with max_m >= 0, those of its range.
  // It adds the solutions for dense tensors that fit a second description, as where a size is 1.
  [[nodiscard]] std::vector<Solution> find_call_solutions(const Problem& problem, Index max_m,
                                                          const Config& pinned_config = {}) const;

  // From memory, from a cache on disk, or by compiling. Several solutions are compiled in parallel.
  CodeObject build(const Instance& instance) const;
  std::vector<CodeObject> build(const std::vector<Solution>& solutions) const;

  // What a call runs. If the cost model's solution for an AMD GPU spills, one with lower register pressure replaces it.
  CompiledSolution build_with_spill_fallback(const Solution& solution) const;
  std::vector<CompiledSolution> build_with_spill_fallback(const std::vector<Solution>& solutions) const;

  // Compiles again, and lists the instructions. For NVIDIA they are PTX.
  [[nodiscard]] std::string generate_assembly(const Instance& instance) const;

  // Creates the first tuned table if it is missing, and throws if store_tuned could not write it.
  void check_tuned_table() const;

  // Appends a tuner's winner to the first tuned table, and uses it from now on.
  void store_tuned(const Solution& winner, double time_us, double default_us) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

// The options with the environment's values filled in.
KILN_API Options apply_environment(Options options);

// Whether cache_dir or KILN_CACHE_DIR is set.
KILN_API bool has_explicit_cache_directory(const Options& options);

// The enumerator's name.
KILN_API std::string_view to_string(Origin origin);
KILN_API std::string_view to_string(CacheStatus status);

}  // namespace kiln
