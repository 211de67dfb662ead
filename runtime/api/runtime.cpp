// The one-call API: finding a call's plan in memory, or making it.
#include "kiln/runtime.hpp"
#include <boost/container_hash/hash.hpp>
#include <boost/scope/scope_exit.hpp>
#include <shared_mutex>
#include "kiln/text.hpp"
#include "runtime/api/recorder.hpp"
#include "runtime/kernels/kernel.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/util/parallel.hpp"
#include "runtime/util/single_flight_cache.hpp"

namespace kiln {

struct PlanKey {
  GemmDesc gemm;
  Config pinned_config;

  bool operator==(const PlanKey&) const = default;

  // The sizes alone distinguish a program's problems well enough.
  friend std::size_t hash_value(const PlanKey& key) {
    return boost::hash_value(std::array{key.gemm.m, key.gemm.n, key.gemm.k, key.gemm.batch});
  }
};

struct CachedPlan {
  Plan plan;
  WorkspaceLayout layout;
};

class Runtime::Impl {
 public:
  explicit Impl(const Options& options) : device(open_device(options.device)), compiler(device->target(), options) {}

  [[nodiscard]] Plan load_plan(const Solution& solution, bool allows_fallback = true) const try {
    const CompiledSolution compiled = allows_fallback ? compiler.build_with_spill_fallback(solution)
                                                      : CompiledSolution{solution, compiler.build(solution.instance)};
    const auto load_kernel = [&] {
      return std::make_shared<const Kernel>(device, compiled.solution.instance, compiled.code_object);
    };
    return {compiled.solution, kernels_.get(compiled.code_object.key, load_kernel), compiled.code_object.cache_status};
  } catch (const CompileError& error) {
    throw_error<CompileError>("{}\nproblem: {}", error.what(), to_string(solution.problem));
  }

  [[nodiscard]] Plan make_plan(const Problem& problem, const Config& pinned_config) const {
    const Solution solution = compiler.find_solution(problem, pinned_config);
    recorder.record(solution.problem, pinned_config);
    return load_plan(solution);
  }

  template <class P>
  void run_call(const BoundCall<P>& call, const Config& pinned_config, Stream stream,
                const WorkspaceAllocator& allocator) const {
    if (is_empty(call)) {
      canonicalize_problem(call.problem, device->target().arch);  // an empty call may still be invalid
      return;
    }
    const PlanKey key = {call.gemm, pinned_config};
    std::shared_ptr<const CachedPlan> cached = find_plan(key);
    if (!cached) cached = add_plan(key, make_plan(call.problem, pinned_config));
    launch_plan(*cached, call, stream, allocator);
  }

  void clear_plans() const {
    const std::unique_lock lock(plans_->mutex);
    plans_->by_key.clear();
  }

  std::shared_ptr<Device> device;
  Compiler compiler;
  Recorder recorder{compiler.options()};

 private:
  struct Plans {
    std::shared_mutex mutex;
    std::unordered_map<PlanKey, std::shared_ptr<const CachedPlan>, boost::hash<PlanKey>> by_key;
  };

  // Plans are cheap to make again, so the map is cleared when a program has this many sizes.
  static constexpr std::size_t kMaxPlanCount = 1 << 16;

  [[nodiscard]] std::shared_ptr<const CachedPlan> find_plan(const PlanKey& key) const {
    const std::shared_lock lock(plans_->mutex);
    const auto found = plans_->by_key.find(key);
    return found == plans_->by_key.end() ? nullptr : found->second;
  }

  [[nodiscard]] std::shared_ptr<const CachedPlan> add_plan(const PlanKey& key, const Plan& plan) const {
    auto cached = std::make_shared<const CachedPlan>(plan, plan.kernel().get_workspace_layout(key.gemm));
    const std::unique_lock lock(plans_->mutex);
    if (plans_->by_key.size() == kMaxPlanCount) plans_->by_key.clear();
    return plans_->by_key.try_emplace(key, std::move(cached)).first->second;
  }

  void launch_plan(const CachedPlan& cached, const BoundArguments& call, Stream stream,
                   const WorkspaceAllocator& allocator) const {
    const Kernel& kernel = cached.plan.kernel();
    kernel.check_tensors_on_device(call);
    const std::size_t bytes = cached.layout.get_total_bytes();
    if (bytes == 0 || allocator) {
      void* workspace = bytes == 0 ? nullptr : allocator(bytes);
      kernel.check_workspace(workspace, bytes);
      kernel.launch(call, stream, workspace, cached.layout);
      return;
    }
    void* workspace = device->allocate_async(stream, bytes);
    const boost::scope::scope_exit release([&] { device->release_async(stream, workspace); });
    kernel.launch(call, stream, workspace, cached.layout);
  }

  SingleFlightCache<std::shared_ptr<const Kernel>> kernels_;
  ForkLocal<Plans> plans_;
};

Runtime::Runtime(Options options) : impl_(std::make_shared<Impl>(apply_environment(std::move(options)))) {}

std::string Runtime::device_name() const { return impl_->device->get_listing().name; }
const Target& Runtime::target() const { return impl_->compiler.target(); }
const Compiler& Runtime::compiler() const { return impl_->compiler; }
const std::shared_ptr<Device>& Runtime::device() const { return impl_->device; }

void Runtime::gemm(const GemmCall& call, Stream stream, const WorkspaceAllocator& allocator) const {
  impl_->run_call(bind_arguments(call), call.config, stream, allocator);
}
void Runtime::grouped_gemm(std::span<const GemmCall> list, Stream stream, const WorkspaceAllocator& allocator) const {
  if (!list.empty()) impl_->run_call(bind_arguments(list), list.front().config, stream, allocator);
}
void Runtime::conv(const ConvCall& call, Stream stream, const WorkspaceAllocator& allocator) const {
  impl_->run_call(bind_arguments(call), call.config, stream, allocator);
}
void Runtime::quantize(const QuantizeCall& call, Stream stream, const WorkspaceAllocator& allocator) const {
  impl_->run_call(bind_arguments(call), {}, stream, allocator);
}
void Runtime::pack(const PackCall& call, Stream stream, const WorkspaceAllocator& allocator) const {
  impl_->run_call(bind_arguments(call), {}, stream, allocator);
}

Plan Runtime::plan(const Problem& problem, const Config& pinned_config) const {
  return impl_->make_plan(problem, pinned_config);
}

Plan Runtime::plan(const Solution& solution) const {
  // The config is recorded too, as the solution may be any candidate.
  if (solution.origin != Origin::pinned) impl_->recorder.record(solution.problem, {});
  impl_->recorder.record(solution.problem, solution.instance.traits().config);
  return impl_->load_plan(solution, false);
}

void Runtime::prepare(const Problem& problem, Index max_m, const Config& pinned_config) const {
  const std::vector<Solution> solutions = compiler().find_call_solutions(problem, max_m, pinned_config);
  impl_->recorder.record(apply_defaults(problem), pinned_config, max_m);
  parallel_for(solutions.size(), [&](std::size_t i) { static_cast<void>(impl_->load_plan(solutions[i])); });
}

void Runtime::store_tuned(const Solution& winner, double time_us, double default_us) const {
  impl_->compiler.store_tuned(winner, time_us, default_us);
  impl_->clear_plans();
}

Buffer Runtime::allocate(std::size_t bytes) const { return {impl_->device, bytes}; }
void Runtime::synchronize(Stream stream) const { impl_->device->synchronize(stream); }

}  // namespace kiln
