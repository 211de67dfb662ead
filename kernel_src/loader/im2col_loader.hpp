// Loads vectors of the A operand of an implicit GEMM from an NHWC or NCHW image.
#pragma once

#include "arch/base.hpp"
#include "common/alignment.hpp"
#include "loader/element_vector.hpp"
#include "loader/filter_window.hpp"
#include "scheduler/conv_coord.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

class Im2colLoader {
  static constexpr int kFirstAxis = 3 - kConv.filter.rank;

 public:
  static constexpr Type kType = kGemm.a.type;
  static constexpr bool kAreRowsContiguous = kConv.layout == Layout::nchw;

  struct Row {
    Offset offset;
    int coord[3];
  };

  KILN_FN Im2colLoader(const KernelParams& params, const WorkTile& tile, int k_end)
      : image_(params.image), tile_(tile), first_image_(Pixel(params.image, tile.row).image), k_end_(k_end) {
    const StridedMatrix& input = tile.operands->a;
    base_ = input.data + get_byte_count(kType, tile.batch * input.batch_stride + first_image_ * image_.image_stride);
    channel_stride_ = kConv.layout == Layout::nhwc ? 1 : input.col_stride;
  }

  KILN_FN Row make_row(int local) const {
    const Pixel pixel = get_window_origin(image_, tile_.row + local);
    Row row = {wrapping_mul(pixel.image - first_image_, get_byte_count(kType, image_.image_stride)) +
                   get_pixel_offset(pixel.coord),
               {pixel.coord[0], pixel.coord[1], pixel.coord[2]}};
    if (!tile_.contains<OperandId::a>(local)) row.coord[2] = image_.size[2];  // puts every tap out of bounds
    return row;
  }

  template <int elements, CachePolicy cache_policy = CachePolicy::normal>
  KILN_FN ElementVector<kType, elements> load(const Row& row, int k_base, int k) const {
    using Result = ElementVector<kType, elements>;
    constexpr int kAccessBytes = min(get_a_alignment(kTraits), Result::kBytes);
    const BufferResource resource = make_resource(k_base);
    Result vector;
    KILN_UNROLL for (int part = 0; part < Result::kBytes / kAccessBytes; ++part) {
      vector.set_part(
          part, resource.load<kAccessBytes>(get_offset(row, k_base + k, part * kAccessBytes * 8 / sizeof_bits(kType))));
    }
    vector.zero_point = 0;
    return vector;
  }

  KILN_FN BufferResource make_resource(int k_base) const { return BufferResource(base_, k_base < k_end_); }

  KILN_FN Offset get_offset(const Row& row, int k_base, int k) const {
    const FilterTap tap = FilterTap::from_k(k_base + k);
    bool is_in_bounds = !kHasPartialKTile || k_base + k < k_end_;
    KILN_UNROLL for (int axis = kFirstAxis; axis < 3; ++axis) {
      is_in_bounds &= static_cast<u32>(row.coord[axis] + tap.shift[axis]) < static_cast<u32>(image_.size[axis]);
    }
    const Offset tap_offset =
        get_pixel_offset(tap.shift) + wrapping_mul(tap.channel, get_byte_count(kType, channel_stride_));
    return predicate_offset(is_in_bounds, row.offset + tap_offset);
  }

 private:
  KILN_FN Offset get_pixel_offset(const int* coord) const {
    Offset offset = 0;
    KILN_UNROLL for (int axis = kFirstAxis; axis < 3; ++axis) {
      offset += wrapping_mul(coord[axis], get_byte_count(kType, image_.stride[axis]));
    }
    return offset;
  }

  const ImageParams& image_;
  const WorkTile& tile_;
  int first_image_;
  int k_end_;
  char* base_;
  Index channel_stride_;
};

}  // namespace kiln
