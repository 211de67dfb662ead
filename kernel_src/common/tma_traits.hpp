// How TMA reads the operands of the specialised family.
#pragma once

#include "common/conv_geometry.hpp"
#include "common/math.hpp"
#include "common/mma_traits.hpp"
#include "common/operand.hpp"

namespace kiln {

// With a 1x1 filter, an NCHW image is a column-major matrix, which TMA loads without staging. No tile then spans two
// images.
constexpr bool loads_nchw_by_tma(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  return traits.config.loop == Loop::specialised && gemm.conv.layout == Layout::nchw &&
         sizeof_bits(gemm.a.type) == 16 && gemm.a.align == 16 && gemm.b.align == 16 && gemm.conv.groups == 1;
}

// Whether TMA loads A in im2col mode. A k-tile is then one block of channels, so each tap is padded to whole blocks.
constexpr bool uses_tma_im2col(const KernelTraits& traits) {
  return traits.config.loop == Loop::specialised && uses_im2col(traits.gemm) && !loads_nchw_by_tma(traits);
}

// Whether the last channel block of a group would extend into the next group, whose infinities a zero weight does not
// cancel. The tensor map then has an outermost group dimension, so that TMA fills the block with zeros.
constexpr bool needs_tma_group_dim(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  return uses_tma_im2col(traits) && gemm.conv.groups > 1 &&
         gemm.conv.in_channels / gemm.conv.groups % traits.config.tile.k != 0;
}

// The K extent that the k-tiles cover.
constexpr Index get_padded_k(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  if (!uses_tma_im2col(traits)) return gemm.k;
  return get_element_count(gemm.conv.filter) / traits.config.taps *
         round_up(gemm.conv.in_channels / gemm.conv.groups, traits.config.tile.k);
}

// TMA loads aligned K-major tensors, and MN-major tensors in boxes of 64 rows if both operands have 16 bits. Any other
// tensor is first copied to the workspace.
constexpr bool is_staged_in_workspace(const KernelTraits& traits, OperandId operand_id) {
  const GemmDesc& gemm = traits.gemm;
  const Operand& operand = get_operand(gemm, operand_id);
  if (traits.config.loop != Loop::specialised || loads_nchw_by_tma(traits)) return false;
  if (operand.align < 16 || operand.type != get_tma_type(traits, operand_id)) return true;
  const bool has_whole_boxes = operand_id == OperandId::b || traits.config.tile.m % 64 == 0;
  if (!uses_im2col(gemm))
    return operand.order == Order::col &&
           (sizeof_bits(gemm.a.type) != 16 || gemm.b.type != gemm.a.type || !has_whole_boxes);
  if (operand_id == OperandId::a) return gemm.conv.layout == Layout::nchw;
  return (gemm.conv.w_layout == Layout::nchw && get_element_count(gemm.conv.filter) > 1) ||
         get_byte_count(gemm.b.type, gemm.conv.in_channels / gemm.conv.groups) % 16 != 0;
}

constexpr bool has_workspace_staging(const KernelTraits& traits) {
  return is_staged_in_workspace(traits, OperandId::a) || is_staged_in_workspace(traits, OperandId::b);
}

constexpr bool is_transposed(const KernelTraits& traits, OperandId operand_id) {
  return (get_operand(traits.gemm, operand_id).order == Order::col && !is_staged_in_workspace(traits, operand_id)) ||
         (operand_id == OperandId::a && loads_nchw_by_tma(traits));
}

}  // namespace kiln
