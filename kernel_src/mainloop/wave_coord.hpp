// A wave's part of a tile, and the coordinates of each lane's operands and accumulators in it.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "common/alignment.hpp"

namespace kiln {

constexpr int kWaveRows = kTile.m / kConfig.waves.m;
constexpr int kWaveColumns = kTile.n / kConfig.waves.n;
constexpr int kWaveK = kTile.k / kConfig.waves.k;
constexpr int kFragmentsM = kWaveRows / 16;
constexpr int kFragmentsN = kWaveColumns / 16;
constexpr int kFragmentVectors = Mma::kFragmentVectors;

// If set, A and B are swapped in the MMA atom.
constexpr bool kHasMMajorAccumulators = has_m_major_accumulators(kTraits);

// The position of a lane's i-th chunk in a fragment.
template <OperandId operand_id>
KILN_FN Coord get_chunk_coord(int lane, int i) {
  return (operand_id == OperandId::a) != kHasMMajorAccumulators ? Mma::get_a_coord(lane, i) : Mma::get_b_coord(lane, i);
}

struct WaveCoord {
  int lane;
  int row;
  int column;
  int k_index;  // among the waves that share these rows and columns

  KILN_FN WaveCoord(int wave, int lane)
      : lane(lane),
        row(wave / kConfig.waves.n % kConfig.waves.m * kWaveRows),
        column(wave % kConfig.waves.n * kWaveColumns),
        k_index(wave / (kConfig.waves.m * kConfig.waves.n)) {}

  KILN_FN WaveCoord() : WaveCoord(get_wave_index(), get_thread_index() % kWaveSize) {}

  // The tile coordinates of element `e` of an accumulator vector.
  KILN_FN int get_accumulator_row(int fragment, int vector_index, int e = 0) const {
    const Coord coord = Mma::get_accumulator_coord(lane, vector_index);
    return row + 16 * fragment + (kHasMMajorAccumulators ? coord.column + e : coord.row);
  }

  KILN_FN int get_accumulator_column(int fragment, int vector_index, int e = 0) const {
    const Coord coord = Mma::get_accumulator_coord(lane, vector_index);
    return column + 16 * fragment + (kHasMMajorAccumulators ? coord.row : coord.column + e);
  }
};

// A lane's accumulator vectors are either adjacent in one row, or in different rows.
constexpr bool kVectorsShareRow = kMmaKind != MmaKind::mma_sync && kMmaKind != MmaKind::fma;
constexpr int kLaneRows = kVectorsShareRow ? 1 : kFragmentVectors;  // per fragment
constexpr int kLaneColumns = 4 * kFragmentVectors / kLaneRows;

}  // namespace kiln
