// The amounts of work that the cost models weigh.
#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/kernels/tile_counts.hpp"
#include "runtime/target/gpu_model.hpp"

namespace kiln {

struct Workload {
  double m;                // of one problem or expert
  double workgroup_count;  // if each had one work tile
  double k_tile_count;     // of the longest K split
  double dram_bytes;       // the minimum traffic
};

inline double get_operand_bytes(const GemmDesc& gemm) {
  const auto get_bytes = [](Type type, Index rows, Index columns) {
    return static_cast<double>(rows) * static_cast<double>(columns) * sizeof_bits(type) / 8;
  };
  const Index rows = gemm.grouping == Grouping::contiguous ? gemm.m : gemm.batch * gemm.m;
  double a_bytes = get_bytes(gemm.a.type, rows, gemm.k);
  if (gemm.op == Op::quantize || gemm.op == Op::pack) return a_bytes + get_bytes(gemm.epilogue.out, rows, gemm.k);
  if (gemm.op == Op::conv) {
    a_bytes = std::min(a_bytes, get_bytes(gemm.a.type, gemm.conv.batch_size * get_element_count(gemm.conv.size),
                                          gemm.conv.in_channels));
  }
  return a_bytes + get_bytes(gemm.b.type, gemm.batch * gemm.n, gemm.k) +
         get_bytes(gemm.epilogue.out, rows, gemm.n) * (gemm.epilogue.residual ? 2 : 1);
}

inline double get_weight_bytes(const GemmDesc& gemm) {
  return static_cast<double>(get_byte_count(gemm.b.type, gemm.batch * gemm.n * gemm.k));
}

inline double get_macs_per_cycle(const GpuModel& gpu, const KernelTraits& traits) {
  const PeakThroughput& peak = gpu.throughput;
  const int mma_bits = get_mma_bits(traits);
  if (mma_bits >= 16) return mma_bits == 32 ? peak.fp32_macs_per_cycle : peak.fp16_macs_per_cycle;
  const bool is_half_rate =
      get_arch_info(traits.arch).has_scaled_mfma && is_fp8(traits.gemm.a.type) && get_mma_kind(traits) == MmaKind::mfma;
  return peak.int8_macs_per_cycle * (is_half_rate ? 4 : 8) / mma_bits;
}

inline Workload compute_workload(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  const bool tiles_each_image = loads_nchw_by_tma(traits);
  const Index matrix_count = tiles_each_image ? gemm.conv.batch_size : gemm.batch;
  const Index m = tiles_each_image ? get_element_count(gemm.conv.size)
                                   : ceil_div(get_padded_m(gemm, config), get_experts_sharing_m(gemm));
  const Index k = get_padded_k(traits);
  const Index alignment = get_split_k_alignment(traits);
  const Index split_extent = std::min(ceil_div(ceil_div(k, alignment), config.split_k) * alignment, k);
  // Experts' row counts vary, so four samples of M are averaged. Masked experts may be far from full.
  const Index spread = std::min<Index>(m / 4, 96);
  const auto count_tiles = [&](Index rows) { return get_tile_count(config, rows, gemm.n); };
  const Index tile_sum = gemm.grouping == Grouping::contiguous
                             ? count_tiles(m - spread) + 2 * count_tiles(m) + count_tiles(m + spread)
                         : gemm.grouping == Grouping::masked
                             ? count_tiles(m / 4) + count_tiles(m / 2) + count_tiles(m - m / 4) + count_tiles(m)
                             : 4 * count_tiles(m);
  return {static_cast<double>(std::max<Index>(m, 1)),
          std::max(1.0, static_cast<double>(tile_sum) / 4 *
                            static_cast<double>(matrix_count * config.split_k * config.cluster.m * config.cluster.n)),
          static_cast<double>(ceil_div(split_extent, config.tile.k)), get_operand_bytes(gemm)};
}

// The DRAM time of writing split-K's partial tiles, and of reading them in the reduction kernel.
inline double estimate_partials_us(const GpuModel& gpu, const Config& config, const Workload& work) {
  const double bytes = 4 * work.workgroup_count * std::min<double>(config.tile.m, work.m) * config.tile.n;
  return 2 * bytes / (gpu.dram_bytes_per_us * gpu.compute_units);
}

}  // namespace kiln
