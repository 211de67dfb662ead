// How wgmma reads the tiles of a stage from shared memory.
#pragma once

#include "arch/base.hpp"
#include "common/tma_traits.hpp"
#include "mainloop/specialised/constants.hpp"

namespace kiln {

template <OperandId operand_id>
struct SmemOperand {
  static constexpr bool kIsPreshuffled = operand_id == OperandId::b && kGemm.preshuffle.b;
  static constexpr bool kIsTransposed = is_transposed(kTraits, operand_id);
  static constexpr int kRowBytes = kLayout.get_row_bytes(operand_id);

  static KILN_FN MatrixDescriptor make_descriptor(int row) {
    const int offset = (operand_id == OperandId::a ? 0 : kLayout.a_bytes) + row * kRowBytes;
    if constexpr (kIsTransposed) return MatrixDescriptor::make(offset, 64 * 128, 8 * 128, 128);
    if constexpr (kIsPreshuffled) return MatrixDescriptor::make(offset, 128, 8 * kRowBytes, 0);
    return MatrixDescriptor::make(offset, 16, 8 * kRowBytes, kRowBytes);
  }

  // The offset of the 32 bytes of K that one wgmma reads.
  static KILN_FN int get_k_block_offset(int k_block) {
    return k_block / 4 * kTile.m * 128 + k_block % 4 * (kIsTransposed ? 16 * 128 : kIsPreshuffled ? 2 * 128 : 32);
  }
};

}  // namespace kiln
