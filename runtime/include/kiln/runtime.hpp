// Running operators on a device.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/calls.hpp"
#include "kiln/compiler.hpp"

namespace kiln {

class Device;
class Kernel;

// Device memory, for programs that have no allocator of their own. Copies of a Buffer share the memory.
class KILN_API Buffer {
 public:
  Buffer() = default;

  // Use Runtime::allocate.
  Buffer(std::shared_ptr<Device> device, std::size_t bytes);

  // The device address.
  [[nodiscard]] std::byte* data() const { return memory_.get(); }

  // In bytes.
  [[nodiscard]] std::size_t size() const { return size_; }

  // Copies synchronously from host memory, at a byte offset in the buffer.
  void write(std::span<const std::byte> source, std::size_t offset = 0) const;

  // Copies synchronously to host memory.
  void read(std::span<std::byte> destination, std::size_t offset = 0) const;

 private:
  std::shared_ptr<Device> device_;
  std::shared_ptr<std::byte> memory_;
  std::size_t size_ = 0;
};

// The loaded steps of a problem. It is immutable, and a launch does no hashing, locking or allocation.
class KILN_API Plan {
 public:
  // Use Runtime::plan.
  Plan(Solution solution, std::shared_ptr<const Kernel> kernel, CacheStatus cache_status);

  // What was planned.
  [[nodiscard]] const Solution& solution() const { return solution_; }

  // The canonical problem.
  [[nodiscard]] const Problem& problem() const { return solution_.problem; }

  // The architecture, the descriptor and the config of the kernel.
  [[nodiscard]] const KernelTraits& traits() const { return solution_.instance.traits(); }

  // The instance string.
  [[nodiscard]] std::string instance() const { return solution_.instance.string(); }

  // The kernel's whole source.
  [[nodiscard]] std::string source() const { return solution_.instance.source(); }

  // Where the code object came from.
  [[nodiscard]] CacheStatus cache_status() const { return cache_status_; }

  // The size of the workspace that launch needs. It may be 0.
  [[nodiscard]] std::size_t workspace_bytes() const { return workspace_bytes_; }

  // Internal.
  [[nodiscard]] const Kernel& kernel() const { return *kernel_; }

  // Enqueues a call of the plan's problem. Its dynamic sizes may differ if the workspace still suffices, and the fields
  // that its config pins must be the plan's. The workspace may be uninitialised, is aligned to 16 bytes, and is used by
  // one launch at a time.
  void launch(const GemmCall& call, Stream stream = nullptr, void* workspace = nullptr) const;
  void launch(std::span<const GemmCall> list, Stream stream = nullptr, void* workspace = nullptr) const;
  void launch(const ConvCall& call, Stream stream = nullptr, void* workspace = nullptr) const;
  void launch(const QuantizeCall& call, Stream stream = nullptr, void* workspace = nullptr) const;
  void launch(const PackCall& call, Stream stream = nullptr, void* workspace = nullptr) const;

 private:
  Solution solution_;
  std::shared_ptr<const Kernel> kernel_;
  CacheStatus cache_status_;
  std::size_t workspace_bytes_;
};

// Returns a workspace, aligned to 16 bytes, that stays valid for the work enqueued on the call's stream.
using WorkspaceAllocator = std::function<void*(std::size_t bytes)>;

// One device, with a Compiler for it. It is safe to use from many threads, and copies share their kernels.
class KILN_API Runtime {
 public:
  // Opens options.device: by default the first GPU, or sim on a machine that has none.
  explicit Runtime(Options options = {});

  // The device, as in hip:0.
  [[nodiscard]] std::string device_name() const;

  // What the device's kernels are compiled for.
  [[nodiscard]] const Target& target() const;

  // Plans and compiles for this runtime.
  [[nodiscard]] const Compiler& compiler() const;

  // Internal.
  [[nodiscard]] const std::shared_ptr<Device>& device() const;

  // Enqueues a call, and compiles on first use. Without an allocator, the workspace comes from a stream-ordered pool.
  void gemm(const GemmCall& call, Stream stream = nullptr, const WorkspaceAllocator& allocator = {}) const;

  // As gemm, for independent GEMMs in one launch. They must agree in all but their sizes.
  void grouped_gemm(std::span<const GemmCall> list, Stream stream = nullptr,
                    const WorkspaceAllocator& allocator = {}) const;

  // As gemm, for a convolution.
  void conv(const ConvCall& call, Stream stream = nullptr, const WorkspaceAllocator& allocator = {}) const;

  // As gemm, for quantisation.
  void quantize(const QuantizeCall& call, Stream stream = nullptr, const WorkspaceAllocator& allocator = {}) const;

  // As gemm, for preshuffling.
  void pack(const PackCall& call, Stream stream = nullptr, const WorkspaceAllocator& allocator = {}) const;

  // Finds a solution, builds it and loads it. A Solution is loaded as it is, even if it spills.
  [[nodiscard]] Plan plan(const Problem& problem, const Config& pinned_config = {}) const;
  [[nodiscard]] Plan plan(const std::same_as<Description> auto& call) const { return plan(call, call.config); }
  [[nodiscard]] Plan plan(const Solution& solution) const;

  // Compiles in parallel, and loads, every kernel that a call with M from the problem's m to max_m can need.
  // With a negative max_m, only the problem's own sizes count.
  void prepare(const Problem& problem, Index max_m, const Config& pinned_config = {}) const;
  void prepare(const std::same_as<Description> auto& call, Index max_m) const { prepare(call, max_m, call.config); }

  // Uses a tuner's winner from now on, in this process and in later ones.
  void store_tuned(const Solution& winner, double time_us, double default_us) const;

  // Uninitialised device memory.
  [[nodiscard]] Buffer allocate(std::size_t bytes) const;

  // Waits for the work on a stream.
  void synchronize(Stream stream = nullptr) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

// Checks a call and returns its problem, to plan it ahead of time.
KILN_API Description describe(const GemmCall& call);
KILN_API Description describe(std::span<const GemmCall> list);
KILN_API Description describe(const ConvCall& call);
KILN_API Problem describe(const QuantizeCall& call);
KILN_API Problem describe(const PackCall& call);

// One row of `kiln devices`.
struct DeviceListing {
  std::string name;         // for Options::device
  std::string model = {};   // as the driver names it
  std::string target = {};  // for Target::parse
  std::string error = {};   // why the device cannot be used
};

// Every GPU, and then the default sim.
KILN_API std::vector<DeviceListing> list_devices();

}  // namespace kiln
