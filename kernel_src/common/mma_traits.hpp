// The MMA instruction of a kernel, and its operand and accumulator types.
#pragma once

#include "common/arch_info.hpp"
#include "common/math.hpp"
#include "common/operand.hpp"

namespace kiln {

// Whether the MFMA instruction applies the scales, which it can do only for powers of two (e8m0).
constexpr bool uses_scaled_mfma(const KernelTraits& traits) {
  if (!get_arch_info(traits.arch).has_scaled_mfma) return false;
  const GemmDesc& gemm = traits.gemm;
  const bool has_supported_types =
      (is_ocp(gemm.a.type) && is_ocp(gemm.b.type)) || (gemm.a.type == Type::fp4 && gemm.b.type == Type::fp4);
  return has_supported_types && has_mainloop_scales(gemm) &&
         (!is_mainloop_scale(gemm.a.scale) || gemm.a.scale.type == Type::e8m0) &&
         (!is_mainloop_scale(gemm.b.scale) || gemm.b.scale.type == Type::e8m0);
}

// The K extent that one set of a lane's scales covers. It is at most 128, the interval at which fp8 accumulators are
// promoted to fp32.
constexpr int get_scale_block_k(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  if (uses_scaled_mfma(traits)) return 128;
  return min(is_mainloop_scale(gemm.a.scale) ? gemm.a.scale.k : 128,
             is_mainloop_scale(gemm.b.scale) ? gemm.b.scale.k : 128);
}

// bf16 represents a quarter of any fp4 value times any e8m0 scale, so MXFP4 scales can be folded into bf16 values that
// are shifted by kFoldedScaleShift.
constexpr bool is_mxfp4(const Operand& operand) {
  return operand.type == Type::fp4 && is_mainloop_scale(operand.scale) && operand.scale.type == Type::e8m0;
}
constexpr int kFoldedScaleShift = 2;

// Whether the scales of A are folded into its values when it is staged in the workspace.
constexpr bool should_fold_a_scales(const KernelTraits& traits) {
  return traits.config.loop == Loop::specialised && is_mxfp4(traits.gemm.a) && is_mxfp4(traits.gemm.b);
}

// The MMA input type of an operand. Unsupported types are upconverted exactly: 4-bit weights to e4m3 if A is fp8, and
// all others to 16 bits.
constexpr Type get_mma_type(const KernelTraits& traits, OperandId operand_id) {
  const Type a = traits.gemm.a.type;
  const Type b = traits.gemm.b.type;
  if (a == Type::fp32) return a;
  if (sizeof_bits(a) == 16) return a;
  if (should_fold_a_scales(traits)) return Type::bf16;
  if (get_arch_info(traits.arch).has_scaled_mfma && a == Type::fp4 && b == a && get_scale_block_k(traits) == 128)
    return a;
  // e4m3 cannot represent every difference between an int4 code and a zero point.
  const Type b_type_8bit =
      sizeof_bits(b) == 4 && !traits.gemm.zero_points ? resolve_fp8_type(traits.arch, Type::fp8) : b;
  const bool has_native_mma =
      (a == Type::int8 && b == a) || (has_fp8_mma(traits.arch, a) && has_fp8_mma(traits.arch, b_type_8bit));
  // Except for wgmma, a k-block mixes 64 bytes of K, so it cannot separate scale groups of 32.
  const bool can_separate_scale_groups = get_scale_block_k(traits) >= 64 || traits.config.loop == Loop::specialised;
  if (has_native_mma && can_separate_scale_groups) return operand_id == OperandId::a ? a : b_type_8bit;
  return get_arch_info(traits.arch).flushes_fp16_subnormals ? Type::bf16 : Type::fp16;
}

constexpr int get_mma_bits(const KernelTraits& traits) { return sizeof_bits(get_mma_type(traits, OperandId::a)); }

// The elements in a 16-byte chunk, and the bytes in a row of a k-tile, both in the MMA input type.
constexpr int get_chunk_k(const KernelTraits& traits) { return 128 / get_mma_bits(traits); }
constexpr int get_k_tile_bytes(const KernelTraits& traits) { return traits.config.tile.k * get_mma_bits(traits) / 8; }

// Whether B is upconverted in registers, from which wgmma then reads it.
constexpr bool needs_wgmma_upconvert(const KernelTraits& traits) {
  return traits.config.loop == Loop::specialised && traits.gemm.b.type != get_mma_type(traits, OperandId::b);
}

// The type in which TMA loads an operand. A narrow A is upconverted in the workspace.
constexpr Type get_tma_type(const KernelTraits& traits, OperandId operand_id) {
  return operand_id == OperandId::a ? get_mma_type(traits, operand_id) : traits.gemm.b.type;
}

// Whether each warp multiplies its upconverted weights with mma.sync instead of wgmma. This changes the summation
// order.
constexpr bool uses_mma_sync(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  return traits.config.loop == Loop::specialised && sizeof_bits(gemm.a.type) == 16 && sizeof_bits(gemm.b.type) == 4 &&
         traits.config.tile.m <= 16 && !gemm.batch_invariant;
}

// Whether the scales of B are folded into its values during upconversion.
constexpr bool should_fold_b_scales(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  const bool is_a_unscaled_bf16 =
      should_fold_a_scales(traits) || (gemm.a.type == Type::bf16 && !is_mainloop_scale(gemm.a.scale));
  return needs_wgmma_upconvert(traits) && !uses_mma_sync(traits) && is_a_unscaled_bf16 && is_mxfp4(gemm.b);
}

// Whether MMAs accumulate a short K range separately, which is then added to fp32 totals.
constexpr bool needs_accumulator_promotion(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  const Type type = get_mma_type(traits, OperandId::a);
  const bool has_reduced_precision = is_fp8(type) && is_nvidia(traits.arch);
  const bool can_overflow = type == Type::int8 && (gemm.k >= (1 << 17) || gemm.grouping == Grouping::list);
  const bool should_scale_accumulators =
      has_mainloop_scales(gemm) && !uses_scaled_mfma(traits) && !should_fold_b_scales(traits);
  return should_scale_accumulators || has_reduced_precision || can_overflow || uses_mma_sync(traits);
}

constexpr MmaKind get_mma_kind(const KernelTraits& traits) {
  const Type type = get_mma_type(traits, OperandId::a);
  if (traits.config.loop == Loop::specialised) return MmaKind::wgmma;
  if (get_arch_info(traits.arch).has_scaled_mfma && is_fp8(type) && get_scale_block_k(traits) == 128)
    return MmaKind::mfma_fp8;
  if (type == Type::fp4) return MmaKind::mfma_fp4;
  const bool has_fp32_mma = is_cdna(traits.arch) || get_arch_info(traits.arch).has_fast_fp64_mma;
  return type == Type::fp32 && !has_fp32_mma ? MmaKind::fma : get_arch_info(traits.arch).mma_kind;
}

// Hopper's fp64 MMA is faster than its fp32 FMA, and does not round fp32 inputs.
constexpr bool uses_fp64_accumulators(const KernelTraits& traits) {
  return get_mma_kind(traits) == MmaKind::mma_sync && get_mma_type(traits, OperandId::a) == Type::fp32;
}

// The 16-byte chunks of a row in one k-block, which is the K extent of one MmaAtom::multiply.
constexpr int get_fragment_chunk_count(MmaKind kind) {
  switch (kind) {
    case MmaKind::fma: return 1;
    case MmaKind::wmma_gfx11:
    case MmaKind::wgmma: return 2;
    case MmaKind::mfma_fp8: return 8;
    default: return 4;
  }
}

constexpr int get_fragment_k(const KernelTraits& traits) {
  return get_fragment_chunk_count(get_mma_kind(traits)) * get_chunk_k(traits);
}

}  // namespace kiln
