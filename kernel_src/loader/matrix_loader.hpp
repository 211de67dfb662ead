// Loads vectors of an operand that is a row-major, column-major or preshuffled matrix.
#pragma once

#include "arch/base.hpp"
#include "common/alignment.hpp"
#include "common/preshuffle.hpp"
#include "loader/element_vector.hpp"
#include "loader/scale_loader.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

template <OperandId operand_id>
class MatrixLoader {
  static constexpr Operand kOperand = get_operand(kGemm, operand_id);
  static constexpr bool kIsPreshuffled = operand_id == OperandId::b && kGemm.preshuffle.b;
  static constexpr bool kHasZeroPoints = operand_id == OperandId::b && kGemm.zero_points;
  static constexpr bool kIsTransposed = kOperand.order == Order::col;

 public:
  static constexpr Type kType = kOperand.type;
  // Whether consecutive rows, instead of consecutive K elements, are adjacent in memory.
  static constexpr bool kAreRowsContiguous = kIsTransposed || kIsPreshuffled;

  struct Row {
    Offset offset;
    Offset zero_point;
  };

  KILN_FN MatrixLoader(const KernelParams& /*params*/, const WorkTile& tile, int k_end)
      : tile_(tile), zero_points_(tile), k_end_(k_end) {
    const StridedMatrix& matrix = operand_id == OperandId::a ? tile.operands->a : tile.operands->b;
    base_ = matrix.data +
            get_byte_count(kType, tile.batch * matrix.batch_stride + tile.get_origin<operand_id>() * matrix.row_stride);
    row_stride_bytes_ = get_byte_count(kType, matrix.row_stride);
    k_stride_bytes_ = get_byte_count(kType, matrix.col_stride);
  }

  KILN_FN Row make_row(int local) const {
    const Offset offset = kIsPreshuffled ? wrapping_mul(local / 16 * 16, row_stride_bytes_) + local % 16 * 16
                                         : wrapping_mul(local, row_stride_bytes_);
    return {predicate_offset(tile_.contains<operand_id>(local), offset),
            kHasZeroPoints ? zero_points_.get_row_offset(local) : 0};
  }

  // Loads `elements` from k_base + k on. `k_base` is wave-uniform, so it moves the base address instead of the lanes'
  // offsets.
  template <int elements, CachePolicy cache_policy = CachePolicy::normal>
  KILN_FN ElementVector<kType, elements> load(const Row& row, int k_base, int k) const {
    using Result = ElementVector<kType, elements>;
    constexpr int kAccessBytes = min(get_access_bytes(kTraits, operand_id), Result::kBytes);
    const BufferResource resource = make_resource(k_base);
    Result vector;
    KILN_UNROLL for (int part = 0; part < Result::kBytes / kAccessBytes; ++part) {
      vector.set_part(part, resource.load<kAccessBytes, cache_policy>(
                                get_offset(row, k_base, k + part * kAccessBytes * 8 / sizeof_bits(kType))));
    }
    vector.zero_point = 8;
    if constexpr (kHasZeroPoints) {
      const Offset zero_point_offset =
          predicate_offset(is_in_k_range(k_base, k), row.zero_point + zero_points_.get_k_offset(k));
      vector.zero_point =
          zero_points_.make_resource(k_base, k_base < k_end_).template load<1>(zero_point_offset).word[0];
    }
    return vector;
  }

  KILN_FN void prefetch(const Row& row, int k_base, int k) const {
    make_resource(k_base).prefetch(get_offset(row, k_base, k));
  }

  KILN_FN BufferResource make_resource(int k_base) const {
    return BufferResource(base_ + get_k_offset(k_base), k_base < k_end_);
  }

  KILN_FN Offset get_offset(const Row& row, int k_base, int k) const {
    return predicate_offset(is_in_k_range(k_base, k), row.offset + static_cast<Offset>(get_k_offset(k)));
  }

 private:
  KILN_FN Index get_k_offset(u32 k) const {
    if constexpr (kIsTransposed) return k * k_stride_bytes_;
    return kIsPreshuffled ? get_shuffled_byte_offset<u64>(0, get_byte_count(kType, k), 0) : get_byte_count(kType, k);
  }

  KILN_FN bool is_in_k_range(int k_base, int k) const { return !kHasPartialKTile || k < k_end_ - k_base; }

  const WorkTile& tile_;
  ZeroPointLoader zero_points_;
  char* base_;
  Index row_stride_bytes_;
  Index k_stride_bytes_;
  int k_end_;
};

}  // namespace kiln
