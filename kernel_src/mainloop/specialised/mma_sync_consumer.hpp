// MMAs for 4-bit weights and small M. So narrow a wgmma costs more in fences and waits than it saves, so each warp
// multiplies independently with mma.sync.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/pipeline.hpp"
#include "mainloop/specialised/weight_upconvert.hpp"
#include "numeric/convert.hpp"

namespace kiln {

// A k-block is 32 K elements: one word from each of the lane's two weight rows, and one chunk from each of its A rows.
class MmaSyncTile {
  static constexpr int kKBlockCount = kTile.k / 32;
  static constexpr int kScaleBlockKBlocks = kStageScaleBlockK / 32;

 public:
  KILN_FN MmaSyncTile(const PipelineState& state, const ConsumerCoord& coord) : state_(state), coord_(coord) {
    KILN_UNROLL for (int m_block = 0; m_block < kMBlockCount; ++m_block) {
      KILN_UNROLL for (int k_block = 0; k_block < kKBlockCount; k_block += 2) {
        weights_[m_block][k_block / 2] = ldmatrix(
            get_weight_chunk_offset(state, coord.get_warp_m(m_block) + coord.lane % 16, k_block + coord.lane / 16));
      }
    }
  }

  KILN_FN void accumulate_scale_block(int scale_block, int m_block,
                                      Accumulator (&accumulators)[kBlockAccumulators]) const {
    KILN_UNROLL for (int k_block = scale_block * kScaleBlockKBlocks; k_block < (scale_block + 1) * kScaleBlockKBlocks;
                     ++k_block) {
      Chunk rows[2];
      KILN_UNROLL for (int i = 0; i < 2; ++i) {
        rows[i] = decode_chunk<OperandId::b>(weights_[m_block][k_block / 2].word, k_block % 2 * 2 + i,
                                             load_zero_point(state_, scale_block, coord_.get_m(m_block) + 8 * i));
      }
      KILN_UNROLL for (int fragment = 0; fragment < kBlockFragments; ++fragment) {
        const Chunk a = load_a_chunk(8 * fragment + coord_.lane / 4, 4 * k_block + coord_.lane % 4);
        Accumulator* result = accumulators + 4 * fragment;
        KILN_UNROLL for (int i = 0; i < 4; i += 2) {
          mma_sync<kMmaTypeB, kMmaTypeA>({{rows[0].word[i], rows[1].word[i], rows[0].word[i + 1], rows[1].word[i + 1]}},
                                         extract_bytes<8>(a, 4 * i), result[0], result[1], result[2], result[3]);
        }
      }
    }
  }

 private:
  KILN_FN Chunk load_a_chunk(int row, int chunk) const {
    const int offset = state_.get_stage_offset() + chunk / 8 * kTile.m * 128 + get_swizzled_offset<128>(row, chunk % 8);
    return lds_load<16>(offset ^ row % 2 * 64);
  }

  const PipelineState& state_;
  const ConsumerCoord& coord_;
  RegisterArray<16> weights_[kMBlockCount][max(kKBlockCount / 2, 1)];
};

}  // namespace kiln
