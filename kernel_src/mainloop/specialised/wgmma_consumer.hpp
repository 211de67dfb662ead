// The consumer mainloops: a warpgroup multiplies the stages of one work tile.
#pragma once

#include "arch/base.hpp"
#include "common/conv_geometry.hpp"
#include "common/mma_traits.hpp"
#include "mainloop/specialised/accumulator_scales.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/mma_sync_consumer.hpp"
#include "mainloop/specialised/pipeline.hpp"
#include "mainloop/specialised/smem_operand.hpp"
#include "mainloop/specialised/weight_upconvert.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

class WarpgroupMma {
  using MOperand = SmemOperand<kLayout.mma_m_operand>;
  using NOperand = SmemOperand<kLayout.mma_n_operand>;

 public:
  KILN_FN explicit WarpgroupMma(const ConsumerCoord& coord)
      : coord_(coord),
        m_descriptor_(MOperand::make_descriptor(coord.get_warpgroup_m(0))),
        n_descriptor_(NOperand::make_descriptor(0)) {}

  KILN_FN LaneAccumulators multiply(PipelineState& state, Range<int> k_range) {
    // In the other cases, the first wgmma of a tile overwrites the accumulators. The compiler cannot see that, and
    // would keep the previous tile's accumulators in registers separate from the values added to them.
    if constexpr (kNeedsPromotion || kUpconvertsB || kIsList || kConfig.split_k > 1 || kUsesStreamK) {
      KILN_UNROLL for (int i = 0; i < kMBlockCount * kBlockAccumulators; ++i) {
        totals_[i / kBlockAccumulators][i % kBlockAccumulators] = 0;
      }
    }
    if constexpr (kUsesMmaSync) {
      run_mma_sync_mainloop(state, k_range);
    } else if constexpr (kNeedsPromotion) {
      run_promotion_mainloop(state, k_range);
    } else if constexpr (kUpconvertsB) {
      run_upconvert_mainloop(state, k_range, totals_);
    } else {
      run_plain_mainloop(state, k_range, totals_);
    }
    LaneAccumulators accumulators;
    KILN_UNROLL for (int i = 0; i < kMBlockCount * kBlockAccumulators; ++i) {
      accumulators.data[i / kBlockAccumulators][i % kBlockAccumulators] =
          static_cast<float>(totals_[i / kBlockAccumulators][i % kBlockAccumulators]) *
          (1 << kScaleShift * (should_fold_a_scales(kTraits) ? 2 : 1));
    }
    return accumulators;
  }

 private:
  struct StageDescriptors {
    MatrixDescriptor m_descriptor;
    MatrixDescriptor n_descriptor;

    KILN_FN StageDescriptors offset_by_tap(int tap) const {
      constexpr int kPeriod = get_tap_period(kGemm);
      constexpr int kPeriodBytes = get_tap_row_offset(kGemm, kPeriod) * kLayout.a_row_bytes;
      const int a = tap % kPeriod * kLayout.panel_bytes + tap / kPeriod * kPeriodBytes;
      const int b = tap * kLayout.b_bytes;
      return {m_descriptor.add_offset(kLayout.mma_m_operand == OperandId::a ? a : b),
              n_descriptor.add_offset(kLayout.mma_m_operand == OperandId::a ? b : a)};
    }
  };

  KILN_FN StageDescriptors get_stage_descriptors(const PipelineState& state) const {
    return {m_descriptor_.add_offset(state.get_stage_offset()), n_descriptor_.add_offset(state.get_stage_offset())};
  }

  static KILN_FN void issue_wgmma(Accumulator* accumulators, const StageDescriptors& stage, int m_block, int k_block,
                                  bool should_accumulate, const RegisterArray<16>& upconverted = {}) {
    wgmma(accumulators,
          stage.m_descriptor.add_offset(m_block * 64 * MOperand::kRowBytes + MOperand::get_k_block_offset(k_block)),
          upconverted, stage.n_descriptor.add_offset(NOperand::get_k_block_offset(k_block)), should_accumulate);
  }

  // The wgmmas of one k-tile stay in flight while the previous stage is released.
  template <class Accumulators>
  KILN_FN void run_plain_mainloop(PipelineState& state, Range<int> k_range, Accumulators& accumulators) const {
    if constexpr (!kNeedsPromotion) {
      PipelineState previous;
      KILN_NO_UNROLL for (int k = k_range.begin; k < k_range.end; k += kTile.k) {
        state.consumer_wait();
        KILN_UNROLL for (int m_block = 0; m_block < kMBlockCount; ++m_block) fence_operand(accumulators[m_block]);
        wgmma_fence();
        KILN_UNROLL for (int i = 0; i < kLayout.taps * kLayout.k_block_count * kMBlockCount; ++i) {
          issue_wgmma(accumulators[i % kMBlockCount],
                      get_stage_descriptors(state).offset_by_tap(i / kMBlockCount / kLayout.k_block_count),
                      i % kMBlockCount, i / kMBlockCount % kLayout.k_block_count,
                      i >= kMBlockCount || k > k_range.begin);
        }
        wgmma_commit_group();
        wgmma_wait_group<1>();
        if (k > k_range.begin) previous.consumer_release(coord_.lane);
        previous = state;
        state.advance();
      }
      wgmma_wait_group<0>();
      KILN_UNROLL for (int m_block = 0; m_block < kMBlockCount; ++m_block) fence_operand(accumulators[m_block]);
      if (k_range.begin < k_range.end) previous.consumer_release(coord_.lane);
    }
  }

  KILN_FN void issue_scale_block(Accumulator (&partial)[kBlockAccumulators], const PipelineState& state,
                                 const StageDescriptors& stage, int scale_block, int m_block) const {
    const UpconvertedWeights weights(state, scale_block, m_block, coord_);
    fence_operand(partial);
    wgmma_fence();
    KILN_UNROLL for (int i = 0; i < kKBlocksPerScaleBlock; ++i) {
      issue_wgmma(partial, stage, m_block, scale_block * kKBlocksPerScaleBlock + i, i > 0 || !kNeedsPromotion,
                  weights.k_blocks[i]);
    }
    wgmma_commit_group();
  }

  // While one warpgroup upconverts the weights of a scale block, another uses the tensor cores.
  template <class Accumulators>
  KILN_FN void run_upconvert_mainloop(PipelineState& state, Range<int> k_range, Accumulators& accumulators) const {
    if constexpr (!kNeedsPromotion) {
      KILN_NO_UNROLL for (int k = k_range.begin; k < k_range.end; k += kTile.k, state.advance()) {
        state.consumer_wait();
        KILN_UNROLL for (int i = 0; i < kLayout.accumulation_block_count * kMBlockCount; ++i) {
          issue_scale_block(accumulators[i % kMBlockCount], state, get_stage_descriptors(state), i / kMBlockCount,
                            i % kMBlockCount);
          wgmma_wait_group<0>();
          fence_operand(accumulators[i % kMBlockCount]);
        }
        state.consumer_release(coord_.lane);
      }
    }
  }

  KILN_FN void promote_partial(Accumulator (&partial)[kBlockAccumulators], const AccumulatorScales& scales,
                               int m_block) {
    KILN_UNROLL for (int i = 0; i < kBlockAccumulators; ++i) {
      totals_[m_block][i] = fma(static_cast<float>(partial[i]), scales.get_scale(m_block, i), totals_[m_block][i]);
    }
  }

  // While one warpgroup promotes the partial accumulators of a scale block, another uses the tensor cores. All other
  // work of a k-tile overlaps its wgmmas, which minimizes the gap to those of the next.
  KILN_FN void run_promotion_mainloop(PipelineState& state, Range<int> k_range) {
    // With separate variables per wgmma group, ptxas overlaps the groups, for which wide tiles lack registers. With
    // shared variables, ptxas 13.0 merges equal expressions on the accumulators of two groups: a conversion, or an
    // addition to a known zero.
    constexpr bool kReusesPartials =
        kBlockAccumulators > 16 && kMmaTypeA != Type::int8 && (kIsList || kPaddedK > kTile.k);
    Accumulator shared_partial[kBlockAccumulators] = {};
    StageDescriptors next_stage = get_stage_descriptors(state);
    bool is_next_full = false;
    // Short k-tiles gain from unrolling. Unless each waits for its own scales, ptxas overlaps them too, and spills.
    constexpr bool kHasShortScaledKTiles =
        kMBlockCount * kLayout.accumulation_block_count == 1 && kLayout.mma_m_operand == OperandId::a &&
        kReusesPartials && kLayout.a_scales > 0 && kLayout.b_scales > 0 && AccumulatorScales::kFitsInRegisters;
    constexpr int kUnrollCount =
        kHasShortScaledKTiles && kPaddedK > 1024 && kConfig.split_k == 1 && !kUsesStreamK ? 4 : 1;
#pragma unroll kUnrollCount
    for (int k = k_range.begin; k < k_range.end; k += kTile.k) {
      const PipelineState current = state;
      const StageDescriptors stage = next_stage;
      if (!is_next_full) current.consumer_wait();
      KILN_UNROLL for (int scale_block = 0; scale_block < kLayout.accumulation_block_count; ++scale_block) {
        AccumulatorScales scales;
        KILN_UNROLL for (int m_block = 0; m_block < kMBlockCount; ++m_block) {
          const bool is_last = scale_block == kLayout.accumulation_block_count - 1 && m_block == kMBlockCount - 1;
          Accumulator local_partial[kBlockAccumulators] = {};
          Accumulator(&partial)[kBlockAccumulators] = kReusesPartials ? shared_partial : local_partial;
          issue_scale_block(partial, current, stage, scale_block, m_block);
          if (m_block == 0) scales.load(current, scale_block, coord_);
          if (is_last) {
            state.advance();
            next_stage = get_stage_descriptors(state);
            is_next_full = state.consumer_test_wait();
          }
          wgmma_wait_group<0>();
          fence_operand(partial);
          if (AccumulatorScales::kFitsInRegisters && is_last) current.consumer_release(coord_.lane);
          promote_partial(partial, scales, m_block);
        }
      }
      if constexpr (!AccumulatorScales::kFitsInRegisters) {
        sync_warp();
        current.consumer_release(coord_.lane);
      }
    }
  }

  KILN_FN void run_mma_sync_mainloop(PipelineState& state, Range<int> k_range) {
    KILN_NO_UNROLL for (int k = k_range.begin; k < k_range.end; k += kTile.k, state.advance()) {
      state.consumer_wait();
      const MmaSyncTile tile(state, coord_);
      KILN_UNROLL for (int scale_block = 0; scale_block < kLayout.accumulation_block_count; ++scale_block) {
        AccumulatorScales scales;
        scales.load(state, scale_block, coord_);
        KILN_UNROLL for (int m_block = 0; m_block < kMBlockCount; ++m_block) {
          Accumulator partial[kBlockAccumulators] = {};
          tile.accumulate_scale_block(scale_block, m_block, partial);
          promote_partial(partial, scales, m_block);
        }
      }
      sync_warp();
      state.consumer_release(coord_.lane);
    }
  }

  const ConsumerCoord& coord_;
  MatrixDescriptor m_descriptor_;
  MatrixDescriptor n_descriptor_;
  conditional_t<kNeedsPromotion, float, Accumulator> totals_[kMBlockCount][kBlockAccumulators] = {};
};

}  // namespace kiln
