// The code that the HIP and CUDA devices share.
#pragma once

#include <atomic>

#include "runtime/device/device.hpp"
#include "runtime/device/gpu_api.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {

class GpuDevice : public Device {
 public:
  [[nodiscard]] const DeviceListing& get_listing() const override { return listing_; }
  [[nodiscard]] const Target& target() const override { return target_; }

  void* allocate(std::size_t bytes) override;
  void release(void* memory) noexcept override;
  void* allocate_async(Stream stream, std::size_t bytes) override;
  void release_async(Stream stream, void* memory) noexcept override;
  void synchronize(Stream stream) override;
  std::vector<double> measure_times_us(const std::function<void(Stream)>& enqueue, int replay_count) override;

 protected:
  // Makes this device current on the calling thread, and restores the previous one on destruction.
  class DeviceGuard {
   public:
    explicit DeviceGuard(GpuDevice& device) : device_(device), previous_(device.make_current()) {}
    DeviceGuard(const DeviceGuard&) = delete;
    DeviceGuard& operator=(const DeviceGuard&) = delete;
    ~DeviceGuard() { device_.restore_current(previous_); }

   private:
    GpuDevice& device_;
    std::intptr_t previous_;
  };

  GpuDevice(const gpu::SharedApi& api, std::string_view platform, int ordinal);

  void resolve_target(std::string_view processor, int compute_units_attribute);
  [[nodiscard]] int get_attribute(int attribute) const;
  [[nodiscard]] int get_ordinal() const { return ordinal_; }

  // Returns null if a graph capture prevents creating the pool, as it does on HIP in every capture mode.
  gpu::Handle find_workspace_pool();

  void check_status(int status, std::string_view action) const {
    if (status != 0)
      throw_error<DeviceError>("{}: cannot {}: {} (error {})", listing_.name, action, get_error_string(status), status);
  }

  virtual std::intptr_t make_current() noexcept = 0;
  virtual void restore_current(std::intptr_t previous) noexcept = 0;
  virtual void configure_function(const Function& function) = 0;
  virtual void clear_error() const {}
  [[nodiscard]] virtual std::string get_error_string(int status) const = 0;

 private:
  std::vector<Function> load_module(std::shared_ptr<const std::string> code,
                                    std::span<const EntryPoint> entries) override;

  const gpu::SharedApi& api_;
  int ordinal_;
  DeviceListing listing_;
  Target target_;
  std::atomic<gpu::Handle> workspace_pool_ = nullptr;
};

struct GpuPlatform {
  std::string_view name;
  const char* driver_file;  // exists if the machine has such a GPU, except under WSL2
  bool (*has_library)();
  std::string (*explain_no_device)();  // describes a missing permission that hides the GPUs; else empty
  int (*get_device_count)();
  std::shared_ptr<Device> (*open_device)(int ordinal);
};

extern const GpuPlatform kHipPlatform;
extern const GpuPlatform kCudaPlatform;

// Under WSL2, this file replaces each vendor's driver file.
constexpr const char* kWslDriverFile = "/dev/dxg";

// Initialises the driver, and returns its device count.
int count_devices(const gpu::SharedApi& api, std::string_view platform);

// Returns an empty string unless `file` exists and this user cannot read and write it.
std::string explain_access_denial(const std::string& file);

}  // namespace kiln
