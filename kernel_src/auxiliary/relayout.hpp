// The relayout kernel: stages operands in the workspace, K-major and aligned for TMA, with A in a type that wgmma
// supports.
#pragma once

#include "arch/base.hpp"
#include "common/alignment.hpp"
#include "common/conv_geometry.hpp"
#include "common/mma_traits.hpp"
#include "common/tma_traits.hpp"
#include "loader/element_vector.hpp"
#include "loader/filter_window.hpp"
#include "loader/scale_loader.hpp"
#include "numeric/convert.hpp"
#include "scheduler/conv_coord.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

// A row is a pixel, a filter tap or a matrix row, and its K elements are the channels. A matrix is treated as a
// one-dimensional image.
template <OperandId operand_id>
class OperandRelayout {
  static constexpr Operand kOperand = get_operand(kGemm, operand_id);
  static constexpr Type kTmaType = get_tma_type(kTraits, operand_id);
  static constexpr int kBytes = sizeof_bits(kTmaType) / 8;
  static constexpr int kChunks = kRelayoutBytes / 16;
  static constexpr int kChunkChannels = 16 / kBytes;
  using StoredVector = ElementVector<kOperand.type, kChunkChannels>;

 public:
  KILN_FN OperandRelayout(const RelayoutCopy& copy, u32 index) : copy_(copy), workgroup_index_(index) {}

  KILN_FN void run() const {
    if constexpr (kHasContiguousChannels) {
      copy_rows();
    } else if (kBytes == 2 && copy_.is_vectorized) {
      transpose<kBytes == 2 ? 4 : 1>();
    } else {
      transpose<1>();
    }
  }

 private:
  static constexpr bool kHasContiguousChannels = !uses_im2col(kGemm) ? kOperand.order == Order::row
                                                 : operand_id == OperandId::a
                                                     ? kConv.layout == Layout::nhwc
                                                     : kConv.w_layout == Layout::nhwc || FilterTap::kCount == 1;

  // A 16-byte chunk of the destination.
  struct ChunkCoord {
    u32 row;
    u32 chunk;

    KILN_FN int get_channel() const { return static_cast<int>(chunk) * kChunkChannels; }
  };

  KILN_FN Pixel get_pixel(u32 row, int row_count) const {
    return {copy_.image, static_cast<int>(copy_.first_row + min(row, copy_.row_count - row_count))};
  }

  KILN_FN char* get_source_address(ChunkCoord coord, int row_count) const {
    const Pixel pixel = get_pixel(coord.row, row_count);
    Index element_offset = pixel.image * copy_.image.image_stride + coord.get_channel() * copy_.channel_stride;
    KILN_UNROLL for (int axis = 0; axis < 3; ++axis) element_offset += pixel.coord[axis] * copy_.image.stride[axis];
    return copy_.source + get_byte_count(kOperand.type, element_offset);
  }

  // Consecutive threads copy consecutive chunks, so that each narrow load of a warp touches few cache lines.
  KILN_FN void copy_rows() const {
    constexpr Index kTapChannels = operand_id == OperandId::b && uses_im2col(kGemm) ? FilterTap::kChannels : 0;
    constexpr int kAccessBytes = min(min(kOperand.align, StoredVector::kBytes), get_alignment(kTapChannels * kBytes));
    ChunkCoord coords[kChunks];
    StoredVector vectors[kChunks];
    wait_on_dependent_grids();
    KILN_UNROLL for (int i = 0; i < kChunks; ++i) {
      const u32 chunk_index = (workgroup_index_ * kChunks + i) * kRelayoutThreads + get_thread_index();
      const u32 row = copy_.chunks_per_row.divide(chunk_index);
      coords[i] = {row, chunk_index - row * copy_.chunks_per_row.value};
      char* source = get_source_address(coords[i], 1);
      const int channels = copy_.channel_count - coords[i].get_channel();
      KILN_UNROLL for (int byte = 0; byte < StoredVector::kBytes; byte += kAccessBytes) {
        vectors[i].set_part(
            byte / kAccessBytes,
            BufferResource(source, 8 * byte / sizeof_bits(kOperand.type) < channels).load<kAccessBytes>(byte));
      }
    }
    Chunk chunks[kChunks];
    KILN_UNROLL for (int i = 0; i < kChunks; ++i) chunks[i] = upconvert(vectors[i], coords[i]);
    KILN_UNROLL for (int i = 0; i < kChunks; ++i) store_chunk(coords[i], chunks[i]);
  }

  KILN_FN Chunk upconvert(const StoredVector& vector, ChunkCoord coord) const {
    if constexpr (kTmaType == kOperand.type) {
      return vector.data;
    } else {
      const float scale = load_folded_scale(coord);
      const auto get_value = [&](int i) {
        const int index = i ^ int{kOperand.nibbles == Nibbles::high};
        if constexpr (kOperand.type == Type::int4) return static_cast<float>(vector.data.word[0] >> 4 * index & 15) - 8;
        return extract_float<kOperand.type>(vector.data.word, index) * scale;
      };
      Chunk chunk;
      KILN_UNROLL for (int i = 0; i < 4; ++i) {
        chunk.word[i] = pack_exact_pair<kTmaType>(get_value(2 * i), get_value(2 * i + 1));
      }
      return chunk;
    }
  }

  KILN_FN float load_folded_scale(ChunkCoord coord) const {
    if constexpr (!should_fold_a_scales(kTraits)) return 1;
    const Pixel pixel = get_pixel(coord.row, 1);
    const WorkTile row_tile = {nullptr, pixel.image, pixel.coord[2], pixel.coord[2] + 1, 0, 0, 0};
    const GroupValueLoader<operand_id, Type::e8m0, kHasPreshuffledScales<operand_id>> scales(copy_.scales, row_tile);
    return scales.load_value(0, min(coord.get_channel(), copy_.channel_count - 1)) / (1 << kFoldedScaleShift);
  }

  // Each thread loads `pixel_count` adjacent rows of a tile, and proportionally fewer channels. The threads then
  // exchange chunks through LDS, so that each store fills whole sectors.
  template <int pixel_count>
  KILN_FN void transpose() const {
    constexpr int kThreadChunks = kChunks / pixel_count;
    const u32 column_block_count = ceil_div(copy_.chunks_per_row.value, kChunks);
    const ChunkCoord origin = {workgroup_index_ / column_block_count * kRelayoutThreads,
                               workgroup_index_ % column_block_count * kChunks};
    const int row = get_thread_index() * pixel_count % kRelayoutThreads;
    const int chunk = get_thread_index() * pixel_count / kRelayoutThreads * kThreadChunks;
    const ChunkCoord first = {origin.row + row, origin.chunk + chunk};
    char* source = get_source_address(first, pixel_count);
    const Index channel_stride_bytes = copy_.channel_stride * kBytes;
    const int channels = copy_.channel_count - first.get_channel();

    wait_on_dependent_grids();
    RegisterArray<pixel_count * kBytes> values[kThreadChunks * kChunkChannels];
    KILN_UNROLL for (int i = 0; i < kThreadChunks * kChunkChannels; ++i, source += channel_stride_bytes) {
      values[i] = BufferResource(source, i < channels).load<pixel_count * kBytes>(0);
    }
    KILN_UNROLL for (int i = 0; i < kChunks; ++i) {
      const auto vector = StoredVector::gather_row(values + i / pixel_count * kChunkChannels, i % pixel_count);
      lds_store(get_lds_offset(row + i % pixel_count, chunk + i / pixel_count), vector.data);
    }
    barrier();
    KILN_UNROLL for (int i = 0; i < kChunks; ++i) {
      const int tile_row = (i * kRelayoutThreads + get_thread_index()) / kChunks;
      const int tile_chunk = get_thread_index() % kChunks;
      store_chunk({origin.row + tile_row, origin.chunk + tile_chunk},
                  lds_load<16>(get_lds_offset(tile_row, tile_chunk)));
    }
  }

  KILN_FN void store_chunk(ChunkCoord coord, const Chunk& chunk) const {
    const u32 pitch = copy_.chunks_per_row.value;
    BufferResource(copy_.destination + (Index{coord.row} * pitch + coord.chunk) * 16,
                   coord.row < copy_.row_count && coord.chunk < pitch)
        .store(0, chunk);
  }

  static KILN_FN int get_lds_offset(int row, int chunk) { return ((row * kChunks + chunk) ^ row / 4 % 8) * 16; }

  const RelayoutCopy& copy_;
  u32 workgroup_index_;
};

template <OperandId operand_id>
KILN_FN void relayout_operand(const RelayoutCopy& copy, u32 index) {
  if constexpr (is_staged_in_workspace(kTraits, operand_id)) OperandRelayout<operand_id>(copy, index).run();
}

KILN_FN void relayout_operands(const RelayoutParams& params) {
  if (get_workgroup_index() < params.b.get_workgroup_count())
    return relayout_operand<OperandId::b>(params.b, get_workgroup_index());
  relayout_operand<OperandId::a>(params.a, get_workgroup_index() - params.b.get_workgroup_count());
}

}  // namespace kiln
