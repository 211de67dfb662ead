// The depthwise mainloop. Each output has one input channel, so there is no reduction for an MMA, and each thread
// computes a small tile of pixels and channels with FMAs. Adjacent threads access adjacent addresses, and the cache
// serves the overlap of their filter windows.
#pragma once

#include "arch/base.hpp"
#include "common/conv_geometry.hpp"
#include "epilogue/epilogue.hpp"
#include "loader/filter_window.hpp"
#include "loader/image_prefetch.hpp"
#include "mainloop/depthwise/layout.hpp"
#include "numeric/convert.hpp"
#include "scheduler/conv_coord.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

constexpr DepthwiseLayout kLayout(kTraits);
constexpr int kRowAxis = kLayout.row_axis;
constexpr int kColumnAxis = kLayout.column_axis;
constexpr int kThreadRows = kLayout.rows;
constexpr int kThreadColumns = kLayout.columns;
constexpr int kPlaneColumns = kLayout.plane_columns;
constexpr int kInputColumns = kLayout.input_columns;
constexpr int kPrefetchColumns = kLayout.prefetch_column_count;
constexpr int kThreadChannels = kTile.k;
constexpr int kFilterRows = get_axis_value(kConv.filter, kRowAxis, 1);
constexpr int kFilterColumns = get_axis_value(kConv.filter, kColumnAxis, 1);
constexpr int kRowDilation = get_axis_value(kConv.dilation, kRowAxis, 1);
constexpr int kChannelMultiplier = static_cast<int>(kGemm.n);
constexpr int kChannels = static_cast<int>(kConv.out_channels);

// LDS holds the tile's weights as fp32, with channels innermost.
KILN_FN int get_weight_offset(int tap, int channel) { return tap * kLayout.tap_bytes + channel * 4; }

// Prefetches the weights to L2 while the previous kernel finishes, waits for that kernel, and loads them to LDS.
KILN_FN void wait_and_load_weights(const KernelParams& params, u32 work_tile_index, int first_channel) {
  const StridedMatrix& weights = params.operands.b;
  constexpr Type kType = kGemm.b.type;
  constexpr int kBytes = sizeof_bits(kType) / 8;
  constexpr int kCount = kTile.n * FilterTap::kCount;
  constexpr int kInFlightCount = min(ceil_div(kCount, kThreads), 8);
  const BufferResource resource(weights.data + first_channel * weights.row_stride * kBytes);
  const bool has_filter = get_thread_index() < min(kTile.n, kChannels - first_channel);
  resource.prefetch(predicate_offset(has_filter, wrapping_mul(get_thread_index(), weights.row_stride * kBytes)));
  wait_on_dependent_grids();
  if constexpr (kConv.layout == Layout::nhwc) prefetch_image(params, work_tile_index, 0);
  KILN_NO_UNROLL for (int first = get_thread_index(); first < kCount; first += kInFlightCount * kThreads) {
    u32 codes[kInFlightCount];
    KILN_UNROLL for (int i = 0; i < kInFlightCount; ++i) {
      const int index = min(first + i * kThreads, kCount - 1);
      const Offset offset =
          wrapping_mul(index / FilterTap::kCount, weights.row_stride * kBytes) + index % FilterTap::kCount * kBytes;
      codes[i] = resource.load<kBytes>(predicate_offset(index / FilterTap::kCount < kChannels - first_channel, offset))
                     .word[0];
    }
    KILN_UNROLL for (int i = 0; i < kInFlightCount; ++i) {
      const int index = first + i * kThreads;
      const float value = convert_to_float<kType>(codes[i]);
      if (index < kCount)
        lds_store(get_weight_offset(index % FilterTap::kCount, index / FilterTap::kCount),
                  convert_from_float<Type::fp32, 1>(&value));
    }
  }
}

class ThreadTile {
  static constexpr Type kType = kGemm.a.type;
  static constexpr int kBytes = sizeof_bits(kType) / 8;
  static constexpr int kInputRows = kLayout.input_rows;

 public:
  // `channel` is relative to the tile's first column.
  KILN_FN ThreadTile(const KernelParams& params, const WorkTile& tile, int first_image, const Patch& patch, int channel)
      : image_(params.image),
        base_(params.operands.a.data + first_image * image_.image_stride * kBytes),
        channel_(channel) {
    Offset offset = wrapping_mul(patch.image - first_image, image_.image_stride * kBytes) +
                    wrapping_mul((tile.column + channel) / kChannelMultiplier, params.operands.a.col_stride * kBytes);
    KILN_UNROLL for (int axis = 0; axis < 3; ++axis) {
      origin_[axis] = get_input_coord(patch.coord[axis], axis);
      offset += wrapping_mul(origin_[axis], image_.stride[axis] * kBytes);
    }
    KILN_UNROLL for (int row = 0; row < kInputRows; ++row) {
      row_offsets_[row] = force_vgpr(
          predicate_offset(is_in_bounds(kRowAxis, row), offset + wrapping_mul(row, image_.stride[kRowAxis] * kBytes)));
    }
  }

  // One column of the thread tile's inputs. Columns are numbered across each depth plane in turn.
  struct InputColumn {
    RegisterArray<kThreadChannels * kBytes> row[kInputRows];
  };

  KILN_FN InputColumn load_column(u32 column_index) const {
    constexpr int kDilation[2] = {get_axis_value(kConv.dilation, 0, 0), get_axis_value(kConv.dilation, kColumnAxis, 0)};
    const int z = static_cast<int>(column_index / kPlaneColumns) * kDilation[0];
    const int x = static_cast<int>(column_index % kPlaneColumns) * kDilation[1];
    const bool is_valid = is_in_bounds(0, z) && is_in_bounds(kColumnAxis, x);
    const Offset column =
        wrapping_mul(z, image_.stride[0] * kBytes) + wrapping_mul(x, image_.stride[kColumnAxis] * kBytes);
    InputColumn inputs;
    KILN_UNROLL for (int row = 0; row < kInputRows; ++row) {
      if (!is_row_used(row)) continue;
      const Offset offset = predicate_offset(is_valid, row_offsets_[row] + column);
      inputs.row[row] = BufferResource(base_).load<kThreadChannels * kBytes>(offset);
    }
    return inputs;
  }

  // Accumulates one input column, and reuses `inputs` to load a later one.
  KILN_FN void accumulate_and_prefetch(InputColumn& inputs, u32 column_index) {
    float values[kInputRows][kThreadChannels];
    KILN_UNROLL for (int i = 0; i < kInputRows * kThreadChannels; ++i) {
      const int row = i / kThreadChannels;
      const int channel_index = i % kThreadChannels;
      if (is_row_used(row)) values[row][channel_index] = extract_float<kType>(inputs.row[row].word, channel_index);
    }
    if (column_index + kPrefetchColumns < kInputColumns) inputs = load_column(column_index + kPrefetchColumns);
    KILN_UNROLL for (int column = 0; column < kThreadColumns; ++column) {
      const u32 filter_column = column_index % kPlaneColumns - column * kConvStride<kColumnAxis>;
      const u32 first_tap = column_index / kPlaneColumns * kFilterRows * kFilterColumns + filter_column;
      if (kThreadColumns == 1 || filter_column < kFilterColumns)
        accumulate_column(values, static_cast<int>(first_tap), accumulators_[column]);
    }
  }

  KILN_FN void store(const Epilogue& epilogue, int first_row, int remaining_rows, int remaining_columns) {
    Epilogue::ColumnOperands channels[kThreadChannels];
    KILN_UNROLL for (int channel_index = 0; channel_index < kThreadChannels; ++channel_index) {
      channels[channel_index] = epilogue.load_column(channel_ + channel_index);
    }
    const Epilogue::RowOperands first_row_operands = epilogue.load_row(first_row);
    if constexpr (kLayout.store_vector_size > 1)
      return store_vectors(epilogue, first_row_operands, channels[0], remaining_rows);
    KILN_UNROLL for (int i = 0; i < kThreadRows * kThreadColumns; ++i) {
      const int row = i / kThreadColumns;
      const int column = i % kThreadColumns;
      const Offset offset =
          first_row_operands.offset +
          epilogue.get_row_delta(row * (kRowAxis == 2 ? 1 : static_cast<int>(image_.out_width.value)) + column);
      const bool is_valid = row < remaining_rows && (column == 0 || column < remaining_columns);
      epilogue.apply_and_store<kThreadChannels>({predicate_offset(is_valid, offset), first_row_operands.scale},
                                                channels, accumulators_[column][row]);
    }
  }

 private:
  KILN_FN void store_vectors(const Epilogue& epilogue, const Epilogue::RowOperands& first_row_operands,
                             const Epilogue::ColumnOperands& channel, int remaining_rows) const {
    KILN_UNROLL for (int first = 0; first < kThreadRows; first += kLayout.store_vector_size) {
      const auto get_offset = [&](int i) {
        return predicate_offset(first < remaining_rows, first_row_operands.offset + epilogue.get_row_delta(first + i));
      };
      float vector[kLayout.store_vector_size];
      KILN_UNROLL for (int i = 0; i < kLayout.store_vector_size; ++i) {
        vector[i] = accumulators_[0][first + i][0];
        epilogue.apply<1>({get_offset(i), first_row_operands.scale}, &channel, vector + i);
      }
      epilogue.store_column(get_offset(0), channel.local,
                            convert_from_float<kEpilogue.out, kLayout.store_vector_size>(vector));
    }
  }

  // Accumulates one filter column, which begins at `first_tap`.
  KILN_FN void accumulate_column(const float (*values)[kThreadChannels], int first_tap,
                                 float (*accumulators)[kThreadChannels]) const {
    KILN_UNROLL for (int filter_row = 0; filter_row < kFilterRows; ++filter_row) {
      const auto weights =
          lds_load<kThreadChannels * 4>(get_weight_offset(first_tap + filter_row * kFilterColumns, channel_));
      KILN_UNROLL for (int i = 0; i < kThreadRows * kThreadChannels; ++i) {
        const int row = i / kThreadChannels;
        const int channel_index = i % kThreadChannels;
        const float input = values[row * kConvStride<kRowAxis> + filter_row * kRowDilation][channel_index];
        accumulators[row][channel_index] =
            fma(input, bit_cast<float>(weights.word[channel_index]), accumulators[row][channel_index]);
      }
    }
  }

  KILN_FN bool is_in_bounds(int axis, int shift) const {
    return axis < 3 - kConv.filter.rank ||
           static_cast<u32>(origin_[axis] + shift) < static_cast<u32>(image_.size[axis]);
  }

  static constexpr bool is_row_used(int row) { return row % gcd(kConvStride<kRowAxis>, kRowDilation) == 0; }

  const ImageParams& image_;
  char* base_;
  int channel_;
  int origin_[3];
  Offset row_offsets_[kInputRows];
  float accumulators_[kThreadColumns][kThreadRows][kThreadChannels] = {};
};

KILN_FN void run_kernel(const KernelParams& params) {
  constexpr u32 kNTileCount = ceil_div(kChannels, kTile.n);
  constexpr u32 kChannelVectors = kTile.n / kThreadChannels;
  constexpr int kUnrollCount =
      kFilterRows * kFilterColumns <= 9 ? round_up(kPlaneColumns, kPrefetchColumns) : kPrefetchColumns;
  const ImageParams& image = params.image;
  const u32 work_tile_index = params.first_work_tile + remap_xcd(params);
  const u32 first_thread_tile = work_tile_index / kNTileCount * kTile.m;
  const int first_image = Patch(image, first_thread_tile).image;
  const WorkTile tile = {.operands = &params.operands,
                         .batch = 0,
                         .row = first_image * static_cast<int>(image.out_pixels.value),
                         .row_end = params.operands.m,
                         .column = static_cast<int>(work_tile_index % kNTileCount) * kTile.n,
                         .column_end = kChannels,
                         .split_index = 0};
  wait_and_load_weights(params, work_tile_index, tile.column);
  barrier();
  const Epilogue epilogue(params, tile);
  KILN_NO_UNROLL for (u32 item = get_thread_index(); item < kTile.m * kChannelVectors; item += kThreads) {
    constexpr bool kIsNhwc = kConv.layout == Layout::nhwc;
    const Patch patch(image, first_thread_tile + (kIsNhwc ? item / kChannelVectors : item % kTile.m));
    const int channel = static_cast<int>(kIsNhwc ? item % kChannelVectors : item / kTile.m) * kThreadChannels;
    if (patch.image >= image.batch_size || !tile.contains<OperandId::b>(channel)) continue;
    ThreadTile thread_tile(params, tile, first_image, patch, channel);
    ThreadTile::InputColumn inputs[kPrefetchColumns];
    KILN_UNROLL for (int i = 0; i < kPrefetchColumns; ++i) inputs[i] = thread_tile.load_column(i);
    KILN_NO_UNROLL for (int first = 0; first < kInputColumns; first += kUnrollCount) {
      KILN_UNROLL for (int i = 0; i < kUnrollCount; ++i) {
        if (kInputColumns % kUnrollCount == 0 || first + i < kInputColumns)
          thread_tile.accumulate_and_prefetch(inputs[i % kPrefetchColumns], first + i);
      }
    }
    thread_tile.store(epilogue, patch.get_first_row(image) - tile.row, image.out_size[kRowAxis] - patch.coord[kRowAxis],
                      image.out_size[kColumnAxis] - patch.coord[kColumnAxis]);
  }
}

}  // namespace kiln
