// LDS addressing of the direct mainloop, for the halo of a patch and the weights of the workgroup's columns.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "loader/filter_window.hpp"
#include "mainloop/direct/layout.hpp"

namespace kiln {

constexpr DirectLayout kLayout(kTraits);
constexpr Type kElementType = kGemm.a.type;
constexpr int kElementBytes = sizeof_bits(kElementType) / 8;
constexpr int kVectorBytes = kLayout.vector_bytes;
constexpr int kPixelBytes = kLayout.get_pixel_bytes();
constexpr int kMergedGroupChannels = kLayout.merged_group_count * kLayout.group_inputs;

// The offset of halo pixel (z, y, x) in a plane.
KILN_FN int get_halo_offset(int z, int y, int x) {
  return ((z * kLayout.halo[1] + y) * kLayout.halo[2] + x) * kPixelBytes;
}

// The offset of byte `byte` of K from the origin of a filter window. Past the end of K the weights are zero.
KILN_FN int get_window_k_offset(u32 byte) {
  const FilterTap tap(min(byte / kPixelBytes, FilterTap::kCount - 1U), 0);
  return get_halo_offset(tap.shift[0], tap.shift[1], tap.shift[2]) + static_cast<int>(byte % kPixelBytes);
}

KILN_FN int get_weight_offset(int column, u32 byte) {
  const u32 chunk = (byte / 16 ^ static_cast<u32>(column) / 2) % kFragmentChunks;
  return kLayout.weights_offset + static_cast<int>(byte / (16 * kFragmentChunks) * kLayout.k_block_bytes +
                                                   (column * kFragmentChunks + chunk) * 16 + byte % 16);
}

// A GEMM column as a merged group and an output channel in it.
struct MergedGroupColumn {
  int merged_group;
  int local_column;

  KILN_FN explicit MergedGroupColumn(u32 column)
      : merged_group(static_cast<int>(column / kLayout.merged_group_columns)),
        local_column(static_cast<int>(column % kLayout.merged_group_columns)) {}

  KILN_FN int get_first_group() const { return merged_group * kLayout.merged_group_count; }
  KILN_FN int get_filter_index() const { return get_first_group() * kLayout.group_outputs + local_column; }
  KILN_FN int get_output_count() const {
    return min(static_cast<int>(kConv.groups) - get_first_group(), kLayout.merged_group_count) * kLayout.group_outputs;
  }

  // The byte offset in a halo pixel of the input channels of this column's group.
  KILN_FN int get_input_offset() const {
    return local_column / kLayout.group_outputs * kLayout.group_inputs * kElementBytes;
  }
};

}  // namespace kiln
