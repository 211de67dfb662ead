// Seeded random problems, each with a random valid config.
#include "runtime/ops/operators.hpp"
#include "runtime/planner/candidates.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

using ProblemGenerator = std::string (*)(RandomGenerator&);

int generate_extent(RandomGenerator& generator, int step, int max_value) {
  return step * generator.generate_integer(1, max_value / step);
}

std::string generate_epilogue(RandomGenerator& generator) {
  std::string problem_string = " out=" + generator.select({"fp16", "bf16", "bf16", "fp32"});
  if (generator.is_one_in(2)) problem_string += " bias=" + generator.select({"fp32", "bf16", "fp16"});
  if (generator.is_one_in(3))
    problem_string += " activation=" + generator.select({"relu", "gelu", "silu", "hardswish", "clamp"});
  if (generator.is_one_in(4)) problem_string += " residual=1";
  if (generator.is_one_in(4)) problem_string += fmt::format(" split_k={}", generator.select({2, 3, 5, 8, 11}));
  if (generator.is_one_in(10)) problem_string += " wide=1";
  return problem_string;
}

std::string generate_plain_gemm(RandomGenerator& generator) {
  const int step = generator.select({1, 8, 8, 64});
  std::string problem_string = fmt::format(
      "gemm m={} n={} k={} a={}", generate_extent(generator, generator.select({1, 8}), generator.select({24, 300})),
      generate_extent(generator, step, 330), generate_extent(generator, step, 400),
      generator.select({"fp16", "bf16", "bf16", "fp32"}));
  for (const char* operand_name : {"a", "b"}) {
    if (generator.is_one_in(3)) problem_string += fmt::format(" {}_order=col", operand_name);
    if (generator.is_one_in(8)) problem_string += fmt::format(" {}_align={}", operand_name, generator.select({4, 8}));
  }
  if (generator.is_one_in(6)) problem_string += " out_align=4";
  if (generator.is_one_in(5)) problem_string += " batch=3";
  return problem_string + generate_epilogue(generator);
}

std::string generate_scale(RandomGenerator& generator, const std::string& operand_name,
                           std::vector<std::string>& preshuffles) {
  if (generator.is_one_in(6)) return "";
  std::string group = generator.select({"tensor", "row"});
  if (!generator.is_one_in(3)) {
    group = fmt::format("{}x{}", operand_name == "a" ? 1 : generator.select({1, 1, 2, 8, 24, 32, 128, 128}),
                        generator.select({32, 64, 128, 128}));
    if (generator.is_one_in(2)) preshuffles.push_back(operand_name + "_scale");
  }
  return fmt::format(" {0}_scale={1}:{2} {0}_scale_order={3}", operand_name, group,
                     generator.select({"fp32", "fp32", "fp32", "bf16", "fp16", "e8m0", "fp8"}),
                     generator.select({"row", "col"}));
}

std::string generate_quantized_gemm(RandomGenerator& generator) {
  const std::string types =
      generator.select({"a=fp8",         "a=fp8",         "a=fp8",         "a=bf8",        "a=fp8 b=bf8",
                        "a=e4m3",        "a=e5m2fnuz",    "a=int8",        "a=int8",       "a=fp4",
                        "a=bf16",        "a=bf16 b=int4", "a=fp16 b=int4", "a=bf16 b=fp4", "a=fp16 b=fp4",
                        "a=bf16 b=e4m3", "a=fp16 b=int8", "a=fp8 b=int4",  "a=fp8 b=fp4",  "a=int4 b=fp8"});
  const int step = generator.select({2, 32, 32, 128});
  std::string problem_string = fmt::format(
      "gemm m={} n={} k={} {}", generator.generate_integer(1, generator.select({20, 200})),
      generate_extent(generator, generator.select({1, 8, 8}), 300), generate_extent(generator, step, 700), types);
  std::vector<std::string> preshuffles;
  if (generator.is_one_in(2)) preshuffles.emplace_back("b");
  problem_string += generate_scale(generator, "a", preshuffles);
  const std::string b_scale = generate_scale(generator, "b", preshuffles);
  problem_string += b_scale;
  if (!preshuffles.empty()) problem_string += fmt::format(" preshuffle={}", fmt::join(preshuffles, ","));
  if (types.ends_with("b=int4") && !b_scale.empty() && generator.is_one_in(2)) problem_string += " zero_points=1";
  if (types.ends_with('4') && generator.is_one_in(2)) problem_string += " b_nibbles=high";
  if (types.starts_with("a=int4") && generator.is_one_in(2)) problem_string += " a_nibbles=high";
  return problem_string + generate_epilogue(generator);
}

std::string generate_grouped_gemm(RandomGenerator& generator) {
  const std::string gemm =
      generator.is_one_in(4) ? generate_plain_gemm(generator) + " a_order=row" : generate_quantized_gemm(generator);
  return gemm + fmt::format(" batch={} grouping={}", generator.generate_integer(2, 5),
                            generator.select({"strided", "list", "contiguous", "masked"}));
}

std::string generate_conv(RandomGenerator& generator) {
  const int rank = generator.select({1, 2, 2, 2, 2, 3});
  std::array<std::vector<int>, 6> axes;
  auto& [size, filter, stride, dilation, pad, pad_end] = axes;
  const bool is_pointwise = generator.is_one_in(8);
  for (int axis = 0; axis < rank; ++axis) {
    filter.push_back(is_pointwise ? 1 : generator.select({1, 2, 3, 3, rank == 3 ? 3 : 5}));
    stride.push_back(is_pointwise ? 1 : generator.select({1, 1, 2, 3}));
    dilation.push_back(generator.select({1, 1, 1, 2}));
    pad.push_back(is_pointwise ? 0 : generator.generate_integer(0, 2));
    pad_end.push_back(is_pointwise || generator.is_one_in(2) ? pad.back() : generator.generate_integer(0, 2));
    size.push_back(dilation.back() * (filter.back() - 1) + generator.generate_integer(1, rank == 1   ? 150
                                                                                         : rank == 2 ? 18
                                                                                                     : 6));
  }
  const int groups = generator.select({1, 1, 1, 2, 3, 8, 24});
  const int group_in_channels =
      groups > 3 ? generator.select({1, 1, 2, 4, 8, 16}) : generator.select({3, 5, 8, 16, 24, 32, 64, 72});
  const int group_out_channels =
      groups > 3 ? group_in_channels * generator.select({1, 1, 2}) : generator.select({1, 7, 16, 40, 64, 136});
  std::string problem_string =
      fmt::format("conv n={} c={} k={} groups={} size={} filter={} stride={} dilation={} pad={} pad_end={} ",
                  generator.generate_integer(1, 3), group_in_channels * groups, group_out_channels * groups, groups,
                  fmt::join(size, "x"), fmt::join(filter, "x"), fmt::join(stride, "x"), fmt::join(dilation, "x"),
                  fmt::join(pad, "x"), fmt::join(pad_end, "x"));
  problem_string +=
      generator.select({"type=fp16", "type=fp16", "type=fp16", "type=bf16", "type=bf16", "type=fp32",
                        "type=int8 a_scale=tensor b_scale=row", "type=fp8 a_scale=tensor b_scale=tensor"});
  problem_string +=
      generator.select({"", "", "", "", " layout=nchw", " layout=nchw", " w_layout=nchw", " out_layout=nchw"});
  return problem_string + generate_epilogue(generator);
}

// The planner restricts some schedules to the problems that they suit, but each must be correct wherever it is valid.
std::string generate_pipeline(RandomGenerator& generator) {
  while (true) {
    const std::array<ProblemGenerator, 4> generators = {generate_plain_gemm, generate_quantized_gemm,
                                                        generate_grouped_gemm, generate_conv};
    std::string problem_string = generators.at(generator.generate_integer(0, 3))(generator);
    problem_string +=
        " pipeline=" + generator.select({"memory", "double_buffer", "interleaved", "ping_pong", "direct_to_lds",
                                         "direct_to_lds", "direct_to_lds", "register_b"});
    problem_string += " scheduler=" + generator.select({"compiler", "intrawave", "interwave"});
    for (const char* field : {"lds_buffers", "wave_groups", "stages"}) {
      if (generator.is_one_in(2)) problem_string += fmt::format(" {}={}", field, generator.select({1, 2, 2, 3}));
    }
    const Request request = parse_request(problem_string);
    const Target& target = runtime().target();
    if (find_candidates(CostModel(target), lower_problem(canonicalize_problem(request.problem, target.arch)),
                        request.config))
      return problem_string;
  }
}

void run_sweep(const Runtime& test_runtime, std::uint64_t salt, int case_count, ProblemGenerator generate_problem) {
  RandomGenerator generator(salt);
  std::vector<Solution> solutions;
  while (std::ssize(solutions) < RandomGenerator::scale_case_count(case_count))
    solutions.push_back(generator.select_config(test_runtime, generate_problem(generator)));
  verify_all(test_runtime, solutions);
}

}  // namespace

TEST_CASE("random GEMMs in fp16, bf16 and fp32", "[device][sweep]") {
  run_sweep(runtime(), 1, 24, generate_plain_gemm);
}
TEST_CASE("random quantised GEMMs", "[device][sweep]") { run_sweep(runtime(), 2, 40, generate_quantized_gemm); }
TEST_CASE("random batches, lists and experts", "[device][sweep]") {
  run_sweep(runtime(), 3, 24, generate_grouped_gemm);
}
TEST_CASE("random convolutions", "[device][sweep]") { run_sweep(runtime(), 4, 32, generate_conv); }
TEST_CASE("random pipelines", "[device][sweep]") { run_sweep(runtime(), 5, 16, generate_pipeline); }

TEST_CASE("sim runs the instances of every other architecture", "[sim]") {
  const auto* target = GENERATE("sim:gfx90a", "sim:gfx950", "sim:gfx1100", "sim:gfx1201", "sim:sm_80", "sim:sm_89");
  const Runtime test_runtime({.device = target});
  const std::uint64_t salt = 10 * static_cast<std::uint64_t>(test_runtime.target().arch) + 10;
  run_sweep(test_runtime, salt, 3, generate_plain_gemm);
  run_sweep(test_runtime, salt + 1, 6, generate_quantized_gemm);
  run_sweep(test_runtime, salt + 2, 3, generate_conv);
}

}  // namespace kiln::test
