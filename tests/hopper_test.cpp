// The specialised family, on a Hopper GPU or else on sim.
#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/specialised/stream_k.hpp"
#include "runtime/ops/operators.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

bool has_hopper_gpu() { return runtime().target().arch == Arch::sm90 && !runtime().target().simulated; }

void require_hopper_gpu() {
  if (!has_hopper_gpu()) SKIP("needs a Hopper GPU");
}

// With few SMs, small problems reach the persistent loop and stream-K.
const Runtime& get_sim_runtime() {
  require_hopper_features();
  static const Runtime kRuntime({.device = "sim:sm_90:cu=6"});
  return kRuntime;
}

const Runtime& get_hopper_runtime() { return has_hopper_gpu() ? runtime() : get_sim_runtime(); }

// A GPU checks all problems. sim checks a random one, or as many as KILN_TEST_SCALE says.
void check_on_hopper(std::vector<std::string> problems) {
  RandomGenerator generator(problems.size());
  while (!has_hopper_gpu() && std::ssize(problems) > RandomGenerator::scale_case_count(1))
    problems.erase(problems.begin() + generator.generate_integer(0, static_cast<int>(problems.size()) - 1));
  std::vector<Solution> solutions;
  solutions.reserve(problems.size());
  for (const std::string& problem : problems) solutions.push_back(find_solution(get_hopper_runtime(), problem));
  verify_all(get_hopper_runtime(), solutions);
}

// Small problems that together take each path of the family, and each form of Hopper's primitives.
std::vector<Solution> find_path_solutions(const Runtime& on) {
  std::vector<Solution> solutions;
  for (const char* problem : {
           // Multicast of both operands, tail tensor maps, TMA stores; then swap_ab with a transposing stmatrix.
           "gemm m=300 n=200 k=200 bias=fp32 residual=1 tile=128x64x64 waves=8x1x1 cluster=2x2x1 stages=2",
           "gemm m=150 n=200 k=200 a=fp16 preshuffle=b tile=48x64x32 waves=1x4x1 cluster=1x2x1",
           // M-major and N-major operands.
           "gemm m=192 n=136 k=200 batch=2 a_order=col b_order=col out=fp32 tile=128x128x64 waves=4x1x1 cluster=1x1x1",
           // Split-K through distributed shared memory, and through the workspace.
           "gemm m=100 n=72 k=896 a=int8 a_scale=row b_scale=row tile=64x48x128 waves=4x1x1 cluster=2x1x3",
           "gemm m=100 n=75 k=416 a=bf8 b=fp8 tile=64x40x32 waves=4x1x1 cluster=1x1x1 split_k=3",
           // Stream-K after a whole wave, and with several splits of a tile.
           "gemm m=500 n=64 k=1544 tile=64x64x64 waves=4x1x1 cluster=1x1x1 occupancy=1 stream_k=on",
           "gemm m=100 n=64 k=4112 a=fp8 a_scale=1x128 b_scale=8x128 tile=64x64x128 cluster=2x1x1 stream_k=on",
           // Scales through registers, with three consumer warpgroups.
           "gemm m=210 n=72 k=416 a=fp8 a_scale=1x32:e8m0 b_scale=1x32:e8m0 tile=192x32x128 waves=12x1x1 split_k=1",
           // A from registers, as 16-bit values and as fp8; then the mma.sync consumer.
           "gemm m=70 n=200 k=416 b=fp4 b_scale=1x32:e8m0 tile=48x128x128 waves=1x4x1 split_k=1",
           "gemm m=70 n=200 k=416 a=fp8 b=int4 a_scale=row b_scale=1x128:bf16 tile=32x128x128 waves=1x8x1 split_k=1",
           "gemm m=21 n=200 k=544 b=int4 b_scale=1x32:bf16 zero_points=1 tile=16x64x128 waves=1x4x1 cluster=1x2x1",
           // im2col of ranks 3, 4 and 5, with several taps, strides and a dimension for the groups.
           "conv n=2 c=64 k=40 size=200 filter=4 stride=2 pad=1 taps=2 tile=64x40x32 waves=4x1x1 split_k=1",
           "conv n=3 c=72 k=48 size=9x20 filter=3 pad=1 taps=3 tile=64x48x64 waves=4x1x1 cluster=2x1x1",
           "conv n=3 c=48 k=64 groups=2 size=9x9 filter=3 pad=1 dilation=2x1 taps=1 tile=64x16x32 cluster=1x2x1",
           // NCHW in place, and staged in the workspace.
           "conv n=3 c=72 k=72 size=10x20 filter=1 layout=nchw tile=128x48x64 waves=4x1x1 split_k=1",
           "conv n=2 c=24 k=40 size=3x5x8 filter=2x3x3 pad=1 stride=1x2x1 layout=nchw tile=64x64x32 waves=1x4x1",
           // Staged matrices, a list with uploaded tensor maps, and experts with idle warpgroups.
           "gemm m=150 n=203 k=333 a=fp8 b=int8 a_scale=row b_scale=row tile=64x64x64 waves=1x4x1 split_k=1",
           "gemm grouping=list batch=35 m=70 n=48 k=96 tile=64x48x64 waves=4x1x1 cluster=1x1x1 split_k=1",
           "gemm m=400 n=72 k=200 experts=3 tile=128x32x64 waves=8x1x1 cluster=1x2x1",
       })
    solutions.push_back(find_solution(on, fmt::format("{} loop=specialised", problem)));
  return solutions;
}

}  // namespace

TEST_CASE("sim runs each path of the specialised family", "[sim]") {
  const std::vector<Solution> solutions = find_path_solutions(get_sim_runtime());
  for (const Solution& solution : solutions) {
    const KernelTraits& traits = solution.instance.traits();
    if (!uses_persistent_stream_k(traits.config)) continue;
    const Index work_tile_count =
        get_kernel_family(Loop::specialised).get_work_tile_count(lower_problem(solution.problem), traits.config);
    CHECK(plan_persistent_stream_k(traits, work_tile_count,
                                   GpuModel(get_sim_runtime().target()).get_max_active_clusters(traits.config))
              .contributor_count > 0);
  }
  verify_all(get_sim_runtime(), solutions);
}

TEST_CASE("a Hopper GPU and sim compute identical bytes from the same specialised instance", "[device]") {
  require_hopper_gpu();
  const std::vector<Solution> solutions = find_path_solutions(get_sim_runtime());
  get_sim_runtime().compiler().build(solutions);
  for (const Solution& solution : solutions) {
    INFO(to_string(solution.problem) << ' ' << to_string(solution.instance.traits().config));
    const auto compute_checksum = [&](const Runtime& on) {
      const Plan plan = on.plan(on.compiler().find_solution(solution.problem, solution.instance.traits().config));
      REQUIRE(plan.solution().instance.string() == solution.instance.string());
      const VerificationResult result = Profiler(on, solution.problem, {.uses_integers = true}).verify(plan);
      INFO(on.device_name() << ": " << result.failure_message);
      CHECK(result.passed);
      return result.checksum;
    };
    CHECK(compute_checksum(runtime()) == compute_checksum(get_sim_runtime()));
  }
}

// ptxas has dropped a whole wgmma-group from such tiles.
TEST_CASE("the specialised mainloop matches the reference with a single k-tile", "[device]") {
  std::vector<std::string> problems;
  for (const char* tile : {"256x16x128", "256x96x128"}) {
    for (const char* mode : {"a=fp8", "a=fp8 b_scale=128x64", "a=int8 b_scale=128x32"}) {
      for (const int k : {128, 256})
        problems.push_back(fmt::format("gemm m=300 n=200 k={} {} tile={} waves=8x1x1", k, mode, tile));
    }
  }
  for (const char* options : {"k=256 tile=8x128x256", "k=96 tile=48x128x256", "k=512 tile=48x128x256 split_k=2"}) {
    problems.push_back(fmt::format("gemm m=40 n=256 b=fp4 a_scale=1x128 waves=1x4x1 loop=specialised {}", options));
  }
  check_on_hopper(problems);
}

TEST_CASE("the specialised mainloop matches the reference with and without swap_ab, for NHWC and NCHW outputs",
          "[device]") {
  std::vector<std::string> problems;
  for (const char* problem : {"gemm m=300 n=200 k=128 a=int8 a_scale=row b_scale=row", "gemm m=300 n=203 k=64",
                              "gemm m=500 n=200 k=64 experts=3", "conv n=3 c=24 k=72 size=10x20 filter=1 layout=nchw",
                              "conv n=3 c=72 k=72 size=5x8 filter=1 layout=nchw out_layout=nhwc",
                              "conv n=3 c=64 k=72 size=10x20 filter=1 layout=nchw residual=1",
                              "conv n=3 c=64 k=72 size=10x20 filter=3 pad=1 layout=nchw",
                              "conv n=5 c=64 k=72 size=7x7 filter=3 pad=1 layout=nchw",
                              "conv n=2 c=128 k=80 groups=2 size=8x9 filter=1 layout=nchw"}) {
    const int k = std::string_view(problem).find("int8") == std::string_view::npos ? 64 : 128;
    for (const auto& [tile, options] : {std::pair("128x48", "waves=4x1x1 cluster=2x1x1"),
                                        {"128x128", "waves=1x8x1 cluster=1x2x1"},
                                        {"192x64", "waves=1x4x1 cluster=1x1x1"}})
      problems.push_back(fmt::format("{} bias=fp32 loop=specialised tile={}x{} {}", problem, tile, k, options));
  }
  check_on_hopper(problems);
}

TEST_CASE("clusters match the reference for any split_k and any M remainder", "[device]") {
  std::vector<std::string> problems;
  for (const int split : {2, 3, 5, 8}) {
    for (const char* options : {"tile=64x48x128 waves=4x1x1", "tile=128x64x128 waves=8x1x1 residual=1",
                                "tile=16x192x128 waves=1x12x1", "tile=48x128x128 waves=1x4x1"})
      problems.push_back(
          fmt::format("gemm m=150 n=200 k=896 a=int8 a_scale=row b_scale=row bias=fp32 loop=specialised split_k={} {}",
                      split, options));
  }
  for (const char* cluster : {"2x1x2", "1x2x3", "2x2x2", "2x1x4", "4x2x1", "2x4x1", "1x4x2"})
    problems.push_back(fmt::format("gemm m=300 n=200 k=1024 a=fp8 a_scale=1x128 b_scale=128x128 cluster={}", cluster));
  for (const int m : {9, 64, 100, 129, 200, 300}) {
    for (const char* options :
         {"cluster=2x2x1", "cluster=1x1x1", "cluster=1x1x1 start=late", "cluster=1x2x1 experts=3"})
      problems.push_back(
          fmt::format("gemm m={} n=72 k=128 loop=specialised tile=128x32x64 waves=8x1x1 {}", m, options));
  }
  check_on_hopper(problems);
}

TEST_CASE("the last TMA box of B may be partial or empty", "[device]") {
  std::vector<std::string> problems;
  for (const int n : {8, 48, 100, 136, 160}) {
    for (const char* config : {"tile=64x64x64 waves=4x1x1 cluster=2x2x1", "tile=32x128x64 waves=1x4x1 cluster=4x1x1"}) {
      for (const char* options : {"", "preshuffle=b", "experts=3"})
        problems.push_back(fmt::format("gemm m=150 n={} k=640 {} loop=specialised {}", n, options, config));
      problems.push_back(fmt::format("conv n=2 c=72 k={} size=9x9 filter=3 loop=specialised {}", n, config));
    }
  }
  check_on_hopper(problems);
}

TEST_CASE("stream-K splits a tail wave of any size", "[device]") {
  std::vector<std::string> problems;
  // From several splits per tile to several splits per contributor, with and without whole waves before the tail.
  const int n_divisor = has_hopper_gpu() ? 1 : 20;  // sim has that many times fewer SMs
  for (const int m : {60, 390, 700, 1090, 1700, 2900}) {
    for (const auto& [n, options] :
         {std::pair(500, "k=4104 tile=64x64x64 waves=4x1x1 cluster=1x1x1 bias=fp32 residual=1"),
          {1000, "k=4104 tile=128x96x32 waves=8x1x1 cluster=2x1x1 out=fp32"},
          {1000, "k=8208 a=fp8 a_scale=1x128 b_scale=128x128 tile=192x64x64 waves=12x1x1 cluster=1x2x1"},
          {500, "k=8208 batch=2 a=int8 a_scale=row b_scale=row tile=96x128x128 waves=1x8x1 cluster=2x2x1"},
          {100, "k=4128 b=int4 b_scale=1x32:bf16 zero_points=1 tile=16x64x128 waves=1x4x1 cluster=1x1x1"}})
      problems.push_back(fmt::format("gemm m={} n={} {} occupancy=1 stream_k=on", m, n / n_divisor, options));
  }
  for (const int images : {1, 5, 11}) {
    for (const char* options :
         {"c=456 filter=3 pad=1 taps=1", "c=1000 filter=3 pad=1 taps=3", "c=4104 filter=1 layout=nchw"})
      problems.push_back(
          fmt::format("conv n={} k={} size=20x24 {} tile=128x64x64 stream_k=on", images, 200 / n_divisor, options));
  }
  check_on_hopper(problems);
}

TEST_CASE("a plan that stages its image in the workspace also accepts an aligned image", "[device]") {
  const std::string problem = "conv n=8 c=64 k=64 size=10x20 filter=1 layout=nchw";
  const Runtime& on = get_hopper_runtime();
  const Plan plan = on.plan(find_solution(on, problem + " a_align=8 loop=specialised tile=128x64x64"));
  const VerificationResult result = Profiler(on, parse_problem(problem)).verify(plan);
  INFO(result.failure_message);
  CHECK(result.passed);
}

TEST_CASE("several filter taps share one im2col load", "[device]") {
  std::vector<std::string> problems;
  for (const char* problem :
       {"n=3 c=64 k=72 size=10x70 filter=3 pad=1 taps=3", "n=5 c=48 k=64 size=9x7 filter=5 pad=2 taps=5 residual=1",
        "n=2 c=72 k=4 size=3x5x20 filter=2x3x4 pad=1 dilation=1x2x3 stride=1x2x1 taps=2",
        "n=3 c=64 k=72 size=8x16 filter=3 pad=1 layout=nchw taps=3", "n=40 c=16 k=24 size=3x3 filter=3 taps=3 out=fp32",
        "n=2 c=128 k=80 groups=2 size=300 filter=12 pad=3 pad_end=20 taps=4",
        "n=3 c=48 k=72 size=11x70 filter=3 pad=1 stride=2 taps=3",
        "n=2 c=64 k=40 size=9x41 filter=2x7 pad=3 stride=3 taps=7",
        "n=2 c=32 k=40 size=6x50 filter=2x6 stride=1x4 dilation=1x6 pad=2 taps=3 layout=nchw",
        "n=2 c=64 k=40 size=200 filter=4 stride=2 taps=2",
        "n=2 c=128 k=48 size=12x18 filter=3 pad=1 type=int8 a_scale=tensor b_scale=row taps=3"}) {
    for (const char* config : {"tile=128x48x64 waves=4x1x1 cluster=2x1x1", "tile=160x64x32 waves=1x4x1 cluster=1x1x1",
                               "tile=128x32x32 waves=8x1x1 split_k=2"})
      problems.push_back(fmt::format("conv {} bias=fp32 loop=specialised {}", problem, config));
  }
  check_on_hopper(problems);
}

TEST_CASE("a group's channels may end inside a k-tile", "[device]") {
  std::vector<std::string> problems;
  for (const char* problem :
       {"n=3 c=168 k=168 groups=3 size=10x13 filter=3 pad=1 taps=3",
        "n=1 c=48 k=40 groups=2 size=9x9 filter=5 stride=2",
        "n=20 c=144 k=48 groups=2 size=4x3 filter=3 pad=1 dilation=2x1 layout=nchw residual=1",
        "n=3 c=32 k=64 groups=4 size=150 filter=40 pad=20 taps=4",
        "n=2 c=80 k=48 groups=2 size=7x7 filter=1 layout=nchw",
        "n=2 c=96 k=48 groups=2 size=12x18 filter=3 pad=1 type=int8 a_scale=tensor b_scale=row"}) {
    for (const char* config : {"tile=128x48x64 waves=4x1x1 cluster=2x1x1", "tile=96x64x32 waves=1x4x1 split_k=2"})
      problems.push_back(fmt::format("conv {} bias=fp32 loop=specialised {}", problem, config));
  }
  check_on_hopper(problems);
}

TEST_CASE("a strided convolution matches the reference with its filter rows reordered", "[device]") {
  std::vector<std::string> problems;
  for (const char* options : {"size=20x9 filter=3 stride=2", "size=20x9 filter=7x3 stride=3x1 taps=3 split_k=2",
                              "size=20x9 filter=4x2 stride=2", "size=4x20x5 filter=2x5x2 stride=2 dilation=1x2x1"})
    problems.push_back(fmt::format("conv n=3 c=72 k=40 pad=1 {} loop=specialised", options));
  check_on_hopper(problems);
}

TEST_CASE("scales of any layout are loaded by cp.async or through registers", "[device]") {
  std::vector<std::string> problems;
  for (const char* scales :
       {"a_scale=1x128 b_scale=128x128", "a_scale=1x128 b_scale=1x128 a_scale_order=col experts=3",
        "a_scale=1x128 b_scale=24x128 preshuffle=a_scale,b_scale", "a_scale=1x64 b_scale=8x128", "b_scale=1x128",
        "a_scale=1x128:bf16 b_scale=128x128", "a_scale=1x32:e8m0 b_scale=1x32:e8m0 preshuffle=b_scale"}) {
    for (const char* config : {"tile=192x64x128 waves=12x1x1 cluster=2x1x1", "tile=128x48x64 waves=8x1x1 split_k=3",
                               "tile=16x128x32 waves=1x4x1", "tile=256x128x128 waves=8x1x1"})
      problems.push_back(fmt::format("gemm m=210 n=200 k=1184 a=fp8 {} loop=specialised {}", scales, config));
  }
  check_on_hopper(problems);
}

TEST_CASE("4-bit weights match the reference with the mma.sync and wgmma consumers", "[device]") {
  std::vector<std::string> problems;
  for (const char* mode : {"b=fp4 b_scale=1x32:e8m0 preshuffle=b,b_scale", "b=fp4 b_scale=8x64:e8m0 b_nibbles=high",
                           "a=fp16 b=fp4 b_scale=1x32:e8m0", "b=fp4 b_scale=1x32:e8m0 b_nibbles=high",
                           "b=int4 b_scale=1x64 a_scale=1x32:bf16 preshuffle=a_scale,b_scale",
                           "b=int4 b_scale=1x32:bf16 zero_points=1 preshuffle=b_scale"}) {
    for (const char* config :
         {"tile=8x128x256 waves=1x8x1 split_k=2", "tile=16x64x128 waves=1x4x1 cluster=1x2x1",
          "tile=16x256x64 waves=1x8x1", "tile=8x192x256 waves=1x12x1", "tile=48x64x64 waves=1x4x1"})
      problems.push_back(fmt::format("gemm m=21 n=200 k=1056 {} loop=specialised {}", mode, config));
  }
  check_on_hopper(problems);
}

TEST_CASE("weights are upconverted to a 16-bit type or to fp8", "[device]") {
  std::vector<std::string> problems;
  for (const char* mode :
       {"b=int8 b_scale=row", "a=fp16 b=int8 b_scale=row preshuffle=b", "b=fp8 b_scale=row bias=fp32", "a=fp16 b=bf8",
        "b=int4 b_scale=row zero_points=1", "b=fp4 b_scale=1x32:e8m0 experts=3"}) {
    for (const char* config : {"tile=256x128x64 waves=1x8x1", "tile=48x128x128 waves=1x4x1 split_k=3"})
      problems.push_back(fmt::format("gemm m=300 n=200 k=1056 {} loop=specialised {}", mode, config));
  }
  for (const char* mode :
       {"a=fp8 b=int4 a_scale=row b_scale=1x128:bf16 preshuffle=b,b_scale", "a=bf8 b=int4 b_nibbles=high",
        "a=fp8 b=fp4 a_scale=1x32:e8m0 b_scale=1x32:e8m0", "a=fp8 b=fp4 a_scale=1x128 experts=3"}) {
    for (const char* config :
         {"tile=96x128x128 waves=1x8x1", "tile=8x128x256 waves=1x4x1 split_k=2", "tile=16x192x64 waves=1x12x1"})
      problems.push_back(fmt::format("gemm m=110 n=200 k=1056 {} loop=specialised {}", mode, config));
  }
  check_on_hopper(problems);
}

TEST_CASE("activation types that wgmma lacks are upconverted in the workspace", "[device]") {
  std::vector<std::string> problems;
  for (const char* mode :
       {"k=1056 a=fp4 a_scale=1x32:e8m0 b_scale=1x32:e8m0 batch=2",
        "k=1056 a=fp4 a_scale=8x64:e8m0 b_scale=1x128:e8m0 a_nibbles=high preshuffle=b,a_scale,b_scale",
        "k=1010 a=fp4 a_scale=1x32:e8m0 b_scale=1x32:e8m0 a_scale_order=col preshuffle=b",
        "k=1056 a=fp4 a_scale=1x32:bf16 b_scale=1x32:e8m0", "k=1056 a=fp4 a_scale=row b_scale=row b_nibbles=high",
        "k=1001 a=fp8 b=int8 a_scale=row b_scale=row", "k=1056 a=bf8 b=int4 a_scale=1x128 b_scale=1x64 zero_points=1",
        "k=1050 a=int4 b=fp8 a_scale=row b_scale=row a_nibbles=high", "k=1056 a=int4 b=bf8 a_scale=1x32 b_order=col",
        "k=1056 a=e4m3fnuz b=e5m2fnuz a_scale=1x128 b_scale=128x128"}) {
    for (const char* config : {"", "tile=96x128x128 waves=1x8x1", "tile=8x64x64 waves=1x4x1 split_k=2"})
      problems.push_back(fmt::format("gemm m=150 n=208 {} loop=specialised {}", mode, config));
  }
  check_on_hopper(problems);
}

TEST_CASE("each problem of a list has its own tensor maps", "[device]") {
  std::vector<std::string> problems;
  for (const char* mode :
       {"batch=32 out=fp32", "batch=33", "batch=300 preshuffle=b", "batch=50 bias=fp32 residual=1",
        "batch=5 b_order=col", "batch=7 a=int8 a_scale=row b_scale=row", "batch=9 a=fp8 a_scale=1x128 b_scale=128x128",
        "batch=9 a=fp8 a_scale=1x32:e8m0 b_scale=1x32:e8m0", "batch=6 b=int4 b_scale=1x32:bf16 preshuffle=b,b_scale"}) {
    for (const char* config : {"", "split_k=2", "split_k=9", "cluster=1x2x1"}) {
      for (const int m : {12, has_hopper_gpu() ? 330 : 70})
        problems.push_back(fmt::format("gemm grouping=list m={} n=272 k=416 {} loop=specialised {}", m, mode, config));
    }
  }
  check_on_hopper(problems);
}

TEST_CASE("operands that TMA cannot read are staged in the workspace", "[device]") {
  std::vector<std::string> problems;
  for (const char* problem :
       {"gemm m=150 n=203 k=333", "gemm m=150 n=200 k=700 batch=3 b=int8 b_scale=row",
        "gemm m=150 n=200 k=256 a_align=4", "gemm m=8 n=256 k=512 a_order=col tile=16x128x64",
        "gemm m=150 n=203 k=256 a_order=col b_order=col batch=2", "gemm m=150 n=200 k=256 a_order=col b_order=col",
        "gemm m=160 n=208 k=384 a=fp8 a_order=col b_order=col a_scale=1x128 b_scale=128x128",
        "gemm m=160 n=200 k=256 a_order=col b=int4 b_scale=1x128", "gemm m=99 n=200 k=301 a=int8 preshuffle=b",
        "conv n=3 c=58 k=116 size=9x9 filter=1", "conv n=3 c=18 k=36 size=9x9 filter=3 pad=1"}) {
    for (const char* config : {"", "cluster=2x1x2"})
      problems.push_back(fmt::format("{} loop=specialised {}", problem, config));
  }
  check_on_hopper(problems);
}

TEST_CASE("a large image is prefetched, unless it is misaligned", "[device]") {
  require_hopper_gpu();
  verify_all({"conv n=47 c=61 k=61 groups=61 size=55x57 filter=3 pad=1",
              "conv n=61 c=3 k=16 size=221x223 filter=3 stride=2",
              "conv n=47 c=64 k=64 groups=64 size=55x57 filter=3 pad=1 a_align=2",
              "conv n=47 c=64 k=64 groups=16 size=55x57 filter=3 layout=nchw loop=direct"});
}

TEST_CASE("an operand that exceeds the workspace is staged in batch chunks and row chunks", "[device]") {
  require_hopper_gpu();
  for (const char* problem :
       {"gemm m=70001 n=72 k=2047 batch=2 a_scale=row", "gemm m=70001 n=300 k=2048 a_order=col cluster=2x1x1",
        "gemm m=9001 n=72 k=2047 batch=9 a_scale=row b_scale=row bias=fp32 residual=1",
        "gemm m=9 n=9001 k=2047 batch=9", "gemm m=9001 n=72 k=2048 batch=9 a=fp8 b=int4 b_scale=1x128 zero_points=1",
        "gemm m=70001 n=72 k=2048 a=fp4 a_scale=1x32:e8m0 b_scale=1x32:e8m0 preshuffle=a_scale",
        "conv n=2 c=128 k=16 size=1024x1024 filter=3 pad=1 layout=nchw taps=3 residual=1",
        "conv n=1 c=256 k=32 groups=2 size=1001x1003 filter=5 pad=4 stride=2 dilation=3x1 layout=nchw taps=1 band=3",
        "conv n=1 c=96 k=16 size=4x480x832 filter=3 pad=1 layout=nchw",
        "conv n=1 c=128 k=8 size=1000x1000 filter=1 pad=100 stride=1x8 layout=nchw",
        "conv n=1 c=63 k=24 size=4000001 filter=7 pad=3"}) {
    INFO(problem);
    CHECK(find_solution(runtime(), fmt::format("{} loop=specialised", problem)).workspace_bytes() == 240U << 20);
    verify_all({fmt::format("{} loop=specialised", problem)});
  }
}

}  // namespace kiln::test
