// The CPU as a device: it runs kernels that the host's compiler built for a named target.
#pragma once

#include <atomic>

#include "runtime/device/device.hpp"

namespace kiln {

class SimDevice final : public Device {
 public:
  explicit SimDevice(Target target);

  [[nodiscard]] const DeviceListing& get_listing() const override { return listing_; }
  [[nodiscard]] const Target& target() const override { return target_; }

  void launch(const Launch& launch, Stream stream) override;
  void encode_tensor_map(const TensorMapDesc& tensor, TensorMap& map) override;
  bool is_device_pointer(const void* address) override;
  void* allocate(std::size_t bytes) override;
  void release(void* memory) noexcept override;
  void* allocate_async(Stream /*stream*/, std::size_t bytes) override { return allocate(bytes); }
  void release_async(Stream /*stream*/, void* memory) noexcept override { release(memory); }
  void copy(void* to, const void* from, std::size_t bytes) override;
  void synchronize(Stream /*stream*/) override {}
  std::vector<double> measure_times_us(const std::function<void(Stream)>& enqueue, int replays) override;

  // Totals over all launches so far.
  [[nodiscard]] std::uint64_t get_bank_conflict_cycles() const { return bank_conflict_cycles_; }
  [[nodiscard]] std::uint64_t get_workgroup_count() const { return workgroup_count_; }

 private:
  std::vector<Function> load_module(std::shared_ptr<const std::string> code,
                                    std::span<const EntryPoint> entries) override;
  void run_workgroups(const SimKernel& kernel, SimLaunch launch);

  Target target_;
  DeviceListing listing_;
  std::atomic<std::uint64_t> bank_conflict_cycles_ = 0;
  std::atomic<std::uint64_t> workgroup_count_ = 0;  // also seeds each launch's schedule
};

}  // namespace kiln
