// The schedules of the staged mainloop, and the MMA instructions that only gfx950 has.
#include "common/tiling.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

constexpr auto kPortableSchedules =
    std::to_array({"pipeline=basic", "pipeline=memory stages=3", "pipeline=double_buffer stages=1",
                   "pipeline=double_buffer stages=3", "pipeline=interleaved lds_buffers=1",
                   "pipeline=interleaved lds_buffers=2 stages=3", "pipeline=register_b stages=1"});
constexpr auto kAmdSchedules = std::to_array(
    {"pipeline=memory scheduler=interwave stages=2", "pipeline=ping_pong lds_buffers=1 stages=1",
     "pipeline=ping_pong lds_buffers=2 stages=2", "pipeline=register_b wave_groups=2 lds_buffers=1 stages=2"});
constexpr auto kCdnaSchedules = std::to_array(
    {"pipeline=direct_to_lds wave_groups=2 lds_buffers=2", "pipeline=direct_to_lds wave_groups=1 lds_buffers=3"});

void check_schedules(const Runtime& test_runtime, std::span<const char* const> schedules,
                     const std::string& problem_string) {
  std::vector<Solution> solutions;
  for (const char* schedule : schedules)
    solutions.push_back(
        find_solution(test_runtime, fmt::format("{} loop=staged waves=2x2x1 split_k=1 {}", problem_string, schedule)));
  verify_all(test_runtime, solutions);
}

void check_microscaling(const Runtime& test_runtime) {
  std::vector<Solution> solutions;
  for (const char* loop : {"staged", "streaming"}) {
    for (const char* mode :
         {"k=416 a=fp4 a_scale=1x32:e8m0 b_scale=1x32:e8m0 a_nibbles=high",
          "k=512 a=fp4 a_scale=1x32:e8m0 b_scale=1x64:e8m0 preshuffle=b,a_scale,b_scale split_k=2",
          "k=384 a=fp4 a_scale=1x128 b_scale=128x128", "k=336 a=e4m3 b=e5m2 a_scale=1x32:e8m0 b_scale=24x32:e8m0",
          "k=384 a=e4m3 a_scale=row b_scale=128x128:e8m0 preshuffle=b_scale"}) {
      solutions.push_back(find_solution(test_runtime, fmt::format("gemm m=70 n=150 loop={} {}", loop, mode)));
      if (test_runtime.target().arch == Arch::gfx950)
        CHECK_THAT(solutions.back().instance.describe_arithmetic(), ContainsSubstring("scaled MFMA"));
    }
  }
  verify_all(test_runtime, solutions);
}

}  // namespace

TEST_CASE("the staged mainloop's stream-K, with and without full waves and a tail wave", "[device]") {
  const int compute_unit_count = runtime().target().compute_units;
  std::vector<std::string> problems;
  for (const int tile_count : {3, compute_unit_count - 1, compute_unit_count + 2}) {
    const int m = 16 * tile_count - 5;
    for (const std::string& problem :
         {fmt::format("gemm m={} n=13 k=200 tile=16x16x32 split_k=2 bias=fp32 residual=1", m),
          fmt::format("gemm m={} n=16 k=400 a=int8 a_scale=1x128 b_scale=128x128 tile=16x16x128 split_k=3", m),
          fmt::format("conv n=1 c=24 k=16 size={} filter=3 pad=1 layout=nchw tile=16x16x32 split_k=4", m)})
      problems.push_back(problem + " loop=staged waves=1x1x1 pipeline=basic stream_k=on");
  }
  verify_all(problems);
}

TEST_CASE("the staged mainloop visits each row of a strided filter once", "[device]") {
  std::vector<std::string> problems;
  for (const char* problem_string :
       {"c=32 size=13x9 filter=5x1 stride=2 split_k=2", "c=16 size=17x9 filter=7x4 stride=3x1 split_k=3",
        "c=64 groups=2 size=4x9x5 filter=2x3x3 stride=2 split_k=1",
        "c=32 size=13x9 filter=3x3 stride=2 w_layout=nchw split_k=1"})
    problems.push_back(fmt::format("conv n=3 k=24 pad=1 loop=staged tile=32x16x32 {}", problem_string));
  verify_all(problems);
}

TEST_CASE("every pipeline of the staged mainloop", "[device]") {
  const Arch arch = runtime().target().arch;
  const std::string problem_string =
      GENERATE("gemm m=70 n=80 k=520 tile=64x64x64", "conv n=2 c=24 k=40 size=7x9 filter=3x3 pad=1 tile=64x32x32",
               "conv n=2 c=32 k=40 size=11x9 filter=3x2 stride=2 pad=1 tile=64x32x32",
               "gemm m=130 n=80 k=640 a=int8 a_scale=1x128 b_scale=128x128 preshuffle=b tile=64x32x128");
  check_schedules(runtime(), kPortableSchedules, problem_string);
  if (!is_nvidia(arch)) check_schedules(runtime(), kAmdSchedules, problem_string);
  if (is_cdna(arch)) check_schedules(runtime(), kCdnaSchedules, problem_string);
}

TEST_CASE("microscaled fp4 and fp8", "[device]") { check_microscaling(runtime()); }

TEST_CASE("gfx950's scaled instructions and wide direct loads", "[sim]") {
  const Runtime test_runtime({.device = "sim:gfx950"});
  check_microscaling(test_runtime);
  check_schedules(test_runtime, kCdnaSchedules,
                  "gemm m=70 n=80 k=1120 a=fp4 b_scale=1x32:e8m0 preshuffle=b tile=64x64x256");
}

TEST_CASE("an inconsistent pipeline config is rejected with the violated constraint") {
  const auto [problem_string, message] = GENERATE(table<const char*, const char*>({
      {"pipeline=basic stages=2", "pipeline=basic has stages=2; pipeline=basic takes 1"},
      {"pipeline=double_buffer lds_buffers=1", "lds_buffers=1 must be 2 for pipeline=double_buffer"},
      {"pipeline=ping_pong scheduler=intrawave", "wave_groups=2 needs scheduler=interwave"},
      {"pipeline=interleaved wave_groups=2", "wave_groups=2 must be 1 for pipeline=interleaved"},
      {"pipeline=interleaved lds_buffers=1 tile=16x64x64", "a multiple of 32 rows"},
      {"pipeline=direct_to_lds b=int4", "a=bf16 b=int4 are multiplied as bf16 and bf16"},
      {"pipeline=direct_to_lds a_align=2", "aligned to 4 bytes"},
  }));
  const Request request = parse_request(fmt::format("gemm m=256 n=256 k=256 loop=staged {}", problem_string));
  CHECK_THROWS_WITH(Compiler(Target::parse("mi300x")).find_solution(request.problem, request.config),
                    ContainsSubstring(message));
}

}  // namespace kiln::test
