// The swizzled LDS layout of an operand's k-tile.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "common/mma_traits.hpp"
#include "common/preshuffle.hpp"
#include "mainloop/staged/layout.hpp"
#include "mainloop/wave_coord.hpp"

namespace kiln {

constexpr StagedLayout kLayout(kTraits);
constexpr bool kLoadsDirectToLds = kConfig.pipeline == Pipeline::direct_to_lds;
constexpr int kLdsRowBytes = get_k_tile_bytes(kTraits);

template <OperandId operand_id>
class LdsTile {
  // A direct-to-LDS load writes in lane order, so preshuffled weights keep their global layout.
  static constexpr bool kIsPreshuffled = kLoadsDirectToLds && operand_id == OperandId::b && kGemm.preshuffle.b;

 public:
  static constexpr int kBaseOffset = operand_id == OperandId::a ? 0 : kTile.m * kLdsRowBytes;
  static constexpr int kParts = operand_id == OperandId::a ? kLayout.phase_count : 1;
  static constexpr int kPartRows = get_extent(kTile, operand_id) / kParts;

  static KILN_FN int get_chunk_offset(int row, int chunk) {
    if constexpr (kIsPreshuffled) return kBaseOffset + get_shuffled_byte_offset(row, chunk * 16, kLdsRowBytes);
    return kBaseOffset + row * kLdsRowBytes + swizzle_chunk(row, chunk) * 16;
  }

  // The inverse of get_chunk_offset, with `byte` relative to kBaseOffset.
  static KILN_FN Coord get_chunk_coord(int byte) {
    if constexpr (kIsPreshuffled)
      return {byte / (16 * kLdsRowBytes) * 16 + byte / 16 % 16, byte % (16 * kLdsRowBytes) / 256};
    return {byte / kLdsRowBytes, swizzle_chunk(byte / kLdsRowBytes, byte % kLdsRowBytes / 16)};
  }

  // Converts the index of an item within `part` to its index within the tile.
  template <int items_per_row>
  static KILN_FN u32 get_tile_item_index(int part, u32 item) {
    constexpr u32 kWavePartItems = kWaveRows / kParts * items_per_row;
    return kParts == 1 ? item : (item / kWavePartItems * kParts + part) * kWavePartItems + item % kWavePartItems;
  }

 private:
  // Permutes the chunks of a row so that neither the stores nor the fragment reads have bank conflicts.
  static KILN_FN int swizzle_chunk(int row, int chunk) {
    constexpr int kMask = min(kLdsRowBytes / 16, kArchInfo.lds_bank_count / 4) - 1;
    int pattern = Mma::get_swizzle(row % 16);
    if constexpr (kLdsRowBytes == 64) pattern = kArchInfo.lds_bank_count == 64 ? -(row / 4) : row / 2;
    return chunk ^ (pattern & kMask);
  }
};

}  // namespace kiln
