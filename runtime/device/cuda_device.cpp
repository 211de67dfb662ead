
#include <bit>

#include "runtime/device/gpu_device.hpp"
#include "runtime/util/shared_library.hpp"

namespace kiln {
namespace {

constexpr const char* kControlFile = "/dev/nvidiactl";
constexpr const char* kDriverLibrary = "libcuda.so.1";

const gpu::CudaApi& get_cuda_api() {
  static const gpu::CudaApi kApi = [] {
    const SharedLibrary<DeviceError> library(kDriverLibrary, "the NVIDIA driver");
    using namespace gpu;  // for the types in the signatures
    CudaApi api;
#define KILN_BIND(member, hip_name, cuda_name, ...) api.member = library.get_function<__VA_ARGS__>(#cuda_name);
    KILN_SHARED_FUNCTIONS(KILN_BIND)
    KILN_CUDA_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
#define KILN_BIND(member, hip_name, cuda_name, ...) api.member = library.find_function<__VA_ARGS__>(#cuda_name);
    KILN_OPTIONAL_SHARED_FUNCTIONS(KILN_BIND)
    KILN_OPTIONAL_CUDA_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
    return api;
  }();
  return kApi;
}

class CudaDevice final : public GpuDevice {
 public:
  explicit CudaDevice(int ordinal) : GpuDevice(get_cuda_api(), "cuda", ordinal) {
    resolve_target(fmt::format("sm_{}{}", get_attribute(gpu::cuda::kMajor), get_attribute(gpu::cuda::kMinor)),
                   gpu::cuda::kComputeUnitCount);
    check_status(api_.retain_context(&context_, ordinal), "retain the primary context");
  }

  void launch(const Launch& launch, Stream stream) override {
    const DeviceGuard guard(*this);
    std::array<gpu::cuda::LaunchAttribute, 2> attributes;
    unsigned attribute_count = 0;
    if (launch.use_pdl) attributes.at(attribute_count++) = {gpu::cuda::kPdlAttribute, {1}};
    if (launch.cluster > 1)
      attributes.at(attribute_count++) = {gpu::cuda::kClusterAttribute, {static_cast<unsigned>(launch.cluster), 1, 1}};
    const gpu::cuda::LaunchConfig config = {{launch.workgroup_count, 1, 1},
                                            {static_cast<unsigned>(launch.function.thread_count), 1, 1},
                                            static_cast<unsigned>(launch.function.lds_bytes),
                                            stream,
                                            attributes.data(),
                                            attribute_count};
    std::array<void*, 2> parameters = {const_cast<void*>(launch.params), const_cast<void*>(launch.tma_params)};
    check_status(api_.launch(&config, launch.function.handle, parameters.data(), nullptr), "launch a kernel");
  }

  void encode_tensor_map(const TensorMapDesc& tensor, TensorMap& map) override {
    using namespace gpu::cuda;
    const DeviceGuard guard(*this);
    const int type = tensor.element_bytes == 1 ? kTensorMapUint8 : kTensorMapUint16;
    const int swizzle = tensor.swizzle_bytes == 128  ? kSwizzle128
                        : tensor.swizzle_bytes == 64 ? kSwizzle64
                        : tensor.swizzle_bytes == 32 ? kSwizzle32
                                                     : 0;
    check_status(
        tensor.image
            ? api_.encode_im2col(&map, type, tensor.rank, tensor.data, tensor.size.data(), tensor.stride_bytes.data(),
                                 tensor.lower_corner.data(), tensor.upper_corner.data(), tensor.box[0], tensor.box[1],
                                 tensor.step.data(), 0, swizzle, kL2Promotion128, 0)
            : api_.encode_tiled(&map, type, tensor.rank, tensor.data, tensor.size.data(), tensor.stride_bytes.data(),
                                tensor.box.data(), tensor.step.data(), 0, swizzle,
                                tensor.l2_promotion_256b ? kL2Promotion256 : kL2Promotion128, 0),
        "encode a TMA tensor map");
  }

  bool is_device_pointer(const void* address) override {
    int owner_ordinal = -1;
    api_.get_pointer_attribute(&owner_ordinal, gpu::cuda::kPointerDeviceOrdinal, address);
    return owner_ordinal == get_ordinal();
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    const DeviceGuard guard(*this);
    check_status(api_.copy_memory(to, from, bytes), "copy memory");
    synchronize(nullptr);
  }

 private:
  // A device reset destroys the modules and pools, and gives the context a new ID.
  std::string get_context_key() override {
    unsigned long long id = 0;
    if (api_.get_context_id != nullptr) api_.get_context_id(context_, &id);
    return fmt::format("{} {}", get_listing().name, id);
  }

  std::intptr_t make_current() noexcept override {
    gpu::Handle previous = nullptr;
    api_.get_context(&previous);
    if (previous != context_) api_.set_context(context_);
    return std::bit_cast<std::intptr_t>(previous);
  }

  // A thread that had no context keeps this one, as it would after a CUDA runtime call.
  void restore_current(std::intptr_t previous) noexcept override {
    if (previous != 0 && previous != std::bit_cast<std::intptr_t>(context_))
      api_.set_context(std::bit_cast<gpu::Handle>(previous));
  }

  void configure_function(const Function& function) override {
    check_status(api_.set_function_attribute(function.handle, gpu::cuda::kDynamicSharedBytes, function.lds_bytes),
                 "set the dynamic shared memory size");
  }

  [[nodiscard]] std::string get_error_string(int status) const override {
    const char* text = nullptr;
    api_.get_error_string(status, &text);
    return text == nullptr ? "unknown error" : text;
  }

  const gpu::CudaApi& api_ = get_cuda_api();
  gpu::Handle context_ = nullptr;
};

}  // namespace

const GpuPlatform kCudaPlatform = {
    "cuda",
    kControlFile,
    [] { return open_shared_library(kDriverLibrary) != nullptr; },
    [] { return explain_access_denial(kControlFile); },
    [] { return count_devices(get_cuda_api(), "cuda"); },
    [](int ordinal) -> std::shared_ptr<Device> { return std::make_shared<CudaDevice>(ordinal); }};

}  // namespace kiln
