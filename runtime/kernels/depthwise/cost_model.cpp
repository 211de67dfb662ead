// The predicted time of the depthwise family.
#include "mainloop/depthwise/layout.hpp"
#include "runtime/kernels/coefficients.hpp"
#include "runtime/kernels/depthwise/family.hpp"
#include "runtime/kernels/workload.hpp"

namespace kiln {

struct DepthwiseCoefficients {
  double launch_weight = 1;

  double thread_tile_instructions = 5.81;
  double load_instructions = 1.74;
  double store_instructions = 4.18;
  double tile_instructions = 40.2;
  double issue_weight = 1.51;

  // Terms of the DRAM traffic, over the operands' size.
  double min_traffic = 0.0358;
  double partial_line_bytes = 22.7;
  double adjacent_channel_share = 0.118;  // NCHW: how far a tile's small images count as contiguous
  double halo_traffic = 0.0272;
  double nhwc_low_occupancy_traffic = 3.83;
  double nchw_low_occupancy_traffic = 2.86;

  double prologue_round_trips = 0.117;
  double weights_per_round_trip = 2.76;
  double pass_round_trips = 0.325;
  double instructions_per_round_trip = 1890;
  double prefetch_round_trips = 0.127;

  // With PDL, many workgroups load the same weights, and leave the next kernel no resources to start early.
  double contention_us = 0.403;
  double uncontended_workgroups = 2.54;
  double contended_workgroups = 0.231;
  double contention_taps = 7.12;

  double first_round_share = 0.279;  // its workgroups all wait for memory, and then all compute
  double exposed_share = 0.0364;
};

namespace {

// Short vectors waste part of each cache line, short thread tiles reload their halo, and few waves leave DRAM idle.
double estimate_depthwise_traffic(const KernelTraits& traits, const DepthwiseLayout& layout,
                                  const DepthwiseCoefficients& coefficients, double occupancy) {
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  const bool is_nhwc = gemm.conv.layout == Layout::nhwc;
  const Index patch_count = get_patches_per_image(gemm, config);
  const double contiguous_channels =
      patch_count <= config.tile.m ? 1 + coefficients.adjacent_channel_share * (config.tile.n - 1) : 1;
  const double contiguous_bytes =
      (is_nhwc ? config.tile.n
               : contiguous_channels * static_cast<double>(std::min<Index>(config.tile.m, patch_count))) *
      sizeof_bits(gemm.a.type) / 8;
  const double low_occupancy_traffic =
      is_nhwc ? coefficients.nhwc_low_occupancy_traffic / config.tile.k
              : coefficients.nchw_low_occupancy_traffic * std::sqrt(get_axis_value(config.patch, 2, 1));
  return coefficients.min_traffic +
         (is_nhwc && config.tile.n >= gemm.conv.out_channels ? 0 : coefficients.partial_line_bytes / contiguous_bytes) +
         coefficients.halo_traffic * std::min(get_axis_value(gemm.conv.filter, layout.row_axis, 1), 7) / layout.rows +
         low_occupancy_traffic / occupancy;
}

double estimate_thread_tile_instructions(const KernelTraits& traits, const DepthwiseLayout& layout,
                                         const DepthwiseCoefficients& coefficients) {
  const int channel_count = traits.config.tile.k;
  const double rows = layout.rows;
  const double load_count = 1.0 * layout.input_columns * layout.input_rows;
  return coefficients.thread_tile_instructions + load_count * (coefficients.load_instructions + channel_count) +
         layout.columns * (static_cast<double>(traits.gemm.k) * (1 + rows * channel_count) +
                           rows * (coefficients.store_instructions / layout.store_vector_size + channel_count));
}

}  // namespace

CoefficientSet DepthwiseFamily::make_default_coefficients(Arch /*arch*/) const {
  return make_coefficient_set(DepthwiseCoefficients{});
}

double DepthwiseFamily::estimate_time_us(const CostModel& model, const KernelTraits& traits) const {
  const auto& coefficients = model.get_coefficients(loop).get_struct<DepthwiseCoefficients>();
  const GpuModel& gpu = model.gpu;
  const Config& config = traits.config;
  const DepthwiseLayout layout(traits);
  const int thread_count = get_volume(config.waves) * get_wave_size(traits.arch);
  const auto tile_count = static_cast<double>(get_work_tile_count(traits.gemm, config));
  const double tiles_per_cu = tile_count / gpu.compute_units + 0.5;
  const double occupancy = gpu.get_max_active_workgroups(thread_count, estimate_registers(traits), layout.bytes);
  const double pass_count = std::ceil(1.0 * config.tile.m * config.tile.n / config.tile.k / thread_count);
  const auto tap_count = static_cast<double>(traits.gemm.k);
  const double instruction_count = estimate_thread_tile_instructions(traits, layout, coefficients);
  const double compute_us = coefficients.issue_weight * tiles_per_cu *
                            (pass_count * instruction_count + coefficients.tile_instructions) * thread_count /
                            (is_cdna(traits.arch) ? 64 : 100) * 1e-3 / gpu.throughput.clock_ghz;
  const double dram_us = estimate_depthwise_traffic(traits, layout, coefficients, occupancy) *
                         get_operand_bytes(traits.gemm) /
                         (gpu.dram_bytes_per_us * std::min<double>(gpu.compute_units, tile_count));
  const double prefetch_count = 1.0 * layout.input_columns / layout.prefetch_column_count;
  const double memory_round_trips =
      coefficients.prologue_round_trips +
      config.tile.n * tap_count / (coefficients.weights_per_round_trip * thread_count) +
      pass_count * (coefficients.pass_round_trips + instruction_count / coefficients.instructions_per_round_trip +
                    coefficients.prefetch_round_trips * prefetch_count);
  const double contention_us =
      (config.start == Start::early ? coefficients.contention_us : 0) *
      std::clamp(tiles_per_cu - coefficients.uncontended_workgroups, 0.0, coefficients.contended_workgroups) *
      (1 + tap_count / coefficients.contention_taps);
  const double latency_us = std::ceil(tiles_per_cu / occupancy) * memory_round_trips * gpu.throughput.dram_latency_us;
  return coefficients.launch_weight * gpu.throughput.launch_us +
         (std::max({compute_us, dram_us, latency_us}) +
          coefficients.exposed_share * (compute_us + dram_us + latency_us) + contention_us +
          coefficients.first_round_share * compute_us * std::min(1.0, occupancy / tiles_per_cu));
}

}  // namespace kiln
