// Loads the weights of a workgroup's columns to LDS, as a block-diagonal matrix.
#pragma once

#include "arch/base.hpp"
#include "loader/filter_window.hpp"
#include "mainloop/direct/lds_offsets.hpp"

namespace kiln {

class WeightLoader {
  static constexpr int kAccessBytes =
      kConv.w_layout == Layout::nchw ? kElementBytes : gcd(kLayout.group_inputs * kElementBytes, kGemm.b.align);
  static constexpr int kFilterAccesses = static_cast<int>(kGemm.k) * kElementBytes / kAccessBytes;
  static constexpr int kInFlightCount = min(ceil_div(kTile.n * kFilterAccesses, kThreads), 8);

 public:
  KILN_FN WeightLoader(const StridedMatrix& weights, int first_column)
      : first_column_(first_column),
        first_filter_(MergedGroupColumn(first_column).get_filter_index()),
        filter_bytes_(weights.row_stride * kElementBytes),
        resource_(weights.data + first_filter_ * filter_bytes_) {}

  // The work that need not wait for the previous kernel: prefetches the weights to L2, and zeroes their LDS region.
  KILN_FN void prepare() const {
    constexpr int kCacheLineCount = ceil_div(kFilterAccesses * kAccessBytes, 128);
    KILN_NO_UNROLL for (u32 line = get_thread_index(); line < kTile.n * kCacheLineCount; line += kThreads) {
      const int filter = static_cast<int>(line / kCacheLineCount);
      resource_.prefetch(
          predicate_offset(filter < kConv.out_channels - first_filter_,
                           wrapping_mul(filter, filter_bytes_) + static_cast<int>(line % kCacheLineCount) * 128));
    }
    KILN_NO_UNROLL for (int offset = kLayout.weights_offset + 16 * get_thread_index(); offset < kLayout.bytes;
                        offset += 16 * kThreads) {
      lds_store(offset, Chunk{});
    }
    barrier();
  }

  KILN_FN void load() const {
    KILN_NO_UNROLL for (u32 base = get_thread_index(); base < kTile.n * kFilterAccesses;
                        base += kInFlightCount * kThreads) {
      RegisterArray<kAccessBytes> values[kInFlightCount];
      int lds_offsets[kInFlightCount];
      KILN_UNROLL for (int i = 0; i < kInFlightCount; ++i) {
        const int local = static_cast<int>((base + i * kThreads) / kFilterAccesses);
        const u32 k = (base + i * kThreads) % kFilterAccesses * (kAccessBytes / kElementBytes);
        const MergedGroupColumn column(first_column_ + local);
        const bool is_valid = local < kTile.n && column.local_column < column.get_output_count();
        const int filter = column.get_filter_index() - first_filter_;
        values[i] = resource_.load<kAccessBytes>(
            predicate_offset(is_valid, wrapping_mul(filter, filter_bytes_) + static_cast<int>(k) * kElementBytes));
        const FilterTap tap = FilterTap::from_k(k);
        lds_offsets[i] = is_valid ? get_weight_offset(local, tap.index * kPixelBytes + column.get_input_offset() +
                                                                 tap.channel * kElementBytes)
                                  : -1;
      }
      KILN_UNROLL for (int i = 0; i < kInFlightCount; ++i) {
        if (lds_offsets[i] >= 0) lds_store(lds_offsets[i], values[i]);
      }
    }
  }

 private:
  int first_column_;
  int first_filter_;
  Index filter_bytes_;
  BufferResource resource_;
};

}  // namespace kiln
