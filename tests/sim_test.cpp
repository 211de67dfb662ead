// sim and the profiler's checks, on which the other tests rely, detect injected faults.
#include "runtime/device/sim_device.hpp"
#include "runtime/jit/toolchain.hpp"
#include "runtime/kernels/kernel.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

const SimDevice& get_sim_device(const Runtime& on) { return dynamic_cast<const SimDevice&>(*on.device()); }

void replace_first(std::string& source, std::string_view original, std::string_view replacement) {
  INFO(original);
  REQUIRE(source.contains(original));
  source.replace(source.find(original), original.size(), replacement);
}

Plan make_plan_from_source(const Runtime& on, const Solution& solution, const std::string& source) {
  const CodeObject code_object = {std::make_shared<const std::string>(
      Toolchain(on.target(), on.compiler().options()).compile(source, get_codegen_options(solution.instance)).code)};
  return {solution, std::make_shared<const Kernel>(on.device(), solution.instance, code_object), CacheStatus::compiled};
}

VerificationResult check_mutant(const std::string& problem, std::string_view original, std::string_view replacement) {
  const Runtime on({.device = "sim:gfx942"});
  const Solution solution = find_solution(on, problem);
  std::string source = solution.instance.source();
  replace_first(source, original, replacement);
  return Profiler(on, solution.problem).verify(make_plan_from_source(on, solution, source));
}

// A kernel's misuse of a primitive, as a statement at the start of that primitive which skips it or changes an operand.
struct PrimitiveMisuse {
  std::string_view primitive;  // the text that its definition starts with
  std::string_view statement;
  std::string_view expected_message;
};

// One compile serves all misuses: the kernel reads which one is active from this process.
void check_misuses_are_detected(const std::string& problem, std::initializer_list<PrimitiveMisuse> misuses) {
  require_hopper_features();
  const Runtime on({.device = "sim:sm_90:cu=6"});
  const Solution solution = find_solution(on, problem);
  const void* active_misuse = nullptr;
  std::string source = solution.instance.source();
  for (const PrimitiveMisuse& misuse : misuses) {
    const std::size_t definition = source.find(misuse.primitive);
    REQUIRE(definition != std::string::npos);
    source.insert(source.find('{', definition) + 1,
                  fmt::format("if (*(void**){} == (void*){}) {{ {} }}", fmt::ptr(&active_misuse), fmt::ptr(&misuse),
                              misuse.statement));
  }
  const Plan plan = make_plan_from_source(on, solution, source);
  const Profiler profiler(on, solution.problem);
  // Each launch has another schedule, and a race shows only under some.
  const auto find_failure = [&]() -> std::string {
    try {
      for (int launch = 0; launch < 16; ++launch) {
        if (!profiler.verify(plan).passed) return "wrong result";
      }
      return "";
    } catch (const DeviceError& error) {
      return error.what();
    }
  };
  CHECK(find_failure().empty());
  for (const PrimitiveMisuse& misuse : misuses) {
    INFO(misuse.primitive << ' ' << misuse.statement);
    active_misuse = &misuse;
    CHECK_THAT(find_failure(), ContainsSubstring(std::string(misuse.expected_message)));
  }
}

}  // namespace

TEST_CASE("faults injected into the staged mainloop are detected", "[sim]") {
  const std::string problem = "gemm m=40 n=64 k=200 tile=64x64x64 waves=2x2x1 loop=staged pipeline=basic split_k=1";
  CHECK(check_mutant(problem, "namespace kiln {", "namespace  kiln {").passed);
  CHECK_FALSE(check_mutant(problem, "if constexpr (kConfig.lds_buffers == 1) barrier();", "").passed);
  CHECK_FALSE(check_mutant(problem, "k < k_end_ - k_base;", "k < k_end_ - k_base - 8;").passed);
  CHECK_FALSE(check_mutant(problem, "local < row_end - row", "local < row_end - row - 1").passed);
  CHECK_THROWS_WITH(check_mutant(problem, "local < row_end - row", "local <= row_end - row"),
                    ContainsSubstring("outside its tensors"));
}

TEST_CASE("faults injected into the overlapped pipelines are detected", "[sim]") {
  const std::string problem = "gemm m=64 n=64 k=512 tile=64x64x64 waves=2x2x1 split_k=1 wave_groups=2 pipeline=";
  CHECK_FALSE(check_mutant(problem + "ping_pong lds_buffers=1",
                           "if constexpr (kConfig.wave_groups == 2) execution_barrier();", "")
                  .passed);
  CHECK_FALSE(check_mutant(problem + "direct_to_lds", "complete_lds_loads(in_flight_count)",
                           "complete_lds_loads(in_flight_count + 1)")
                  .passed);
}

TEST_CASE("misuse of wgmma, TMA, mbarriers, clusters and stream-K flags is detected", "[sim]") {
  check_misuses_are_detected(
      "gemm m=256 n=256 k=1544 loop=specialised tile=64x128x64 waves=4x1x1 cluster=2x1x1 stages=3 occupancy=1 "
      "stream_k=on",
      {{"void wgmma_wait_group(", "if (pending_count == 1) return;", "wrong result"},  // releases a stage too early
       {"void wgmma_wait_group(", "if (pending_count == 0) return;", "exited with a wgmma in flight"},
       {"void wgmma(", "b.low += get_thread_index() % 2;", "descriptors or scale-d differ in lane 1"},
       {"void wgmma(", "b.low |= 0x3000;", "bytes of LDS"},
       {"void wait(", "if (get_thread_index() < 128) return;", "overflowed the mbarrier"},
       {"void wait(", "if (get_thread_index() >= 128) return;", "overflowed the mbarrier"},
       {"void init(int", "return;", "uninitialised mbarrier"},
       {"void arrive_and_expect_tx(", "bytes += 16;", "deadlock: threads 0 to 127 of workgroup 0 wait on the mbarrier"},
       {"void sync_cta(", "if (get_wave_index() == 1) return;", "wait on barrier 0"},
       {"void sync_cta(", "if (get_thread_index() == 1) return;", "diverged from lane 0"},
       {"inline void sync_cluster(", "return;", "uninitialised mbarrier"},
       {"void arrive_remote(", "rank += 2;", "of a cluster of 2"},
       {"void tma_load(", "smem_offset += 16;", "expected a multiple of 128"},
       {"void tma_load(", "const_cast<Index&>(sim::get_sim_tensor_map(map).size[0]) = 2048;",
        "read outside its tensors"},
       {"void tma_store_wait_group(", "if (pending_count > 0) return;", "wrong result"},  // overwrites the source
       {"void tma_store_wait_group(", "if (pending_count == 0) return;", "exited before a TMA store"},
       {"void release_flag(", "return;", "wait on the flag"},
       {"void acquire_flag(", "return;", "wrong result"}});
}

TEST_CASE("misuse of cp.async and distributed shared memory is detected", "[sim]") {
  check_misuses_are_detected(
      "gemm m=64 n=64 k=1024 a=fp8 a_scale=1x128 b_scale=128x128 loop=specialised tile=64x64x128 waves=4x1x1 "
      "cluster=1x1x2",
      {{"void arrive_on_cp_async(", "return arrive();", "exited with a copy into shared memory in flight"},
       {"void cp_async_word(", "source += Index{1} << 40;", "read outside its tensors"},
       {"void wgmma_wait_group(", "return;", "exited with a wgmma in flight"},
       {"void wait_cluster_scope(", "return;", "exited"},
       {"void store_async_remote(", "smem_offset += 1 << 18;", "bytes of LDS"}});
}

TEST_CASE("sim rejects the tensor maps that the CUDA driver rejects", "[sim]") {
  SimDevice device(Target::parse("sim:h100"));
  alignas(16) const std::array<char, 16> data = {};
  const auto encode = [&](bool is_im2col, const std::function<void(TensorMapDesc&)>& modify) {
    TensorMapDesc tensor = {data.data(), 2, 4, {64, 8, 8, 2}, {128, 1024, 8192}, {64, 8, 1, 1}, 128};
    tensor.image = is_im2col;
    modify(tensor);
    TensorMap map;
    device.encode_tensor_map(tensor, map);
  };
  for (const bool is_im2col : {false, true}) {
    CHECK_NOTHROW(encode(is_im2col, [](auto& /*tensor*/) {}));
    CHECK_THROWS_WITH(encode(is_im2col, [&](auto& tensor) { tensor.data = &data[8]; }),
                      ContainsSubstring("globalAddress"));
    CHECK_THROWS_WITH(encode(is_im2col, [](auto& tensor) { tensor.size[1] = 0; }),
                      ContainsSubstring("globalDim[1] is 0"));
    CHECK_THROWS_WITH(encode(is_im2col, [](auto& tensor) { tensor.stride_bytes[0] = 136; }),
                      ContainsSubstring("globalStrides[0] is 136; expected a multiple of 16"));
    CHECK_THROWS_WITH(encode(is_im2col, [](auto& tensor) { tensor.step[1] = 9; }),
                      ContainsSubstring("elementStrides[1] is 9"));
    CHECK_THROWS_WITH(encode(is_im2col, [](auto& tensor) { tensor.box[0] = 72; }),
                      ContainsSubstring("in bytes is 144"));
  }
  CHECK_THROWS_WITH(encode(false, [](auto& tensor) { tensor.box[1] = 257; }), ContainsSubstring("boxDim[1] is 257"));
  CHECK_NOTHROW(encode(true, [](auto& tensor) { tensor.box[1] = 1024; }));
  CHECK_THROWS_WITH(encode(true, [](auto& tensor) { tensor.box[1] = 1025; }), ContainsSubstring("pixelsPerColumn"));
  CHECK_THROWS_WITH(encode(true, [](auto& tensor) { tensor.rank = 2; }), ContainsSubstring("tensorRank is 2"));
  CHECK_THROWS_WITH(encode(true, [](auto& tensor) { tensor.lower_corner[1] = -129; }),
                    ContainsSubstring("pixelBoxLowerCorner[1] is -129"));
  CHECK_THROWS_WITH(encode(true, [](auto& tensor) { tensor.upper_corner[0] = -8; }),
                    ContainsSubstring("pixelBoxUpperCorner[0] is -8; expected -7 to 127"));
}

TEST_CASE("sim:sm_90 runs the specialised family unless it is portable", "[sim]") {
  require_hopper_features();
  const auto get_loop = [](const Options& options) {
    return find_solution(Runtime(options), "gemm m=4096 n=4096 k=4096").instance.traits().config.loop;
  };
  CHECK(get_loop({.device = "sim:sm_90"}) == Loop::specialised);
  CHECK(get_loop({.device = "sim:h100:portable"}) == Loop::staged);
  CHECK(get_loop({.device = "sim:h100", .portable = true}) == Loop::staged);
}

TEST_CASE("the large tiles of gfx942 and gfx950 have no LDS bank conflicts", "[sim]") {
  const Runtime on({.device = GENERATE("sim:gfx942", "sim:gfx950")});
  const auto* mode = GENERATE("", "a=fp8 preshuffle=b", "a=fp8 a_scale=1x128 b_scale=128x128");
  const Config config = find_solution(on, fmt::format("gemm m=16384 n=8192 k=8192 {}", mode)).instance.traits().config;
  verify_all(on, {on.compiler().find_solution(parse_problem(fmt::format("gemm m=256 n=256 k=256 {}", mode)), config)});
  CHECK(get_sim_device(on).get_bank_conflict_cycles() == 0);
}

TEST_CASE("the staged mainloop has no LDS bank conflicts", "[sim]") {
  const auto* device = GENERATE("sim:gfx942", "sim:gfx950", "sim:sm_89");
  const auto* mode = GENERATE("tile=128x128x32", "tile=128x128x64", "a=fp8 tile=128x128x128");
  const Runtime on({.device = device});
  INFO(device << ' ' << mode);
  verify_all(on, {find_solution(on, fmt::format("gemm m=128 n=128 k=256 loop=staged waves=2x2x1 split_k=1 {}", mode))});
  CHECK(get_sim_device(on).get_bank_conflict_cycles() == 0);
}

TEST_CASE("sim counts bank conflicts", "[sim]") {
  const Runtime on({.device = "sim:gfx942"});
  verify_all(on, {find_solution(on, "conv n=1 c=64 k=16 size=9x33 filter=3x3 stride=2 loop=direct")});
  CHECK(get_sim_device(on).get_bank_conflict_cycles() > 0);
}

TEST_CASE("a launch has the config's split_k", "[sim]") {
  const auto* problem = GENERATE("gemm m=16 n=32 k=512 loop=staged tile=16x32x64",
                                 "gemm m=16 n=32 k=512 a=fp8 b_scale=1x128 preshuffle=b,b_scale loop=streaming "
                                 "tile=16x32x128 waves=1x1x1 stages=2",
                                 "conv n=1 c=64 k=32 size=6x6 filter=3x3 loop=staged tile=16x32x64");
  const Runtime on({.device = "sim:gfx942"});
  const Plan plan = on.plan(find_solution(on, std::string(problem) + " split_k=5"));
  CHECK(Profiler(on, plan.problem()).verify(plan).passed);
  CHECK(get_sim_device(on).get_workgroup_count() == 5 + 5);  // the one tile's K splits, and as many for the reduction
}

}  // namespace kiln::test
