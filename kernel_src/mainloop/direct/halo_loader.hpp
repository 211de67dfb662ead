// Loads the halo of a patch to LDS.
#pragma once

#include "arch/base.hpp"
#include "common/alignment.hpp"
#include "loader/element_vector.hpp"
#include "loader/filter_window.hpp"
#include "mainloop/direct/lds_offsets.hpp"
#include "scheduler/conv_coord.hpp"

namespace kiln {

// The halo passes through registers, so that the next one loads during the MMAs.
class HaloLoader {
  static constexpr int kVectorCount = kLayout.get_halo_vector_count();
  static constexpr int kThreadVectors = ceil_div(kVectorCount, kThreads);
  static constexpr int kVectorElements = kVectorBytes / kElementBytes;
  static constexpr int kAccessBytes = min(get_a_alignment(kTraits), kVectorBytes);
  static constexpr bool kIsNhwc = kConv.layout == Layout::nhwc;

 public:
  KILN_FN HaloLoader(const KernelParams& params, int first_merged_group)
      : image_(params.image),
        channel_bytes_((kIsNhwc ? 1 : params.operands.a.col_stride) * kElementBytes),
        base_(params.operands.a.data + first_merged_group * kMergedGroupChannels * channel_bytes_),
        remaining_channels_(static_cast<int>(kConv.in_channels) - first_merged_group * kMergedGroupChannels) {}

  KILN_FN void load_global(const Patch& patch, bool is_valid) {
    int origin[3];
    Index origin_offset = patch.image * image_.image_stride;
    KILN_UNROLL for (int axis = 0; axis < 3; ++axis) {
      origin[axis] = get_input_coord(patch.coord[axis], axis);
      origin_offset += origin[axis] * image_.stride[axis];
    }
    const BufferResource resource(base_ + origin_offset * kElementBytes, is_valid);
    KILN_UNROLL for (int i = 0; i < kThreadVectors; ++i) {
      const VectorCoord vector(i);
      bool is_in_bounds = true;
      Offset offset = wrapping_mul(vector.merged_group * kMergedGroupChannels + vector.first_channel, channel_bytes_);
      KILN_UNROLL for (int axis = 3 - kConv.filter.rank; axis < 3; ++axis) {
        is_in_bounds &= static_cast<u32>(origin[axis] + vector.coord[axis]) < static_cast<u32>(image_.size[axis]);
        offset += wrapping_mul(vector.coord[axis], image_.stride[axis] * kElementBytes);
      }
      KILN_UNROLL for (int part = 0; part < kVectorBytes / kAccessBytes; ++part) {
        const int channel_delta = part * kAccessBytes / kElementBytes;
        const bool is_valid_channel = channel_delta < kMergedGroupChannels &&
                                      has_channel(vector.merged_group, vector.first_channel + channel_delta);
        vectors_[i].set_part(part, is_valid_channel
                                       ? resource.load<kAccessBytes>(predicate_offset(
                                             is_in_bounds, offset + wrapping_mul(channel_delta, channel_bytes_)))
                                       : RegisterArray<kAccessBytes>{});
      }
    }
  }

  KILN_FN void store_lds() const {
    KILN_UNROLL for (int i = 0; i < kThreadVectors; ++i) {
      const VectorCoord vector(i);
      lds_store(vector.merged_group * kLayout.plane_bytes +
                    get_halo_offset(vector.coord[0], vector.coord[1], vector.coord[2]) +
                    vector.first_channel * kElementBytes,
                vectors_[i].data);
    }
  }

 private:
  // Adjacent threads load adjacent addresses. Surplus threads repeat the last vector.
  struct VectorCoord {
    int merged_group;
    int first_channel;
    int coord[3];

    KILN_FN explicit VectorCoord(int i) {
      constexpr u32 kPixelVectors = kLayout.merged_groups_per_tile * kLayout.vectors_per_pixel;
      const u32 index = min(i * kThreads + get_thread_index(), kVectorCount - 1);
      const u32 channel_vector = kIsNhwc ? index % kPixelVectors : index / kLayout.halo_pixels;
      const u32 pixel = kIsNhwc ? index / kPixelVectors : index % kLayout.halo_pixels;
      merged_group = static_cast<int>(channel_vector / kLayout.vectors_per_pixel);
      first_channel = static_cast<int>(channel_vector % kLayout.vectors_per_pixel) * kVectorElements;
      coord[0] = static_cast<int>(pixel / (kLayout.halo[1] * kLayout.halo[2]));
      coord[1] = static_cast<int>(pixel / kLayout.halo[2] % kLayout.halo[1]);
      coord[2] = static_cast<int>(pixel % kLayout.halo[2]);
    }
  };

  KILN_FN bool has_channel(int merged_group, int channel) const {
    constexpr bool kHasOnlyFullVectors = kMergedGroupChannels % kVectorElements == 0;
    constexpr bool kHasOnlyFullTiles =
        kConv.groups % (Index{kLayout.merged_groups_per_tile} * kLayout.merged_group_count) == 0;
    return (kHasOnlyFullVectors || channel < kMergedGroupChannels) &&
           (kHasOnlyFullTiles || merged_group * kMergedGroupChannels + channel < remaining_channels_);
  }

  const ImageParams& image_;
  Index channel_bytes_;
  char* base_;
  int remaining_channels_;
  ElementVector<kElementType, kVectorElements> vectors_[kThreadVectors];
};

}  // namespace kiln
