// Pipeline parameters of the staged mainloop.
//
// LDS is a circular buffer of parts, and each phase multiplies one part. A part is a k-tile or half of one: first all
// of B with the upper half of each wave's A rows, then the lower half. An overlapped pipeline refills the part of the
// previous phase while it multiplies the next, so with half k-tiles even a single LDS buffer is never idle.
#pragma once

#include "common/alignment.hpp"
#include "common/arch_info.hpp"
#include "common/math.hpp"
#include "common/mma_traits.hpp"
#include "common/operand.hpp"

namespace kiln {

constexpr bool is_overlapped_pipeline(Pipeline pipeline) {
  return pipeline != Pipeline::basic && pipeline != Pipeline::memory && pipeline != Pipeline::double_buffer;
}

// With band=1, no concurrent tile reads the same weights, so they need not stay in the caches.
constexpr bool should_stream_weights(const KernelTraits& traits) {
  return is_cdna(traits.arch) && traits.gemm.op == Op::gemm && traits.config.band == 1;
}

// The rows that one global access loads. If rows are contiguous in memory, it loads four, which are then transposed.
constexpr int get_rows_per_access(const KernelTraits& traits, OperandId operand_id) {
  const Operand& operand = get_operand(traits.gemm, operand_id);
  const bool has_contiguous_rows =
      operand.order == Order::col || (operand_id == OperandId::a && traits.gemm.conv.layout == Layout::nchw);
  const bool uses_registers = traits.config.pipeline != Pipeline::direct_to_lds &&
                              (operand_id == OperandId::a || traits.config.pipeline != Pipeline::register_b);
  return traits.config.loop == Loop::staged && uses_registers && has_contiguous_rows &&
                 operand.align >= sizeof_bits(operand.type) / 2
             ? 4
             : 1;
}

struct StagedLayout {
  int phase_count = 1;            // per k-tile
  int prefetch_phase_count = 0;   // parts that are in LDS or in flight before a phase begins
  int register_stage_count = 0;   // k-tiles that are buffered in registers before their LDS store
  int register_k_tile_count = 0;  // buffered k-tiles of operands that bypass LDS: scales, and B for register_b
  int unroll_count = 0;           // k-tiles after which every circular buffer index repeats
  int buffer_bytes = 0;

  constexpr explicit StagedLayout(const KernelTraits& traits) {
    const Config& config = traits.config;
    const bool is_direct_to_lds = config.pipeline == Pipeline::direct_to_lds;
    const bool is_register_b = config.pipeline == Pipeline::register_b;
    register_stage_count = is_direct_to_lds ? 0 : config.stages;
    register_k_tile_count = unroll_count = config.stages;
    buffer_bytes = (config.tile.m + (is_register_b ? 0 : config.tile.n)) * get_k_tile_bytes(traits);
    if (!is_overlapped_pipeline(config.pipeline)) return;
    // Two phases cost an extra barrier. They keep a shallow pipeline busy, or save registers if the accumulators leave
    // few.
    const int wave_rows = config.tile.m / config.waves.m;
    const bool has_register_pressure = wave_rows * (config.tile.n / config.waves.n) > 64 * get_wave_size(traits.arch);
    if (wave_rows % 32 == 0 && (config.lds_buffers == (is_direct_to_lds ? 2 : 1) || has_register_pressure))
      phase_count = 2;
    prefetch_phase_count = phase_count * config.lds_buffers - 1;
    // These operands are used from the registers that they were loaded to, so a second set must be in flight meanwhile.
    if (is_register_b || has_mainloop_scales(traits.gemm)) register_k_tile_count = max(config.stages, 2);
    unroll_count = register_k_tile_count * config.lds_buffers / gcd(register_k_tile_count, config.lds_buffers);
  }
};

}  // namespace kiln
