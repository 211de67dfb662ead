// The predicted time of the direct family.
#include <numeric>
#include "mainloop/direct/layout.hpp"
#include "runtime/kernels/coefficients.hpp"
#include "runtime/kernels/direct/family.hpp"
#include "runtime/kernels/workload.hpp"

namespace kiln {

struct DirectCoefficients {
  double launch_weight = 1;
  double dram_weight = 1;
  double mma_weight = 0.451;
  double lds_weight = 0.875;
  double accesses_per_cycle = 5.41;
  double load_cycles = 0.176;  // this and the next five are VALU cycles
  double store_cycles = 0.145;
  double output_cycles = 0.0553;
  double wave_cycles = 38.3;
  double wave_k_tile_cycles = 3.8;
  double halo_address_cycles = 0.319;  // for a row that a wave reads from the halo
  double exposed_share = 1.69;
  double latency_hiding_waves = 3.96;
  double patch_cycles = 13.7;
  double prologue_round_trips = 2.97;
  double weights_per_round_trip = 10.4;  // of a thread
  double memory_overlap = 0.0143;
  double shared_sector_bytes = 290;  // what an output sector costs that two workgroups write
  double partial_line_bytes = 28.9;
};

namespace {

// The outputs that one store of a lane writes.
int get_store_vector_size(const KernelTraits& traits) {
  if (has_nchw_output(traits.gemm)) return has_m_major_accumulators(traits) ? 4 : 1;
  return std::min(4, get_out_alignment(traits) * 8 / sizeof_bits(traits.gemm.epilogue.out));
}

// An NCHW patch whose rows end inside a sector shares that sector with another workgroup.
double estimate_shared_sector_bytes(const KernelTraits& traits, double bytes_per_sector) {
  const GemmDesc& gemm = traits.gemm;
  if (!has_nchw_output(gemm)) return 0;
  const Index width = get_output_extent(gemm.conv, 2);
  const Index patch_width = get_axis_value(traits.config.patch, 2, 1);
  const bool has_full_rows = patch_width >= width;
  const Index contiguous = has_full_rows ? width * get_axis_value(traits.config.patch, 1, 1) : patch_width;
  const Index pitch = has_full_rows ? width * get_output_extent(gemm.conv, 1) : width;
  const Index alignment = std::gcd(get_byte_count(gemm.epilogue.out, std::gcd(contiguous, pitch)), 32);
  const double segment_count =
      static_cast<double>(gemm.m) * static_cast<double>(gemm.conv.out_channels) / static_cast<double>(contiguous);
  return bytes_per_sector * segment_count * 2 * (1 - static_cast<double>(alignment) / 32);
}

double estimate_direct_dram_bytes(const KernelTraits& traits, const DirectLayout& layout,
                                  const DirectCoefficients& coefficients) {
  const GemmDesc& gemm = traits.gemm;
  // An NHWC tile of few groups takes only part of each cache line, and other workgroups load the rest.
  const bool has_full_lines = gemm.conv.layout == Layout::nchw || gemm.conv.groups == 1 || layout.n_tile_count == 1;
  const double reloaded_share =
      has_full_lines ? 0 : coefficients.partial_line_bytes / (layout.merged_groups_per_tile * layout.get_pixel_bytes());
  return get_operand_bytes(gemm) * (1 + reloaded_share) +
         estimate_shared_sector_bytes(traits, coefficients.shared_sector_bytes);
}

// Cycles of a compute unit for one patch, when `occupancy` workgroups share it.
double estimate_patch_cycles(const GpuModel& gpu, const KernelTraits& traits, const DirectLayout& layout,
                             const DirectCoefficients& coefficients, double occupancy) {
  const GemmShape tile = traits.config.tile;
  const GemmShape waves = traits.config.waves;
  const double k = layout.k_block_count * tile.k;
  const double output_count = tile.m * tile.n;
  const int halo_bytes = layout.get_halo_vector_count() * layout.vector_bytes;
  const double load_count = 1.0 * halo_bytes / std::min(layout.vector_bytes, get_a_alignment(traits));
  const double store_count = output_count / get_store_vector_size(traits);
  const double read_rows = (tile.m * waves.n + tile.n * waves.m) * (get_mma_kind(traits) == MmaKind::fma ? 3 : 1);
  const double mma = coefficients.mma_weight * output_count * k / get_macs_per_cycle(gpu, traits);
  const double lds_bytes = read_rows * k * get_mma_bits(traits) / 8 + halo_bytes;
  const double lds = coefficients.lds_weight * lds_bytes / gpu.throughput.lds_bytes_per_cycle +
                     (load_count + store_count) / coefficients.accesses_per_cycle;
  const double valu =
      coefficients.load_cycles * load_count + coefficients.store_cycles * store_count +
      coefficients.output_cycles * output_count +
      (coefficients.wave_cycles + coefficients.wave_k_tile_cycles * layout.k_block_count) * get_volume(waves) +
      coefficients.halo_address_cycles * layout.k_block_count * tile.m * waves.n;
  const double busiest = std::max({mma, lds, valu});
  const double exposed_share =
      coefficients.exposed_share / std::max(1.0, occupancy * get_volume(waves) / coefficients.latency_hiding_waves);
  return busiest + exposed_share * (mma + lds + valu - busiest + coefficients.patch_cycles);
}

}  // namespace

CoefficientSet DirectFamily::make_default_coefficients(Arch /*arch*/) const {
  return make_coefficient_set(DirectCoefficients{});
}

double DirectFamily::estimate_time_us(const CostModel& model, const KernelTraits& traits) const {
  const auto& coefficients = model.get_coefficients(loop).get_struct<DirectCoefficients>();
  const GpuModel& gpu = model.gpu;
  const DirectLayout layout(traits);
  const int thread_count = get_volume(traits.config.waves) * get_wave_size(traits.arch);
  const auto tile_count = static_cast<double>(get_work_tile_count(traits.gemm, traits.config));
  const double tiles_per_cu = std::ceil(tile_count / gpu.compute_units);
  const double occupancy = std::min<double>(
      tiles_per_cu, gpu.get_max_active_workgroups(thread_count, estimate_registers(traits), layout.bytes));
  const double compute_us = tiles_per_cu * estimate_patch_cycles(gpu, traits, layout, coefficients, occupancy) * 1e-3 /
                            gpu.throughput.clock_ghz;
  const double dram_us = coefficients.dram_weight * estimate_direct_dram_bytes(traits, layout, coefficients) /
                         (gpu.dram_bytes_per_us * std::min<double>(gpu.compute_units, tile_count));
  const double latency_us = gpu.throughput.dram_latency_us;
  const double weight_count = traits.config.tile.n * static_cast<double>(traits.gemm.k);
  const double prologue_us = latency_us * (coefficients.prologue_round_trips +
                                           weight_count / (coefficients.weights_per_round_trip * thread_count));
  return coefficients.launch_weight * gpu.throughput.launch_us +
         (std::max({compute_us, dram_us, tiles_per_cu / occupancy * latency_us}) +
          coefficients.memory_overlap * std::min(compute_us, dram_us) + prologue_us);
}

}  // namespace kiln
