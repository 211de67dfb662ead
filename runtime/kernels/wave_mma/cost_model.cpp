#include "runtime/kernels/wave_mma/cost_model.hpp"
#include "mainloop/staged/layout.hpp"
#include "runtime/kernels/coefficients.hpp"

namespace kiln {
namespace {

// Cycles of a compute unit for one k-tile of one workgroup, by resource.
struct KTileCycles {
  double mma;
  double lds;
  double load;
  double valu;
};

struct WaveMmaEstimator {
  // However narrow its accesses, a warp's lanes are 16 bytes apart.
  [[nodiscard]] double get_access_cycles(const Operand& operand) const {
    const bool is_scattered = is_nvidia(traits.arch) && uses_lds && !uses_im2col(gemm) && operand.align < 16 &&
                              operand.order == Order::row && gemm.k > config.tile.k;
    if (!is_scattered) return coefficients.access_cycles;
    return (operand.align < 4 ? coefficients.subword_line_cycles : coefficients.unaligned_line_cycles) *
           (4 + 4096.0 / (config.tile.k * sizeof_bits(operand.type))) / 32;
  }

  // The cost of loading and upconverting element_count elements.
  void add_operand_cycles(OperandId operand_id, double element_count, KTileCycles& cycles) const {
    const Operand& operand = get_operand(gemm, operand_id);
    const double bytes = element_count * sizeof_bits(operand.type) / 8;
    // Where a tile has fewer blocks of rows than threads, threads repeat a block.
    const int rows = get_rows_per_access(traits, operand_id);
    const double access_count = std::max(bytes / get_access_bytes(traits, operand_id) / rows,
                                         rows == 1 ? 0 : 128.0 / sizeof_bits(operand.type) * size.thread_count);
    // CDNA's L1 is too small to keep the rest of a cache line until the next k-tile.
    const bool reloads_lines = is_cdna(traits.arch) && uses_lds && !(operand_id == OperandId::b && gemm.preshuffle.b) &&
                               gemm.k > config.tile.k;
    const double l2_bytes = reloads_lines ? std::max(bytes, element_count / config.tile.k * 128) : bytes;
    cycles.load += std::max(coefficients.l2_weight * l2_bytes / gpu.throughput.l2_bytes_per_cycle,
                            access_count * get_access_cycles(operand));
    const double address_operations = operand_id == OperandId::a && uses_im2col(gemm)
                                          ? coefficients.im2col_address_operations
                                          : coefficients.address_operations;
    const double upconvert_operations =
        operand.type == get_mma_type(traits, operand_id) ? 0 : coefficients.upconvert_operations * element_count;
    cycles.valu += (access_count * address_operations + upconvert_operations) / coefficients.valu_lanes;
  }

  [[nodiscard]] KTileCycles compute_k_tile_cycles() const {
    const GemmShape tile = config.tile;
    const GemmShape waves = config.waves;
    const double k = tile.k;
    const double accumulator_count = tile.m * tile.n;
    KTileCycles cycles = {coefficients.mma_weight * accumulator_count * k / get_macs_per_cycle(gpu, traits), 0, 0, 0};
    const double valid_rows = std::min<double>(tile.m, work.m);
    const bool is_b_in_lds = uses_lds && config.pipeline != Pipeline::register_b;
    if (uses_lds) {
      const int b_rows = is_b_in_lds ? tile.n : 0;
      const double reads = (tile.m * waves.n + b_rows * waves.m) * (get_mma_kind(traits) == MmaKind::fma ? 3 : 1);
      const double writes =
          (config.pipeline == Pipeline::direct_to_lds ? 1 : coefficients.lds_write_weight) * (tile.m + b_rows);
      cycles.lds =
          coefficients.lds_weight * (reads + writes) * get_k_tile_bytes(traits) / gpu.throughput.lds_bytes_per_cycle;
    }
    add_operand_cycles(OperandId::a,
                       valid_rows * k * (uses_lds ? 1 : 1 + coefficients.redundant_a_weight * (waves.n - 1)), cycles);
    add_operand_cycles(OperandId::b, tile.n * k * (is_b_in_lds ? 1 : waves.m), cycles);
    if (uses_fp64_accumulators(traits)) cycles.valu += (tile.m * waves.n + tile.n * waves.m) * k / 16;
    if (needs_accumulator_promotion(traits)) {
      cycles.valu +=
          coefficients.promotion_operations * accumulator_count * std::max(1.0, k / get_scale_block_k(traits)) / 64;
    }
    return cycles;
  }

  // Cycles of a compute unit for one k-tile, when `occupancy` workgroups share it.
  [[nodiscard]] double combine_cycles(const KTileCycles& cycles, int phase_count, double occupancy) const {
    const double busiest = std::max({cycles.mma, cycles.lds, cycles.load, cycles.valu});
    const double rest = cycles.mma + cycles.lds + cycles.load + cycles.valu - busiest;
    if (config.wave_groups == 2) {
      // Each turn lasts as long as one group's MMAs, or the other's round trip through LDS.
      const int switch_count = 2 * phase_count;
      const double switch_cycles = coefficients.ping_pong_switch_cycles * switch_count;
      const double serial = std::max(cycles.mma + coefficients.ping_pong_valu_share * cycles.valu,
                                     cycles.lds + coefficients.ping_pong_lds_latency_cycles * switch_count) +
                            switch_cycles;
      return std::max(busiest + switch_cycles, serial / occupancy) + coefficients.ping_pong_exposed_share * rest;
    }
    // Resources overlap as far as other waves, or the pipeline, have independent work.
    const bool is_overlapped = is_overlapped_pipeline(config.pipeline);
    const double waves_per_simd = occupancy * get_volume(config.waves) / 4;
    const double exposed_share = (is_overlapped ? coefficients.overlapped_exposed_share : coefficients.exposed_share) /
                                 std::max(1.0, occupancy * std::sqrt(waves_per_simd / occupancy));
    const int barrier_count = !uses_lds ? 0 : is_overlapped ? phase_count : 3 - config.lds_buffers;
    return (busiest + exposed_share * rest + coefficients.barrier_cycles * barrier_count / occupancy) /
           std::min(1.0, waves_per_simd);
  }

  [[nodiscard]] double estimate_dram_us() const {
    const double active_cu_count =
        std::min<double>(gpu.compute_units, coefficients.bandwidth_share * work.workgroup_count);
    const double reload_count = uses_lds && should_stream_weights(traits) ? std::ceil(work.m / config.tile.m) - 1 : 0;
    return coefficients.dram_weight * (work.dram_bytes + reload_count * get_weight_bytes(gemm)) /
           (gpu.dram_bytes_per_us * active_cu_count);
  }

  [[nodiscard]] double estimate_kernel_us(int register_count) const {
    const double cycle_us = 1e-3 / gpu.throughput.clock_ghz;
    const double latency_us = coefficients.latency_weight * gpu.throughput.dram_latency_us;
    const double tiles_per_cu = std::ceil(work.workgroup_count / gpu.compute_units);
    const double occupancy = std::min<double>(
        tiles_per_cu, gpu.get_max_active_workgroups(size.thread_count, register_count, size.lds_bytes));
    const StagedLayout schedule(traits);
    const double k_tile_us = combine_cycles(compute_k_tile_cycles(), schedule.phase_count, occupancy) * cycle_us;

    const double k_tile_count = std::ceil(work.k_tile_count / schedule.unroll_count) * schedule.unroll_count;
    const double round_count = std::ceil(tiles_per_cu / occupancy);
    const double k_tiles_in_flight = schedule.register_stage_count > 0
                                         ? schedule.register_stage_count
                                         : 1.0 * schedule.prefetch_phase_count / schedule.phase_count;
    const double mainloop_us =
        k_tile_count * std::max(tiles_per_cu * k_tile_us, round_count * latency_us / k_tiles_in_flight);
    const double tile_us =
        config.tile.m * config.tile.n * (config.waves.k / 32.0 + coefficients.epilogue_cycles) * cycle_us +
        coefficients.tile_us;
    const double memory_round_trips =
        1 + (is_nvidia(traits.arch) && uses_im2col(gemm) ? coefficients.im2col_row_round_trips * config.tile.m : 0);
    const double prologue_epilogue_us = tiles_per_cu * tile_us + round_count * memory_round_trips * latency_us;
    const auto overlap_with_dram = [dram_us = estimate_dram_us()](double time_us, double exposed_share) {
      return std::max(time_us, dram_us) + exposed_share * std::min(time_us, dram_us);
    };
    if (is_nvidia(traits.arch) && uses_lds && !uses_im2col(gemm)) {
      return overlap_with_dram(mainloop_us + coefficients.matrix_prologue_weight * prologue_epilogue_us,
                               coefficients.matrix_memory_overlap);
    }
    return overlap_with_dram(mainloop_us, coefficients.memory_overlap) + prologue_epilogue_us;
  }

  const GpuModel& gpu;
  const WaveMmaCoefficients& coefficients;
  const KernelTraits& traits;
  const GemmDesc& gemm;
  const Config& config;
  const Workload& work;
  WorkgroupSize size;
  bool uses_lds;  // for the operands
};

}  // namespace

CoefficientSet make_wave_mma_coefficients(Arch arch) {
  // The extra bandwidth is measured on an H100, and is not assumed of AMD.
  return make_coefficient_set(
      WaveMmaCoefficients{.valu_lanes = is_cdna(arch) ? 64.0 : 96.0, .bandwidth_share = is_nvidia(arch) ? 1.15 : 1.0});
}

[[gnu::flatten]] double estimate_wave_mma_us(const KernelFamily& family, const CostModel& model,
                                             const KernelTraits& traits, const Workload& work) {
  const auto& coefficients = model.get_coefficients(family.loop).get_struct<WaveMmaCoefficients>();
  const WaveMmaEstimator estimator = {model.gpu,
                                      coefficients,
                                      traits,
                                      traits.gemm,
                                      traits.config,
                                      work,
                                      family.get_workgroup_size(traits),
                                      family.features.has_pipelines};
  const double launch_us = coefficients.launch_weight * model.gpu.throughput.launch_us;
  const double time_us = launch_us + estimator.estimate_kernel_us(family.estimate_registers(traits));
  if (!needs_reduction_kernel(traits.config)) return time_us;
  return time_us + launch_us + coefficients.dram_weight * estimate_partials_us(model.gpu, traits.config, work);
}

}  // namespace kiln
