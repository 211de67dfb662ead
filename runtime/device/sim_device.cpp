#include "runtime/device/sim_device.hpp"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <utility>

#include "cache/files.hpp"
#include "runtime/util/parallel.hpp"
#include "runtime/util/shared_library.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

constexpr std::align_val_t kAlignment{256};
constexpr int kMaxClusterSize = 8;  // CUDA's portable limit

// dlopen returns the library that it has already loaded from a path, and descriptor numbers recur. So each load spells
// its path differently, with a serial number in binary as a sequence of "./" and "/".
std::string make_unique_path(int descriptor) {
  static std::atomic<std::uint64_t> load_count = 0;
  std::string path = "/proc/self/fd/";
  for (std::uint64_t serial = ++load_count; serial != 0; serial /= 2) path += serial % 2 == 0 ? "/" : "./";
  return path + std::to_string(descriptor);
}

void check_map_field(std::string_view name, int dimension, Index value, Index min, Index max, Index multiple = 1) {
  if (value >= min && value <= max && value % multiple == 0) return;
  throw_error<DeviceError>("sim: invalid tensor map: {}{} is {}; expected {}{} to {}", name,
                           dimension < 0 ? "" : fmt::format("[{}]", dimension), value,
                           multiple == 1 ? "" : fmt::format("a multiple of {} from ", multiple), min, max);
}

// The limits of cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col, under their parameters' names.
void check_tensor_map(const TensorMapDesc& tensor) {
  check_map_field("tensorRank", -1, tensor.rank, tensor.image ? 3 : 1, 5);
  check_map_field("globalAddress", -1, std::bit_cast<Index>(tensor.data), 16, Index{1} << 57, 16);
  for (int i = 0; i < tensor.rank; ++i) {
    check_map_field("globalDim", i, static_cast<Index>(tensor.size.at(i)), 1, Index{1} << 32);
    check_map_field("elementStrides", i, tensor.step.at(i), 1, 8);
    if (!tensor.image) check_map_field("boxDim", i, tensor.box.at(i), 1, 256);
    if (i + 1 < tensor.rank)
      check_map_field("globalStrides", i, static_cast<Index>(tensor.stride_bytes.at(i)), 0, (Index{1} << 40) - 16, 16);
  }
  check_map_field("the inner box dimension in bytes", -1, Index{tensor.box[0]} * tensor.element_bytes, 16,
                  tensor.swizzle_bytes != 0 ? tensor.swizzle_bytes : 256 * tensor.element_bytes, 16);
  if (!tensor.image) return;
  check_map_field("pixelsPerColumn", -1, tensor.box[1], 1, 1024);
  const int corner_limit = tensor.rank == 3 ? 32768 : tensor.rank == 4 ? 128 : 16;
  for (int i = 0; i < tensor.rank - 2; ++i) {
    check_map_field("pixelBoxLowerCorner", i, tensor.lower_corner.at(i), -corner_limit, corner_limit - 1);
    // The bounding box must not be empty.
    const Index min_upper_corner = tensor.lower_corner.at(i) - static_cast<Index>(tensor.size.at(i + 1)) + 1;
    check_map_field("pixelBoxUpperCorner", i, tensor.upper_corner.at(i),
                    std::max<Index>(min_upper_corner, -corner_limit), corner_limit - 1);
  }
}

}  // namespace

SimDevice::SimDevice(Target target)
    : target_(std::move(target)), listing_{"sim:" + target_.processor, "the CPU", target_.name()} {}

std::vector<Function> SimDevice::load_module(std::shared_ptr<const std::string> code,
                                             std::span<const EntryPoint> entries) {
  const cache::FileDescriptor file(memfd_create("kiln-sim", MFD_CLOEXEC));
  if (!cache::write_all(file, *code)) throw_error<DeviceError>("sim: cannot load a kernel: {}", std::strerror(errno));
  const SharedLibrary<DeviceError> library(make_unique_path(file.get()), "a sim kernel");
  std::vector<Function> functions;
  for (const EntryPoint& entry : entries)
    functions.push_back({library.get_function<void>(entry.name.c_str()), entry.thread_count, entry.lds_bytes});
  return functions;
}

void SimDevice::launch(const Launch& launch, Stream /*stream*/) {
  if (launch.cluster > kMaxClusterSize || launch.workgroup_count % launch.cluster != 0)
    throw_error<DeviceError>("sim: invalid cluster size {}: expected at most {}, and a divisor of the {} workgroups",
                             launch.cluster, kMaxClusterSize, launch.workgroup_count);
  const auto& kernel = *static_cast<const SimKernel*>(launch.function.handle);
  const auto seed = static_cast<u32>(workgroup_count_.fetch_add(launch.workgroup_count));
  // Chunks are short, so that a long launch can be cancelled. Under ordered dispatch they run in sequence, and all
  // workgroups of a chunk are resident.
  const unsigned cluster_count = launch.workgroup_count / launch.cluster;
  const std::size_t thread_count = kernel.needs_ordered_dispatch ? 1 : get_usable_core_count();
  const std::size_t chunk_count = std::max<std::size_t>(
      min(thread_count, cluster_count), ceil_div(cluster_count, SimLaunch::kMaxResidentCount / launch.cluster));
  const auto run_chunk = [&](std::size_t chunk) {
    CancellationScope::throw_if_cancelled();
    const auto begin = static_cast<u32>(cluster_count * chunk / chunk_count * launch.cluster);
    const auto end = static_cast<u32>(cluster_count * (chunk + 1) / chunk_count * launch.cluster);
    run_workgroups(kernel,
                   {.params = launch.params,
                    .tma_params = launch.tma_params,
                    .ranges = launch.ranges.data(),
                    .range_count = static_cast<int>(launch.ranges.size()),
                    .thread_count = launch.function.thread_count,
                    .lds_bytes = launch.function.lds_bytes,
                    .cluster_size = launch.cluster,
                    .resident_count = kernel.needs_ordered_dispatch ? static_cast<int>(end - begin) : launch.cluster,
                    .workgroup_begin = begin,
                    .workgroup_end = end,
                    .schedule_seed = seed});
  };
  if (!kernel.needs_ordered_dispatch) return parallel_for(chunk_count, run_chunk);
  for (std::size_t chunk = 0; chunk < chunk_count; ++chunk) run_chunk(chunk);
}

void SimDevice::run_workgroups(const SimKernel& kernel, SimLaunch launch) {
  const std::size_t stack_bytes = SimLaunch::kStackBytes * launch.thread_count * launch.resident_count;
  void* stacks = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stacks == MAP_FAILED)
    throw_error<DeviceError>("sim: cannot allocate {} bytes of stacks: {}", stack_bytes, std::strerror(errno));
  launch.stacks = static_cast<char*>(stacks);
  kernel.run(launch);
  munmap(stacks, stack_bytes);
  bank_conflict_cycles_ += launch.bank_conflict_cycles;
  if (launch.fault_message[0] != 0) throw_error<DeviceError>("sim: {}", std::string_view(launch.fault_message));
}

void SimDevice::encode_tensor_map(const TensorMapDesc& tensor, TensorMap& map) {
  check_tensor_map(tensor);
  const bool is_strided = std::ranges::any_of(tensor.step, [](std::uint32_t stride) { return stride != 1; });
  if ((is_strided && !tensor.image) || std::cmp_less(tensor.box[0] * tensor.element_bytes, tensor.swizzle_bytes))
    throw_error<DeviceError>("sim models neither elementStrides in tiled mode nor a box narrower than its swizzle");
  SimTensorMap encoded = {};
  encoded.data = static_cast<char*>(const_cast<void*>(tensor.data));
  encoded.mode = tensor.image ? SimTensorMap::Mode::im2col : SimTensorMap::Mode::tiled;
  encoded.rank = tensor.rank;
  encoded.swizzle_bytes = tensor.swizzle_bytes;
  encoded.stride_bytes[0] = tensor.element_bytes;
  std::ranges::copy(tensor.stride_bytes, encoded.stride_bytes + 1);
  std::ranges::copy(tensor.size, encoded.size);
  std::ranges::copy(tensor.box, encoded.box);
  std::ranges::copy(tensor.lower_corner, encoded.lower_corner);
  std::ranges::copy(tensor.upper_corner, encoded.upper_corner);
  std::ranges::copy(tensor.step, encoded.traversal_stride);
  static_assert(sizeof(encoded) <= sizeof(map));
  map = {};
  std::memcpy(&map, &encoded, sizeof(encoded));
}

// A GPU's addresses are reserved in the process, but cannot be read.
bool SimDevice::is_device_pointer(const void* address) {
  char byte = 0;
  const iovec destination = {&byte, 1};
  const iovec source = {const_cast<void*>(address), 1};
  return process_vm_readv(getpid(), &destination, 1, &source, 1, 0) == 1 || errno != EFAULT;
}

void* SimDevice::allocate(std::size_t bytes) {
  void* memory = ::operator new(bytes, kAlignment, std::nothrow);
  if (memory == nullptr) throw_error<DeviceError>("sim: cannot allocate {} bytes", bytes);
  return memory;
}

void SimDevice::release(void* memory) noexcept { ::operator delete(memory, kAlignment); }
void SimDevice::copy(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }

std::vector<double> SimDevice::measure_times_us(const std::function<void(Stream)>& enqueue, int replays) {
  std::vector<double> times;
  for (int i = 0; i < replays; ++i) {
    const auto start = std::chrono::steady_clock::now();
    enqueue(nullptr);
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  return times;
}

}  // namespace kiln
