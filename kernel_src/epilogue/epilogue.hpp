// The epilogue: applies scales, bias, residual and activation to the accumulators, rounds once, and stores.
#pragma once

#include "arch/base.hpp"
#include "common/conv_geometry.hpp"
#include "epilogue/activation.hpp"
#include "loader/scale_loader.hpp"
#include "numeric/convert.hpp"
#include "scheduler/conv_coord.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

// Per-row and per-column operands are loaded once, separately from the stores, so that their loads overlap.
class Epilogue {
  static constexpr Type kOut = kEpilogue.out;
  static constexpr int kOutBytes = sizeof_bits(kOut) / 8;
  static constexpr bool kHasNchwOutput = has_nchw_output(kGemm);

 public:
  static constexpr bool kHasBias = kEpilogue.bias != Type::none;

  struct RowOperands {
    Offset offset;
    float scale;
  };

  struct ColumnOperands {
    int local;
    float scale;
    float bias;
  };

  KILN_FN Epilogue(const KernelParams& params, const WorkTile& tile)
      : params_(params), tile_(tile), out_(tile.operands->out) {
    Index element_offset = tile.batch * out_.batch_stride;
    if constexpr (kHasNchwOutput) {
      first_image_ = Pixel(params.image, tile.row).image;
      element_offset += first_image_ * params.image.out_image_stride + tile.column * out_.col_stride;
    } else {
      element_offset += OutputRow(params.image, tile.row).index * out_.row_stride + tile.column;
    }
    tile_offset_ = element_offset * kOutBytes;
  }

  KILN_FN Offset get_row_offset(int local) const {
    const OutputRow output_row(params_.image, tile_.row + local);
    const int row_delta = kPaddingRowCount == 0 ? local : output_row.index - OutputRow(params_.image, tile_.row).index;
    Offset offset = wrapping_mul(row_delta, out_.row_stride * kOutBytes);
    if constexpr (kHasNchwOutput) {
      const int image = Pixel(params_.image, tile_.row + local).image;
      const int pixel =
          output_row.index - OutputRow(params_.image, image * static_cast<int>(params_.image.out_pixels.value)).index;
      offset = wrapping_mul(image - first_image_, params_.image.out_image_stride * kOutBytes) +
               wrapping_mul(pixel, kOutBytes);
    }
    return predicate_offset(tile_.contains<OperandId::a>(local) && output_row.contiguous_rows > 0, offset);
  }

  // The offset between two rows of the same image that are `count` rows apart.
  KILN_FN Offset get_row_delta(int count) const { return wrapping_mul(count, out_.row_stride * kOutBytes); }

  KILN_FN RowOperands load_row(int local) const { return {get_row_offset(local), load_scale<OperandId::a>(local)}; }

  KILN_FN ColumnOperands load_column(int local) const {
    float bias = 0;
    if constexpr (kHasBias) {
      constexpr int kBytes = max(sizeof_bits(kEpilogue.bias) / 8, 1);
      const StridedMatrix& bias_vector = tile_.operands->bias;
      const BufferResource resource(
          bias_vector.data + (tile_.batch * bias_vector.batch_stride + tile_.column * bias_vector.col_stride) * kBytes);
      const Offset offset =
          predicate_offset(tile_.contains<OperandId::b>(local), wrapping_mul(local, bias_vector.col_stride * kBytes));
      bias = convert_to_float<kEpilogue.bias>(resource.load<kBytes>(offset).word[0]);
    }
    return {local, load_scale<OperandId::b>(local), bias};
  }

  // Applies the epilogue in place to the accumulators of `count` adjacent columns.
  template <int count>
  KILN_FN void apply(const RowOperands& row, const ColumnOperands* columns, float* accumulators) const {
    constexpr int kAccessElements = get_access_element_count(count);
    KILN_UNROLL for (int first = 0; first < count; first += kAccessElements) {
      RegisterArray<kAccessElements * kOutBytes> residual = {};
      if constexpr (kEpilogue.residual) {
        residual = BufferResource(tile_.operands->residual + tile_offset_)
                       .load<kAccessElements * kOutBytes>(get_offset(row.offset, columns[first].local));
      }
      KILN_UNROLL for (int i = first; i < first + kAccessElements; ++i) {
        float value = accumulators[i];
        if constexpr (ScaleLoader<OperandId::a>::kAppliesInEpilogue) value *= row.scale;
        if constexpr (ScaleLoader<OperandId::b>::kAppliesInEpilogue) {
          value = kHasBias ? fma(value, columns[i].scale, columns[i].bias) : value * columns[i].scale;
        } else if constexpr (kHasBias) {
          value += columns[i].bias;
        }
        if constexpr (kEpilogue.residual) value += extract_float<kOut>(residual.word, i - first);
        accumulators[i] = apply_activation(value, params_);
      }
    }
  }

  // Stores the rounded results of adjacent columns, with the widest accesses that the output's alignment allows.
  template <int bytes>
  KILN_FN void store_row(Offset row, int column, RegisterArray<bytes> results) const {
    constexpr int kAccessBytes = get_access_element_count(bytes / kOutBytes) * kOutBytes;
    const BufferResource resource(out_.data + tile_offset_);
    KILN_UNROLL for (int byte = 0; byte < bytes; byte += kAccessBytes) {
      resource.store(get_offset(row, column + byte / kOutBytes), extract_bytes<kAccessBytes>(results, byte));
    }
  }

  // Stores the rounded results of adjacent rows of one column, in an NCHW output.
  template <int bytes>
  KILN_FN void store_column(Offset row, int column, RegisterArray<bytes> results) const {
    BufferResource(out_.data + tile_offset_).store(get_offset(row, column), results);
  }

  template <int count>
  KILN_FN void apply_and_store(const RowOperands& row, const ColumnOperands* columns, float* accumulators) const {
    apply<count>(row, columns, accumulators);
    store_row(row.offset, columns[0].local, convert_from_float<kOut, count>(accumulators));
  }

  // For four adjacent pixels of one channel, of which the first `count` are valid. Unless `is_full_vector` is set, they
  // may be misaligned.
  template <bool is_full_vector>
  KILN_FN void apply_and_store_column(const RowOperands& first, int count, const ColumnOperands& column,
                                      float* accumulators) const {
    const auto get_pixel_offset = [&](int i) {
      return predicate_offset(is_full_vector || i < count, first.offset + i * kOutBytes);
    };
    KILN_UNROLL for (int i = 0; i < 4; ++i) apply<1>({get_pixel_offset(i), first.scale}, &column, accumulators + i);
    const RegisterArray<4 * kOutBytes> results = convert_from_float<kOut, 4>(accumulators);
    if (is_full_vector || (count >= 4 && first.offset % (4 * kOutBytes) == 0)) {
      store_column(first.offset, column.local, results);
    } else {
      KILN_UNROLL for (int i = 0; i < 4; ++i) {
        store_column(get_pixel_offset(i), column.local, extract_bytes<kOutBytes>(results, i * kOutBytes));
      }
    }
  }

  // For a thread with few results, which gains nothing from loading the epilogue operands in advance.
  template <int count>
  KILN_FN void apply_and_store(int local_row, int local_column, float* accumulators) const {
    ColumnOperands columns[count];
    KILN_UNROLL for (int i = 0; i < count; ++i) columns[i] = load_column(local_column + i);
    apply_and_store<count>(load_row(local_row), columns, accumulators);
  }

 private:
  static constexpr int get_access_element_count(int count) {
    return kHasNchwOutput ? 1 : min(count, kOutAlignment / kOutBytes);
  }

  template <OperandId operand_id>
  KILN_FN float load_scale(int local) const {
    if constexpr (ScaleLoader<operand_id>::kAppliesInEpilogue)
      return ScaleLoader<operand_id>(tile_).load_value(local, 0);
    return 1;
  }

  KILN_FN Offset get_offset(Offset row, int column) const {
    return predicate_offset(tile_.contains<OperandId::b>(column),
                            row + wrapping_mul(column, (kHasNchwOutput ? out_.col_stride : 1) * kOutBytes));
  }

  const KernelParams& params_;
  const WorkTile& tile_;
  const StridedMatrix& out_;
  Index tile_offset_;
  int first_image_ = 0;
};

}  // namespace kiln
