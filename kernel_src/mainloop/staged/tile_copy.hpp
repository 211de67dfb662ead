// Copies of an operand's k-tile from global memory to LDS, through registers or directly.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "common/mma_traits.hpp"
#include "loader/element_vector.hpp"
#include "loader/operand_loader.hpp"
#include "mainloop/staged/layout.hpp"
#include "mainloop/staged/lds_tile.hpp"
#include "numeric/convert.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

template <OperandId operand_id>
constexpr CachePolicy kTileCachePolicy =
    operand_id == OperandId::b && should_stream_weights(kTraits) ? CachePolicy::none : CachePolicy::normal;

// Copies a tile through registers, where it is converted to the MMA input type.
template <OperandId operand_id>
class RegisterCopy {
  using Loader = OperandLoader<operand_id>;
  using Tile = LdsTile<operand_id>;
  static constexpr int kRowsPerAccess = get_rows_per_access(kTraits, operand_id);

  // A vector has 16 bytes. Surplus threads repeat a vector's conversion, which delays CDNA's MFMAs, so there the vector
  // is narrower if each thread then converts fewer elements.
  static constexpr int get_vector_k() {
    const auto get_thread_elements = [](int vector_k) {
      return ceil_div(Tile::kPartRows / kRowsPerAccess * kTile.k / vector_k, kThreads) * vector_k;
    };
    int best = min(128 / sizeof_bits(Loader::kType), kTile.k);
    for (int vector_k = best / 2; is_cdna(kArch) && vector_k >= get_chunk_k(kTraits); vector_k /= 2) {
      if (get_thread_elements(vector_k) < get_thread_elements(best)) best = vector_k;
    }
    return best;
  }

  static constexpr int kVectorK = get_vector_k();
  static constexpr int kVectorsPerRow = kTile.k / kVectorK;
  static constexpr int kVectorCount = Tile::kPartRows / kRowsPerAccess * kVectorsPerRow;
  static constexpr int kColumnBytes = kRowsPerAccess * sizeof_bits(Loader::kType) / 8;

  using RowVector = ElementVector<Loader::kType, kVectorK>;

  struct TransposeBlock {
    RegisterArray<max(kColumnBytes, 1)> columns[kVectorK];
  };

 public:
  static constexpr int kLoadCount = ceil_div(kVectorCount, kThreads);  // per part

  struct Registers {
    conditional_t<kRowsPerAccess == 1, RowVector, TransposeBlock> vectors[Tile::kParts][kLoadCount];
  };

  KILN_FN RegisterCopy(const KernelParams& params, const WorkTile& tile, int k_end) : loader_(params, tile, k_end) {
    KILN_UNROLL for (int i = 0; i < Tile::kParts * kLoadCount; ++i) {
      rows_[i / kLoadCount][i % kLoadCount] = loader_.make_row(get_vector_coord(i / kLoadCount, i % kLoadCount).row);
    }
  }

  KILN_FN void load_global(Registers& registers, int part, int k_base, int /*buffer_offset*/) const {
    KILN_UNROLL for (int i = 0; i < kLoadCount; ++i) {
      const int k = get_vector_coord(part, i).column * kVectorK;
      if constexpr (kRowsPerAccess == 1) {
        registers.vectors[part][i] =
            loader_.template load<kVectorK, kTileCachePolicy<operand_id>>(rows_[part][i], k_base, k);
      } else {
        KILN_UNROLL for (int j = 0; j < kVectorK; ++j) {
          registers.vectors[part][i].columns[j] = loader_.make_resource(k_base).template load<kColumnBytes>(
              loader_.get_offset(rows_[part][i], k_base, k + j));
        }
      }
    }
  }

  KILN_FN void store_lds(const Registers& registers, int part, int buffer_offset) const {
    constexpr int kChunks = kVectorK / get_chunk_k(kTraits);
    KILN_UNROLL for (int store_index = 0; store_index < kLoadCount; ++store_index) {
      // A wave group issues its stores in one burst. If the newest load is stored first, one wait covers them all.
      const int i = kConfig.wave_groups == 2 ? kLoadCount - 1 - store_index : store_index;
      KILN_UNROLL for (int row = 0; row < kRowsPerAccess; ++row) {
        const RowVector vector = get_row_vector(registers.vectors[part][i], row);
        KILN_UNROLL for (int chunk = 0; chunk < kChunks; ++chunk) {
          lds_store(buffer_offset + Tile::get_chunk_offset(get_vector_coord(part, i).row + row,
                                                           get_vector_coord(part, i).column * kChunks + chunk),
                    decode_chunk<operand_id>(vector.data.word, chunk, vector.zero_point));
        }
      }
    }
  }

  // barrier() already waits for LDS stores.
  template <int in_flight>
  static KILN_FN void wait_for_loads() {}

 private:
  template <class Loaded>
  static KILN_FN RowVector get_row_vector(const Loaded& loaded, int row) {
    if constexpr (kRowsPerAccess == 1) {
      return loaded;
    } else {
      return RowVector::gather_row(loaded.columns, row);
    }
  }

  // Adjacent threads load adjacent addresses. Surplus threads repeat a vector, which costs less than a branch.
  static KILN_FN Coord get_vector_coord(int part, int i) {
    constexpr u32 kContiguousRows = Loader::kAreRowsContiguous ? gcd(16, Tile::kPartRows / kRowsPerAccess) : 1;
    constexpr bool kDividesEvenly = kThreads % (kContiguousRows * kVectorsPerRow) == 0 && kVectorCount % kThreads == 0;
    const u32 thread =
        kDividesEvenly ? get_thread_index() : static_cast<u32>(i * kThreads + get_thread_index()) % kVectorCount;
    const u32 base_row = kDividesEvenly ? i * kThreads / kVectorsPerRow : 0;
    const u32 row = base_row + thread / (kContiguousRows * kVectorsPerRow) * kContiguousRows + thread % kContiguousRows;
    return {static_cast<int>(Tile::template get_tile_item_index<1>(part, row * kRowsPerAccess)),
            static_cast<int>(thread / kContiguousRows % kVectorsPerRow)};
  }

  Loader loader_;
  typename Loader::Row rows_[Tile::kParts][kLoadCount];
};

// Loads a tile directly to LDS. Each lane's LDS address is fixed, so the swizzle is applied to the global offsets.
template <OperandId operand_id>
class DirectToLdsCopy {
  using Loader = OperandLoader<operand_id>;
  using Tile = LdsTile<operand_id>;
  static constexpr int kBytes = get_direct_load_bytes(kArch);
  static constexpr int kPartBytes = Tile::kPartRows * kLdsRowBytes;

 public:
  static constexpr int kLoadCount = ceil_div(kPartBytes, kThreads* kBytes);

  struct Registers {};

  KILN_FN DirectToLdsCopy(const KernelParams& params, const WorkTile& tile, int k_end)
      : loader_(params, tile, k_end), wave_offset_(get_wave_index() * kWaveSize * kBytes) {
    KILN_UNROLL for (int i = 0; i < Tile::kParts * kLoadCount; ++i) {
      rows_[i / kLoadCount][i % kLoadCount] =
          loader_.make_row(Tile::get_chunk_coord(get_lane_offset(i / kLoadCount, i % kLoadCount)).row);
    }
  }

  KILN_FN void load_global(Registers& /*registers*/, int part, int k_base, int buffer_offset) const {
    const BufferResource resource = loader_.make_resource(k_base);
    KILN_UNROLL for (int i = 0; i < kLoadCount; ++i) {
      const int byte = get_lane_offset(part, i);
      const int k = (Tile::get_chunk_coord(byte).column * 16 + byte % 16) * 8 / sizeof_bits(Loader::kType);
      load_to_lds<kBytes>(resource, loader_.get_offset(rows_[part][i], k_base, k),
                          buffer_offset + Tile::kBaseOffset + get_wave_offset(part, i));
    }
  }

  KILN_FN void store_lds(const Registers& /*registers*/, int /*part*/, int /*buffer_offset*/) const {}

  template <int in_flight>
  static KILN_FN void wait_for_loads() {
    wait_vmcnt<in_flight>();
  }

 private:
  // Surplus waves repeat a load.
  KILN_FN int get_wave_offset(int part, int i) const {
    const u32 byte = i * kThreads * kBytes + wave_offset_;
    return static_cast<int>(Tile::template get_tile_item_index<kLdsRowBytes>(
        part, kPartBytes % (kThreads * kBytes) == 0 ? byte : byte % kPartBytes));
  }

  KILN_FN int get_lane_offset(int part, int i) const {
    return get_wave_offset(part, i) + get_thread_index() % kWaveSize * kBytes;
  }

  Loader loader_;
  int wave_offset_;
  typename Loader::Row rows_[Tile::kParts][kLoadCount];
};

template <OperandId operand_id>
using TileCopy = conditional_t<kLoadsDirectToLds, DirectToLdsCopy<operand_id>, RegisterCopy<operand_id>>;

}  // namespace kiln
