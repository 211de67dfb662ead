// The register type in which the loaders return operand data.
#pragma once

#include "arch/base.hpp"

namespace kiln {

// Consecutive K elements of one row, in their stored type.
template <Type type, int elements>
struct ElementVector {
  static constexpr int kBytes = elements * sizeof_bits(type) / 8;

  RegisterArray<kBytes> data;
  u32 zero_point;

  // Calls must have increasing `part`.
  template <int bytes>
  KILN_FN void set_part(int part, RegisterArray<bytes> value) {
    if constexpr (bytes >= 4) {
      KILN_UNROLL for (int i = 0; i < bytes / 4; ++i) data.word[part * bytes / 4 + i] = value.word[i];
    } else {
      u32& word = data.word[part * bytes / 4];
      word = part * bytes % 4 == 0 ? value.word[0] : word | value.word[0] << part * bytes % 4 * 8;
    }
  }

  // Transposes: gathers row `row` from `columns`, each of which holds one K element of several adjacent rows.
  template <int bytes>
  static KILN_FN ElementVector gather_row(const RegisterArray<bytes>* columns, int row) {
    constexpr int kElementBytes = sizeof_bits(type) / 8;
    ElementVector vector = {};
    KILN_UNROLL for (int i = 0; i < elements; ++i) {
      RegisterArray<kElementBytes> value = extract_bytes<kElementBytes>(columns[i], row * kElementBytes);
      if constexpr (bytes > kElementBytes) value.word[0] &= ~0U >> (32 - sizeof_bits(type));
      vector.set_part(i, value);
    }
    return vector;
  }
};

}  // namespace kiln
