// What the planner knows of a target beyond its ISA: resource limits and throughput.
#pragma once

#include <algorithm>

#include "common/operand.hpp"
#include "kiln/target.hpp"

namespace kiln {

// Of one compute unit.
struct PeakThroughput {
  double clock_ghz;  // sustained under MMA load
  double fp16_macs_per_cycle;
  double int8_macs_per_cycle;
  double fp32_macs_per_cycle;
  double lds_bytes_per_cycle;
  double l2_bytes_per_cycle;
  double dram_gb_per_s;    // the GPU's bandwidth over its compute units
  double dram_latency_us;  // of a load that misses L2
  double launch_us;
};

struct GpuModel {
  explicit GpuModel(const Target& target);

  // The registers that a thread can have when wave_count waves share a compute unit.
  [[nodiscard]] int get_max_registers(int wave_count) const {
    const int blocks_per_wave = register_block_count / ceil_div(wave_count, 4);
    return std::min(max_registers_per_thread, blocks_per_wave * register_block_size);
  }

  // Of one compute unit.
  [[nodiscard]] int get_max_active_workgroups(int thread_count, int register_count, int lds_bytes) const;

  // Of the whole GPU.
  [[nodiscard]] int get_max_active_clusters(const Config& config) const;

  Arch arch;
  int compute_units;
  int xcd_count = 1;  // the L2 caches among which workgroups are distributed round-robin
  int lds_bytes_per_cu;
  int max_lds_bytes = 0;       // of one workgroup
  int reserved_lds_bytes = 0;  // that the driver adds to each workgroup
  int max_waves_per_cu = 0;
  int max_threads_per_cu = 2048;
  int max_registers_per_thread = 0;
  int register_block_size = 8;  // the allocation granularity
  int register_block_count = 64;
  PeakThroughput throughput;
  double dram_bytes_per_us = 0;  // of one compute unit
};

}  // namespace kiln
