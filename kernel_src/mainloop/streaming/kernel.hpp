// The streaming mainloop, for small M: operands load directly to registers, and the waves of a workgroup split K.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "epilogue/split_k.hpp"
#include "loader/scale_loader.hpp"
#include "mainloop/fragment_loader.hpp"
#include "mainloop/streaming/layout.hpp"
#include "mainloop/wave_coord.hpp"
#include "mainloop/wave_epilogue.hpp"
#include "mainloop/wave_mma.hpp"
#include "mainloop/wave_scale_loader.hpp"
#include "numeric/convert.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

constexpr int kVectorK = get_streaming_vector_k(kTraits);
constexpr int kGroupK = kNeedsPromotion ? min(kScaleBlockK, kWaveK) : kVectorK * kFragmentChunks;
constexpr int kGroupCount = kWaveK / kGroupK;

// Weights are read only once, so they bypass the caches.
template <OperandId operand_id>
using StreamingLoader =
    FragmentLoader<operand_id, kVectorK, operand_id == OperandId::b ? CachePolicy::none : CachePolicy::normal>;

struct RegisterStage {
  StreamingLoader<OperandId::a>::Registers a;
  StreamingLoader<OperandId::b>::Registers b;
  BlockScales scales[kGroupCount];

  template <OperandId operand_id>
  KILN_FN Chunk get_chunk(int fragment, int k_block, int i) const {
    return operand_id == OperandId::a ? a.get_chunk(fragment, k_block, i) : b.get_chunk(fragment, k_block, i);
  }
};

class StreamingMainloop {
 public:
  KILN_FN StreamingMainloop(const KernelParams& params, const WorkTile& tile, const WaveCoord& wave)
      : k_range_(get_split_k_range(tile.get_k(), tile.split_index)),
        first_k_(k_range_.begin + wave.k_index * kWaveK),
        a_(params, tile, wave, k_range_.end),
        b_(params, tile, wave, k_range_.end),
        scales_(tile, wave, k_range_.end) {}

  // Prefetches the first weights to L2 while the previous kernel finishes.
  KILN_FN void prefetch() const {
    KILN_NO_UNROLL for (int k_tile = 0; k_tile < 2 * kConfig.stages; ++k_tile) b_.prefetch(first_k_ + k_tile * kTile.k);
  }

  KILN_FN void run(WaveMma& accumulators) const {
    constexpr int kStages = kConfig.stages;
    constexpr int kGroupKBlocks = kGroupK / kFragmentK;
    RegisterStage stages[kStages];
    KILN_UNROLL for (int i = 0; i < kStages; ++i) {
      load_global(stages[i], first_k_ + i * kTile.k);
      sched_barrier();  // the loop's wait counts must also hold on entry, so the loads keep the loop's order
    }
    KILN_NO_UNROLL for (int k = first_k_; k < k_range_.end; k += kStages * kTile.k) {
      KILN_UNROLL for (int i = 0; i < kStages; ++i) {
        KILN_UNROLL for (int group = 0; group < kGroupCount; ++group) {
          accumulators.accumulate<kGroupKBlocks>(stages[i], group * kGroupKBlocks, stages[i].scales[group]);
        }
        load_global(stages[i], k + (i + kStages) * kTile.k);
        sched_barrier();  // otherwise the loads cluster at one end of the loop, where a wait drains them
      }
    }
  }

 private:
  KILN_FN void load_global(RegisterStage& stage, int k) const {
    b_.load_global(stage.b, k);
    a_.load_global(stage.a, k);
    KILN_UNROLL for (int group = 0; group < kGroupCount; ++group) {
      stage.scales[group] = scales_.load(k + group * kGroupK);
    }
  }

  Range<int> k_range_;
  int first_k_;
  StreamingLoader<OperandId::a> a_;
  StreamingLoader<OperandId::b> b_;
  WaveScaleLoader scales_;
};

// Reduces the accumulators of the waves through LDS, in K order.
KILN_FN void reduce_waves(const KernelParams& params, const WorkTile& tile, u32 work_tile_index,
                          const WaveMma& accumulators) {
  constexpr int kWaveVectors = kFragmentsM * kFragmentsN * kFragmentVectors;
  constexpr int kTileVectors = kWaveVectors * kConfig.waves.m * kConfig.waves.n;
  const int lane = get_thread_index() % kWaveSize;
  KILN_UNROLL for (int i = 0; i < kWaveVectors; ++i) {
    float values[4];
    accumulators.get_vector(i / kFragmentVectors / kFragmentsN, i / kFragmentVectors % kFragmentsN,
                            i % kFragmentVectors, values);
    lds_store(((get_wave_index() * kWaveVectors + i) * kWaveSize + lane) * 16,
              convert_from_float<Type::fp32, 4>(values));
  }
  barrier();
  KILN_NO_UNROLL for (int index = get_wave_index(); index < kTileVectors; index += kThreads / kWaveSize) {
    float values[4] = {};
    KILN_UNROLL for (int k_index = 0; k_index < kConfig.waves.k; ++k_index) {
      const RegisterArray<16> part = lds_load<16>(((k_index * kTileVectors + index) * kWaveSize + lane) * 16);
      KILN_UNROLL for (int e = 0; e < 4; ++e) values[e] += bit_cast<float>(part.word[e]);
    }
    const WaveCoord owner(index / kWaveVectors, lane);
    const int i = index % kWaveVectors;
    store_accumulators<4>(params, tile, work_tile_index,
                          owner.get_accumulator_row(i / kFragmentVectors / kFragmentsN, i % kFragmentVectors),
                          owner.get_accumulator_column(i / kFragmentVectors % kFragmentsN, i % kFragmentVectors),
                          values);
  }
}

KILN_FN void run_kernel(const KernelParams& params) {
  if constexpr (kSchedulerReadsMemory) wait_on_dependent_grids();
  const u32 work_tile_index = remap_xcd(params);
  WorkTile tile;
  if (!TileScheduler(params).find_work_tile(work_tile_index, tile)) return;
  const WaveCoord wave;
  const StreamingMainloop mainloop(params, tile, wave);
  if constexpr (!kSchedulerReadsMemory) {
    if constexpr (kArchInfo.has_hopper_features) mainloop.prefetch();
    wait_on_dependent_grids();
  }
  WaveMma accumulators;
  mainloop.run(accumulators);
  if constexpr (kConfig.waves.k > 1) {
    reduce_waves(params, tile, work_tile_index, accumulators);
  } else {
    store_wave_accumulators(accumulators, params, tile, work_tile_index, wave);
  }
}

}  // namespace kiln
