// Maps a work tile index to a problem and a position in it. Batches, groups, lists and experts differ only here.
#pragma once

#include "arch/base.hpp"
#include "common/tiling.hpp"
#include "common/tma_traits.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

constexpr bool kSchedulerReadsMemory = kGemm.grouping != Grouping::strided;
constexpr int kInlineEntryCount = get_inline_entry_count(kConfig);
constexpr bool kLoadsNchwByTma = loads_nchw_by_tma(kTraits);
constexpr bool kUsesStreamK = kConfig.stream_k == StreamK::on;

// Workgroup i runs on XCD i % xcds. The remapping gives each XCD, and so each L2, a contiguous range of work tiles.
KILN_FN u32 remap_xcd(const KernelParams& params) {
  constexpr u32 kXcds = kConfig.xcds;
  const u32 xcd = get_workgroup_index() % kXcds;
  return xcd * (params.work_tile_count / kXcds) + min(xcd, params.work_tile_count % kXcds) +
         get_workgroup_index() / kXcds;
}

class TileScheduler {
 public:
  KILN_FN explicit TileScheduler(const KernelParams& params, const void* tma_params = nullptr)
      : params_(params), tma_params_(static_cast<const char*>(tma_params)) {}

  // Sets `tile` to a work tile of this launch, or returns false if the index is past the last. Successive calls must
  // have increasing indices.
  KILN_FN bool find_work_tile(u32 work_tile_index, WorkTile& tile) {
    work_tile_index += params_.first_work_tile;
    tile = {.operands = &params_.operands,
            .batch = 0,
            .row = 0,
            .row_end = params_.operands.m,
            .column = 0,
            .column_end = static_cast<int>(kGemm.n),
            .split_index = static_cast<int>(work_tile_index % kConfig.split_k)};
    u32 index = work_tile_index / kConfig.split_k;
    if constexpr (kIsList) {
      find_in_list(index, tile);
    } else if constexpr (has_experts(kGemm)) {
      if (!find_expert(index, tile)) return false;
    } else if constexpr (kLoadsNchwByTma) {
      const int pixel_count = static_cast<int>(params_.image.out_pixels.value);
      const u32 tile_count = get_m_tile_count(pixel_count) * get_n_tile_count(tile);
      tile.row = static_cast<int>(index / tile_count) * pixel_count;
      tile.row_end = tile.row + pixel_count;
      index %= tile_count;
    } else if constexpr (kGemm.op == Op::conv) {
      // Adjacent groups share cache lines, so they are scheduled together.
      tile.batch = static_cast<int>(index % static_cast<u32>(kConv.groups));
      index /= static_cast<u32>(kConv.groups);
    } else if (params_.batch > 1) {
      const u32 tile_count = get_m_tile_count(tile.row_end) * get_n_tile_count(tile);
      tile.batch = static_cast<int>(index / tile_count);
      index %= tile_count;
    }
    swizzle_tile_index(index, tile);
    return true;
  }

  // Whether the list entry of the last work tile found is in the workspace instead of the kernel parameters.
  KILN_FN bool is_entry_uploaded() const { return kIsList && entry_index_ >= kInlineEntryCount; }

 private:
  // The workgroups of a cluster process one larger tile together.
  static constexpr u32 kClusterTileM = kTile.m * kConfig.cluster.m;
  static constexpr u32 kClusterTileN = kTile.n * kConfig.cluster.n;

  static KILN_FN u32 get_m_tile_count(int rows) { return ceil_div(static_cast<u32>(rows), kClusterTileM); }
  static KILN_FN u32 get_n_tile_count(const WorkTile& tile) {
    return max(ceil_div(static_cast<u32>(tile.column_end), kClusterTileN), 1U);
  }

  KILN_FN const GemmOperands* get_list_entry(int entry_index) const {
    constexpr Index kEntryBytes = get_list_entry_bytes(kConfig);
    return reinterpret_cast<const GemmOperands*>(kInlineEntryCount > 0 && entry_index < kInlineEntryCount
                                                     ? tma_params_ + entry_index * kEntryBytes
                                                     : params_.list + (entry_index - kInlineEntryCount) * kEntryBytes);
  }

  // Each iteration of the search costs one memory latency, so it loads many entries at once.
  KILN_FN void find_in_list(u32& index, WorkTile& tile) {
    constexpr int kSearchArity = 16;
    u32 preceding_tile_count = 0;
    entry_index_ = 0;
    for (int stride = params_.batch; stride > 1;) {
      stride = ceil_div(stride, kSearchArity);
      const int first = entry_index_;
      KILN_UNROLL for (int branch = 1; branch < kSearchArity; ++branch) {
        const u32 end = get_list_entry(min(first + branch * stride, params_.batch) - 1)->tile_end;
        entry_index_ += end <= index ? stride : 0;
        preceding_tile_count = end <= index ? end : preceding_tile_count;
      }
    }
    index -= preceding_tile_count;
    tile.operands = get_list_entry(entry_index_);
    tile.row_end = tile.operands->m;
    tile.column_end = tile.operands->n;
  }

  // The host does not validate `counts`, which is in device memory, so each count is clamped to the remaining rows.
  KILN_FN bool find_expert(u32& index, WorkTile& tile) {
    for (; expert_ < params_.batch; ++expert_) {
      const int rows = min(max(params_.counts[expert_], 0), params_.operands.m - expert_row_begin_);
      const u32 tile_count = get_m_tile_count(rows) * get_n_tile_count(tile);
      if (index - expert_tile_begin_ < tile_count) {
        index -= expert_tile_begin_;
        tile.batch = expert_;
        tile.row = expert_row_begin_;
        tile.row_end = expert_row_begin_ + rows;
        return true;
      }
      expert_tile_begin_ += tile_count;
      if constexpr (kGemm.grouping == Grouping::contiguous) expert_row_begin_ += rows;
    }
    return false;
  }

  // Rasterizes down a band of tile rows before moving along N, which keeps the working set of concurrent tiles small.
  static KILN_FN void swizzle_tile_index(u32 index, WorkTile& tile) {
    constexpr u32 kBand = kConfig.band;
    constexpr u32 kMaxShortfall = get_max_band_shortfall(kTraits);
    const u32 rows = get_m_tile_count(tile.row_end - tile.row);
    const u32 last_band = kBand == 1 ? ~0U : max((rows + kMaxShortfall) / kBand, 1U) - 1;
    const u32 band = min(index / (kBand * get_n_tile_count(tile)), last_band);
    const u32 index_in_band = index - band * kBand * get_n_tile_count(tile);
    const u32 height = kBand == 1 || band < last_band ? kBand : rows - band * kBand;
    tile.row += static_cast<int>((band * kBand + index_in_band % height) * kClusterTileM);
    tile.column = static_cast<int>(index_in_band / height * kClusterTileN);
  }

  const KernelParams& params_;
  const char* tma_params_;
  int entry_index_ = 0;
  int expert_ = 0;
  int expert_row_begin_ = 0;
  u32 expert_tile_begin_ = 0;
};

}  // namespace kiln
