// Plans, the one-call API and their argument checks.
#include <sys/mman.h>

#include <cmath>
#include <future>

#include "runtime/device/device.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

// An [m, 64] matrix of ones times a [16, 64] matrix of twos. Each result is 128.
struct ConstantGemm {
  explicit ConstantGemm(Index m, const Runtime& test_runtime = runtime())
      : a(upload(test_runtime, std::vector<float>(m * 64, 1))),
        b(upload(test_runtime, std::vector<float>(std::size_t{16} * 64, 2))),
        out(upload(test_runtime, std::vector<float>(m * 16, -1))),
        call{.a = {a.data(), Type::fp32, {m, 64}},
             .b = {b.data(), Type::fp32, {16, 64}},
             .out = {out.data(), Type::fp32, {m, 16}}} {}

  [[nodiscard]] bool is_output_equal_to(float value) const {
    return download<float>(out) == std::vector(out.size() / sizeof(float), value);
  }

  Buffer a, b, out;
  GemmCall call;
};

}  // namespace

TEST_CASE("a plan supports other M, and reports its traits, instance string and source", "[device]") {
  const Plan plan = runtime().plan(describe(ConstantGemm(40).call), {.loop = Loop::staged, .split_k = 1});
  CHECK(plan.traits().config.loop == Loop::staged);
  CHECK(plan.traits().gemm.k == 64);
  CHECK_THAT(plan.source(), ContainsSubstring(plan.instance()) && ContainsSubstring("kiln_gemm_fp32_fp32_staged_"));
  for (const Index m : {1, 40, 133}) {
    const ConstantGemm gemm(m);
    plan.launch(gemm.call);
    CHECK(gemm.is_output_equal_to(128));
  }
}

TEST_CASE("a plan rejects another problem, and launches nothing", "[device]") {
  ConstantGemm gemm(40);
  const Plan plan = runtime().plan(describe(gemm.call), {.split_k = 12});
  const Buffer workspace = runtime().allocate(plan.workspace_bytes());
  CHECK_THROWS_WITH(plan.launch(gemm.call), ContainsSubstring("workspace is 0x0"));
  CHECK_THROWS_WITH(plan.launch(ConstantGemm(4000).call, nullptr, workspace.data()),
                    ContainsSubstring("plan for the largest size"));
  GemmCall other = gemm.call;
  other.activation = Activation::relu;
  CHECK_THROWS_WITH(plan.launch(other, nullptr, workspace.data()),
                    "the call has activation=relu, but the plan is for activation=none");
  other = gemm.call;
  other.a = Tensor(gemm.a.data() + 4, Type::fp32, {40, 64}, {63, 1});
  CHECK_THROWS_WITH(plan.launch(other, nullptr, workspace.data()),
                    "the call has a_align=4, but the plan is for a_align=16");
  CHECK(gemm.is_output_equal_to(-1));
}

TEST_CASE("the error for an invalid tensor names it", "[device]") {
  const ConstantGemm gemm(4);
  const auto check_rejected = [&](const std::function<void(GemmCall&)>& modify, const char* message) {
    GemmCall call = gemm.call;
    modify(call);
    CHECK_THROWS_AS(runtime().gemm(call), ArgumentError);
    CHECK_THROWS_WITH(runtime().gemm(call), ContainsSubstring(message));
  };
  check_rejected([](GemmCall& call) { call.b = {}; }, "b is missing");
  check_rejected([](GemmCall& call) { call.a.data = nullptr; }, "a has shape [4, 64] but no data");
  check_rejected([](GemmCall& call) { call.a.strides[0] = -64; }, "must not be negative");
  check_rejected([](GemmCall& call) { call.a.shape[0] = -4; }, "each size must be from 0");
  check_rejected([&](GemmCall& call) { call.a.data = gemm.a.data() + 2; }, "not aligned to its fp32 elements");
  check_rejected([](GemmCall& call) { call.out.type = Type::int8; }, "out is int8; it must be fp32, fp16 or bf16");
  check_rejected([](GemmCall& call) { call.a.type = call.b.type = Type::fp8; }, "name it: e4m3");
  check_rejected([](GemmCall& call) { call.config.stages = 99; }, "stages=99 must be from 1 to 16");
  // Reserved but unreadable, like GPU memory from the host, and not registered with any GPU.
  void* foreign_memory = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check_rejected([&](GemmCall& call) { call.b.data = foreign_memory; }, "every tensor must be on the runtime's device");
  munmap(foreign_memory, 4096);
  CHECK(gemm.is_output_equal_to(-1));
}

TEST_CASE("a plan keeps the config of the call that it was described from", "[device]") {
  ConstantGemm gemm(20);
  gemm.call.config.split_k = 2;
  const Plan plan = runtime().plan(describe(gemm.call));
  CHECK(plan.traits().config.split_k == 2);
  CHECK(runtime().compiler().find_solution(describe(gemm.call)).instance.traits() == plan.traits());
  const Buffer workspace = runtime().allocate(plan.workspace_bytes());
  plan.launch(gemm.call, nullptr, workspace.data());
  CHECK(gemm.is_output_equal_to(128));
  gemm.call.config.split_k = 3;
  CHECK_THROWS_WITH(plan.launch(gemm.call, nullptr, workspace.data()),
                    "the call pins split_k=3, but the plan has split_k=2");
}

TEST_CASE("zero_unused_rows writes zeros to the rows of no expert", "[device]") {
  const bool is_masked = GENERATE(false, true);
  ConstantGemm gemm(150);
  const Buffer counts = upload(runtime(), std::vector{3, -1, 20});
  GemmCall& call = gemm.call;
  call.b = {gemm.b.data(), Type::fp32, {3, 16, 64}, {0, 64, 1}};
  if (is_masked) {
    call.a = {gemm.a.data(), Type::fp32, {3, 50, 64}};
    call.out = {gemm.out.data(), Type::fp32, {3, 50, 16}};
  }
  call.counts = {counts.data(), Type::int32, {3}};
  call.zero_unused_rows = true;
  runtime().gemm(call);
  std::vector<float> expected(std::size_t{150} * 16, 0);
  std::fill_n(expected.begin(), 3 * 16, 128);
  std::fill_n(expected.begin() + (is_masked ? 1600 : 48), 20 * 16, 128);
  CHECK(download<float>(gemm.out) == expected);
}

TEST_CASE("a workspace that is null, misaligned or not on the device is rejected", "[device]") {
  ConstantGemm gemm(20);
  gemm.call.config.split_k = 12;
  const Buffer buffer = runtime().allocate(1 << 20);
  void* foreign_memory = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (void* workspace : std::initializer_list<void*>{nullptr, buffer.data() + 4, foreign_memory})
    CHECK_THROWS_AS(runtime().gemm(gemm.call, nullptr, [&](std::size_t) { return workspace; }), ArgumentError);
  munmap(foreign_memory, 4096);
  CHECK(gemm.is_output_equal_to(-1));
}

TEST_CASE("a cache built from recorded problems covers prepare and explicit plans", "[device]") {
  const TemporaryDirectory directory;
  const Problem problem = describe(ConstantGemm(1).call);
  const auto run_program = [&](const Options& options) {
    const Runtime test_runtime(options);
    test_runtime.prepare(problem, 9);
    return test_runtime.plan(test_runtime.compiler().list_candidates(problem).back()).cache_status();
  };
  const auto record = directory.path() / "record";
  for (int run = 0; run < 2; ++run) run_program({.record_file = record});
  const std::vector<Row> rows = read_rows(record);
  CHECK(rows.size() == 3);
  const Compiler compiler(runtime().target(), {.cache_dir = directory.path()});
  for (const Row& row : rows) {
    const Request request = parse_request(row.problem);
    compiler.build_with_spill_fallback(compiler.find_call_solutions(request.problem, request.max_m, request.config));
  }
  CHECK(run_program({.cache_dir = directory.path(), .no_compile = true}) == CacheStatus::disk);
}

TEST_CASE("extreme option values are errors or mean no limit", "[device]") {
  using std::chrono::milliseconds;
  const TemporaryDirectory directory;
  CHECK_THROWS_AS(Runtime({.compile_timeout = milliseconds::min()}), ArgumentError);
  const Runtime test_runtime({.cache_dir = directory.path(),
                              .cache_limit_mb = std::uint64_t{1} << 44,
                              .compile_timeout = milliseconds::max()});
  const Problem problem = describe(ConstantGemm(1).call);
  test_runtime.prepare(problem, 9);
  CHECK(list_cache(test_runtime.compiler().options()).size() == test_runtime.compiler().counters().compiles);
  CHECK_THROWS_AS(tune(test_runtime, problem, {}, {.budget = std::chrono::duration<double>(NAN)}), ArgumentError);
  CHECK_THROWS_AS(tune(test_runtime, problem, {}, {.max_candidate_count = 0}), ArgumentError);
  Target target = test_runtime.target();
  target.compute_units = 0;
  CHECK_THROWS_AS(Compiler(target), ArgumentError);
  auto conv = std::get<ConvProblem>(parse_problem("conv n=1 c=1 k=1 size=4x4 filter=1 pad=same"));
  conv.conv.size.rank = 9;
  CHECK_THROWS_AS(test_runtime.plan(conv), ArgumentError);
}

TEST_CASE("a plan checks a call against its kernel, even if the solution's problem was edited", "[device]") {
  Solution solution = runtime().compiler().find_solution(parse_problem("gemm m=16 n=64 k=64 a=fp32"));
  std::get<GemmProblem>(solution.problem).k = 32;
  const Buffer memory = runtime().allocate(1 << 16);
  const GemmCall call = {.a = {memory.data(), Type::fp32, {16, 32}},
                         .b = {memory.data() + (1 << 14), Type::fp32, {64, 32}},
                         .out = {memory.data() + (1 << 15), Type::fp32, {16, 64}}};
  CHECK_THROWS_WITH(runtime().plan(solution).launch(call),
                    ContainsSubstring("the call has k=32, but the plan is for k=64"));
}

TEST_CASE("threads share a kernel, and each has its own workspace", "[device][threads]") {
  const TemporaryDirectory cache;
  const Runtime test_runtime({.cache_dir = cache.path()});
  std::vector<std::future<bool>> results(8);
  for (auto& result : results) {
    result = std::async(std::launch::async, [&] {
      ConstantGemm gemm(20, test_runtime);
      gemm.call.config.split_k = 12;
      for (int i = 0; i < 5; ++i) test_runtime.gemm(gemm.call);
      test_runtime.synchronize();
      return gemm.is_output_equal_to(128);
    });
  }
  for (auto& result : results) CHECK(result.get());
  CHECK(test_runtime.compiler().counters().compiles == 1);
}

TEST_CASE("a call can allocate its workspace during a graph capture", "[device]") {
  require_gpu();
  ConstantGemm gemm(20);
  gemm.call.config.split_k = 12;
  runtime().device()->measure_times_us([&](Stream stream) { runtime().gemm(gemm.call, stream); }, 1);
  CHECK(gemm.is_output_equal_to(128));
}

TEST_CASE("two devices in one process each run their own kernel", "[device]") {
  const std::string device_name = runtime().device_name();
  const bool is_simulated = runtime().target().simulated;
  std::optional<Runtime> other;
  try {
    other.emplace(Options{.device = is_simulated ? "sim:sm_80"
                                                 : device_name.substr(0, device_name.find(':')) +
                                                       (device_name.ends_with(":0") ? ":1" : ":0")});
  } catch (const DeviceError&) {
    SKIP("needs two GPUs");
  }
  ConstantGemm first_gemm(20);
  ConstantGemm second_gemm(20, *other);
  first_gemm.call.config.split_k = second_gemm.call.config.split_k = 2;
  for (int round = 0; round < 2; ++round) {
    runtime().gemm(first_gemm.call);
    other->gemm(second_gemm.call);
  }
  runtime().synchronize();
  other->synchronize();
  CHECK(first_gemm.is_output_equal_to(128));
  CHECK(second_gemm.is_output_equal_to(128));
  if (!is_simulated) CHECK_THROWS_WITH(other->gemm(first_gemm.call), ContainsSubstring("the runtime's device"));
}

TEST_CASE("a missing device is an error, with no fallback to sim") {
  CHECK_THROWS_AS(Runtime({.device = "hip:99"}), DeviceError);
  CHECK_THROWS_AS(Runtime({.device = "cuda:99"}), DeviceError);
  CHECK_THROWS_WITH(Runtime({.device = "tpu:0"}), ContainsSubstring("hip:0, cuda:0 or sim:gfx942"));
  CHECK_THROWS_WITH(Runtime({.device = "sim:gfx999"}),
                    ContainsSubstring("\"gfx999\" is unknown") && ContainsSubstring("gfx942"));
}

}  // namespace kiln::test
