// The producer for scales that need no conversion, which copies them with cp.async. Its warps compete with the
// consumers for issue slots, so a k-tile costs only one copy and one addition per scale.
#pragma once

#include "arch/base.hpp"
#include "loader/scale_loader.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/persistent_tile_scheduler.hpp"
#include "mainloop/specialised/pipeline.hpp"

namespace kiln {

template <OperandId operand_id, int count, int rows_per_entry>
class ScaleCopy {
  using Loader = ScaleLoader<operand_id>;
  static constexpr int kIterationCount = ceil_div(count, kCpAsyncThreads);

 public:
  // An out-of-bounds row copies the first scale, which affects only results that are not stored.
  KILN_FN ScaleCopy(const PersistentTileScheduler& scheduler, int thread) : loader_(scheduler.tile), thread_(thread) {
    KILN_UNROLL for (int i = 0; i < kIterationCount; ++i) {
      addresses_[i] = loader_.make_resource(scheduler.k_range.begin)
                          .address(max(loader_.get_row_offset(get_entry_index(i) * rows_per_entry), 0));
    }
  }

  KILN_FN void issue_copies(const PipelineState& state, u32 k) {
    const Offset k_tile_stride =
        loader_.get_k_offset(static_cast<int>(kTile.k < Loader::kGroupK ? k % max(Loader::kGroupK, 1) : 0) + kTile.k);
    KILN_UNROLL for (int i = 0; i < kIterationCount; ++i) {
      if ((i + 1) * kCpAsyncThreads <= count || get_entry_index(i) < count)
        cp_async_word(state.get_scale_offset<operand_id>(0) + get_entry_index(i) * 4, addresses_[i]);
      addresses_[i] += k_tile_stride;
    }
  }

 private:
  KILN_FN int get_entry_index(int iteration) const { return iteration * kCpAsyncThreads + thread_; }

  Loader loader_;
  int thread_;
  const char* addresses_[max(kIterationCount, 1)];
};

KILN_FN void copy_scales(PersistentTileScheduler scheduler, int thread) {
  if (thread >= kCpAsyncThreads) return;
  PipelineState state;
  do {
    ScaleCopy<OperandId::a, kLayout.a_scales, 1> a(scheduler, thread);
    ScaleCopy<OperandId::b, kBScaleCount, kLayout.b_rows_per_scale> b(scheduler, thread);
    scheduler.wait_for_operands();
    KILN_NO_UNROLL for (int k = scheduler.k_range.begin; k < scheduler.k_range.end; k += kTile.k, state.advance()) {
      state.producer_acquire();
      a.issue_copies(state, k);
      b.issue_copies(state, k);
      state.get_full_barrier().arrive_on_cp_async();
    }
  } while (scheduler.advance());
}

}  // namespace kiln
