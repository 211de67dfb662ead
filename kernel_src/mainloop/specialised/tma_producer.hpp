// The TMA producer: one thread that issues the loads of A and B for every stage.
#pragma once

#include "arch/base.hpp"
#include "common/conv_geometry.hpp"
#include "common/mma_traits.hpp"
#include "common/preshuffle.hpp"
#include "common/tma_traits.hpp"
#include "loader/filter_window.hpp"
#include "mainloop/specialised/cluster.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/layout.hpp"
#include "mainloop/specialised/persistent_tile_scheduler.hpp"
#include "mainloop/specialised/pipeline.hpp"
#include "mainloop/specialised/stream_k.hpp"
#include "scheduler/conv_coord.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

// The TMA boxes of one operand's tile. runtime/kernels/specialised/tensor_maps.cpp encodes their tensor maps.
template <OperandId operand_id>
class TmaTileLoader {
  static constexpr OperandId kOtherOperandId = operand_id == OperandId::a ? OperandId::b : OperandId::a;
  static constexpr int kMulticastCount = get_extent(kConfig.cluster, kOtherOperandId);
  static constexpr bool kIsMulticast = kMulticastCount > 1;
  static constexpr bool kIsIm2col = operand_id == OperandId::a && kUsesTmaIm2col;
  static constexpr bool kIsPreshuffled = operand_id == OperandId::b && kGemm.preshuffle.b;
  static constexpr bool kIsTransposed = is_transposed(kTraits, operand_id);
  static constexpr int kSpatialRank = kConv.filter.rank;
  static constexpr bool kHasGroupDim = needs_tma_group_dim(kTraits);
  static constexpr bool kIsRowChunk = operand_id == OperandId::a && is_staged_in_workspace(kTraits, operand_id);
  static constexpr int kRank = kIsIm2col        ? kSpatialRank + 2 + kHasGroupDim
                               : kIsPreshuffled ? 5
                               : kUsesTmaIm2col ? 4
                                                : 3;
  static constexpr int kCtaRows = get_tma_box_rows(kConfig, operand_id);
  static constexpr bool kUsesTailMap = uses_tail_tensor_map(kTraits, operand_id);
  static constexpr int kBoxRows = kIsTransposed ? 64 : kCtaRows;
  static constexpr int kRowBytes = kLayout.get_row_bytes(operand_id);
  static constexpr int kPanels = operand_id == OperandId::a ? kLayout.panel_count : 1;
  static constexpr int kTaps = operand_id == OperandId::b ? kLayout.taps : 1;
  static constexpr int kBits = sizeof_bits(get_tma_type(kTraits, operand_id));
  // With a large output, evict-first lines would leave L2 before both their halves are read.
  static constexpr Index kMaxEvictFirstRows = min(Index{kTile.m}, (1 << 22) / max(kGemm.n, 1));

 public:
  KILN_FN TmaTileLoader(const KernelParams& params, const PersistentTileScheduler& scheduler)
      : cta_first_row_(get_cluster_coord<kOtherOperandId>() * kCtaRows),
        row_(scheduler.tile.get_origin<operand_id>() + cta_first_row_),
        cta_row_count_(get_box_rows(scheduler.tile, row_)),
        tile_row_count_(get_tile_rows(scheduler.tile)),
        map_(select_tensor_map(operand_id == OperandId::a ? scheduler.get_tensor_maps().a
                                                          : scheduler.get_tensor_maps().b)),
        evict_first_(operand_id == OperandId::b && scheduler.tile.operands->m <= kMaxEvictFirstRows) {
    scheduler.acquire_tensor_map(map_);
    const WorkTile& tile = scheduler.tile;
    if (!kIsList && (operand_id == OperandId::a ? tile.operands->a : tile.operands->b).batch_stride != 0)
      batch_ = tile.batch;
    if constexpr (kIsIm2col) {
      // A load may start out of bounds only in the outermost dimension.
      const Pixel origin = get_window_origin(params.image, min(row_, params.operands.m - 1));
      KILN_UNROLL for (int i = 0; i < kSpatialRank; ++i) origin_.at[1 + i] = origin.coord[2 - i];
      if constexpr (kIsRowChunk) origin_.at[kSpatialRank] -= params.a_origin;
      origin_.at[1 + kSpatialRank] = origin.image;
      if constexpr (kHasGroupDim) origin_.at[2 + kSpatialRank] = batch_;
    } else if constexpr (operand_id == OperandId::a && kLoadsNchwByTma) {
      batch_ = Pixel(params.image, tile.row_end - 1).image;
      row_ -= batch_ * static_cast<int>(params.image.out_pixels.value);
    } else if constexpr (kIsRowChunk) {
      row_ -= params.a_origin;
    }
  }

  // The bytes that this CTA receives per k-tile, including multicast from other CTAs.
  KILN_FN int get_tx_bytes() const {
    return (operand_id == OperandId::a ? kPanels * (tile_row_count_ + kPaddingRowCount) : kTaps * tile_row_count_) *
           kRowBytes;
  }

  KILN_FN void load(const PipelineState& state, int k) const {
    if (cta_row_count_ == 0) return;
    const Mbarrier full_barrier = operand_id == OperandId::a ? state.get_a_full_barrier() : state.get_full_barrier();
    const int smem_offset =
        state.get_stage_offset() + (operand_id == OperandId::a ? 0 : kLayout.a_bytes) + cta_first_row_ * kRowBytes;
    if constexpr (kIsIm2col) {
      const FilterTap tap = get_tap(k);
      TmaCoord box = origin_;
      box.at[0] = (kHasGroupDim ? 0 : batch_ * FilterTap::kChannels) + tap.channel;
      constexpr int kDilation = get_axis_value(kConv.dilation, 2, 1);
      KILN_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        const TmaCoord tap_offset = {{tap.shift[2] + panel * kDilation, tap.shift[1], tap.shift[0]}};
        tma_load_im2col<kRank, kIsMulticast>(smem_offset + panel * kLayout.panel_bytes, map_, box, tap_offset,
                                             full_barrier, get_multicast_mask(), evict_first_);
      }
    } else if constexpr (kUsesTmaIm2col) {
      KILN_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
        tma_load<kRank, kIsMulticast>(smem_offset + tap * kLayout.b_bytes, map_, get_box_coord(row_, k, tap),
                                      full_barrier, get_multicast_mask(), evict_first_);
      }
    } else {
      KILN_UNROLL for (int i = 0; i < kPanels * kCtaRows / kBoxRows; ++i) {
        const int panel = i % kPanels;
        const int row = i / kPanels * kBoxRows;
        tma_load<kRank, kIsMulticast>(smem_offset + panel * kLayout.panel_bytes + row * kRowBytes, map_,
                                      get_box_coord(row_ + row, k + panel * kTile.k / kPanels), full_barrier,
                                      get_multicast_mask(), evict_first_);
      }
    }
  }

  KILN_FN void prefetch(int k) const {
    KILN_UNROLL for (int i = 0; i < kTaps * kCtaRows / kBoxRows; ++i) {
      tma_prefetch<kRank>(map_, get_box_coord(row_ + i / kTaps * kBoxRows, k, i % kTaps), evict_first_);
    }
  }

 private:
  KILN_FN const TensorMap& select_tensor_map(const OperandMaps& maps) const {
    return cta_row_count_ < kCtaRows ? maps.tail : maps.full;
  }

  static KILN_FN int get_box_rows(const WorkTile& tile, int first) {
    if constexpr (!kUsesTailMap) return kCtaRows;
    const int rows =
        operand_id == OperandId::a ? tile.operands->m : round_up(tile.column_end, kIsPreshuffled ? kPreshuffleRows : 1);
    const int remaining_rows = rows - first;
    const int tail = static_cast<int>(static_cast<u32>(rows) % kCtaRows);
    return remaining_rows <= 0 ? 0 : remaining_rows <= tail ? tail : kCtaRows;
  }

  static KILN_FN int get_tile_rows(const WorkTile& tile) {
    int rows = 0;
    KILN_UNROLL for (int i = 0; i < kMulticastCount; ++i) {
      rows += get_box_rows(tile, tile.get_origin<operand_id>() + i * kCtaRows);
    }
    return rows;
  }

  // The cluster ranks that share this operand's tile.
  static KILN_FN u32 get_multicast_mask() {
    constexpr int kRankStride = operand_id == OperandId::a ? kConfig.cluster.m : 1;
    constexpr u32 kPattern = ((1U << kMulticastCount * kRankStride) - 1) / ((1U << kRankStride) - 1);
    const u32 first = operand_id == OperandId::a ? get_cluster_coord<OperandId::a>()
                                                 : get_cluster_coord<OperandId::b>() * kConfig.cluster.m;
    return kPattern << (get_cluster_k_rank() * kClusterSizeMN + first);
  }

  static KILN_FN int get_tap_index(u32 k) {
    return permute_filter_rows<get_axis_value(kConv.filter, 2, 1)>(k / (kChannelBlocks * kTile.k) * kLayout.taps);
  }

  static KILN_FN FilterTap get_tap(u32 k) {
    return FilterTap(get_tap_index(k), static_cast<int>(k % (kChannelBlocks * kTile.k)));
  }

  KILN_FN TmaCoord get_box_coord(int row, int k, int tap = 0) const {
    if constexpr (kIsPreshuffled) return {{0, k / (128 / kBits), 0, row / kPreshuffleRows, batch_}};
    if constexpr (kUsesTmaIm2col) return {{get_tap(k).channel, get_tap_index(k) + tap, row, batch_}};
    if constexpr (kIsTransposed) return {{row, k, batch_}};
    return {{kBits == 4 ? k / 2 : k, row, batch_}};
  }

  int cta_first_row_;
  int row_;
  int cta_row_count_;
  int tile_row_count_;
  const TensorMap& map_;
  bool evict_first_;
  int batch_ = 0;
  TmaCoord origin_ = {};
};

// L2 is coherent, so the weights can be prefetched while the previous kernel finishes, even if it writes them.
KILN_FN void prefetch_weights(const TmaTileLoader<OperandId::b>& b, Range<int> k_range) {
  constexpr int kMaxBytes = 32 * 1024;  // more would slow the previous kernel
  constexpr int kKTileCount = kMaxBytes / (kLayout.taps * kTile.n * kLayout.b_row_bytes);
  const int end = min(k_range.end, k_range.begin + kKTileCount * kTile.k);
  KILN_NO_UNROLL for (int k = k_range.begin; k < end; k += kTile.k) b.prefetch(k);
}

KILN_FN void produce_tiles(const KernelParams& params, PersistentTileScheduler scheduler) {
  constexpr bool kPrefetches = !has_experts(kGemm) && kConfig.start == Start::early;
  PipelineState state;
  do {
    const TmaTileLoader<OperandId::a> a(params, scheduler);
    const TmaTileLoader<OperandId::b> b(params, scheduler);
    if (kPrefetches && scheduler.is_first_tile() && scheduler.tile.row == 0) prefetch_weights(b, scheduler.k_range);
    scheduler.wait_for_operands();
    KILN_NO_UNROLL for (int k = scheduler.k_range.begin; k < scheduler.k_range.end; k += kTile.k, state.advance()) {
      state.producer_acquire();
      if constexpr (kUsesMmaSync) state.get_a_full_barrier().arrive_and_expect_tx(a.get_tx_bytes());
      state.get_full_barrier().arrive_and_expect_tx((kUsesMmaSync ? 0 : a.get_tx_bytes()) + b.get_tx_bytes());
      a.load(state, k);
      b.load(state, k);
    }
    if constexpr (kUsesStreamK) {
      if (scheduler.needs_partials()) load_partials(params, scheduler.partial_index, state);
    }
  } while (scheduler.advance());
  // Other CTAs still arrive on this CTA's empty barriers, which must outlive those arrivals.
  if constexpr (kClusterSizeMN > 1) {
    KILN_NO_UNROLL for (int i = 0; i < kConfig.stages; ++i, state.advance()) state.producer_acquire();
  }
}

}  // namespace kiln
