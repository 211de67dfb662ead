// Compile-time constants that the producers and consumers share.
#pragma once

#include "arch/base.hpp"
#include "arch/hopper_base.hpp"
#include "common/mma_traits.hpp"
#include "common/tma_traits.hpp"
#include "loader/filter_window.hpp"
#include "loader/scale_loader.hpp"
#include "mainloop/specialised/layout.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

constexpr SpecialisedLayout kLayout(kTraits);
constexpr u32 kClusterSizeMN = kConfig.cluster.m * kConfig.cluster.n;  // CTAs that multicast to each other
constexpr bool kUsesMmaSync = uses_mma_sync(kTraits);                  // an extra warp then permutes A
constexpr bool kLoadsScales = kLayout.get_scale_block_words() > 0;
constexpr bool kReducesInCluster = kConfig.cluster.k > 1;
constexpr int kScaleThreads = 32 * kLayout.scale_warps;
constexpr int kBScaleCount = min(kLayout.b_scales, kTile.n / kLayout.b_rows_per_scale);  // without padding
constexpr int kStageScaleBlockK = kTile.k / kLayout.scale_block_count;
constexpr int kScaleBlockWords = kLayout.get_scale_block_words();
constexpr int kStageScaleBytes = kLayout.get_stage_scale_bytes();

// Most experts end inside a tile. A warpgroup whose rows are all out of bounds leaves the tensor cores to the others.
constexpr bool kSkipsIdleWarpgroups =
    kSchedulerReadsMemory && kLayout.mma_m_operand == OperandId::a && !kReducesInCluster;

constexpr bool kUsesTmaIm2col = uses_tma_im2col(kTraits);
constexpr int kChannelBlocks = ceil_div(FilterTap::kChannels, kTile.k);
constexpr int kPaddedK = static_cast<int>(get_padded_k(kTraits));  // negative for a list

template <OperandId operand_id>
constexpr bool kCanCopyScales =
    !ScaleLoader<operand_id>::kAppliesInMainloop || ScaleLoader<operand_id>::kType == Type::fp32;

constexpr bool kUsesCpAsyncScales = kLoadsScales && kLayout.scale_block_count == 1 && !kGemm.zero_points &&
                                    kCanCopyScales<OperandId::a> && kCanCopyScales<OperandId::b>;

// The fewest warps that need no more iterations than all scale warps would.
constexpr int kMaxScaleCount = max(max(kLayout.a_scales, kBScaleCount), 1);
constexpr int kCpAsyncThreads = round_up(ceil_div(kMaxScaleCount, ceil_div(kMaxScaleCount, kScaleThreads)), 32);

// The kernel's second parameter.
using TmaParams = conditional_t<kIsList, ListChunk<true>, TensorMaps>;

}  // namespace kiln
