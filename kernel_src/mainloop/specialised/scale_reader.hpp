// Readers that divide a tile's scales or zero points among the scale threads, load them, and store them to a stage.
#pragma once

#include "arch/base.hpp"
#include "loader/scale_loader.hpp"
#include "mainloop/specialised/constants.hpp"
#include "numeric/convert.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

// A stage holds scales as fp32, and zero points as integers.
template <class Loader>
KILN_FN u32 convert_for_smem(u32 code) {
  return Loader::kType == Type::int8 ? code & 0xff : bit_cast<u32>(convert_to_float<Loader::kType>(code));
}

// Reads `count` entries per tile, which are `rows_per_entry` rows apart. It supports any layout, group size and type.
template <class Loader, int count, int rows_per_entry>
class GenericScaleReader {
  static constexpr int kIterationCount = ceil_div(count, kScaleThreads);

 public:
  static constexpr int kCodesPerKTile = kLayout.scale_block_count * kIterationCount;

  KILN_FN GenericScaleReader(const WorkTile& tile, int thread) : loader_(tile), thread_(thread) {
    KILN_UNROLL for (int i = 0; i < kIterationCount; ++i) {
      offsets_[i] =
          predicate_offset(get_entry_index(i) < count, loader_.get_row_offset(get_entry_index(i) * rows_per_entry));
    }
  }

  template <int size>
  KILN_FN void load_global(int k, int k_end, u32 (&codes)[size]) const {
    constexpr bool kCanVectorize = !kIsList && count >= 32 && size / kIterationCount % 4 == 0 &&
                                   Loader::kGroupK == kStageScaleBlockK && kPaddedK % (4 * kStageScaleBlockK) == 0;
    if (kCanVectorize && loader_.can_load_four_groups(k)) {
      KILN_UNROLL for (int i = 0; i < (kCanVectorize ? size / 4 : 0); ++i) {
        const int scale_block = i / kIterationCount * 4;
        const auto vector =
            make_block_resource(k, scale_block, k_end).template load<4 * Loader::kBytes>(offsets_[i % kIterationCount]);
        KILN_UNROLL for (int j = 0; j < 4; ++j) {
          codes[(scale_block + j) * kIterationCount + i % kIterationCount] =
              extract_bytes<Loader::kBytes>(vector, j * Loader::kBytes).word[0];
        }
      }
    } else {
      KILN_UNROLL for (int scale_block = 0; scale_block < size / kIterationCount; ++scale_block) {
        const BufferResource resource = make_block_resource(k, scale_block, k_end);
        KILN_UNROLL for (int i = 0; i < kIterationCount; ++i) {
          codes[scale_block * kIterationCount + i] = resource.load<Loader::kBytes>(offsets_[i]).word[0];
        }
      }
    }
  }

  KILN_FN void store_smem(int offset, const u32* codes) const {
    KILN_UNROLL for (int i = 0; i < kCodesPerKTile; ++i) {
      if ((i % kIterationCount + 1) * kScaleThreads <= count || get_entry_index(i % kIterationCount) < count)
        lds_store<4>(offset + (i / kIterationCount * kScaleBlockWords + get_entry_index(i % kIterationCount)) * 4,
                     {{convert_for_smem<Loader>(codes[i])}});
    }
  }

 private:
  KILN_FN int get_entry_index(int iteration) const { return iteration * kScaleThreads + thread_; }
  KILN_FN BufferResource make_block_resource(int k, int scale_block, int k_end) const {
    return loader_.make_resource(k + scale_block * kStageScaleBlockK, k + scale_block * kStageScaleBlockK < k_end);
  }

  Loader loader_;
  int thread_;
  Offset offsets_[kIterationCount];
};

template <class Loader, int rows_per_entry>
struct GenericScaleReader<Loader, 0, rows_per_entry> {
  static constexpr int kCodesPerKTile = 0;
};

// Reads preshuffled per-row scales of B, of which adjacent rows share a word. They are numerous enough to limit decode
// throughput, so the threads also divide the scale blocks of a k-tile.
template <class Loader>
class PreshuffledScaleReader {
  static constexpr int kVectorSize = 4 / Loader::kBytes;
  static constexpr int kVectorsPerScaleBlock = kTile.n / kVectorSize;
  static constexpr int kVectorsPerKTile = kLayout.scale_block_count * kVectorsPerScaleBlock;

 public:
  static constexpr int kCodesPerKTile = ceil_div(kVectorsPerKTile, kScaleThreads);

  KILN_FN PreshuffledScaleReader(const WorkTile& tile, int thread) : loader_(tile), thread_(thread) {
    KILN_UNROLL for (int i = 0; i < kCodesPerKTile; ++i) {
      offsets_[i] = predicate_offset(is_valid(i), loader_.get_row_offset(get_row(i)) +
                                                      loader_.get_k_offset(get_scale_block(i) * kStageScaleBlockK));
    }
  }

  template <int size>
  KILN_FN void load_global(int first_k, int k_end, u32 (&codes)[size]) const {
    KILN_UNROLL for (int k_tile = 0; k_tile < size / kCodesPerKTile; ++k_tile) {
      const int k = first_k + k_tile * kTile.k;
      const BufferResource resource = loader_.make_resource(k, k < k_end);
      KILN_UNROLL for (int i = 0; i < kCodesPerKTile; ++i) {
        codes[k_tile * kCodesPerKTile + i] =
            resource
                .load<4>(predicate_offset(!kHasPartialKTile || k + get_scale_block(i) * kStageScaleBlockK < k_end,
                                          offsets_[i]))
                .word[0];
      }
    }
  }

  KILN_FN void store_smem(int offset, const u32* codes) const {
    KILN_UNROLL for (int i = 0; i < kCodesPerKTile; ++i) {
      RegisterArray<4 * kVectorSize> values;
      KILN_UNROLL for (int j = 0; j < kVectorSize; ++j) {
        values.word[j] = convert_for_smem<Loader>(codes[i] >> 8 * Loader::kBytes * j);
      }
      if (is_valid(i)) lds_store(offset + (get_scale_block(i) * kScaleBlockWords + get_row(i)) * 4, values);
    }
  }

 private:
  KILN_FN u32 get_vector_index(int iteration) const { return iteration * kScaleThreads + thread_; }
  KILN_FN bool is_valid(int iteration) const {
    return kVectorsPerKTile % kScaleThreads == 0 || get_vector_index(iteration) < kVectorsPerKTile;
  }
  KILN_FN int get_scale_block(int iteration) const {
    return static_cast<int>(get_vector_index(iteration) / kVectorsPerScaleBlock);
  }
  KILN_FN int get_row(int iteration) const {
    return static_cast<int>(get_vector_index(iteration) % kVectorsPerScaleBlock) * kVectorSize;
  }

  Loader loader_;
  int thread_;
  Offset offsets_[kCodesPerKTile];
};

using AScaleReader = GenericScaleReader<ScaleLoader<OperandId::a>, kLayout.a_scales, 1>;
using BScaleReader =
    conditional_t<kGemm.preshuffle.b_scale && kGemm.b.scale.rows == 1 && kLayout.b_scales != 0,
                  PreshuffledScaleReader<ScaleLoader<OperandId::b>>,
                  GenericScaleReader<ScaleLoader<OperandId::b>, kBScaleCount, kLayout.b_rows_per_scale>>;
using ZeroPointReader = GenericScaleReader<ZeroPointLoader, kGemm.zero_points ? kTile.n / kLayout.b_rows_per_scale : 0,
                                           kLayout.b_rows_per_scale>;

}  // namespace kiln
