// The entry points of HIP and of the CUDA driver. tests/vendor checks these declarations against the vendors' headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace kiln::gpu {

using Handle = void*;
using Size = std::size_t;

// Constants that have the same value in HIP and CUDA.
constexpr int kNoDevice = 100;
constexpr int kUnsupportedInCapture = 900;
constexpr int kRelaxedCapture = 2;
constexpr int kThreadLocalCapture = 1;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kPoolReleaseThreshold = 4;

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int ordinal = 0;
  std::array<std::uint64_t, 9> reserved = {};
};

namespace hip {
constexpr int kComputeUnitCount = 63;
constexpr int kMemcpyDefault = 4;
constexpr int kPointerDeviceOrdinal = 9;
constexpr Size kPropertiesBytes = 1472;
constexpr Size kArchitectureOffset = 1160;
}  // namespace hip

namespace cuda {
constexpr int kComputeUnitCount = 16;
constexpr int kMajor = 75;
constexpr int kMinor = 76;
constexpr int kPointerDeviceOrdinal = 9;
constexpr int kDynamicSharedBytes = 8;
constexpr int kClusterAttribute = 4;
constexpr int kPdlAttribute = 6;
constexpr int kTensorMapUint8 = 0;
constexpr int kTensorMapUint16 = 1;
constexpr int kSwizzle32 = 1;
constexpr int kSwizzle64 = 2;
constexpr int kSwizzle128 = 3;
constexpr int kL2Promotion128 = 2;
constexpr int kL2Promotion256 = 3;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};
}  // namespace cuda

#define KILN_SHARED_FUNCTIONS(X)                                                                             \
  X(initialise, hipInit, cuInit, int(unsigned))                                                              \
  X(get_device_count, hipGetDeviceCount, cuDeviceGetCount, int(int*))                                        \
  X(get_device_name, hipDeviceGetName, cuDeviceGetName, int(char*, int, int))                                \
  X(get_device_attribute, hipDeviceGetAttribute, cuDeviceGetAttribute, int(int*, int, int))                  \
  X(load_module, hipModuleLoadData, cuModuleLoadData, int(Handle*, const void*))                             \
  X(find_function, hipModuleGetFunction, cuModuleGetFunction, int(Handle*, Handle, const char*))             \
  X(get_pointer_attribute, hipPointerGetAttribute, cuPointerGetAttribute, int(void*, int, const void*))      \
  X(allocate, hipMalloc, cuMemAlloc_v2, int(void**, Size))                                                   \
  X(release, hipFree, cuMemFree_v2, int(void*))                                                              \
  X(create_pool, hipMemPoolCreate, cuMemPoolCreate, int(Handle*, const PoolProperties*))                     \
  X(set_pool_attribute, hipMemPoolSetAttribute, cuMemPoolSetAttribute, int(Handle, int, void*))              \
  X(allocate_from_pool, hipMallocFromPoolAsync, cuMemAllocFromPoolAsync, int(void**, Size, Handle, Handle))  \
  X(release_async, hipFreeAsync, cuMemFreeAsync, int(void*, Handle))                                         \
  X(create_stream, hipStreamCreateWithFlags, cuStreamCreate, int(Handle*, unsigned))                         \
  X(destroy_stream, hipStreamDestroy, cuStreamDestroy_v2, int(Handle))                                       \
  X(synchronize, hipStreamSynchronize, cuStreamSynchronize, int(Handle))                                     \
  X(exchange_capture_mode, hipThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, int(int*)) \
  X(begin_capture, hipStreamBeginCapture, cuStreamBeginCapture_v2, int(Handle, int))                         \
  X(end_capture, hipStreamEndCapture, cuStreamEndCapture, int(Handle, Handle*))                              \
  X(instantiate_graph, hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags,                            \
    int(Handle*, Handle, unsigned long long))                                                                \
  X(launch_graph, hipGraphLaunch, cuGraphLaunch, int(Handle, Handle))                                        \
  X(destroy_graph, hipGraphDestroy, cuGraphDestroy, int(Handle))                                             \
  X(destroy_graph_exec, hipGraphExecDestroy, cuGraphExecDestroy, int(Handle))                                \
  X(create_event, hipEventCreateWithFlags, cuEventCreate, int(Handle*, unsigned))                            \
  X(record_event, hipEventRecord, cuEventRecord, int(Handle, Handle))                                        \
  X(get_elapsed_ms, hipEventElapsedTime, cuEventElapsedTime, int(float*, Handle, Handle))                    \
  X(destroy_event, hipEventDestroy, cuEventDestroy_v2, int(Handle))

// Few calls need these, so a library that lacks one still loads.
#define KILN_OPTIONAL_SHARED_FUNCTIONS(X) \
  X(allocate_from_default_pool, hipMallocAsync, cuMemAllocAsync, int(void**, Size, Handle))
#define KILN_OPTIONAL_CUDA_FUNCTIONS(X) X(get_context_id, , cuCtxGetId, int(Handle, unsigned long long*))

#define KILN_HIP_FUNCTIONS(X)                                              \
  X(get_error_string, hipGetErrorString, , const char*(int))               \
  X(clear_error, hipGetLastError, , int())                                 \
  X(get_device, hipGetDevice, , int(int*))                                 \
  X(set_device, hipSetDevice, , int(int))                                  \
  X(get_device_properties, hipGetDevicePropertiesR0600, , int(void*, int)) \
  X(copy_memory, hipMemcpy, , int(void*, const void*, Size, int))          \
  X(launch, hipModuleLaunchKernel, ,                                       \
    int(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**))

#define KILN_CUDA_FUNCTIONS(X)                                                                                 \
  X(get_error_string, , cuGetErrorString, int(int, const char**))                                              \
  X(retain_context, , cuDevicePrimaryCtxRetain, int(Handle*, int))                                             \
  X(get_context, , cuCtxGetCurrent, int(Handle*))                                                              \
  X(set_context, , cuCtxSetCurrent, int(Handle))                                                               \
  X(set_function_attribute, , cuFuncSetAttribute, int(Handle, int, int))                                       \
  X(copy_memory, , cuMemcpy, int(void*, const void*, Size))                                                    \
  X(launch, , cuLaunchKernelEx, int(const cuda::LaunchConfig*, Handle, void**, void**))                        \
  X(encode_tiled, , cuTensorMapEncodeTiled,                                                                    \
    int(void*, int, unsigned, const void*, const std::uint64_t*, const std::uint64_t*, const unsigned*,        \
        const unsigned*, int, int, int, int))                                                                  \
  X(encode_im2col, , cuTensorMapEncodeIm2col,                                                                  \
    int(void*, int, unsigned, const void*, const std::uint64_t*, const std::uint64_t*, const int*, const int*, \
        unsigned, unsigned, const unsigned*, int, int, int, int))

#define KILN_DECLARE(member, hip_name, cuda_name, ...) std::add_pointer_t<__VA_ARGS__> member = nullptr;
struct SharedApi {
  KILN_SHARED_FUNCTIONS(KILN_DECLARE)
  KILN_OPTIONAL_SHARED_FUNCTIONS(KILN_DECLARE)
};
struct HipApi : SharedApi {
  KILN_HIP_FUNCTIONS(KILN_DECLARE)
};
struct CudaApi : SharedApi {
  KILN_CUDA_FUNCTIONS(KILN_DECLARE)
  KILN_OPTIONAL_CUDA_FUNCTIONS(KILN_DECLARE)
};
#undef KILN_DECLARE

}  // namespace kiln::gpu
