#include <unistd.h>

#include "runtime/device/gpu_device.hpp"
#include "runtime/util/libraries.hpp"
#include "runtime/util/shared_library.hpp"

namespace kiln {
namespace {

constexpr const char* kKfdFile = "/dev/kfd";

// Without these permissions, HIP reports that there is no device.
std::string find_missing_permission() {
  std::string denial = explain_access_denial(kKfdFile);
  for (int minor = 128; denial.empty() && access(kKfdFile, F_OK) == 0 && minor < 192; ++minor)
    denial = explain_access_denial(fmt::format("/dev/dri/renderD{}", minor));
  return denial.empty() ? "" : denial + "; join the render and video groups, and log in again";
}

const gpu::HipApi& get_hip_api() {
  static const gpu::HipApi kApi = [] {
    const auto file = find_library(Library::hip_runtime);
    if (file.empty())
      throw_error<DeviceError>(
          "the HIP runtime (libamdhip64.so.6 or .7) was not found: install ROCm, or set ROCM_PATH");
    // Under WSL2, ROCm 7.2.1 to 7.12 find the GPU only with this setting.
    if (access(kKfdFile, F_OK) != 0 && access(kWslDriverFile, F_OK) == 0) setenv("HSA_ENABLE_DXG_DETECTION", "1", 0);
    const SharedLibrary<DeviceError> library(file, "the HIP runtime");
    using namespace gpu;  // for the types in the signatures
    HipApi api;
#define KILN_BIND(member, hip_name, cuda_name, ...) api.member = library.get_function<__VA_ARGS__>(#hip_name);
    KILN_SHARED_FUNCTIONS(KILN_BIND)
    KILN_HIP_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
#define KILN_BIND(member, hip_name, cuda_name, ...) api.member = library.find_function<__VA_ARGS__>(#hip_name);
    KILN_OPTIONAL_SHARED_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
    return api;
  }();
  return kApi;
}

class HipDevice final : public GpuDevice {
 public:
  explicit HipDevice(int ordinal) : GpuDevice(get_hip_api(), "hip", ordinal) {
    alignas(16) std::array<char, 2 * gpu::hip::kPropertiesBytes> properties{};
    check_status(api_.get_device_properties(properties.data(), ordinal), "get the device properties");
    resolve_target(properties.data() + gpu::hip::kArchitectureOffset, gpu::hip::kComputeUnitCount);
    // HIP cannot create the pool during a graph capture, so it is created early. A failure recurs, and is reported,
    // when a workspace is allocated.
    try {
      find_workspace_pool();
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  void launch(const Launch& launch, Stream stream) override {
    const DeviceGuard guard(*this);
    std::array parameters = {const_cast<void*>(launch.params)};
    check_status(api_.launch(launch.function.handle, launch.workgroup_count, 1, 1, launch.function.thread_count, 1, 1,
                             0, stream, parameters.data(), nullptr),
                 "launch a kernel");
  }

  void encode_tensor_map(const TensorMapDesc& /*tensor*/, TensorMap& /*map*/) override {
    throw_error<DeviceError>("AMD GPUs do not support TMA tensor maps");
  }

  bool is_device_pointer(const void* address) override {
    int owner_ordinal = -1;
    if (api_.get_pointer_attribute(&owner_ordinal, gpu::hip::kPointerDeviceOrdinal, address) != 0) api_.clear_error();
    return owner_ordinal == get_ordinal();
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    const DeviceGuard guard(*this);
    check_status(api_.copy_memory(to, from, bytes, gpu::hip::kMemcpyDefault), "copy memory");
    synchronize(nullptr);
  }

 private:
  std::intptr_t make_current() noexcept override {
    int previous = get_ordinal();
    api_.get_device(&previous);
    if (previous != get_ordinal()) api_.set_device(get_ordinal());
    return previous;
  }

  void restore_current(std::intptr_t previous) noexcept override {
    if (previous != get_ordinal()) api_.set_device(static_cast<int>(previous));
  }

  void configure_function(const Function& /*function*/) override {}  // AMD kernels allocate LDS statically

  // HIP's last error is sticky, and the application would report it as its own.
  void clear_error() const override { api_.clear_error(); }

  [[nodiscard]] std::string get_error_string(int status) const override {
    clear_error();
    return api_.get_error_string(status);
  }

  const gpu::HipApi& api_ = get_hip_api();
};

}  // namespace

const GpuPlatform kHipPlatform = {
    "hip",
    kKfdFile,
    [] { return !find_library(Library::hip_runtime).empty(); },
    find_missing_permission,
    [] { return count_devices(get_hip_api(), "hip"); },
    [](int ordinal) -> std::shared_ptr<Device> { return std::make_shared<HipDevice>(ordinal); }};

}  // namespace kiln
