// Loads narrow weights from a stage, and upconverts them in registers.
#pragma once

#include "arch/base.hpp"
#include "common/mma_traits.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/pipeline.hpp"
#include "numeric/convert.hpp"

namespace kiln {

constexpr bool kUpconvertsB = needs_wgmma_upconvert(kTraits);
constexpr int kKBlocksPerScaleBlock = kLayout.k_block_count / kLayout.accumulation_block_count;
constexpr bool kFoldsScales = should_fold_b_scales(kTraits);
constexpr int kScaleShift = kFoldsScales ? kFoldedScaleShift : 0;

KILN_FN int get_weight_chunk_offset(const PipelineState& state, int row, int chunk) {
  constexpr int kRowBytes = kLayout.b_row_bytes;
  return state.get_stage_offset() + kLayout.a_bytes +
         (kGemm.preshuffle.b ? row / 8 * 8 * kRowBytes + chunk * 128 + row % 8 * 16
                             : get_swizzled_offset<kRowBytes>(row, chunk));
}

KILN_FN u32 load_zero_point(const PipelineState& state, int scale_block, int row) {
  return kGemm.zero_points
             ? lds_load<4>(state.get_zero_point_offset(scale_block) + row / kLayout.b_rows_per_scale * 4).word[0]
             : 8;
}

// The narrow weights of one scale block, upconverted into wgmma's register operand. For each k-block, a lane holds
// words lane % 4 and lane % 4 + 4 of its two rows.
class UpconvertedWeights {
  static constexpr Type kStoredType = kGemm.b.type;
  static constexpr int kMmaK = get_fragment_k(kTraits);
  static constexpr int kKBlocksPerChunk = max(128 / sizeof_bits(kStoredType) / kMmaK, 1);

 public:
  KILN_FN UpconvertedWeights(const PipelineState& state, int scale_block, int m_block, const ConsumerCoord& coord) {
    if constexpr (kUpconvertsB) {
      KILN_UNROLL for (int half = 0; half < 2; ++half) {
        load_row(state, scale_block, coord.get_m(m_block) + 8 * half, half, coord.lane % 4);
      }
      KILN_UNROLL for (int i = 0; i < kKBlocksPerScaleBlock; ++i) fence_operand(k_blocks[i].word);
    }
  }

  RegisterArray<16> k_blocks[kKBlocksPerScaleBlock] = {};

 private:
  KILN_FN void load_row(const PipelineState& state, int scale_block, int row, int half, u32 lane_in_row) {
    const u32 zero_point = load_zero_point(state, scale_block, row);
    KILN_UNROLL for (int first = 0; first < kKBlocksPerScaleBlock; first += kKBlocksPerChunk) {
      const int index = (scale_block * kKBlocksPerScaleBlock + first) / kKBlocksPerChunk;
      const Chunk chunk = lds_load<16>(get_weight_chunk_offset(state, row, index));
      const int scale_offset =
          state.get_scale_offset<OperandId::b>(index * kMmaK * kKBlocksPerChunk / kStageScaleBlockK) +
          row / kLayout.b_rows_per_scale * 4;
      const u32 scales = kFoldsScales ? byte_perm<0x3232>(lds_load<4>(scale_offset).word[0], 0) : 0;
      KILN_UNROLL for (int i = 0; i < 2 * kKBlocksPerChunk; ++i) {
        const u32 unscaled = upconvert_word(chunk, i, lane_in_row, zero_point);
        k_blocks[first + i / 2].word[i % 2 * 2 + half] =
            kFoldsScales ? fma_packed<Type::bf16>(unscaled, scales, 0) : unscaled;
      }
    }
  }

  // The lane's word in the i-th group of four words that `chunk` upconverts to.
  static KILN_FN u32 upconvert_word(const Chunk& chunk, int i, u32 lane_in_row, u32 zero_point) {
    const auto select_two_bytes = [&](u32 selector) {
      return byte_perm_dynamic(selector, chunk.word[2 * i], chunk.word[2 * i + 1]);
    };
    if constexpr (is_fp8(kMmaTypeB)) {
      return upconvert_nibbles_to_fp8(select_two_bytes(0x10 + 0x22 * lane_in_row)).word[0];
    } else if constexpr (kStoredType == Type::int8) {
      return upconvert_int8_pair<kMmaTypeB>(select_two_bytes(0x100 + 0x202 * lane_in_row));
    } else if constexpr (sizeof_bits(kStoredType) == 4) {
      // The multiplication puts the byte's nibbles four nibbles apart, where they upconvert in the fewest instructions.
      constexpr bool kIsHighNibbleFirst = kGemm.b.nibbles == Nibbles::high;
      constexpr int kNibbleIndex = kStoredType == Type::fp4 && kMmaTypeB == Type::bf16 ? 1 : int{kIsHighNibbleFirst};
      constexpr u32 kSpreadMultiplier = (kIsHighNibbleFirst ? 0x100001U : 0x1001U)
                                        << 4 * (kNibbleIndex - int{kIsHighNibbleFirst});
      const u32 spread = byte_perm_dynamic(0x4440 + lane_in_row, chunk.word[i], 0) * kSpreadMultiplier;
      return upconvert_nibble_pair<kStoredType, kMmaTypeB, kScaleShift>(spread, kNibbleIndex, zero_point);
    } else {
      return upconvert_byte_pair<kStoredType, kMmaTypeB>(select_two_bytes(0x10 + 0x22 * lane_in_row));
    }
  }
};

}  // namespace kiln
