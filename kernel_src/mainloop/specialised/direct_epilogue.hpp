// The epilogue that stores accumulators directly from registers, to the output or to the split-K workspace.
#pragma once

#include "arch/base.hpp"
#include "epilogue/epilogue.hpp"
#include "epilogue/split_k.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/persistent_tile_scheduler.hpp"

namespace kiln {

class DirectEpilogue {
  static constexpr bool kIsMmaMOperandA = kLayout.mma_m_operand == OperandId::a;
  // Epilogue operands are loaded for several fragments at a time, because no load can be moved past a store.
  static constexpr int kBatchSize = gcd(kBlockFragments, 4);
  // A narrow tile has enough registers to load them before the mainloop, which hides their latency.
  static constexpr bool kPrefetchesOperands = kBlockFragments == kBatchSize && !kNeedsReductionKernel;

 public:
  KILN_FN DirectEpilogue(const KernelParams& params, const PersistentTileScheduler& scheduler,
                         const ConsumerCoord& coord)
      : epilogue_(params, scheduler.tile), partials_(params, scheduler.tile, scheduler.work_tile_index), coord_(coord) {
    if constexpr (kPrefetchesOperands) {
      load_m_operands();
      load_n_operands(0);
    }
  }

  KILN_FN void prepare() const {}

  KILN_FN void store(const LaneAccumulators& accumulators) {
    if constexpr (!kPrefetchesOperands && !kNeedsReductionKernel) load_m_operands();
    KILN_UNROLL for (int first = 0; first < kBlockFragments; first += kBatchSize) {
      if constexpr (!kPrefetchesOperands && !kNeedsReductionKernel) load_n_operands(first);
      KILN_UNROLL for (int i = 0; i < kMBlockCount * kBatchSize; ++i) {
        store_fragment(accumulators, i / kBatchSize, first + i % kBatchSize);
      }
    }
  }

 private:
  template <OperandId operand_id>
  KILN_FN void load_operands(int index, int local) {
    if constexpr (operand_id == OperandId::a) {
      rows_[index] = epilogue_.load_row(local);
    } else {
      columns_[index] = epilogue_.load_column(local);
    }
  }

  KILN_FN void load_m_operands() {
    KILN_UNROLL for (int i = 0; i < 2 * kMBlockCount; ++i) {
      load_operands<kLayout.mma_m_operand>(i, coord_.get_m(i / 2) + i % 2 * 8);
    }
  }

  KILN_FN void load_n_operands(int first) {
    KILN_UNROLL for (int i = 0; i < 2 * kBatchSize; ++i) {
      load_operands<kLayout.mma_n_operand>(i, coord_.get_n(first + i / 2) + i % 2);
    }
  }

  KILN_FN void store_fragment(const LaneAccumulators& accumulators, int m_block, int index) const {
    constexpr int kVectorSize = kIsMmaMOperandA ? 2 : 1;  // accumulators in adjacent columns
    float fragment[4];
    accumulators.copy_fragment(m_block, index, fragment);
    KILN_UNROLL for (int i = 0; i < 4; i += kVectorSize) {
      if constexpr (kNeedsReductionKernel) {
        const int mma_m = coord_.get_m(m_block) + i / 2 * 8;
        const int mma_n = coord_.get_n(index) + i % 2;
        partials_.store<kVectorSize>(kIsMmaMOperandA ? mma_m : mma_n, kIsMmaMOperandA ? mma_n : mma_m, fragment + i);
      } else {
        const int mma_m = 2 * m_block + i / 2;
        const int mma_n = index % kBatchSize * 2 + i % 2;
        epilogue_.apply_and_store<kVectorSize>(rows_[kIsMmaMOperandA ? mma_m : mma_n],
                                               columns_ + (kIsMmaMOperandA ? mma_n : mma_m), fragment + i);
      }
    }
  }

  Epilogue epilogue_;
  SplitKPartials partials_;
  const ConsumerCoord& coord_;
  Epilogue::RowOperands rows_[2 * (kIsMmaMOperandA ? kMBlockCount : kBatchSize)];
  Epilogue::ColumnOperands columns_[2 * (kIsMmaMOperandA ? kBatchSize : kMBlockCount)];
};

}  // namespace kiln
