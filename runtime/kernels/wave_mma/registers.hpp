// The terms of a register estimate that the staged, streaming and direct families share.
#pragma once

#include "common/alignment.hpp"

namespace kiln {

constexpr GemmShape get_wave_tile(const Config& config) {
  return {config.tile.m / config.waves.m, config.tile.n / config.waves.n, config.tile.k / config.waves.k};
}

constexpr bool needs_b_upconvert(const KernelTraits& traits) {
  return traits.gemm.b.type != get_mma_type(traits, OperandId::b);
}

// For loading a contiguous vector. An access narrower than a word still takes a register.
constexpr int get_vector_registers(const KernelTraits& traits, OperandId operand_id, int element_count) {
  const int bytes = element_count * sizeof_bits(get_operand(traits.gemm, operand_id).type) / 8;
  const int access_bytes = get_access_bytes(traits, operand_id);
  return access_bytes >= 16 ? ceil_div(bytes, 4) : 2 * ceil_div(bytes, access_bytes) + bytes / 4;
}

constexpr int get_fragment_registers(const KernelTraits& traits, OperandId operand_id) {
  const MmaKind kind = get_mma_kind(traits);
  if (kind == MmaKind::mfma || kind == MmaKind::mfma_fp4) return 4;
  return kind == MmaKind::fma && operand_id == OperandId::b ? 16 : 8;
}

constexpr int get_row_address_registers(const KernelTraits& traits, OperandId operand_id) {
  const GemmDesc& gemm = traits.gemm;
  return (gemm.wide ? 3 : 1) + (gemm.zero_points ? 1 + traits.config.stages : 0) +
         (operand_id == OperandId::a && uses_im2col(gemm) ? gemm.conv.filter.rank + 1 : 0);
}

// For a lane's scales of k_tile_count k-tiles, and their addresses.
constexpr int get_scale_registers(const KernelTraits& traits, int k_tile_count) {
  const GemmDesc& gemm = traits.gemm;
  if (!has_mainloop_scales(gemm)) return 0;
  const GemmShape wave_tile = get_wave_tile(traits.config);
  const int set_count = ceil_div(wave_tile.k, get_scale_block_k(traits)) * k_tile_count + 1;
  const int columns = wave_tile.n * (get_arch_info(traits.arch).isa_family == IsaFamily::rdna ? 2 : 1);
  const int a_registers = set_count * wave_tile.m / (is_nvidia(traits.arch) ? 8 : 16);
  const int b_registers = set_count * ceil_div(columns, gemm.b.scale.rows == 1 && !uses_scaled_mfma(traits) ? 4 : 16);
  return (is_mainloop_scale(gemm.a.scale) ? a_registers : 0) + (is_mainloop_scale(gemm.b.scale) ? b_registers : 0);
}

// Accumulators, scales and a margin, for a mainloop that the compiler schedules.
constexpr int get_wave_mma_registers(const KernelTraits& traits) {
  const GemmShape wave_tile = get_wave_tile(traits.config);
  const int accumulator_count = wave_tile.m * wave_tile.n / get_wave_size(traits.arch);
  int count =
      (needs_accumulator_promotion(traits) ? 64 : 36) + (needs_b_upconvert(traits) ? 24 : 0) + accumulator_count;
  if (get_arch_info(traits.arch).mma_kind == MmaKind::wmma_gfx11) count += 16;
  if (uses_fp64_accumulators(traits)) count += accumulator_count + wave_tile.m / 4;
  return count + get_scale_registers(traits, traits.config.stages + 1);
}

}  // namespace kiln
