// Measures Kiln's host overhead: per launch, and for a first call with a warm and a cold cache.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "kiln/kiln.hpp"
#include "runtime/device/device.hpp"
#include "runtime/jit/worker_pool.hpp"
#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/source.hpp"
#include "runtime/kernels/specialised/tensor_maps.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/util/libraries.hpp"

namespace {

using namespace kiln;

double compute_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

double measure_us(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

using Benchmark = std::pair<std::string, std::function<void()>>;

// Each batch of calls is short enough that the launch queue never fills. The benchmarks are interleaved.
void print_time_per_call(const Runtime& runtime, const std::vector<Benchmark>& benchmarks) {
  constexpr int kCallsPerBatch = 100;
  std::vector<std::vector<double>> times_us(benchmarks.size());
  for (std::size_t round = 0; round < 201 * benchmarks.size(); ++round) {
    const std::size_t index = round % benchmarks.size();
    runtime.synchronize();
    times_us[index].push_back(measure_us([&] {
      for (int i = 0; i < kCallsPerBatch; ++i) benchmarks[index].second();
    }));
  }
  for (std::size_t i = 0; i < benchmarks.size(); ++i)
    fmt::print("{}: {:.2f} us\n", benchmarks[i].first, compute_median(times_us[i]) / kCallsPerBatch);
}

void time_launches(const Options& options) {
  const Runtime runtime(options);
  const Buffer memory = runtime.allocate(std::size_t{3} << 20);
  const auto make_matrix = [&](Index index, Index rows) {
    return Tensor(memory.data() + (index << 20), Type::bf16, {rows, 256});
  };
  const GemmCall call = {.a = make_matrix(0, 16),
                         .b = make_matrix(1, 256),
                         .out = make_matrix(2, 16),
                         .config = {.cluster = {1, 1, 1}, .split_k = 1}};
  const Plan plan = runtime.plan(describe(call), call.config);

  // The baseline launches the same kernel through the driver, with precomputed parameters.
  const Instance& instance = plan.solution().instance;
  Device& device = *runtime.device();
  BoundArguments bound = bind_arguments(call);
  bound.params.batch = 1;
  bound.params.work_tile_count = bound.params.workgroup_count =
      get_kernel_family(plan.traits().config.loop).get_work_tile_count(bound.gemm, plan.traits().config);
  TensorMaps maps = {};
  const auto encode_maps = [&, layout = SpecialisedLayout(plan.traits())] {
    if (plan.traits().config.loop == Loop::specialised)
      encode_tensor_maps(device, plan.traits(), layout, bound.gemm, bound.params, maps);
  };
  encode_maps();
  const Launch launch = {
      .function = device.load(runtime.compiler().build(instance).code, list_entry_points(instance.traits())).front(),
      .workgroup_count = bound.params.workgroup_count,
      .use_pdl = plan.traits().config.start == Start::early,
      .params = &bound.params,
      .tma_params = &maps};
  print_time_per_call(runtime, {{"a bare driver launch", [&] { device.launch(launch, nullptr); }},
                                {"from a plan", [&] { plan.launch(call); }},
                                {"in one call", [&] { runtime.gemm(call); }},
                                {"of which checking the shapes", [&] { describe(call); }},
                                {"encoding the TMA tensor maps", encode_maps},
                                {"querying one pointer's device", [&] { device.is_device_pointer(memory.data()); }}});
}

// Synchronising after each call lets the driver unmap the workspace.
void time_workspaces(const Options& options) {
  const Runtime runtime(options);
  const Buffer memory = runtime.allocate(std::size_t{3} << 20);
  const auto make_matrix = [&](Index index) { return Tensor(memory.data() + (index << 20), Type::bf16, {256, 256}); };
  const GemmCall call = {
      .a = make_matrix(0), .b = make_matrix(1), .out = make_matrix(2), .config = {.cluster = {1, 1, 1}, .split_k = 2}};
  const Plan plan = runtime.plan(describe(call), call.config);
  const Buffer workspace = runtime.allocate(plan.workspace_bytes());
  const auto add_synchronization = [&](auto launch) { return [&runtime, launch] { launch(), runtime.synchronize(); }; };
  print_time_per_call(runtime,
                      {{"synchronised, with the caller's workspace",
                        add_synchronization([&] { plan.launch(call, nullptr, workspace.data()); })},
                       {"synchronised, with Kiln's workspace", add_synchronization([&] { runtime.gemm(call); })}});
}

void time_first_calls(const Options& options) {
  std::vector<double> cold_us;
  std::vector<double> warm_us;
  std::vector<double> planning_us;
  std::vector<double> loading_us;
  for (const int m : {1, 16, 64, 256, 1000, 4096, 20000}) {
    // A process loads each module once, so each of the three timings uses a different kernel.
    const auto make_problem = [&, n = 2048 + 128 * cold_us.size()](int k) {
      return parse_problem(fmt::format("gemm m={} n={} k={} a=fp8 a_scale=1x128 b_scale=128x128", m, n, k));
    };
    const Problem problem = make_problem(7168);
    const Runtime cold_runtime(options);
    const Runtime warm_runtime(options);
    cold_us.push_back(measure_us([&] { static_cast<void>(cold_runtime.plan(make_problem(7040))); }));
    cold_runtime.compiler().build_with_spill_fallback(cold_runtime.compiler().find_solution(problem));
    warm_us.push_back(measure_us([&] { static_cast<void>(warm_runtime.plan(problem)); }));
    const Compiler compiler(warm_runtime.target(), options);
    planning_us.push_back(measure_us([&] { static_cast<void>(compiler.find_solution(problem)); }));
    const Instance instance = warm_runtime.compiler().find_solution(make_problem(7296)).instance;
    const CodeObject binary = warm_runtime.compiler().build(instance);
    loading_us.push_back(
        measure_us([&] { warm_runtime.device()->load(binary.code, list_entry_points(instance.traits())); }));
  }
  fmt::print(
      "first plan: cold {:.0f} ms, from disk {:.2f} ms (at most {:.2f}), of which planning {:.2f} ms and the driver's "
      "module load {:.2f} ms\n",
      compute_median(cold_us) / 1e3, compute_median(warm_us) / 1e3, std::ranges::max(warm_us) / 1e3,
      compute_median(planning_us) / 1e3, compute_median(loading_us) / 1e3);
}

void time_hiprtc(const Options& options, const std::vector<std::string>& files) {
  const auto library = find_library(Library::hiprtc);
  const WorkerPool workers(library.parent_path());
  const worker::CompileRequest empty_request = {
      worker::Backend::hiprtc, library, "extern \"C\" __global__ void empty() {}", {"--offload-arch=gfx942"}};
  const Compiler compiler(Target::parse("gfx942"), options);
  std::vector<double> baseline_ms;
  std::vector<double> kernel_ms;
  for (const std::string& file : files) {
    for (const Row& row : read_rows(file)) {
      const CodeObject binary = compiler.build(compiler.find_solution(parse_problem(row.problem)).instance);
      if (binary.cache_status != CacheStatus::compiled) continue;
      kernel_ms.push_back(binary.compile_ms);
      baseline_ms.push_back(
          measure_us([&] { static_cast<void>(workers.send_request(empty_request, options.compile_timeout).value()); }) /
          1e3);
    }
  }
  fmt::print("hipRTC, median of {} kernels: {:.0f} ms; an empty one under default options: {:.0f} ms\n",
             kernel_ms.size(), compute_median(kernel_ms), compute_median(baseline_ms));
}

}  // namespace

// With problem files as arguments, times their compiles for gfx942. Otherwise, times calls on the first GPU.
int main(int argc, char** argv) try {
  const Options options = {.cache_dir =
                               std::filesystem::temp_directory_path() / fmt::format("kiln-host-time-{}", getpid())};
  if (argc > 1) {
    time_hiprtc(options, {argv + 1, argv + argc});
  } else {
    time_launches(options);
    time_workspaces(options);
    time_first_calls(options);
  }
  std::filesystem::remove_all(options.cache_dir);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
