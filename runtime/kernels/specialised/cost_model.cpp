// The predicted time of the specialised family. The terms follow the hardware, and the coefficients are fitted.
#include "mainloop/specialised/layout.hpp"
#include "runtime/kernels/coefficients.hpp"
#include "runtime/kernels/specialised/family.hpp"
#include "runtime/kernels/specialised/staging_plan.hpp"
#include "runtime/kernels/specialised/stream_k.hpp"
#include "runtime/kernels/workload.hpp"

namespace kiln {

// Cycles are those of the unit that they name, until cycles_per_us converts their weighted sum.
struct SpecialisedCoefficients {
  double cycles_per_us = 2880;

  // TMA.
  double line_misalignment = 1.48;  // the cost factor of a row that straddles cache lines
  double sector_misalignment = 3.46;
  double tma_row_cycles = 1.73;
  double im2col_row_weight = 1.13;
  double multicast_padding_weight = 9.58;  // zero fill is slow, above all with multicast
  double channel_padding_weight = 0.314;
  double tma_bytes_per_cycle = 167;
  double tma_issue_cycles = 133;
  double im2col_issue_cycles = 172;

  // L2 traffic.
  double multicast_a_share = 0.772;  // of the bytes that remain with two CTAs
  double multicast_im2col_share = 0.619;
  double multicast_b_share = 0.757;
  double multicast_four_share = 0.317;  // with four, over that with two
  double im2col_traffic = 1.39;
  double split_traffic = 1.2;  // neighbours with other K splits load nothing in common
  double unmerged_share = 0.466;
  double pdl_merged_share = 0.415;
  double drift_per_wave = 0.171;
  double l2_bytes_per_cycle = 8050;
  double far_l2_slowdown = 0.149;  // once the operands outgrow L2's near partition
  double near_l2_bytes = 1.06e+07;
  double drift_l2_slowdown = 0.344;  // once long mainloops have drifted apart
  double drift_k_tiles = 285;
  double line_contention_cycles = 10.5;

  // Upconversion for each wgmma, and promotion for each of its columns.
  double int4_upconvert_cycles = 33.9;
  double fp4_upconvert_cycles = 56.1;
  double byte_upconvert_cycles = 72.2;
  double fp8_upconvert_cycles = 87.9;  // from 4 bits to fp8
  double mma_sync_upconvert_share = 0.582;
  double mma_sync_m16_upconvert_share = 0.735;
  double shared_scale_promotion_cycles = 1.27;
  double column_scale_promotion_cycles = 2.22;
  double scale_read_cycles = 75.1;
  double column_scale_read_cycles = 8.97;

  // One k-tile. The GPU is limited by power, so work that overlaps still lowers the clock.
  double smem_weight = 0.603;
  double short_row_smem_penalty = 0.126;
  double promotion_wait_cycles = 43.1;
  double upconvert_wait_cycles = 46.3;
  double second_block_penalty = 0.035;  // its MMAs wait for the previous block's promotion
  double pipeline_latency_cycles = 1470;
  double overlapped_load_share = 0.0403;
  double overlapped_smem_share = 0.671;
  double overlapped_valu_share = 0.0366;
  double overlapped_upconvert_share = 0.121;
  double overlapped_latency_share = 0.2;
  double k_tile_cycles = 2.42;

  // The epilogue, for each output unless named otherwise.
  double smem_epilogue_cycles = 0.0776;
  double narrow_epilogue_penalty = 0.148;
  double transposed_operand_penalty = 0.395;
  double no_tma_store_weight = 2.7;
  double direct_pair_cycles = 0.555;
  double direct_scalar_cycles = 0.461;
  double cluster_reduction_cycles = 0.408;
  double epilogue_tile_cycles = 42;
  double epilogue_overlap = 0.177;  // with another CTA on the SM
  double padding_row_weight = 1.44;
  double single_warpgroup_penalty = 1;  // one warp for each scheduler hides no latency
  double last_epilogue_share = 0.161;

  // DRAM.
  double dram_bandwidth_weight = 1.27;
  double sm_bytes_per_ns = 42.1;
  double dram_latency_ns = 4100;
  double cached_bytes = 3.25e+07;  // of activations, which the previous layer has left in L2
  double cached_miss_share = 0.073;
  double repeated_weight_misses = 0.283;  // of rows of tiles that request the same weights separately
  double stream_k_weight_misses = 0.106;  // contributors reach the same weights at other times
  double repeated_activation_misses = 0.167;
  double partial_line_store_penalty = 0.305;
  double partial_line_load_penalty = 0.33;
  double memory_overlap = 0.435;

  // Fixed costs of a launch.
  double launch_weight = 1;
  double cluster_split_us = 0.0995;
  double per_split_us = 0.00778;
  double cluster_wave_us = 1.72;  // clusters that split k are not persistent, so each wave has a prologue
  double multicast_us = 0.345;
  double cluster_of_eight_us = 0.59;
  double no_pdl_us = 1.3;
  double full_occupancy_us = 0.4;  // the next kernel's prologue cannot run beside this kernel
  double pipeline_fill_us = 0.46;
  double mma_sync_us = 0.228;

  // Waves and stream-K.
  double tail_wave_credit = 0.101;  // its SMs have L2 and the power budget to themselves
  double no_pdl_drift = 0.0189;
  double partial_reduce_cycles = 0.105;
  double partial_wait_us = 0.918;
  double stream_k_slowdown = 0.038;  // of a mainloop whose length is dynamic
  double stream_k_upconvert_slowdown = 0.0321;
  double stream_k_promotion_slowdown = 0.0582;
};

namespace {

// The share of an im2col row that is padding, which grows with the dilation.
double get_im2col_padding_share(const GemmDesc& gemm) {
  double valid_share = 1;
  for (int axis = 0; axis < gemm.conv.size.rank; ++axis) {
    const double edge = 0.5 * (gemm.conv.pad.at[axis] + gemm.conv.pad_end.at[axis]) / gemm.conv.size.at[axis];
    valid_share *= 1 - std::min(edge, 1.0) * (gemm.conv.filter.at[axis] - 1) / gemm.conv.filter.at[axis];
  }
  return 1 - valid_share;
}

struct StreamKCost {
  double saved_tile_count = 0;  // of the busiest SM
  double reduce_cycles = 0;
  double wait_us = 0;
  double slowdown = 1;
};

struct SpecialisedEstimator {
  [[nodiscard]] double get_misalignment_factor(OperandId operand_id) const {
    if (operand_id == OperandId::a ? loads_nchw_by_tma(traits) : gemm.preshuffle.b) return 1;
    const auto get_factor = [&](Index pitch_bytes, int row_bytes) {
      return pitch_bytes % row_bytes == 0 ? 1
             : pitch_bytes % 32 == 0      ? coefficients.line_misalignment
                                          : coefficients.sector_misalignment;
    };
    if (is_transposed(traits, operand_id)) return get_factor(2 * (operand_id == OperandId::a ? gemm.m : gemm.n), 128);
    const bool is_im2col = uses_tma_im2col(traits);
    const Index pitch_bytes = is_staged_in_workspace(traits, operand_id) && !is_im2col
                                  ? get_staging_pitch_bytes(traits, operand_id)
                                  : get_byte_count(get_operand(gemm, operand_id).type,
                                                   is_im2col ? gemm.conv.in_channels / gemm.conv.groups : gemm.k);
    return get_factor(pitch_bytes, layout.get_row_bytes(operand_id));
  }

  // For the rows that one CTA requests in a k-tile.
  [[nodiscard]] double estimate_tma_cycles(double a_rows, double b_rows) const {
    double a_row_weight = 1;
    if (uses_tma_im2col(traits)) {
      const Index channel_count = gemm.conv.in_channels / gemm.conv.groups;
      const double multicast_padding = config.cluster.n > 1 ? 2 * coefficients.multicast_padding_weight *
                                                                  std::max(get_im2col_padding_share(gemm) - 0.25, 0.0)
                                                            : 0;
      const double channel_padding =
          channel_count % config.tile.k == 0
              ? 0
              : coefficients.channel_padding_weight / static_cast<double>(ceil_div(channel_count, config.tile.k));
      a_row_weight = coefficients.im2col_row_weight + multicast_padding + channel_padding;
    }
    return coefficients.tma_row_cycles * (a_row_weight * a_rows / config.cluster.n + b_rows / config.cluster.m);
  }

  // What L2 sends for one CTA's k-tile, after multicast and after neighbours' requests have merged.
  [[nodiscard]] double estimate_l2_bytes(double a_bytes, double b_bytes, double wave_count) const {
    const auto get_multicast_share = [&](int cta_count, double share_of_two) {
      return cta_count == 1 ? 1 : share_of_two * (cta_count == 2 ? 1 : coefficients.multicast_four_share);
    };
    // The requests of a GPC's 16 tiles for one operand merge. Without PDL those tiles form a block. With it, they share
    // operands only where there are few rows or columns of tiles.
    const bool is_block = has_merged_l2_requests(config);
    const double rows = std::ceil(work.m / config.tile.m);
    const auto columns = static_cast<double>(ceil_div(gemm.n, config.tile.n));
    const double requester_count = 16 / static_cast<double>(gemm.batch * config.split_k);
    const double block_rows = is_block ? std::min<double>(config.band, rows)
                                       : std::max(std::min(requester_count / columns, rows) / config.cluster.m, 1.0);
    const double block_columns = is_block ? std::min(16 / std::min(block_rows, 16.0), columns)
                                          : std::max(std::min(requester_count / rows, columns) / config.cluster.n, 1.0);
    const double lockstep_share = (is_block ? 1 - coefficients.unmerged_share : coefficients.pdl_merged_share) /
                                  (1 + coefficients.drift_per_wave * (wave_count - 1));
    const auto get_merged_share = [&](double count) { return 1 - lockstep_share + lockstep_share / count; };
    const double a_share =
        uses_tma_im2col(traits)
            ? coefficients.im2col_traffic * get_multicast_share(config.cluster.n, coefficients.multicast_im2col_share)
            : get_multicast_share(config.cluster.n, coefficients.multicast_a_share);
    const double b_share = get_multicast_share(config.cluster.m, coefficients.multicast_b_share);
    return (a_bytes * a_share * get_merged_share(block_columns) + b_bytes * b_share * get_merged_share(block_rows)) *
           (config.cluster.k > 1 ? coefficients.split_traffic : 1);
  }

  [[nodiscard]] double estimate_l2_bytes_per_cycle() const {
    return coefficients.l2_bytes_per_cycle /
           ((1 + coefficients.far_l2_slowdown * std::min(1.0, work.dram_bytes / coefficients.near_l2_bytes)) *
            (1 + coefficients.drift_l2_slowdown * std::min(1.0, work.k_tile_count / coefficients.drift_k_tiles)));
  }

  [[nodiscard]] double estimate_load_cycles(double active_sm_count, double wave_count) const {
    const double valid_k_share =
        loads_nchw_by_tma(traits) ? std::min(1.0, static_cast<double>(gemm.k) / config.tile.k) : 1;
    const double valid_rows = uses_tail_tensor_map(traits, OperandId::a) ? std::min<double>(config.tile.m, work.m)
                                                                         : config.tile.m * valid_k_share;
    const double a_rows = valid_rows * layout.panel_count * get_misalignment_factor(OperandId::a);
    const double b_rows = layout.taps * config.tile.n * get_misalignment_factor(OperandId::b);
    const double a_bytes = a_rows * layout.a_row_bytes;
    const double b_bytes = b_rows * layout.b_row_bytes;
    // Small weights occupy few of L2's lines, for which all SMs then contend.
    const double contention = b_bytes / config.cluster.m * active_sm_count * coefficients.line_contention_cycles /
                              std::max(get_weight_bytes(gemm), 8192.0);
    const double issue = uses_tma_im2col(traits) ? coefficients.im2col_issue_cycles : coefficients.tma_issue_cycles;
    return std::max({estimate_l2_bytes(a_bytes, b_bytes, wave_count) * active_sm_count / estimate_l2_bytes_per_cycle(),
                     (a_bytes + b_bytes) / coefficients.tma_bytes_per_cycle, estimate_tma_cycles(a_rows, b_rows),
                     contention, issue / config.occupancy});
  }

  // For upconverting weights, and for scaling and promoting accumulators.
  [[nodiscard]] double estimate_valu_cycles(double mma_count, double promotion_count) const {
    const int column_scale_count = layout.mma_n_operand == OperandId::b ? layout.b_scales : layout.a_scales / 4;
    const double upconvert = !needs_wgmma_upconvert(traits)  ? 0
                             : get_mma_bits(traits) == 8     ? coefficients.fp8_upconvert_cycles
                             : sizeof_bits(gemm.b.type) == 8 ? coefficients.byte_upconvert_cycles
                             : gemm.b.type == Type::int4     ? coefficients.int4_upconvert_cycles
                                                             : coefficients.fp4_upconvert_cycles;
    const double upconvert_share = !uses_mma_sync(traits) ? 1
                                   : config.tile.m > 8    ? coefficients.mma_sync_m16_upconvert_share
                                                          : coefficients.mma_sync_upconvert_share;
    const double promotion = column_scale_count > 16 ? coefficients.column_scale_promotion_cycles
                                                     : coefficients.shared_scale_promotion_cycles;
    const double scale_reads =
        coefficients.scale_read_cycles + coefficients.column_scale_read_cycles * std::min(column_scale_count, 16);
    return promotion_count * layout.mma_n * promotion + mma_count * upconvert * upconvert_share +
           (layout.get_scale_block_words() > 0 ? scale_reads : 0);
  }

  [[nodiscard]] double estimate_k_tile_cycles(double occupancy, double load) const {
    const bool has_promotion = needs_accumulator_promotion(traits);
    const bool has_upconvert = needs_wgmma_upconvert(traits);
    const double warpgroup_count = layout.consumer_warps / 4.0;
    const double mma_count = 1.0 * layout.m_block_count * layout.taps * layout.k_block_count;
    const double block_count = layout.m_block_count * layout.accumulation_block_count;
    const double warpgroup_mma = mma_count * layout.mma_n / 2;
    const double smem =
        (warpgroup_count * mma_count * (layout.mma_n + (has_upconvert ? 16 : 64)) / 4 + layout.stage_bytes / 128.0) *
        coefficients.smem_weight * (layout.a_row_bytes < 128 ? 1 + coefficients.short_row_smem_penalty : 1);
    const double valu = estimate_valu_cycles(mma_count, has_promotion ? block_count : 0);
    const double wait = block_count * (has_promotion   ? coefficients.promotion_wait_cycles
                                       : has_upconvert ? coefficients.upconvert_wait_cycles
                                                       : 0);
    const double latency =
        std::max(warpgroup_mma + valu + wait, coefficients.pipeline_latency_cycles / (config.stages - 1)) / occupancy;
    const double mma = warpgroup_count * warpgroup_mma *
                       (has_promotion && layout.m_block_count > 1 ? 1 + coefficients.second_block_penalty : 1);
    const double compute = std::max({mma, smem, warpgroup_count * valu, latency});
    const double valu_share =
        has_upconvert ? coefficients.overlapped_upconvert_share : coefficients.overlapped_valu_share;
    return std::max(compute, load) + coefficients.overlapped_load_share * std::min(compute, load) +
           coefficients.overlapped_smem_share * smem + valu_share * warpgroup_count * valu +
           coefficients.overlapped_latency_share * latency + coefficients.k_tile_cycles;
  }

  [[nodiscard]] double estimate_epilogue_cycles(double occupancy) const {
    const double via_smem = coefficients.smem_epilogue_cycles *
                            (1 + coefficients.narrow_epilogue_penalty * (64.0 / layout.epilogue_tile_n - 1)) *
                            (layout.uses_tma_store ? 1 : coefficients.no_tma_store_weight);
    const double direct =
        (layout.is_epilogue_transposed ? coefficients.direct_scalar_cycles : coefficients.direct_pair_cycles) *
        std::min(1.0, work.m / config.tile.m) / std::sqrt(config.cluster.k);
    const bool has_transposed_operands = layout.is_epilogue_transposed && layout.smem_operand_count > 0;
    const double slowdown = (config.taps > 1 ? coefficients.padding_row_weight : 1) *
                            (has_transposed_operands ? 1 + coefficients.transposed_operand_penalty : 1) *
                            (1 + coefficients.single_warpgroup_penalty * 4 / layout.consumer_warps);
    const double reduction = coefficients.cluster_reduction_cycles * layout.warp_reduction_bytes *
                             ceil_div(layout.consumer_warps, config.cluster.k) / 4;
    return (config.tile.m * config.tile.n * (layout.uses_smem_epilogue ? via_smem : direct) * slowdown + reduction +
            coefficients.epilogue_tile_cycles) /
           (1 + coefficients.epilogue_overlap * (occupancy - 1));
  }

  [[nodiscard]] double estimate_dram_bytes() const {
    const double weight_bytes = get_weight_bytes(gemm);
    const double activation_bytes = work.dram_bytes - weight_bytes;
    const double rows = std::ceil(work.m / (config.tile.m * config.cluster.m));
    const auto columns = static_cast<double>(ceil_div(gemm.n, config.tile.n * config.cluster.n));
    const double requester_count =
        config.start == Start::late ? std::max(std::floor((rows + get_max_band_shortfall(traits)) / config.band), 1.0)
                                    : rows;
    const bool loads_partial_lines = !uses_im2col(gemm) && !gemm.preshuffle.b && layout.b_row_bytes < 128;
    const bool stores_partial_lines = !has_nchw_output(gemm) && config.tile.n < gemm.n &&
                                      get_byte_count(gemm.epilogue.out, gemm.n | config.tile.n) % 64 != 0;
    const double weight_traffic =
        1 + (loads_partial_lines ? coefficients.partial_line_load_penalty : 0) +
        coefficients.repeated_weight_misses * (1 - 1 / requester_count) +
        (config.stream_k == StreamK::on ? coefficients.stream_k_weight_misses * (1 - 1 / rows) : 0);
    const double activation_traffic = activation_bytes < coefficients.cached_bytes
                                          ? coefficients.cached_miss_share
                                          : 1 + coefficients.repeated_activation_misses * (1 - 1 / columns);
    const auto out_bytes = static_cast<double>(get_byte_count(gemm.epilogue.out, gemm.m * gemm.n));
    return weight_bytes * weight_traffic + activation_bytes * activation_traffic +
           (stores_partial_lines ? coefficients.partial_line_store_penalty * out_bytes : 0);
  }

  [[nodiscard]] double estimate_dram_us(double active_sm_count) const {
    const double bytes_in_flight = 1.0 * config.occupancy * (config.stages - 1) * layout.stage_bytes;
    const double sm_bytes_per_ns =
        std::min(coefficients.sm_bytes_per_ns, bytes_in_flight / coefficients.dram_latency_ns);
    const double gpu_bytes_per_ns =
        coefficients.dram_bandwidth_weight * (gpu.dram_bytes_per_us / 1e3) * gpu.compute_units;
    return estimate_dram_bytes() / (1e3 * std::min(gpu_bytes_per_ns, sm_bytes_per_ns * active_sm_count));
  }

  // grid_share is the CTAs of the grid over those that the GPU holds.
  [[nodiscard]] double estimate_prologue_us(double grid_share) const {
    const int multicast_count = config.cluster.m * config.cluster.n;
    const double multicast_us = multicast_count == 1  ? 0
                                : multicast_count < 8 ? coefficients.multicast_us
                                                      : coefficients.cluster_of_eight_us;
    const double split_us = config.cluster.k > 1
                                ? coefficients.cluster_split_us + coefficients.per_split_us * config.cluster.k +
                                      coefficients.cluster_wave_us * (std::ceil(grid_share) - 1)
                                : 0;
    return (uses_mma_sync(traits) ? coefficients.mma_sync_us : 0) + split_us + multicast_us +
           (config.start == Start::late ? coefficients.no_pdl_us : 0) +
           (grid_share > 0.5 ? coefficients.full_occupancy_us : 0) +
           coefficients.pipeline_fill_us * layout.stage_bytes / 32768;
  }

  [[nodiscard]] StreamKCost estimate_stream_k_cost(int max_active_clusters) const {
    if (config.stream_k != StreamK::on) return {};
    const bool has_promotion = needs_accumulator_promotion(traits);
    const double slowdown = has_promotion == needs_wgmma_upconvert(traits) ? coefficients.stream_k_slowdown
                            : has_promotion                                ? coefficients.stream_k_promotion_slowdown
                                                                           : coefficients.stream_k_upconvert_slowdown;
    const StreamKParams stream_k = plan_persistent_stream_k(
        traits, static_cast<Index>(work.workgroup_count) / get_volume(config.cluster), max_active_clusters);
    return {stream_k.splits_per_tile * stream_k.split_k_extent / (work.k_tile_count * config.tile.k),
            stream_k.splits_per_tile * coefficients.partial_reduce_cycles * config.tile.m * config.tile.n,
            stream_k.tile_count > 0 ? coefficients.partial_wait_us : 0, 1 + slowdown};
  }

  [[nodiscard]] double estimate_kernel_us() const {
    const double sm_count = gpu.compute_units;
    const int max_active_clusters = gpu.get_max_active_clusters(config);
    const double grid_share = work.workgroup_count / (max_active_clusters * get_volume(config.cluster));
    const double occupancy = std::min<double>(std::ceil(grid_share * config.occupancy), config.occupancy);
    // Experts' row counts are unknown, so their tail wave is half empty on average.
    const auto round_waves = [&](double exact) {
      return has_experts(gemm) && exact > 1 ? exact + 0.5 : std::ceil(exact);
    };
    const double tiles_per_sm =
        config.cluster.k > 1 ? round_waves(grid_share) * occupancy : round_waves(grid_share * config.occupancy);
    const StreamKCost stream_k = estimate_stream_k_cost(max_active_clusters);
    const double active_sm_count = stream_k.saved_tile_count > 0 ? sm_count : std::min(work.workgroup_count, sm_count);
    const double k_tile = estimate_k_tile_cycles(occupancy, estimate_load_cycles(active_sm_count, tiles_per_sm));
    const double max_tile_count = tiles_per_sm - stream_k.saved_tile_count;
    const double tile_count =
        max_tile_count - coefficients.tail_wave_credit * (max_tile_count - work.workgroup_count / sm_count);
    const double epilogue_count = tile_count + stream_k.saved_tile_count + coefficients.last_epilogue_share * occupancy;
    const double compute_us = (tile_count * work.k_tile_count * k_tile +
                               epilogue_count * estimate_epilogue_cycles(occupancy) + stream_k.reduce_cycles) /
                              coefficients.cycles_per_us;
    const double dram_us = estimate_dram_us(work.workgroup_count / max_tile_count);
    const double drift = config.start == Start::late && tiles_per_sm > 1 ? 1 + coefficients.no_pdl_drift : 1;
    return drift * stream_k.slowdown * std::max(compute_us, dram_us) +
           coefficients.memory_overlap * std::min(compute_us, dram_us) + estimate_prologue_us(grid_share) +
           stream_k.wait_us;
  }

  const GpuModel& gpu;
  const SpecialisedCoefficients& coefficients;
  const KernelTraits& traits;
  const GemmDesc& gemm;
  const Config& config;
  SpecialisedLayout layout;
  Workload work;
};

}  // namespace

CoefficientSet SpecialisedFamily::make_default_coefficients(Arch /*arch*/) const {
  return make_coefficient_set(SpecialisedCoefficients{});
}

[[gnu::flatten]] double SpecialisedFamily::estimate_time_us(const CostModel& model, const KernelTraits& traits) const {
  const auto& coefficients = model.get_coefficients(loop).get_struct<SpecialisedCoefficients>();
  const GpuModel& gpu = model.gpu;
  const SpecialisedEstimator estimator = {
      gpu, coefficients, traits, traits.gemm, traits.config, SpecialisedLayout(traits), compute_workload(traits)};
  const double launch_us = coefficients.launch_weight * gpu.throughput.launch_us;
  double time_us = launch_us + estimator.estimate_kernel_us();
  if (needs_reduction_kernel(traits.config))
    time_us = time_us + launch_us + estimate_partials_us(gpu, traits.config, estimator.work);
  if (!has_workspace_staging(traits)) return time_us;
  // Each further chunk has two launches, and a tail wave of its own that is half empty.
  const StagingPlan plan(traits);
  const double wave_count = std::ceil(estimator.work.workgroup_count / gpu.compute_units);
  const double chunk_us = 2 * launch_us + time_us / wave_count / 2;
  return time_us + launch_us + 2 * plan.get_copied_bytes() / (gpu.dram_bytes_per_us * gpu.compute_units) +
         static_cast<double>(plan.get_batch_chunk_count() * plan.get_row_chunk_count() - 1) * chunk_us;
}

}  // namespace kiln
