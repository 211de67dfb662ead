#include <set>

#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/specialised/stream_k.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/planner/candidates.hpp"
#include "tests/support.hpp"

namespace kiln::test {

TEST_CASE("at most 16 kernels cover every M, and find_range_solutions returns all of them") {
  const Compiler compiler(Target::parse(GENERATE("mi300x", "h100")));
  auto problem =
      std::get<GemmProblem>(parse_problem(GENERATE("gemm m=1 n=7168 k=2048", "gemm m=1 n=768 k=2048 experts=24",
                                                   "gemm m=1 n=576 k=7168 a=fp8 a_scale=1x128 b_scale=128x128")));
  std::set<std::string> prepared;
  for (const Solution& solution : compiler.find_range_solutions(problem, 65536))
    prepared.insert(solution.instance.string());
  CHECK(prepared.size() <= 16);
  for (; problem.m <= 65536; problem.m += 1 + problem.m / 7)
    CHECK(prepared.contains(compiler.find_solution(problem).instance.string()));
}

TEST_CASE("under batch_invariant, one mainloop covers every M") {
  const Compiler compiler(Target::parse("h100"));
  auto problem = std::get<GemmProblem>(parse_problem(
      fmt::format("gemm m=1 n=24 batch_invariant=1 {}", GENERATE("k=72", "k=3420", "k=4096 b_order=col a=fp8"))));
  std::set<Loop> loops;
  for (problem.m = 1; problem.m <= 1 << 20; problem.m *= 8) {
    for (const Solution& solution : compiler.list_candidates(problem))
      loops.insert(solution.instance.traits().config.loop);
  }
  CHECK(loops.size() == 1);
}

TEST_CASE("operands that TMA cannot load are staged where that is profitable, in a bounded workspace") {
  const Compiler compiler(Target::parse("h100"));
  const auto get_mainloop = [&](const char* problem_string) {
    const Solution solution = compiler.find_solution(parse_problem(problem_string));
    CHECK(solution.workspace_bytes() <= kMaxWorkspaceBytes);
    return solution.instance.traits().config.loop;
  };
  CHECK(get_mainloop("gemm m=4096 n=1280 k=3420") == Loop::specialised);
  CHECK(get_mainloop("gemm m=2000000 n=1280 k=3420") == Loop::specialised);
  CHECK(get_mainloop("conv n=1 c=256 k=128 size=1024x1024 filter=3 pad=1 layout=nchw") == Loop::specialised);
  CHECK(get_mainloop("gemm m=1 n=1280 k=3420") != Loop::specialised);
  CHECK(get_mainloop("gemm m=4096 n=128000 k=3420") != Loop::specialised);
  CHECK(get_mainloop("conv n=1 c=512 k=128 size=8x512x512 filter=3 pad=1 layout=nchw") != Loop::specialised);
}

TEST_CASE("an M that would leave a large tile's tail wave nearly empty gets another tile") {
  const Compiler compiler(Target::parse("h100"));
  const Problem problem = parse_problem(GENERATE("gemm m=5714 n=1536 k=5120", "gemm m=263 n=9728 k=896"));
  CHECK(compiler.find_solution(problem).predicted_us < 1.1 * compiler.list_candidates(problem).front().predicted_us);
}

TEST_CASE("the staged mainloop splits a tail wave that would be nearly empty") {
  const Compiler compiler(Target::parse("mi300x"));
  const Config pinned_config = parse_config("tile=256x256x64");
  const auto get_stream_k = [&](const char* problem_string) {
    return compiler.list_candidates(parse_problem(problem_string), pinned_config)
        .front()
        .instance.traits()
        .config.stream_k;
  };
  CHECK(get_stream_k("gemm m=5120 n=4096 k=16384") == StreamK::on);
  CHECK(get_stream_k("gemm m=4864 n=4096 k=16384") == StreamK::off);
}

TEST_CASE("a stream-K tail wave fits the GPU and the workspace, and leaves each tile's owner a K range") {
  const Compiler compiler(Target::parse("h100"));
  const Request request = parse_request(fmt::format(
      "gemm m=1000 n=1000 {} occupancy=1 stream_k=on",
      GENERATE("k=4104 tile=128x96x32 cluster=2x1x1", "k=8208 a=fp8 a_scale=1x128 tile=192x64x64 cluster=1x1x1")));
  const Solution solution = compiler.find_solution(request.problem, request.config);
  const KernelTraits& traits = solution.instance.traits();
  const Index max_active_clusters = 132 / get_volume(traits.config.cluster);
  std::set<u32> split_counts;
  for (Index work_tile_count = 1; work_tile_count <= 3 * max_active_clusters; ++work_tile_count) {
    const StreamKParams wave = plan_persistent_stream_k(traits, work_tile_count, max_active_clusters);
    CAPTURE(work_tile_count);
    REQUIRE(wave.first_work_tile + wave.tile_count == work_tile_count);
    split_counts.insert(wave.splits_per_tile);
    if (wave.tile_count == 0) continue;
    CHECK(wave.first_work_tile % max_active_clusters == 0);
    CHECK((wave.contributor_count > 0 && wave.contributor_count + wave.tile_count <= max_active_clusters));
    CHECK((wave.split_k_extent > 0 && wave.split_k_extent % get_split_k_alignment(traits) == 0));
    CHECK(Index{wave.splits_per_tile} * wave.split_k_extent < traits.gemm.k);
    CHECK(wave.tile_count * wave.splits_per_tile * get_volume(traits.config.cluster) <= kMaxPartialTiles);
  }
  CHECK(split_counts == std::set<u32>{0, 1, 2, 3, 4});
}

TEST_CASE("the pruned search finds the same minimum as the exhaustive search") {
  const Target target = Target::parse(GENERATE("mi300x", "h100"));
  const auto* problem_string = GENERATE("gemm m=100 n=4096 k=7168", "gemm m=384 n=1280 k=8192 b=int4 b_scale=1x128",
                                        "gemm m=1536 n=2112 k=7168 a=fp8 a_scale=1x128 b_scale=128x128");
  const GemmDesc gemm = lower_problem(canonicalize_problem(parse_problem(problem_string), target.arch));
  const auto get_min_time_us = [&](SearchMode mode) {
    return std::ranges::min(list_candidates(CostModel(target), gemm, {}, mode), {}, &Candidate::time_us).time_us;
  };
  CHECK(get_min_time_us(SearchMode::pruned) == get_min_time_us(SearchMode::exhaustive));
}

TEST_CASE("planning compiles nothing, and keeps pinned fields") {
  const Compiler compiler(Target::parse(GENERATE("mi300x", "h100", "gfx1100")));
  const Problem problem = parse_problem("gemm m=300 n=1024 k=4096");
  CHECK(compiler.find_solution(problem).origin == Origin::model);
  const Solution pinned = compiler.find_solution(problem, parse_config("tile=128x128x64 split_k=3"));
  CHECK(pinned.origin == Origin::pinned);
  CHECK(pinned.instance.traits().config.tile == GemmShape{128, 128, 64});
  CHECK(pinned.instance.traits().config.split_k == 3);
  CHECK(compiler.counters().compiles == 0);
}

TEST_CASE("decode shapes occupy at least 85% of an MI300X's compute units") {
  const Compiler compiler(Target::parse("mi300x"));
  const int m = GENERATE(1, 16, 64);
  const auto* weights = GENERATE("n=1536 k=7168", "n=4608 k=7168", "n=7168 k=2304", "n=8192 k=8192");
  const Solution solution = compiler.find_solution(
      parse_problem(fmt::format("gemm m={} {} a=fp8 a_scale=1x128 b_scale=128x128", m, weights)));
  INFO(to_string(solution.problem) << ' ' << to_string(solution.instance.traits().config));
  const Config& config = solution.instance.traits().config;
  CHECK(get_kernel_family(config.loop).get_work_tile_count(lower_problem(solution.problem), config) >= 304 * 85 / 100);
}

TEST_CASE("an invalid problem is rejected with the cause") {
  const auto [problem_string, message] = GENERATE(table<const char*, const char*>({
      {"gemm n=8 k=8", "m is missing"},
      {"gemm m=8 n=8 k=2000000000", "k is 2000000000; it must be from 0 to"},
      {"gemm m=2000000000 n=2000000000 k=8", "out would have"},
      {"gemm m=8 n=8 k=8 a=e4m3fnuz b=e4m3", "a is e4m3fnuz and b is e4m3"},
      {"gemm m=8 n=8 k=8 a=int8 b=bf16", "a is int8 and b is bf16"},
      {"gemm m=8 n=8 k=7 b=int4", "k is 7; with int4 it must be even"},
      {"gemm m=8 n=8 k=8 b_scale=1x48", "b_scale has groups of 48 along k"},
      {"gemm m=8 n=8 k=8 b_scale=256x128", "b_scale has groups of 256 rows"},
      {"gemm m=8 n=8 k=8 a_scale=row preshuffle=a_scale", "a_scale can be preshuffled only with groups along k"},
      {"gemm m=8 n=8 k=8 zero_points=1", "zero_points need int4 weights"},
      {"gemm m=8 n=8 k=8 a_align=3", "a is aligned to 3 bytes"},
      {"gemm m=8 n=8 k=64 batch_invariant=1 split_k=2", "batch_invariant fixes the order"},
      {"gemm m=8 n=8 k=8 stream_k=on split_k=1", "stream_k=on needs loop=staged with a split_k above 1"},
      {"gemm m=8 n=8 k=8 loop=specialised", "needs a Hopper GPU"},
      {"gemm m=8 n=8 k=8 loop=staged tile=256x256x256",
       "needs 262144 bytes of LDS; with occupancy=1 the maximum is 65536"},
      {"conv n=1 c=8 k=8 size=4x4 filter=5x5",
       "dilated filter height 5 (filter=5x5, dilation=1x1) exceeds padded input height 4"},
      {"conv n=1 c=8 k=8 groups=3 size=4x4 filter=1", "groups is 3"},
      {"conv n=2000000000 c=8 k=8 size=99x99 filter=1", "pixels in all"},
      {"conv n=1 c=8 k=8 filter=1", "size is missing"},
  }));
  const Request request = parse_request(problem_string);
  CHECK_THROWS_WITH(Compiler(Target::parse("mi300x")).find_solution(request.problem, request.config),
                    ContainsSubstring(message));
}

TEST_CASE("pinned waves that fit no tile are rejected with the constraint") {
  CHECK_THROWS_WITH(
      Compiler(Target::parse("h100"))
          .find_solution(parse_problem("gemm m=64 n=64 k=64"), parse_config("loop=specialised waves=2x2x1")),
      ContainsSubstring("waves=2x2x1 must be 4, 8 or 12 waves"));
}

TEST_CASE("GPUs of one processor are predicted by their own DRAM bandwidth") {
  const auto predict_us = [](const char* target) {
    return Compiler(Target::parse(target)).find_solution(parse_problem("gemm m=1 n=16384 k=16384")).predicted_us;
  };
  CHECK(predict_us("h200") < 0.8 * predict_us("h100"));
  CHECK(predict_us("h200:portable") < 0.8 * predict_us("h100:portable"));
  CHECK(predict_us("mi325x") < 0.95 * predict_us("mi300x"));
}

TEST_CASE("a target is a GPU model, or an architecture that selects its default model") {
  CHECK(Target::parse("gfx942") == Target::parse("MI300X"));
  CHECK(Target::parse("gfx942:sramecc+:xnack-") == Target::parse("mi300x"));
  CHECK(Target::parse("gfx942:cu=80").name() == "mi308x");
  CHECK(Target::parse("gfx942:cu=38").name() == "gfx942:cu=38");
  CHECK(Target::parse("sim:h100").architecture() == "sm_90");
  CHECK(Target::parse("sim:h100:portable").name() == "sim:h100:portable");
  for (const Target& gpu_model : Target::list_models()) CHECK(Target::parse(gpu_model.name()) == gpu_model);
}

}  // namespace kiln::test
