// Loads from a stage the scales that promotion applies.
#pragma once

#include "arch/base.hpp"
#include "loader/scale_loader.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/pipeline.hpp"

namespace kiln {

// The scales of a lane's accumulators for one scale block of a stage.
class AccumulatorScales {
  static constexpr bool kHasMScales = ScaleLoader<kLayout.mma_m_operand>::kAppliesInMainloop;
  static constexpr bool kHasNScales = ScaleLoader<kLayout.mma_n_operand>::kAppliesInMainloop;
  static constexpr int kMPerScale = kLayout.mma_m_operand == OperandId::b ? kLayout.b_rows_per_scale : 1;
  static constexpr int kNPerScale = kLayout.mma_n_operand == OperandId::b ? kLayout.b_rows_per_scale : 1;
  static constexpr int kNScaleCount = kNPerScale == 1 ? kBlockAccumulators / 2 : kLayout.mma_n / kNPerScale;

 public:
  // If the scales are few, they are loaded during the MMAs, so that the stage can be released before they are applied.
  static constexpr bool kFitsInRegisters = !kHasNScales || kNScaleCount <= 16;

  KILN_FN void load(const PipelineState& state, int scale_block, const ConsumerCoord& coord) {
    n_scale_offset_ =
        state.get_scale_offset<kLayout.mma_n_operand>(scale_block) + (kNPerScale == 1 ? coord.get_n(0) * 4 : 0);
    KILN_UNROLL for (int i = 0; i < 2 * kMBlockCount; ++i) {
      const int scale_index = (coord.get_m(i / 2) + i % 2 * 8) / kMPerScale;
      m_scales_[i] =
          kHasMScales ? load_scale(state.get_scale_offset<kLayout.mma_m_operand>(scale_block) + scale_index * 4) : 1;
    }
    if constexpr (kHasNScales && kFitsInRegisters) {
      KILN_UNROLL for (int i = 0; i < kNScaleCount; ++i) n_scales_[i] = load_n_scale(i);
    }
  }

  KILN_FN float get_scale(int m_block, int accumulator_index) const {
    const float m_scale = m_scales_[2 * m_block + accumulator_index / 2 % 2];
    if constexpr (!kHasNScales) return m_scale;
    const int index =
        kNPerScale == 1 ? accumulator_index / 4 * 2 + accumulator_index % 2 : accumulator_index / 4 * 8 / kNPerScale;
    return m_scale * (kFitsInRegisters ? n_scales_[kFitsInRegisters ? index : 0] : load_n_scale(index));
  }

 private:
  static KILN_FN float load_scale(int offset) { return bit_cast<float>(lds_load<4>(offset)); }

  KILN_FN float load_n_scale(int index) const {
    if constexpr (kNPerScale == 1)
      return bit_cast<float>(lds_load<8>(n_scale_offset_ + index / 2 * 32).word[index % 2]);
    return load_scale(n_scale_offset_ + index * 4);
  }

  int n_scale_offset_;
  float m_scales_[2 * kMBlockCount];
  float n_scales_[kFitsInRegisters && kHasNScales ? kNScaleCount : 1];
};

}  // namespace kiln
