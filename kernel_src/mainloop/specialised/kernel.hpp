// The warp-specialised kernel for Hopper: persistent CTAs in which producer warps load and consumer warps multiply.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/cluster.hpp"
#include "mainloop/specialised/cluster_reduction.hpp"
#include "mainloop/specialised/constants.hpp"
#include "mainloop/specialised/cp_async_scale_producer.hpp"
#include "mainloop/specialised/direct_epilogue.hpp"
#include "mainloop/specialised/layout.hpp"
#include "mainloop/specialised/permute_a_producer.hpp"
#include "mainloop/specialised/persistent_tile_scheduler.hpp"
#include "mainloop/specialised/pipeline.hpp"
#include "mainloop/specialised/register_scale_producer.hpp"
#include "mainloop/specialised/stream_k.hpp"
#include "mainloop/specialised/tma_epilogue.hpp"
#include "mainloop/specialised/tma_producer.hpp"
#include "mainloop/specialised/wgmma_consumer.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

using TileEpilogue = conditional_t<kLayout.uses_smem_epilogue, TmaEpilogue, DirectEpilogue>;

KILN_FN void prefetch_tensor_maps(const ListChunk<true>& /*list*/) {}

KILN_FN void prefetch_tensor_maps(const TensorMaps& maps) {
  prefetch_tensor_map(maps.a.full);
  prefetch_tensor_map(maps.b.full);
  if constexpr (uses_tail_tensor_map(kTraits, OperandId::a)) prefetch_tensor_map(maps.a.tail);
  if constexpr (uses_tail_tensor_map(kTraits, OperandId::b)) prefetch_tensor_map(maps.b.tail);
  if constexpr (kLayout.uses_tma_store) prefetch_tensor_map(maps.out);
}

// Called by one lane of each of the first four warps. The fourth prefetches the tensor maps.
KILN_FN void init_barriers(const TmaParams& tma_params, int warp) {
  constexpr int kEmptyBarrierArrivalCount = kLayout.consumer_warps * kClusterSizeMN;
  if (warp == 3) return prefetch_tensor_maps(tma_params);
  if (warp == 0) {
    KILN_UNROLL for (int stage = 0; stage < kConfig.stages; ++stage) {
      PipelineState{stage}.get_full_barrier().init(kFullBarrierArrivalCount);
    }
  } else if (warp == 1) {
    KILN_UNROLL for (int stage = 0; stage < kConfig.stages; ++stage) {
      PipelineState{stage}.get_empty_barrier().init(kEmptyBarrierArrivalCount);
    }
  } else {
    KILN_UNROLL for (int stage = 0; kUsesMmaSync && stage < kConfig.stages; ++stage) {
      PipelineState{stage}.get_a_full_barrier().init(1);
    }
    if constexpr (kReducesInCluster) {
      PipelineState::get_reduction_barrier().init(1);
      PipelineState::get_reduction_barrier().arrive_and_expect_tx(
          get_reduction_tx_bytes(static_cast<int>(get_cluster_k_rank())));
    }
  }
  Mbarrier::fence_init();
}

KILN_FN void wait_for_barrier_init() {
  sync_cta();
  if constexpr (get_volume(kConfig.cluster) > 1) sync_cluster();
}

KILN_FN void skip_stages(PipelineState& state, Range<int> k_range, int lane) {
  KILN_NO_UNROLL for (int k = k_range.begin; k < k_range.end; k += kTile.k, state.advance()) {
    state.consumer_wait();
    sync_warp();
    state.consumer_release(lane);
  }
}

KILN_FN void run_consumer(const KernelParams& params, const TmaParams& tma_params, const ConsumerCoord& coord) {
  wait_on_dependent_grids();
  WarpgroupMma mma(coord);
  PipelineState state;
  // With stream-K, ptxas would keep `state` out of the uniform registers, which slows mainloops with promotion by a
  // quarter.
  for (PersistentTileScheduler scheduler(params, tma_params);
       kUsesStreamK ? make_wave_uniform(int{scheduler.advance()}) != 0 : scheduler.advance();) {
    if constexpr (kSkipsIdleWarpgroups) {
      if (!scheduler.tile.contains<OperandId::a>(coord.get_warpgroup_m(0))) {
        skip_stages(state, scheduler.k_range, coord.lane);
        continue;
      }
    }
    TileEpilogue epilogue(params, scheduler, coord);
    if constexpr (kUsesStreamK) {
      state = {make_wave_uniform(state.stage), make_wave_uniform(state.parity)};
      scheduler.k_range = {make_wave_uniform(scheduler.k_range.begin), make_wave_uniform(scheduler.k_range.end)};
    }
    LaneAccumulators accumulators = mma.multiply(state, scheduler.k_range);
    if constexpr (kUsesStreamK) {
      if (scheduler.is_partial_tile()) {
        store_partials(params, scheduler.partial_index, accumulators);
        continue;
      }
      if (scheduler.needs_partials()) reduce_partials(params, state, coord, accumulators);
    }
    epilogue.prepare();
    if (!kReducesInCluster || reduce_in_cluster(accumulators, scheduler.tile.split_index, coord))
      epilogue.store(accumulators);
    if constexpr (kReducesInCluster) break;  // the reduction buffer is used once: one cluster per tile
  }
  if constexpr (kUsesStreamK) {
    if (get_cluster_index() < params.stream_k.contributor_count) signal_partials(params);
  }
  if (kLayout.uses_tma_store && coord.lane == 0) tma_store_wait_group<0>();
}

// The producers find their first work tile while the consumers initialize the mbarriers.
KILN_FN void run_producer(const KernelParams& params, const TmaParams& tma_params, int warp, int lane) {
  if (kIsList ? params.batch > kInlineEntryCount : kSchedulerReadsMemory) wait_on_dependent_grids();
  PersistentTileScheduler scheduler(params, tma_params);
  const bool has_work = scheduler.advance();
  wait_for_barrier_init();
  if constexpr (kLayout.uses_setmaxnreg) setmaxnreg_dec<kLayout.get_producer_registers()>();
  if (!has_work) return;
  if (warp == kLayout.consumer_warps) {
    if (elect_one_sync()) produce_tiles(params, scheduler);
  } else if (kUsesMmaSync && warp == kThreads / 32 - 1) {
    permute_a(scheduler, lane);
  } else if constexpr (kUsesCpAsyncScales) {
    copy_scales(scheduler, get_thread_index() - 32 * (kLayout.consumer_warps + 1));
  } else if constexpr (kLoadsScales) {
    convert_scales(scheduler, get_thread_index() - 32 * (kLayout.consumer_warps + 1));
  }
}

KILN_FN void run_kernel(const KernelParams& params, const TmaParams& tma_params) {
  const int warp = get_wave_index();
  const int lane = get_thread_index() % 32;
  if (warp >= kLayout.consumer_warps) return run_producer(params, tma_params, warp, lane);
  if (warp < 4 && elect_one_sync()) init_barriers(tma_params, warp);
  sync_warp();
  wait_for_barrier_init();
  if constexpr (kLayout.uses_setmaxnreg) setmaxnreg_inc<kLayout.get_consumer_registers()>();
  run_consumer(params, tma_params, {warp, lane});
}

}  // namespace kiln
