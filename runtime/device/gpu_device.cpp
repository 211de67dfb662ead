#include "runtime/device/gpu_device.hpp"

#include <unistd.h>

#include <atomic>
#include <boost/scope/scope_exit.hpp>
#include <map>
#include <mutex>

#include "runtime/device/limits.hpp"
#include "runtime/target/target.hpp"
#include "runtime/util/fork_local.hpp"

namespace kiln {
namespace {

using UniqueHandle = std::unique_ptr<void, int (*)(gpu::Handle)>;

// HIP references a module's code object for as long as the module is loaded, and modules are never unloaded.
void retain_code_object(std::shared_ptr<const std::string> code) {
  struct Node {
    std::shared_ptr<const std::string> code;
    Node* next;
  };
  static std::atomic<Node*> head = nullptr;
  auto* node = new Node{std::move(code), nullptr};
  node->next = head.exchange(node);
}

// Lazy initialisation may run during a graph capture, and must not invalidate it. The guard restores the capture mode.
auto relax_capture_mode(const gpu::SharedApi& api) {
  int mode = gpu::kRelaxedCapture;
  api.exchange_capture_mode(&mode);
  return boost::scope::scope_exit([&api, mode]() mutable { api.exchange_capture_mode(&mode); });
}

}  // namespace

int count_devices(const gpu::SharedApi& api, std::string_view platform) {
  int count = 0;
  int status = api.initialise(0);
  if (status == 0) status = api.get_device_count(&count);
  if (status != 0 && status != gpu::kNoDevice) {
    throw_error<DeviceError>(
        "cannot initialise the {} driver (error {}){}", platform, status,
        get_fork_generation() > 0 ? "; the child of a fork cannot use a GPU that its parent has opened" : "");
  }
  return count;
}

std::string explain_access_denial(const std::string& file) {
  const bool is_denied = access(file.c_str(), R_OK | W_OK) != 0 && errno != ENOENT;
  return is_denied ? "this user has no permission to read and write " + file : "";
}

GpuDevice::GpuDevice(const gpu::SharedApi& api, std::string_view platform, int ordinal)
    : api_(api), ordinal_(ordinal), listing_{fmt::format("{}:{}", platform, ordinal)} {
  const int count = count_devices(api, platform);
  if (ordinal >= count)
    throw_error<DeviceError>("there is no device {}: {} finds {} GPU{}", listing_.name, platform, count,
                             count == 1 ? "" : "s");
}

int GpuDevice::get_attribute(int attribute) const {
  int value = 0;
  check_status(api_.get_device_attribute(&value, attribute, ordinal_), "get a device attribute");
  return value;
}

void GpuDevice::resolve_target(std::string_view processor, int compute_units_attribute) {
  std::array<char, 256> model{};
  check_status(api_.get_device_name(model.data(), model.size() - 1, ordinal_), "get the device name");
  listing_.model = model.data();
  try {
    target_ = make_device_target(processor, get_attribute(compute_units_attribute), listing_.model);
  } catch (const ArgumentError& error) {
    throw_error<DeviceError>("{} ({}) is not supported: {}", listing_.name, listing_.model, error.what());
  }
  listing_.target = target_.name();
}

std::vector<Function> GpuDevice::load_module(std::shared_ptr<const std::string> code,
                                             std::span<const EntryPoint> entries) {
  const DeviceGuard guard(*this);
  const auto capture_mode_guard = relax_capture_mode(api_);
  gpu::Handle module = nullptr;
  check_status(api_.load_module(&module, code->data()), "load a kernel");
  retain_code_object(std::move(code));
  std::vector<Function> functions;
  for (const EntryPoint& entry : entries) {
    Function function = {nullptr, entry.thread_count, entry.lds_bytes};
    check_status(api_.find_function(&function.handle, module, entry.name.c_str()), "find a kernel");
    configure_function(function);
    functions.push_back(function);
  }
  return functions;
}

void* GpuDevice::allocate(std::size_t bytes) {
  const DeviceGuard guard(*this);
  void* memory = nullptr;
  check_status(api_.allocate(&memory, bytes), fmt::format("allocate {} bytes", bytes));
  return memory;
}

void GpuDevice::release(void* memory) noexcept {
  const DeviceGuard guard(*this);
  api_.release(memory);
}

// The default pool unmaps its memory at each synchronisation, and mapping it again takes longer than most kernels.
gpu::Handle GpuDevice::find_workspace_pool() {
  if (gpu::Handle pool = workspace_pool_) return pool;
  struct Pools {
    std::mutex mutex;
    std::map<std::string, gpu::Handle> by_context;
  };
  static const auto& pools = *new ForkLocal<Pools>;  // like modules, they outlive every runtime
  const std::lock_guard lock(pools->mutex);
  gpu::Handle& pool = pools->by_context[get_context_key()];
  if (pool == nullptr) {
    const auto capture_mode_guard = relax_capture_mode(api_);
    const gpu::PoolProperties properties = {.ordinal = ordinal_};
    const int status = api_.create_pool(&pool, &properties);
    if (status == gpu::kUnsupportedInCapture && api_.allocate_from_default_pool != nullptr) {
      clear_error();
      return nullptr;
    }
    check_status(status, "create the workspace pool");
    std::uint64_t release_threshold_bytes = kMaxWorkspaceBytes;
    check_status(api_.set_pool_attribute(pool, gpu::kPoolReleaseThreshold, &release_threshold_bytes),
                 "set the workspace pool's release threshold");
  }
  return workspace_pool_ = pool;
}

void* GpuDevice::allocate_async(Stream stream, std::size_t bytes) {
  const DeviceGuard guard(*this);
  gpu::Handle pool = find_workspace_pool();
  void* memory = nullptr;
  check_status(pool != nullptr ? api_.allocate_from_pool(&memory, bytes, pool, stream)
                               : api_.allocate_from_default_pool(&memory, bytes, stream),
               "allocate the workspace");
  return memory;
}

void GpuDevice::release_async(Stream stream, void* memory) noexcept {
  const DeviceGuard guard(*this);
  api_.release_async(memory, stream);
}

void GpuDevice::synchronize(Stream stream) {
  const DeviceGuard guard(*this);
  check_status(api_.synchronize(stream), "synchronize the stream");
}

std::vector<double> GpuDevice::measure_times_us(const std::function<void(Stream)>& enqueue, int replay_count) {
  const DeviceGuard guard(*this);
  gpu::Handle handle = nullptr;
  check_status(api_.create_stream(&handle, gpu::kNonBlockingStream), "create a stream");
  const UniqueHandle stream(handle, api_.destroy_stream);
  check_status(api_.begin_capture(stream.get(), gpu::kThreadLocalCapture), "capture a graph");
  try {
    enqueue(stream.get());
  } catch (...) {
    if (api_.end_capture(stream.get(), &handle) == 0) api_.destroy_graph(handle);
    throw;
  }
  check_status(api_.end_capture(stream.get(), &handle), "capture a graph");
  const UniqueHandle graph(handle, api_.destroy_graph);
  check_status(api_.instantiate_graph(&handle, graph.get(), 0), "instantiate a graph");
  const UniqueHandle graph_exec(handle, api_.destroy_graph_exec);

  // The first replay is a warm-up. All are enqueued at once, to exclude the host's launch overhead.
  std::vector<UniqueHandle> events;
  for (int i = 0; i <= replay_count; ++i) {
    check_status(api_.create_event(&handle, 0), "create an event");
    events.emplace_back(handle, api_.destroy_event);
  }
  for (const UniqueHandle& event : events) {
    check_status(api_.launch_graph(graph_exec.get(), stream.get()), "launch a graph");
    check_status(api_.record_event(event.get(), stream.get()), "record an event");
  }
  synchronize(stream.get());
  std::vector<double> times_us;
  for (int i = 0; i < replay_count; ++i) {
    float elapsed_ms = 0;
    check_status(api_.get_elapsed_ms(&elapsed_ms, events[i].get(), events[i + 1].get()), "get the time between events");
    times_us.push_back(1e3 * elapsed_ms);
  }
  return times_us;
}

}  // namespace kiln
