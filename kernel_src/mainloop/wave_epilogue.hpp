// Stores a wave's accumulators, through the epilogue or to the split-K workspace.
#pragma once

#include "arch/base.hpp"
#include "epilogue/epilogue.hpp"
#include "epilogue/split_k.hpp"
#include "mainloop/wave_coord.hpp"
#include "mainloop/wave_mma.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

struct IdentityRowMap {
  KILN_FN int operator()(int row) const { return row; }
  static KILN_FN int get_contiguous_rows(int /*row*/) { return 4; }
};

// `row_map` maps an accumulator row to a row of `tile`, and gives the number of contiguous output rows from there on.
template <class RowMap = IdentityRowMap>
KILN_FN void apply_wave_epilogue(const WaveMma& accumulators, const KernelParams& params, const WorkTile& tile,
                                 const WaveCoord& wave, const RowMap& row_map = {}) {
  const Epilogue epilogue(params, tile);
  Epilogue::RowOperands rows[kFragmentsM][kFragmentVectors];
  KILN_UNROLL for (int i = 0; i < kFragmentsM * kFragmentVectors; ++i) {
    rows[i / kFragmentVectors][i % kFragmentVectors] =
        epilogue.load_row(row_map(wave.get_accumulator_row(i / kFragmentVectors, i % kFragmentVectors)));
  }
  KILN_UNROLL for (int j = 0; j < kFragmentsN; ++j) {
    Epilogue::ColumnOperands columns[kLaneColumns];
    KILN_UNROLL for (int e = 0; e < (kHasMMajorAccumulators ? kFragmentVectors : kLaneColumns); ++e) {
      columns[e] = epilogue.load_column(kHasMMajorAccumulators ? wave.get_accumulator_column(j, e)
                                                               : wave.get_accumulator_column(j, 0, e));
    }
    KILN_UNROLL for (int index = 0; index < kFragmentsM * kFragmentVectors; ++index) {
      const int i = index / kFragmentVectors;
      const int vector_index = index % kFragmentVectors;
      float values[4];
      accumulators.get_vector(i, j, vector_index, values);
      if constexpr (kHasMMajorAccumulators) {
        epilogue.apply_and_store_column<kConfig.loop == Loop::staged>(
            rows[i][vector_index], row_map.get_contiguous_rows(wave.get_accumulator_row(i, vector_index)),
            columns[vector_index], values);
      } else {
        epilogue.apply_and_store<4>(rows[i][vector_index], columns + 4 * vector_index % kLaneColumns, values);
      }
    }
  }
}

KILN_FN void store_wave_accumulators(const WaveMma& accumulators, const KernelParams& params, const WorkTile& tile,
                                     u32 work_tile_index, const WaveCoord& wave) {
  if constexpr (!kNeedsReductionKernel || kUsesStreamK) {
    if (!kNeedsReductionKernel || is_data_parallel_launch(params))
      return apply_wave_epilogue(accumulators, params, tile, wave);
  }
  const SplitKPartials partials(params, tile, work_tile_index);
  KILN_UNROLL for (int index = 0; index < kFragmentsN * kFragmentsM * kFragmentVectors; ++index) {
    const int i = index / kFragmentVectors % kFragmentsM;
    const int j = index / kFragmentVectors / kFragmentsM;
    const int vector_index = index % kFragmentVectors;
    float values[4];
    accumulators.get_vector(i, j, vector_index, values);
    partials.store<4>(wave.get_accumulator_row(i, vector_index), wave.get_accumulator_column(j, vector_index), values);
  }
}

}  // namespace kiln
