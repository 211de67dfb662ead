// The direct mainloop, for convolutions that are depthwise or have narrow groups or few channels. A persistent
// workgroup keeps its weights in LDS and iterates over patches. Each input is loaded once per patch, and every tap
// reads it from LDS.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "epilogue/epilogue.hpp"
#include "loader/element_vector.hpp"
#include "loader/filter_window.hpp"
#include "loader/image_prefetch.hpp"
#include "mainloop/direct/halo_loader.hpp"
#include "mainloop/direct/lds_offsets.hpp"
#include "mainloop/direct/weight_loader.hpp"
#include "mainloop/wave_coord.hpp"
#include "mainloop/wave_epilogue.hpp"
#include "mainloop/wave_mma.hpp"
#include "numeric/convert.hpp"
#include "scheduler/conv_coord.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

constexpr int kPatchPixels = kLayout.patch[0] * kLayout.patch[1] * kLayout.patch[2];

// The pixel of the patch that corresponds to a row of the tile.
struct PatchPixel {
  int coord[3];

  KILN_FN explicit PatchPixel(u32 row)
      : coord{static_cast<int>(row / (kLayout.patch[1] * kLayout.patch[2])),
              static_cast<int>(row / kLayout.patch[2] % kLayout.patch[1]), static_cast<int>(row % kLayout.patch[2])} {}

  KILN_FN int get_window_offset() const {
    return get_halo_offset(coord[0] * kConvStride<0>, coord[1] * kConvStride<1>, coord[2] * kConvStride<2>);
  }
};

struct HaloChunks {
  const WaveCoord& wave;
  int plane_offset;

  template <OperandId operand_id>
  KILN_FN Chunk get_chunk(int fragment, int k_block, int i) const {
    const Coord coord = get_chunk_coord<operand_id>(wave.lane, i);
    if constexpr (operand_id == OperandId::b) {
      return lds_load<16>(k_block * kLayout.k_block_bytes +
                          get_weight_offset(wave.column + 16 * fragment + coord.row, 16 * coord.column));
    } else {
      const int window_offset =
          plane_offset + PatchPixel(min(wave.row + 16 * fragment + coord.row, kPatchPixels - 1)).get_window_offset();
      ElementVector<kElementType, 16 / kElementBytes> vector;
      KILN_UNROLL for (int part = 0; part < 16 / kVectorBytes; ++part) {
        vector.set_part(part, lds_load<kVectorBytes>(
                                  window_offset + get_window_k_offset((k_block * kFragmentChunks + coord.column) * 16 +
                                                                      part * kVectorBytes)));
      }
      return vector.data;
    }
  }
};

// A patch as a tile of the implicit GEMM, for the merged group of one wave. It is the row map of the epilogue.
class PatchOutput {
 public:
  KILN_FN PatchOutput(const KernelParams& params, const Patch& patch, int first_column, const WaveCoord& wave)
      : image_(params.image), patch_(patch) {
    const MergedGroupColumn column(first_column + wave.column);
    tile = {.operands = &params.operands,
            .batch = column.get_first_group(),
            .row = patch.get_first_row(image_),
            .row_end = params.operands.m,
            .column = column.local_column - wave.column,
            .column_end = column.get_output_count(),
            .split_index = 0};
  }

  // Maps a row of the patch to a row of `tile`, which is out of bounds if the pixel is.
  KILN_FN int operator()(int row) const {
    const PatchPixel pixel(row);
    bool is_in_bounds = kPatchPixels == kTile.m || row < kPatchPixels;
    KILN_UNROLL for (int axis = 3 - kConv.filter.rank; axis < 3; ++axis) {
      is_in_bounds &= pixel.coord[axis] < image_.out_size[axis] - patch_.coord[axis];
    }
    return is_in_bounds ? Patch::get_row_in_image(image_, pixel.coord) : 0x7fffffff - tile.row;
  }

  KILN_FN int get_contiguous_rows(int row) const {
    return image_.out_size[2] - patch_.coord[2] - PatchPixel(row).coord[2];
  }

  WorkTile tile;

 private:
  const ImageParams& image_;
  const Patch& patch_;
};

KILN_FN float load_lds_element(int offset) {
  return convert_to_float<kElementType>(lds_load<4>(offset & ~3).word[0] >> (offset & 3) * 8);
}

// A zero weight times an infinity or NaN would corrupt outputs that do not depend on that input. A lane with a
// non-finite accumulator therefore recomputes its outputs without the zero padding.
KILN_FN void recompute_and_store(const KernelParams& params, const PatchOutput& out, const WaveCoord& wave,
                                 int plane_offset) {
  KILN_NO_UNROLL for (int index = 0; index < kFragmentsM * kFragmentsN * kFragmentVectors * 4; ++index) {
    const int vector_index = index / 4 % kFragmentVectors;
    const int row = wave.get_accumulator_row(index / (4 * kFragmentVectors * kFragmentsN), vector_index, index % 4);
    const int column =
        wave.get_accumulator_column(index / (4 * kFragmentVectors) % kFragmentsN, vector_index, index % 4);
    if (!out.tile.contains<OperandId::a>(out(row)) || !out.tile.contains<OperandId::b>(column)) continue;
    const int window_offset = plane_offset + PatchPixel(row).get_window_offset();
    const int input_offset = MergedGroupColumn(out.tile.column + column).get_input_offset();
    float sum = 0;
    KILN_NO_UNROLL for (u32 k = 0; k < kGemm.k; ++k) {
      const u32 byte = k / FilterTap::kChannels * kPixelBytes + input_offset + k % FilterTap::kChannels * kElementBytes;
      sum = fma(load_lds_element(window_offset + get_window_k_offset(byte)),
                load_lds_element(get_weight_offset(column, byte)), sum);
    }
    Epilogue(params, out.tile).apply_and_store<1>(out(row), column, &sum);
  }
}

KILN_FN void run_kernel(const KernelParams& params) {
  constexpr u32 kNTileCount = kLayout.n_tile_count;
  constexpr int kLookaheadBytes = 2 << 20;  // beyond the halos that are already being loaded
  constexpr int kUnrollCount = kLayout.k_block_count <= 8 ? kLayout.k_block_count : 1;
  constexpr bool kHasZeroWeights =
      kLayout.merged_group_count > 1 || kLayout.k_vector_count * kVectorBytes % (16 * kFragmentChunks) != 0;
  // The grid size is a multiple of kNTileCount, so a workgroup keeps the same columns.
  const int first_column = static_cast<int>(get_workgroup_index() % kNTileCount) * kTile.n;
  const u32 patch_count = params.work_tile_count / kNTileCount;
  const u32 stride = params.workgroup_count / kNTileCount;
  const WaveCoord wave;
  const int first_merged_group = MergedGroupColumn(first_column).merged_group;
  const int plane_offset = min(MergedGroupColumn(first_column + wave.column).merged_group - first_merged_group,
                               kLayout.merged_groups_per_tile - 1) *
                           kLayout.plane_bytes;

  HaloLoader halo(params, first_merged_group);
  u32 patch_index = get_workgroup_index() / kNTileCount;
  const Patch first_patch(params.image, patch_index);
  const WeightLoader weights(params.operands.b, first_column);
  weights.prepare();
  wait_on_dependent_grids();
  halo.load_global(first_patch, true);
  weights.load();
  KILN_NO_UNROLL for (; patch_index < patch_count; patch_index += stride) {
    halo.store_lds();
    prefetch_image(params, patch_index * kNTileCount + get_workgroup_index() % kNTileCount, kLookaheadBytes);
    halo.load_global(Patch(params.image, patch_index + stride), patch_index + stride < patch_count);
    barrier();
    WaveMma accumulators;
    KILN_NO_UNROLL for (int first = 0; first < kLayout.k_block_count; first += kUnrollCount) {
      KILN_UNROLL for (int k_block = 0; k_block < kUnrollCount; ++k_block) {
        accumulators.accumulate<1>(HaloChunks{wave, plane_offset}, first + k_block, {});
      }
    }
    const Patch patch(params.image, patch_index);
    const PatchOutput out(params, patch, first_column, wave);
    if (kHasZeroWeights && kElementType != Type::int8 && !accumulators.is_finite()) {
      recompute_and_store(params, out, wave, plane_offset);
    } else {
      apply_wave_epilogue(accumulators, params, out.tile, wave, out);
    }
    barrier();
  }
}

}  // namespace kiln
