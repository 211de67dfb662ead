// The producer for zero points and for scales that need conversion, which passes them through registers.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/persistent_tile_scheduler.hpp"
#include "mainloop/specialised/pipeline.hpp"
#include "mainloop/specialised/scale_reader.hpp"

namespace kiln {

// One round trip to memory loads a batch of k-tiles, which covers whole groups. If registers allow, the next batch is
// prefetched.
constexpr int kCodesPerKTile =
    max(AScaleReader::kCodesPerKTile + BScaleReader::kCodesPerKTile + ZeroPointReader::kCodesPerKTile, 1);
constexpr int kMaxCodeRegisters = kLayout.uses_setmaxnreg ? 12 : kThreads * kConfig.occupancy > 512 ? 32 : 48;
constexpr int kMinBatchKTiles = ceil_div(4, kLayout.scale_block_count);
constexpr bool kPrefetchesBatch = !kLayout.uses_setmaxnreg && 2 * kMinBatchKTiles * kCodesPerKTile <= kMaxCodeRegisters;

constexpr int get_batch_k_tile_count() {
  int k_tile_count = kMinBatchKTiles;
  while (k_tile_count < 4 && (kPrefetchesBatch ? 4 : 2) * k_tile_count * kCodesPerKTile <= kMaxCodeRegisters)
    k_tile_count *= 2;
  return k_tile_count;
}

constexpr int kBatchKTiles = get_batch_k_tile_count();
constexpr int kBatchK = kBatchKTiles * kTile.k;

template <class Reader, int codes_per_k_tile = Reader::kCodesPerKTile>
class BatchedScaleReader {
  static constexpr int kCodes = kBatchKTiles * codes_per_k_tile;

 public:
  KILN_FN BatchedScaleReader(const PersistentTileScheduler& scheduler, int thread)
      : reader_(scheduler.tile, thread), k_end_(scheduler.k_range.end) {}

  KILN_FN void start_tile(int k) {
    if constexpr (kPrefetchesBatch) reader_.load_global(k, k_end_, next_codes_);
  }

  KILN_FN void start_batch(int k) {
    if constexpr (kPrefetchesBatch) {
      KILN_UNROLL for (int i = 0; i < kCodes; ++i) codes_[i] = next_codes_[i];
      reader_.load_global(k + kBatchK, k_end_, next_codes_);
    } else {
      reader_.load_global(k, k_end_, codes_);
    }
  }

  KILN_FN void store_smem(int k_tile, int offset) const {
    reader_.store_smem(offset, codes_ + k_tile * codes_per_k_tile);
  }

 private:
  Reader reader_;
  int k_end_;
  u32 codes_[kCodes];
  u32 next_codes_[kCodes];
};

template <class Reader>
struct BatchedScaleReader<Reader, 0> {
  KILN_FN BatchedScaleReader(const PersistentTileScheduler& /*scheduler*/, int /*thread*/) {}
  KILN_FN void start_tile(int /*k*/) {}
  KILN_FN void start_batch(int /*k*/) {}
  KILN_FN void store_smem(int /*k_tile*/, int /*offset*/) const {}
};

// A template, so that it costs no compile time in kernels that do not call it.
template <class A = AScaleReader, class B = BScaleReader>
KILN_FN void convert_scales(PersistentTileScheduler scheduler, int thread) {
  PipelineState state;
  do {
    BatchedScaleReader<A> a(scheduler, thread);
    BatchedScaleReader<B> b(scheduler, thread);
    BatchedScaleReader<ZeroPointReader> zero_points(scheduler, thread);
    scheduler.wait_for_operands();
    a.start_tile(scheduler.k_range.begin);
    b.start_tile(scheduler.k_range.begin);
    zero_points.start_tile(scheduler.k_range.begin);
    KILN_NO_UNROLL for (int first = scheduler.k_range.begin; first < scheduler.k_range.end; first += kBatchK) {
      a.start_batch(first);
      b.start_batch(first);
      zero_points.start_batch(first);
      KILN_UNROLL for (int k_tile = 0; k_tile < kBatchKTiles; ++k_tile, state.advance()) {
        if (first + k_tile * kTile.k >= scheduler.k_range.end) break;
        state.producer_acquire();
        a.store_smem(k_tile, state.get_scale_offset<OperandId::a>(0));
        b.store_smem(k_tile, state.get_scale_offset<OperandId::b>(0));
        zero_points.store_smem(k_tile, state.get_zero_point_offset(0));
        sync_warp();
        if (thread % 32 == 0) state.get_full_barrier().arrive();
      }
    }
  } while (scheduler.advance());
}

}  // namespace kiln
