// The epilogue that stages results in shared memory, so that TMA stores them during the next tile's mainloop.
#pragma once

#include "arch/base.hpp"
#include "common/conv_geometry.hpp"
#include "epilogue/epilogue.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/cluster_reduction.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/epilogue_operands.hpp"
#include "mainloop/specialised/persistent_tile_scheduler.hpp"
#include "scheduler/conv_coord.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

// An epilogue tile is one TMA box, whose rows are contiguous in the output. If the rows lie along wgmma's N, each warp
// has its own tiles. Otherwise stmatrix transposes the results, and a warpgroup shares each tile.
class TmaEpilogue {
  static constexpr bool kHasNchwOutput = has_nchw_output(kGemm);
  static constexpr bool kIsTransposed = kLayout.is_epilogue_transposed;
  static constexpr int kWarpsPerTile = kIsTransposed ? 4 : 1;
  static constexpr int kEpilogueTileN = kLayout.epilogue_tile_n;
  static constexpr int kBoxRows = kLayout.get_epilogue_box_rows();
  static constexpr int kBoxRowBytes = 2 * kLayout.get_epilogue_box_columns();
  static constexpr int kEpilogueTileCount = kLayout.mma_n / kEpilogueTileN;
  static constexpr int kBufferCount = max(kLayout.epilogue_buffer_count, 1);

 public:
  KILN_FN TmaEpilogue(const KernelParams& params, const PersistentTileScheduler& scheduler, const ConsumerCoord& coord)
      : epilogue_(params, scheduler.tile),
        operands_(epilogue_, coord),
        image_(params.image),
        map_(scheduler.get_tensor_maps().out),
        tile_(scheduler.tile),
        coord_(coord) {
    if (!kIsList || !is_tma_thread()) return;
    scheduler.acquire_tensor_map(map_);
    prefetch_tensor_map(map_);
  }

  // Every warp must call this, even if it has no accumulators to store.
  KILN_FN void prepare() const { operands_.store_to_smem(); }

  KILN_FN void store(const LaneAccumulators& accumulators) const {
    const int base_offset =
        kReducesInCluster
            ? get_reduction_buffer_offset(coord_.warp)
            : kLayout.epilogue_buffer_offset + coord_.warp / kWarpsPerTile * kBufferCount * kBoxRows * kBoxRowBytes;
    KILN_UNROLL for (int i = 0; i < kMBlockCount * kEpilogueTileCount; ++i) {
      const int m_block = i / kEpilogueTileCount;
      const int mma_n = i % kEpilogueTileCount * kEpilogueTileN;
      const int buffer_offset = base_offset + i % kBufferCount * kBoxRows * kBoxRowBytes;
      if (is_tma_thread()) tma_store_wait_group<kBufferCount - 1>();
      sync_tile_warps();
      store_smem(buffer_offset, accumulators, m_block, mma_n / 8);
      if constexpr (kLayout.uses_tma_store) fence_proxy_async();
      sync_tile_warps();
      const int box_row = kIsTransposed ? mma_n : coord_.get_warp_m(m_block);
      const int box_column = kIsTransposed ? coord_.get_warpgroup_m(m_block) : mma_n;
      TmaCoord box;
      if (!kLayout.uses_tma_store || !try_get_box_coord(box_row, box_column, box)) {
        store_without_tma(buffer_offset, box_row, box_column);
      } else if (is_tma_thread()) {
        tma_store(map_, buffer_offset, box);
      }
      if (is_tma_thread()) tma_store_commit_group();
    }
  }

 private:
  KILN_FN int get_thread_in_tile() const { return coord_.warp % kWarpsPerTile * 32 + coord_.lane; }
  KILN_FN bool is_tma_thread() const { return kLayout.uses_tma_store && get_thread_in_tile() == 0; }

  KILN_FN void sync_tile_warps() const { kIsTransposed ? sync_warpgroup(coord_.warp / 4) : sync_warp(); }

  KILN_FN void store_smem(int buffer_offset, const LaneAccumulators& accumulators, int m_block,
                          int first_fragment) const {
    const int lane = coord_.lane;
    KILN_UNROLL for (int fragment = 0; fragment < kEpilogueTileN / 8; fragment += 2) {
      RegisterArray<16> pairs;
      KILN_UNROLL for (int i = 0; i < 2; ++i) {
        operands_.apply(accumulators, m_block, first_fragment + fragment + i, pairs.word + 2 * i);
      }
      const int box_row = kIsTransposed ? 8 * (fragment + lane / 16) + lane % 8 : lane % 16;
      const int chunk = kIsTransposed ? coord_.warp % 4 * 2 + lane / 8 % 2 : fragment + lane / 16;
      stmatrix<kIsTransposed>(buffer_offset + get_swizzled_offset<kBoxRowBytes>(box_row, chunk), pairs);
    }
  }

  // Returns whether TMA can store the box. TMA clips at the tensor's bounds, but not at an expert's last row or at a
  // padding row, and it does not continue into the next image.
  KILN_FN bool try_get_box_coord(int box_row, int box_column, TmaCoord& box) const {
    if constexpr (kHasNchwOutput) {
      const int pixels = static_cast<int>(image_.out_pixels.value);
      const int image = Pixel(image_, kLoadsNchwByTma ? tile_.row_end - 1 : tile_.row + box_column).image;
      box = {{tile_.row + box_column - image * pixels, tile_.column + box_row, image}};
      return kLoadsNchwByTma || kBoxRowBytes / 2 <= pixels - box.at[0];
    }
    const OutputRow row(image_, tile_.row + box_row);
    box = {{tile_.column + box_column, row.index, tile_.operands->out.batch_stride != 0 ? tile_.batch : 0}};
    if constexpr (kPaddingRowCount > 0) return row.contiguous_rows >= kBoxRows;
    return !(has_experts(kGemm) || kLoadsNchwByTma) || tile_.contains<OperandId::a>(box_row + kBoxRows - 1);
  }

  // Adjacent threads store adjacent parts of a row, however narrow the alignment makes them. No access spans two
  // images.
  KILN_FN void store_without_tma(int buffer_offset, int first_box_row, int box_column) const {
    constexpr int kAccessBytes = kHasNchwOutput ? kOutAlignment : max(kOutAlignment, 4);
    constexpr int kThreadsPerRow = min(kBoxRowBytes / kAccessBytes, 32 * kWarpsPerTile);
    constexpr int kRowsPerPass = 32 * kWarpsPerTile / kThreadsPerRow;
    constexpr int kInFlightCount =
        kLayout.uses_tma_store && kPaddingRowCount == 0 ? 1 : min(kBoxRows / kRowsPerPass, 4);
    KILN_NO_UNROLL for (int byte = get_thread_in_tile() % kThreadsPerRow * kAccessBytes; byte < kBoxRowBytes;
                        byte += kThreadsPerRow * kAccessBytes) {
      const Offset pixel_offset = kHasNchwOutput ? epilogue_.get_row_offset(box_column + byte / 2) : 0;
      KILN_NO_UNROLL for (int first_row = get_thread_in_tile() / kThreadsPerRow; first_row < kBoxRows;
                          first_row += kInFlightCount * kRowsPerPass) {
        KILN_UNROLL for (int i = 0; i < kInFlightCount; ++i) {
          const int box_row = first_row + i * kRowsPerPass;
          const auto words = lds_load<max(kAccessBytes, 4)>(
              buffer_offset + get_swizzled_offset<kBoxRowBytes>(box_row, byte / 16) + (byte & 12));
          if constexpr (kHasNchwOutput) {
            epilogue_.store_column(pixel_offset, first_box_row + box_row,
                                   extract_bytes<kAccessBytes>(words, kAccessBytes < 4 ? byte & 2 : 0));
          } else {
            epilogue_.store_row(epilogue_.get_row_offset(first_box_row + box_row), box_column + byte / 2, words);
          }
        }
      }
    }
  }

  Epilogue epilogue_;
  EpilogueOperands operands_;
  const ImageParams& image_;
  const TensorMap& map_;
  const WorkTile& tile_;
  const ConsumerCoord& coord_;
};

}  // namespace kiln
