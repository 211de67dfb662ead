// The two programs give a flag of one name the same meaning, so they share one table.
#include "runtime/importers/blas_bench_line.hpp"

#include <fmt/ranges.h>

#include <array>
#include <map>

#include "runtime/importers/blas_gemm.hpp"
#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

enum class BenchFlagUse { read, ignored, unsupported };

struct BenchFlagGroup {
  BenchFlagUse use;
  FlagValue value;
  std::string_view names;         // in lower case, and separated by spaces
  std::string_view feature = {};  // what Kiln lacks
};

// A flag's value is optional if only some versions, or one of the programs, take one.
constexpr auto kBenchFlagGroups = std::to_array<BenchFlagGroup>({
    {BenchFlagUse::read, FlagValue::required,
     "function m n k batch_count batch_mode transa transb lda ldb ldc ldd stride_a stride_b stride_c stride_d "
     "precision a_type b_type c_type d_type compute_type bias_type bias_source activation_type flags "
     "uniform_summation_order"},
    {BenchFlagUse::read, FlagValue::real, "alpha alphai beta betai activation_arg1"},
    {BenchFlagUse::read, FlagValue::optional, "scalea scaleb scalec scaled"},
    {BenchFlagUse::read, FlagValue::none, "bias_vector"},
    // Timing, verification, data and kernel selection.
    {BenchFlagUse::ignored, FlagValue::required,
     "i iters j cold_iters t test device parallel_devices initialization init rotating flush_batch_count "
     "flush_memory_size api api_method algo algo_method solution_index requested_solution splitk wgm workspace "
     "workspace_size use_hipblaslt skip_slow_solution_ratio sm_count_target streamk_tile_scheduling "
     "hybrid_assignment_policy cotenant-cus cotenant-max-occupancy adaptive_warmup_time adaptive_sample_time "
     "adaptive_measure_time adaptive_max_measure_time adaptive_min_iters adaptive_max_iters adaptive_noise_threshold "
     "adaptive_stability_threshold adaptive_stability_window adaptive_stability_interval function_filter name_filter"},
    {BenchFlagUse::ignored, FlagValue::optional, "v verify"},
    {BenchFlagUse::ignored, FlagValue::none,
     "h help version ulp adaptive flush use_gpu_timer print_kernel_info log_function_name log_datatype dump_matrix hmm "
     "fortran any_stride c_equal_d outofplace atomics_allowed atomics_not_allowed use_user_args"},
    // These select no kernel of Kiln's, or apply only with an unsupported flag or type. math_mode permits TF32, which
    // full fp32 satisfies.
    {BenchFlagUse::ignored, FlagValue::required,
     "scale_type bias_stride activation_arg2 math_mode lde stride_e aux_type int4_encoding"},
    {BenchFlagUse::unsupported, FlagValue::none, "scalealpha_vector device_scalar_alpha", "alpha in device memory"},
    {BenchFlagUse::unsupported, FlagValue::none, "gradient", "a gradient epilogue"},
    {BenchFlagUse::unsupported, FlagValue::none, "use_e", "the auxiliary matrix E"},
    {BenchFlagUse::unsupported, FlagValue::none, "amaxd amaxscalea amaxscaleb", "an amax reduction"},
    {BenchFlagUse::unsupported, FlagValue::none, "swizzlea swizzleb", "hipBLASLt's swizzled layout"},
    {BenchFlagUse::unsupported, FlagValue::none, "grouped_gemm", "several shapes in one row"},
    {BenchFlagUse::unsupported, FlagValue::required, "compute_input_typea compute_input_typeb",
     "a conversion of the operands"},
    {BenchFlagUse::unsupported, FlagValue::required, "yaml data", "problems from another file"},
});

template <class Value>
struct BenchChoice {
  std::string_view name;
  Value value;
};

constexpr auto kBenchFlagAliases = std::to_array<BenchChoice<std::string_view>>({
    {"f", "function"},
    {"r", "precision"},
    {"sizem", "m"},
    {"sizen", "n"},
    {"sizek", "k"},
    {"batch", "batch_count"},
    {"transposea", "transa"},
    {"transposeb", "transb"},
});

// Logs write f8_r and bf8_r for both OCP and fnuz, so the target decides.
constexpr auto kBenchTypes = std::to_array<BenchChoice<Type>>({
    {"f32_r", Type::fp32},
    {"s", Type::fp32},
    {"f16_r", Type::fp16},
    {"h", Type::fp16},
    {"bf16_r", Type::bf16},
    {"f8_r", Type::fp8},
    {"bf8_r", Type::bf8},
    {"f8_fnuz_r", Type::e4m3fnuz},
    {"bf8_fnuz_r", Type::e5m2fnuz},
    {"f4_r", Type::fp4},
    {"i8_r", Type::int8},
    {"i32_r", Type::int32},
});

constexpr auto kBenchScales = std::to_array<BenchChoice<std::string_view>>({
    {"0", ""},
    {"1", "tensor"},
    {"s", "tensor"},
    {"2", "row"},
    {"v", "row"},
    {"3", "1x32:e8m0"},
    {"4", "1x16:e8m0"},
    {"5", "1x32:e4m3"},
    {"6", "1x16:e4m3"},
});

// The conjugate transpose of a real matrix is its transpose.
constexpr auto kBenchTransposes = std::to_array<BenchChoice<bool>>({{"N", false}, {"T", true}, {"C", true}});

// The value is true if the type is less precise than Kiln's arithmetic.
constexpr auto kBenchComputeTypes = std::to_array<BenchChoice<bool>>({
    {"f32_r", false},
    {"s", false},
    {"i32_r", false},
    {"xf32_r", true},
    {"x", true},
    {"f32_f16_r", true},
    {"f32_bf16_r", true},
    {"f16_r", true},
    {"h", true},
});

enum class BenchBatching { none, strided, pointers };

constexpr auto kBenchBatchModes =
    std::to_array<BenchChoice<BenchBatching>>({{"0", BenchBatching::strided}, {"1", BenchBatching::pointers}});

constexpr auto kRocblasFunctions = std::to_array<BenchChoice<BenchBatching>>({
    {"gemm", BenchBatching::none},
    {"gemm_ex", BenchBatching::none},
    {"gemm_batched", BenchBatching::pointers},
    {"gemm_batched_ex", BenchBatching::pointers},
    {"gemm_strided_batched", BenchBatching::strided},
    {"gemm_strided_batched_ex", BenchBatching::strided},
});

std::string normalize_bench_flag(std::string_view flag) {
  const std::string name = to_lower_case(flag);
  const auto* alias = std::ranges::find(kBenchFlagAliases, name, &BenchChoice<std::string_view>::name);
  return alias == kBenchFlagAliases.end() ? name : std::string(alias->value);
}

// Null for an unknown flag. A log can have millions of flags, so the table is indexed once.
const BenchFlagGroup* find_bench_flag_group(std::string_view name) {
  static const auto groups = [] {
    std::map<std::string_view, const BenchFlagGroup*> result;
    for (const BenchFlagGroup& group : kBenchFlagGroups) {
      for (const std::string_view flag : split_tokens(group.names)) result[flag] = &group;
    }
    return result;
  }();
  const auto entry = groups.find(name);
  return entry == groups.end() ? nullptr : entry->second;
}

// The flags of one command, by normalized name.
class BenchFlags {
 public:
  explicit BenchFlags(const CommandText& source)
      : program_(source.program), arguments_(split_command(source, get_blas_bench_flag_value).arguments) {
    for (const CommandArgument& argument : arguments_) index_.emplace(normalize_bench_flag(argument.flag), argument);
  }

  void check_all_supported() const {
    for (const CommandArgument& argument : arguments_) {
      const BenchFlagGroup* group = find_bench_flag_group(normalize_bench_flag(argument.flag));
      if (group == nullptr) {
        throw_error(
            "{:?} is not a known GEMM flag of {}; expected sizes, strides, types, scales, a bias, an activation or "
            "timing options. Remove the flag if it does not change the problem",
            argument.spelling, get_program_name(program_));
      }
      if (group->use == BenchFlagUse::unsupported) {
        throw_error("{} requests {}, which is not supported; remove the flag to read a plain GEMM", argument.spelling,
                    group->feature);
      }
      if (group->value == FlagValue::none && !argument.value.empty())
        throw_error("{} has the value {:?}; expected no value", argument.spelling, argument.value);
    }
    // Processes that share a log interleave their lines, so the last value need not be this command's.
    for (const CommandArgument& argument : arguments_) {
      const std::string name = normalize_bench_flag(argument.flag);
      const std::string_view first_value = index_.at(name).value;
      if (find_bench_flag_group(name)->use == BenchFlagUse::read && argument.value != first_value)
        throw_error("{} is both {:?} and {:?}; keep one", argument.spelling, first_value, argument.value);
    }
  }

  [[nodiscard]] bool has_flag(const std::string& name) const { return index_.contains(name); }

  // In lower case.
  [[nodiscard]] std::string get_string(const std::string& name, std::string_view default_value) const {
    return to_lower_case(has_flag(name) ? index_.at(name).value : default_value);
  }

  [[nodiscard]] std::optional<Index> get_count(const std::string& name) const {
    if (!has_flag(name)) return std::nullopt;
    const Index value = parse_integer_argument(index_.at(name));
    if (value < 0) reject_value(name, "a non-negative integer");
    return value;
  }

  [[nodiscard]] double get_real(const std::string& name, double default_value) const {
    const auto value = has_flag(name) ? parse_number<double>(index_.at(name).value) : default_value;
    if (!value) reject_value(name, "a number, such as 1 or 0.0");
    return *value;
  }

  template <class Value, std::size_t Count>
  [[nodiscard]] Value get_choice(const std::string& name, const std::array<BenchChoice<Value>, Count>& choices,
                                 Value default_value) const {
    if (!has_flag(name)) return default_value;
    const std::string value = get_string(name, "");
    std::vector<std::string_view> names;
    for (const BenchChoice<Value>& choice : choices) {
      if (to_lower_case(choice.name) == value) return choice.value;
      names.push_back(choice.name);
    }
    reject_value(name, fmt::format("one of {}", fmt::join(names, ", ")));
  }

  // For a flag of which Kiln supports only the default.
  void check_value(const std::string& name, std::initializer_list<std::string_view> accepted_values) const {
    if (has_flag(name) && !std::ranges::contains(accepted_values, get_string(name, "")))
      reject_value(name, fmt::format("{}", fmt::join(accepted_values, " or ")));
  }

  [[noreturn]] void reject_value(const std::string& name, std::string_view expected) const {
    const CommandArgument& argument = index_.at(name);
    throw_error("{} is {}, which is not supported; expected {}", argument.spelling,
                argument.value.empty() ? "set" : fmt::format("{:?}", argument.value), expected);
  }

 private:
  CommandProgram program_;
  std::vector<CommandArgument> arguments_;
  std::map<std::string, CommandArgument> index_;  // the first argument of each name
};

BlasMatrix read_bench_matrix(const BenchFlags& flags, char name, const BlasMatrix& defaults) {
  const std::string scale_flag = fmt::format("scale{}", name);
  // The oldest hipblaslt-bench has only tensor scales, and no value for the flag.
  const bool is_scale_switch = flags.get_string(scale_flag, "0").empty();
  const auto batch_stride = flags.get_count(fmt::format("stride_{}", name));
  return {.type = flags.get_choice(fmt::format("{}_type", name), kBenchTypes, defaults.type),
          .is_transposed = flags.get_choice(fmt::format("trans{}", name), kBenchTransposes, false),
          .leading_dimension = flags.get_count(fmt::format("ld{}", name)).value_or(defaults.leading_dimension),
          .batch_stride = batch_stride ? batch_stride : defaults.batch_stride,
          .scale = is_scale_switch ? "tensor" : flags.get_choice(scale_flag, kBenchScales, std::string_view())};
}

void read_bench_matrices(const BenchFlags& flags, bool is_rocblas, BlasGemm& gemm) {
  for (const char* name : {"scalec", "scaled"}) flags.check_value(name, {"0"});
  const BlasMatrix defaults = {.type =
                                   flags.get_choice("precision", kBenchTypes, is_rocblas ? Type::fp32 : Type::fp16)};
  gemm.a = read_bench_matrix(flags, 'a', defaults);
  gemm.b = read_bench_matrix(flags, 'b', defaults);
  gemm.c = read_bench_matrix(flags, 'c', defaults);
  // rocblas-bench computes in place by default. Its functions without _ex have one type, and no D.
  gemm.d = read_bench_matrix(flags, 'd', is_rocblas ? gemm.c : defaults);
  if (is_rocblas && !flags.get_string("function", "").ends_with("_ex")) {
    gemm.b.type = gemm.c.type = gemm.a.type;
    gemm.d = gemm.c;
  }
}

void read_bench_batch(const BenchFlags& flags, BenchBatching batching, BlasGemm& gemm) {
  if (batching != BenchBatching::none) gemm.batch_count = flags.get_count("batch_count").value_or(1);
  if (batching != BenchBatching::pointers || gemm.batch_count <= 1) return;
  for (BlasMatrix* matrix : {&gemm.a, &gemm.b, &gemm.c, &gemm.d}) matrix->batch_stride.reset();
  gemm.notes.emplace_back("the arrays of pointers are read as a strided batch");
}

void read_bench_epilogue(const BenchFlags& flags, BlasGemm& gemm) {
  gemm.alpha = flags.get_real("alpha", 1);
  gemm.beta = flags.get_real("beta", 0);
  for (const char* name : {"alphai", "betai"}) {
    if (flags.get_real(name, 0) != 0) flags.reject_value(name, "0");
  }
  // Logs give a bias type even if there is no bias.
  if (flags.has_flag("bias_vector")) {
    flags.check_value("bias_source", {"d"});
    const bool has_output_type = flags.get_string("bias_type", "default") == "default";
    gemm.bias = has_output_type ? gemm.d.type : flags.get_choice("bias_type", kBenchTypes, Type::none);
  }
  gemm.activation = flags.get_string("activation_type", "none");
  // The bounds of clamp are arguments of a call, not part of its problem.
  if (gemm.activation != "none" && gemm.activation != "clamp" && flags.get_real("activation_arg1", 0) != 0)
    flags.reject_value("activation_arg1", "0, unless the activation is clamp");
}

void read_bench_arithmetic(const BenchFlags& flags, BlasGemm& gemm) {
  flags.check_value("uniform_summation_order", {"off", "0"});
  if (flags.get_choice("compute_type", kBenchComputeTypes, false))
    add_compute_type_note(gemm, flags.get_string("compute_type", ""));
  // The bits of rocblas_gemm_flags.
  constexpr Index kPackedInt8 = 0x1;
  constexpr Index kKernelSelection = 0x2 | 0x8;
  constexpr Index kAlternateFp16 = 0x4 | 0x10;
  const Index bits = flags.get_count("flags").value_or(0);
  if ((bits & ~(kKernelSelection | kAlternateFp16 | (gemm.a.type == Type::int8 ? 0 : kPackedInt8))) != 0)
    flags.reject_value("flags", "a sum of 2, 4, 8 and 16");
  if ((bits & kAlternateFp16) != 0 && gemm.a.type == Type::fp16) add_compute_type_note(gemm, "fp16_alt_impl");
}

BenchBatching read_bench_function(const BenchFlags& flags, bool is_rocblas) {
  if (is_rocblas) return flags.get_choice("function", kRocblasFunctions, BenchBatching::none);
  flags.check_value("function", {"matmul"});
  return flags.get_choice("batch_mode", kBenchBatchModes, BenchBatching::strided);
}

}  // namespace

FlagValue get_blas_bench_flag_value(std::string_view flag) {
  const BenchFlagGroup* group = find_bench_flag_group(normalize_bench_flag(flag));
  return group == nullptr ? FlagValue::optional : group->value;
}

void check_no_bench_sizes(std::string_view line) {
  const auto tokens = split_tokens(line);
  const auto has_size = [&](std::string_view flag) {
    const auto token = std::ranges::find(tokens, flag);
    return tokens.end() - token > 1 && parse_number<Index>(token[1]);
  };
  if (has_size("-m") && has_size("-k"))
    throw_error("the line has -m and -k, but does not name hipblaslt-bench or rocblas-bench; add the program's name");
}

Row parse_blas_bench_command(const CommandText& source) {
  const bool is_rocblas = source.program == CommandProgram::rocblas_bench;
  const BenchFlags flags(source);
  // Another function has other flags, and is the more useful cause to report.
  const BenchBatching batching = read_bench_function(flags, is_rocblas);
  flags.check_all_supported();
  if (!flags.has_flag("m") && !flags.has_flag("n") && !flags.has_flag("k"))  // prose or a build command, usually
    return {.note = fmt::format("skipped a {} command with no -m, -n or -k", get_program_name(source.program))};
  if (is_rocblas && !flags.has_flag("function"))
    throw_error("rocblas-bench has no -f; expected a GEMM function, such as -f gemm_ex");
  constexpr Index kDefaultSize = 128;
  BlasGemm gemm = {.m = flags.get_count("m").value_or(kDefaultSize),
                   .n = flags.get_count("n").value_or(kDefaultSize),
                   .k = flags.get_count("k").value_or(kDefaultSize)};
  for (const char* name : {"m", "n", "k"}) {
    if (!flags.has_flag(name)) gemm.notes.push_back(fmt::format("-{} has its default, {}", name, kDefaultSize));
  }
  read_bench_matrices(flags, is_rocblas, gemm);
  read_bench_batch(flags, batching, gemm);
  read_bench_epilogue(flags, gemm);
  read_bench_arithmetic(flags, gemm);
  return convert_blas_gemm(std::move(gemm));
}

}  // namespace kiln
