// A work tile, and the K range that it covers.
#pragma once

#include "arch/base.hpp"
#include "common/conv_geometry.hpp"
#include "common/tiling.hpp"

namespace kiln {

constexpr bool kIsList = kGemm.grouping == Grouping::list;

// Whether a k-tile can extend past the end of K, so that each access needs its own bounds check.
constexpr bool kHasPartialKTile = kIsList || kGemm.op == Op::pack || kGemm.k % kTile.k != 0;

// One K split of one output tile.
struct WorkTile {
  const GemmOperands* operands;
  int batch;
  int row;      // first row of the tile
  int row_end;  // of the problem
  int column;
  int column_end;
  int split_index;

  KILN_FN int get_k() const { return kIsList ? operands->k : static_cast<int>(kGemm.k); }

  template <OperandId operand_id>
  KILN_FN int get_origin() const {
    return operand_id == OperandId::a ? row : column;
  }

  // Whether row `local` of the A or B tile is within the problem.
  template <OperandId operand_id>
  KILN_FN bool contains(int local) const {
    constexpr bool kHasOnlyFullNTiles =
        !kIsList && !is_direct_conv(kConfig.loop) && kGemm.n % (kTile.n * kConfig.cluster.n) == 0;
    return operand_id == OperandId::a ? local < row_end - row : kHasOnlyFullNTiles || local < column_end - column;
  }
};

// The part of [0, k_extent) that a K split covers. It is empty for some splits if there are more splits than blocks of
// kAlignment.
KILN_FN Range<int> get_split_k_range(int k_extent, int split_index) {
  constexpr int kAlignment = get_split_k_alignment(kTraits);
  if constexpr (kConfig.split_k == 1) return {0, k_extent};
  const int block_count = ceil_div(k_extent, kAlignment);
  const int min_block_count = block_count / kConfig.split_k;
  const int remainder = block_count % kConfig.split_k;
  const int begin = split_index * min_block_count + min(split_index, remainder);
  return {min(begin * kAlignment, k_extent),
          min((begin + min_block_count + int{split_index < remainder}) * kAlignment, k_extent)};
}

}  // namespace kiln
