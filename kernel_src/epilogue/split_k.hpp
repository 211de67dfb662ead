// Split-K through memory: each work tile stores its accumulators to the workspace, and a second kernel reduces them in
// split order.
#pragma once

#include "arch/base.hpp"
#include "common/tiling.hpp"
#include "epilogue/epilogue.hpp"
#include "numeric/convert.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

constexpr bool kNeedsReductionKernel = needs_reduction_kernel(kConfig);

// With the staged family's stream-K, the tiles before the last wave have their own launches, in which one workgroup
// covers all K splits of a tile.
KILN_FN bool is_data_parallel_launch(const KernelParams& params) {
  return kUsesStreamK && params.first_work_tile < params.stream_k.first_work_tile;
}

class SplitKPartials {
 public:
  KILN_FN SplitKPartials(const KernelParams& params, const WorkTile& tile, u32 work_tile_index)
      : resource_(reinterpret_cast<char*>(params.partials + Index{work_tile_index} * kTile.m * kTile.n)), tile_(tile) {}

  template <int count>
  KILN_FN void store(int row, int column, const float* accumulators) const {
    resource_.store(get_offset(0, row, column), convert_from_float<Type::fp32, count>(accumulators));
  }

  // Loads four accumulators of the work tile that is `split_delta` after this one.
  KILN_FN RegisterArray<16> load(int split_delta, int row, int column) const {
    return resource_.load<16>(get_offset(split_delta, row, column));
  }

 private:
  KILN_FN Offset get_offset(int split_delta, int row, int column) const {
    return predicate_offset(tile_.contains<OperandId::a>(row), ((split_delta * kTile.m + row) * kTile.n + column) * 4);
  }

  BufferResource resource_;
  const WorkTile& tile_;
};

// Stores `count` adjacent accumulators of a work tile, to the workspace or through the epilogue.
template <int count>
KILN_FN void store_accumulators(const KernelParams& params, const WorkTile& tile, u32 work_tile_index, int row,
                                int column, float* accumulators) {
  if constexpr (kNeedsReductionKernel) {
    SplitKPartials(params, tile, work_tile_index).store<count>(row, column, accumulators);
  } else {
    Epilogue(params, tile).apply_and_store<count>(row, column, accumulators);
  }
}

// The reduction kernel. It has one workgroup per work tile, and those of an output tile divide its vectors.
template <int split_count = kConfig.split_k>
KILN_FN void reduce_split_k(const KernelParams& params) {
  constexpr int kVectorsPerRow = kTile.n / 4;
  constexpr int kInFlightCount = min(split_count, 8);
  wait_on_dependent_grids();
  const u32 work_tile_index = remap_xcd(params);
  WorkTile tile;
  if (!TileScheduler(params).find_work_tile(work_tile_index, tile)) return;
  const SplitKPartials partials(params, tile, work_tile_index - tile.split_index);
  const Epilogue epilogue(params, tile);
  const int vector_count = min(kTile.m, tile.row_end - tile.row) * kVectorsPerRow;
  KILN_NO_UNROLL for (int vector_index = tile.split_index * kReduceThreads + get_thread_index();
                      vector_index < vector_count; vector_index += split_count * kReduceThreads) {
    const int row = vector_index / kVectorsPerRow;
    const int column = vector_index % kVectorsPerRow * 4;
    float accumulators[4] = {};
    KILN_NO_UNROLL for (int first = 0; first < split_count; first += kInFlightCount) {
      RegisterArray<16> parts[kInFlightCount];
      KILN_UNROLL for (int i = 0; i < kInFlightCount; ++i) {
        parts[i] = split_count % kInFlightCount == 0 || first + i < split_count ? partials.load(first + i, row, column)
                                                                                : RegisterArray<16>{};
      }
      KILN_UNROLL for (int i = 0; i < kInFlightCount * 4; ++i) {
        accumulators[i % 4] += bit_cast<float>(parts[i / 4].word[i % 4]);
      }
    }
    epilogue.apply_and_store<4>(row, column, accumulators);
  }
}

}  // namespace kiln
