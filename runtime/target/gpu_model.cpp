#include "runtime/target/gpu_model.hpp"

#include "runtime/target/gpu_table.hpp"

namespace kiln {
namespace {

// A partition has no name, but it is an integer number of its GPU's XCDs.
Gpu find_gpu(const Target& target) {
  if (const auto* named = std::ranges::find(kGpus, target.model, &Gpu::name); named != kGpus.end()) return *named;
  const auto* partitioned = std::ranges::find_if(kGpus, [&](const Gpu& gpu) {
    return gpu.processor == target.processor && gpu.compute_units_per_xcd > 0 &&
           target.compute_units % gpu.compute_units_per_xcd == 0;
  });
  return partitioned == kGpus.end() ? Gpu{} : *partitioned;
}

}  // namespace

GpuModel::GpuModel(const Target& target)
    : arch(target.arch),
      compute_units(target.compute_units),
      lds_bytes_per_cu(get_processor(target.processor).lds_kib * 1024),
      throughput(get_processor(target.processor).throughput) {
  const Gpu gpu = find_gpu(target);
  if (get_arch_info(arch).has_hopper_features) throughput.launch_us -= 1;  // which PDL overlaps
  if (gpu.compute_units_per_xcd > 0) xcd_count = compute_units / gpu.compute_units_per_xcd;
  dram_bytes_per_us = 1e3 * throughput.dram_gb_per_s * gpu.dram_scale;
  register_block_size = get_processor(target.processor).registers_per_lane / register_block_count;
  switch (get_arch_info(arch).isa_family) {
    case IsaFamily::cdna:
      max_lds_bytes = lds_bytes_per_cu;
      max_waves_per_cu = 32;
      max_registers_per_thread = 512;
      break;
    case IsaFamily::rdna:
      max_lds_bytes = lds_bytes_per_cu / 2;
      max_waves_per_cu = 64;
      max_registers_per_thread = 256;
      break;
    case IsaFamily::nvidia:
      reserved_lds_bytes = 1024;
      max_lds_bytes = lds_bytes_per_cu - reserved_lds_bytes;
      max_waves_per_cu = 48;
      max_threads_per_cu = 1536;
      max_registers_per_thread = 255;
      break;
  }
}

int GpuModel::get_max_active_workgroups(int thread_count, int register_count, int lds_bytes) const {
  const int wave_count = thread_count / get_wave_size(arch);
  int count = std::min(lds_bytes_per_cu / std::max(lds_bytes + reserved_lds_bytes, 1), max_waves_per_cu / wave_count);
  while (count > 1 && get_max_registers(wave_count * count) < register_count) --count;
  return std::max(count, 1);
}

// A cluster stays inside one GPC. The 132 SMs of an H100 or H200 include at least seven GPCs of 16 and one of 8.
int GpuModel::get_max_active_clusters(const Config& config) const {
  const int size = get_volume(config.cluster);
  const int in_gpcs = (7 * (16 * config.occupancy / size) + 8 * config.occupancy / size) * compute_units / 132;
  return std::max(size <= 2 ? compute_units * config.occupancy / size : in_gpcs, 1);
}

}  // namespace kiln
