// MMA atoms: a 16x16 product over one k-block of a few 16-byte chunks, with the target's instruction.
//
// A dot product does not depend on the order of K, so a lane may hold any chunk, provided that A and B agree. Plain
// 16-byte loads can therefore feed every instruction. The rows of B are permuted so that each lane's accumulators form
// vectors of four adjacent columns of one output row.
#pragma once

#include "arch/base.hpp"
#include "common/mma_traits.hpp"

namespace kiln {

struct Coord {
  int row;
  int column;  // in chunks for an operand, in elements for accumulators
};

// get_a_coord and get_b_coord locate a lane's i-th operand chunk in the fragment, and get_accumulator_coord its i-th
// accumulator vector. get_swizzle gives the XOR pattern for the chunks of an LDS row that avoids bank conflicts.
template <MmaKind kind>
struct MmaAtom;

template <int chunk_count>
struct MfmaLayout {
  static constexpr int kAChunks = chunk_count;
  static constexpr int kBChunks = chunk_count;
  static constexpr int kFragmentVectors = 1;

  static KILN_FN Coord get_a_coord(int lane, int i) { return {lane % 16, lane / 16 + 4 * i}; }
  static KILN_FN Coord get_b_coord(int lane, int i) { return get_a_coord(lane, i); }
  static KILN_FN Coord get_accumulator_coord(int lane, int /*i*/) { return {lane % 16, lane / 16 * 4}; }
  static KILN_FN int get_swizzle(int row) { return row; }
};

// The bytes of a lane's 16-byte chunk that one MFMA consumes.
constexpr int kMfmaBytes = kMmaTypeA == Type::fp32   ? 4
                           : kMmaTypeA == Type::int8 ? kArchInfo.mfma_int8_bytes
                           : is_fp8(kMmaTypeA)       ? 8
                                                     : kArchInfo.mfma_16bit_bytes;

template <>
struct MmaAtom<MmaKind::mfma> : MfmaLayout<1> {
  template <Type a_type, Type b_type>
  static KILN_FN void multiply(const Chunk* a, const Chunk* b, Accumulator* accumulators) {
    KILN_UNROLL for (int word = 0; word < 4; word += kMfmaBytes / 4) {
      mfma<b_type, a_type>(load_words<kMfmaBytes>(b->word + word), load_words<kMfmaBytes>(a->word + word),
                           accumulators);
    }
  }
};

KILN_FN RegisterArray<32> concatenate_chunks(const Chunk* pair) {
  RegisterArray<32> result;
  KILN_UNROLL for (int i = 0; i < 8; ++i) result.word[i] = pair[i / 4].word[i % 4];
  return result;
}

constexpr u32 kE8m0One = 127;

// With scales the order of K matters, so these two atoms keep the hardware's order.
template <>
struct MmaAtom<MmaKind::mfma_fp8> : MfmaLayout<2> {
  template <Type a_type, Type b_type>
  static KILN_FN void multiply(const Chunk* a, const Chunk* b, Accumulator* accumulators, u32 a_scale = kE8m0One,
                               u32 b_scale = kE8m0One) {
    scaled_mfma<b_type, a_type>(concatenate_chunks(b), concatenate_chunks(a), b_scale, a_scale, accumulators);
  }
};

template <>
struct MmaAtom<MmaKind::mfma_fp4> : MfmaLayout<1> {
  template <Type a_type, Type b_type>
  static KILN_FN void multiply(const Chunk* a, const Chunk* b, Accumulator* accumulators, u32 a_scale = kE8m0One,
                               u32 b_scale = kE8m0One) {
    scaled_mfma<b_type, a_type>(*b, *a, b_scale, a_scale, accumulators);
  }
};

struct WmmaLayout {
  static constexpr int kAChunks = 2;
  static constexpr int kBChunks = 2;
  static constexpr int kFragmentVectors = 2;

  static KILN_FN Coord get_accumulator_coord(int lane, int i) { return {lane % 16, lane / 16 * 8 + 4 * i}; }
  static KILN_FN int get_swizzle(int row) { return row; }
};

template <>
struct MmaAtom<MmaKind::wmma_gfx11> : WmmaLayout {
  static KILN_FN Coord get_a_coord(int lane, int i) { return {lane % 16, i}; }
  static KILN_FN Coord get_b_coord(int lane, int i) { return {lane % 2 * 8 + lane % 16 / 2, i}; }

  template <Type a_type, Type b_type>
  static KILN_FN void multiply(const Chunk* a, const Chunk* b, Accumulator* accumulators) {
    if constexpr (sizeof_bits(a_type) == 16) {
      wmma<b_type, a_type>(concatenate_chunks(b), concatenate_chunks(a), accumulators);
    } else {
      KILN_UNROLL for (int i = 0; i < 2; ++i) wmma<b_type, a_type>(b[i], a[i], accumulators);
    }
  }
};

template <>
struct MmaAtom<MmaKind::wmma_gfx12> : WmmaLayout {
  static KILN_FN Coord get_a_coord(int lane, int i) { return {lane % 16, lane / 16 + 2 * i}; }
  static KILN_FN Coord get_b_coord(int lane, int i) { return get_a_coord(lane, i); }

  template <Type a_type, Type b_type>
  static KILN_FN void multiply(const Chunk* a, const Chunk* b, Accumulator* accumulators) {
    constexpr int kBytes = sizeof_bits(a_type);  // eight elements
    KILN_UNROLL for (int word = 0; word < 8; word += kBytes / 4) {
      wmma<b_type, a_type>(load_words<kBytes>(b[word / 4].word + word % 4),
                           load_words<kBytes>(a[word / 4].word + word % 4), accumulators);
    }
  }
};

struct MmaSyncLayout {
  static constexpr int kAChunks = 2;
  static constexpr int kFragmentVectors = 2;

  static KILN_FN Coord get_accumulator_coord(int lane, int i) { return {lane / 4 + 8 * i, lane % 4 * 4}; }
};

template <>
struct MmaAtom<MmaKind::mma_sync> : MmaSyncLayout {
  static constexpr int kBChunks = 2;

  static KILN_FN Coord get_a_coord(int lane, int i) { return {lane / 4 + 8 * i, lane % 4}; }
  static KILN_FN Coord get_b_coord(int lane, int i) { return {lane / 8 * 4 + 2 * i + lane / 4 % 2, lane % 4}; }
  static KILN_FN int get_swizzle(int row) { return row % 2 * 4 + row / 2 % 4; }

  template <Type a_type, Type b_type>
  static KILN_FN void multiply(const Chunk* a, const Chunk* b, Accumulator* accumulators) {
    KILN_UNROLL for (int word = 0; word < 4; word += 2) {
      const Chunk rows = {{a[0].word[word], a[1].word[word], a[0].word[word + 1], a[1].word[word + 1]}};
      KILN_UNROLL for (int i = 0; i < 2; ++i) {
        Accumulator* pair = accumulators + 2 * i;
        mma_sync<a_type, b_type>(rows, load_words<8>(b[i].word + word), pair[0], pair[1], pair[4], pair[5]);
      }
    }
  }
};

// For fp32, if the MMA instructions would round the inputs or do not support the type.
template <>
struct MmaAtom<MmaKind::fma> : MmaSyncLayout {
  static constexpr int kBChunks = 4;

  static KILN_FN Coord get_a_coord(int lane, int i) { return {lane / 4 + 8 * i, 0}; }
  static KILN_FN Coord get_b_coord(int lane, int i) { return {lane % 4 * 4 + i, 0}; }
  static KILN_FN int get_swizzle(int row) { return row % 2 * 4 + row / 4 % 4; }

  template <Type a_type, Type b_type, class T>
  static KILN_FN void multiply(const Chunk* a, const Chunk* b, T* accumulators) {
    KILN_UNROLL for (int k = 0; k < 4; ++k) {
      KILN_UNROLL for (int i = 0; i < 8; ++i) {
        accumulators[i] = fma(bit_cast<float>(a[i / 4].word[k]), bit_cast<float>(b[i % 4].word[k]), accumulators[i]);
      }
    }
  }
};

using Mma = MmaAtom<kMmaKind>;
constexpr int kFragmentChunks = get_fragment_chunk_count(kMmaKind);
constexpr int kFragmentK = get_fragment_k(kTraits);

}  // namespace kiln
