// The interface between the runtime and a platform: HIP, CUDA or sim.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "common/kernel_params.hpp"
#include "common/sim_launch.hpp"
#include "kiln/calls.hpp"
#include "kiln/runtime.hpp"
#include "runtime/device/entry_point.hpp"

namespace kiln {

struct Function {
  void* handle = nullptr;
  int thread_count = 0;
  int lds_bytes = 0;
};

struct Launch {
  Function function;
  unsigned workgroup_count = 0;
  int cluster = 1;
  bool use_pdl = false;  // programmatic dependent launch (PDL)
  const void* params = nullptr;
  const void* tma_params = nullptr;       // the second argument of a specialised kernel
  std::span<const SimRange> ranges = {};  // the memory that the kernel may access; only sim checks it
};

// The parameters of a TMA tensor map. Dimensions are innermost first; the first has no stride.
struct TensorMapDesc {
  const void* data = nullptr;
  int element_bytes = 0;
  int rank = 0;
  std::array<std::uint64_t, 5> size = {};
  std::array<std::uint64_t, 4> stride_bytes = {};
  std::array<std::uint32_t, 5> box = {};  // in im2col mode: the channel count, then the pixel count
  int swizzle_bytes = 0;
  bool l2_promotion_256b = false;
  bool image = false;
  std::array<int, 3> lower_corner = {};
  std::array<int, 3> upper_corner = {};
  std::array<std::uint32_t, 5> step = {1, 1, 1, 1, 1};
};

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceListing& get_listing() const = 0;
  [[nodiscard]] virtual const Target& target() const = 0;

  // Modules are never unloaded, since a graph may reference their functions indefinitely. All runtimes of a process
  // share them.
  std::vector<Function> load(const std::shared_ptr<const std::string>& code, std::span<const EntryPoint> entries);
  virtual void launch(const Launch& launch, Stream stream) = 0;
  virtual void encode_tensor_map(const TensorMapDesc& tensor, TensorMap& map) = 0;

  // Whether a kernel on this device can use the address.
  virtual bool is_device_pointer(const void* address) = 0;

  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  virtual void* allocate_async(Stream stream, std::size_t bytes) = 0;
  virtual void release_async(Stream stream, void* memory) noexcept = 0;

  // A synchronous copy. Each pointer may be to host or device memory.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void synchronize(Stream stream) = 0;

  // Captures the launches of `enqueue` in a graph, and returns the time of each replay in microseconds.
  virtual std::vector<double> measure_times_us(const std::function<void(Stream)>& enqueue, int replay_count) = 0;

 protected:
  // The same for all Device objects that can share modules.
  [[nodiscard]] virtual std::string get_context_key() { return get_listing().name; }
  virtual std::vector<Function> load_module(std::shared_ptr<const std::string> code,
                                            std::span<const EntryPoint> entries) = 0;
};

// `name` is such as hip:0, cuda:0 or sim:gfx942. An empty name selects the first usable discrete GPU, else the first
// usable integrated GPU, or sim if the machine has no GPU.
std::shared_ptr<Device> open_device(const std::string& name);

}  // namespace kiln
