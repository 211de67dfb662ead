// The widest global memory accesses that a kernel may use.
#pragma once

#include "common/arch_info.hpp"
#include "common/conv_geometry.hpp"
#include "common/math.hpp"
#include "common/mma_traits.hpp"
#include "common/operand.hpp"

namespace kiln {

// The largest power of two, up to 16, that divides `bytes`.
constexpr int get_alignment(Index bytes) { return static_cast<int>((bytes | 16) & -(bytes | 16)); }

// The widest access to A, in bytes. The `align` of a convolution applies to its pixels, not to its groups.
constexpr int get_a_alignment(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  if (gemm.op != Op::conv) return gemm.a.align;
  const bool has_contiguous_channels =
      gemm.conv.layout == Layout::nhwc && (gemm.conv.w_layout == Layout::nhwc || is_direct_conv(traits.config.loop));
  return min(gemm.a.align, get_alignment(get_byte_count(gemm.a.type, has_contiguous_channels
                                                                         ? get_merged_group_count(traits) *
                                                                               gemm.conv.in_channels / gemm.conv.groups
                                                                         : 1)));
}

constexpr int get_access_bytes(const KernelTraits& traits, OperandId operand_id) {
  const Operand& operand = get_operand(traits.gemm, operand_id);
  return operand.order == Order::col  ? sizeof_bits(operand.type) / 8
         : operand_id == OperandId::a ? get_a_alignment(traits)
                                      : operand.align;
}

constexpr int get_out_alignment(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  if (has_nchw_output(gemm) && traits.config.taps > 1) return sizeof_bits(gemm.epilogue.out) / 8;
  return gemm.op == Op::conv && !has_nchw_output(gemm)
             ? min(gemm.epilogue.out_align,
                   get_alignment(get_byte_count(gemm.epilogue.out, get_merged_group_count(traits) * gemm.n)))
             : gemm.epilogue.out_align;
}

// Whether a lane's accumulator vectors hold four adjacent pixels of one channel instead of four channels of one pixel.
constexpr bool has_m_major_accumulators(const KernelTraits& traits) {
  const Config& config = traits.config;
  const bool has_contiguous_rows =
      config.loop == Loop::staged || (config.loop == Loop::direct && get_axis_value(config.patch, 2, 1) % 4 == 0);
  return has_nchw_output(traits.gemm) && has_contiguous_rows && config.split_k == 1 &&
         traits.gemm.epilogue.out_align >= sizeof_bits(traits.gemm.epilogue.out) / 2 &&
         get_mma_kind(traits) != MmaKind::fma;
}

}  // namespace kiln
