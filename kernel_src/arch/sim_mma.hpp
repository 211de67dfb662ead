// The synchronous MMA instructions on the CPU, with each vendor's fragment layouts.
#pragma once

#include "arch/sim_workgroup.hpp"
#include "common/minifloat.hpp"

namespace kiln::sim {

// The value of the element in the low bits of `bits`.
template <Type type>
float decode_element(u32 bits) {
  if constexpr (type == Type::fp32) return __builtin_bit_cast(float, bits);
  if constexpr (type == Type::bf16) return __builtin_bit_cast(float, bits << 16);
  if constexpr (type == Type::int8) return static_cast<signed char>(bits);
  return __builtin_bit_cast(float, expand_minifloat(type, bits)) *
         __builtin_bit_cast(float, get_minifloat_rebias(type));
}

template <Type type>
float decode_element(const u32* words, int index) {
  constexpr u32 kBits = sizeof_bits(type);
  return decode_element<type>(words[index * kBits / 32] >> index * kBits % 32);
}

inline float decode_e8m0(u32 bits) {
  return (bits & 0xff) == 0xff ? __builtin_nanf("") : __builtin_ldexpf(1, static_cast<int>(bits & 0xff) - 127);
}

struct MmaOperands {
  const u32* x;
  const u32* y;
  Accumulator* accumulators;
  u32 x_scale = 0;
  u32 y_scale = 0;
};

struct MatrixCoord {
  int row;
  int column;
};

// `Layout` maps each lane's elements to x[row][k] and y[column][k], and its accumulators to the result.
template <Type x_type, Type y_type, class Layout, bool is_scaled = false>
void execute_mma(const Lane* lanes) {
  Accumulator x[16][Layout::kExtentK];
  Accumulator y[Layout::kExtentK][16] = {};
  for (int lane = 0; lane < kWaveSize; ++lane) {
    const auto& operands = lanes[lane].get_operands<MmaOperands>();
    for (int i = 0; i < Layout::kXElementCount; ++i) {
      const MatrixCoord coord = Layout::get_x_coord(lane, i);
      x[coord.row][coord.column] = static_cast<Accumulator>(decode_element<x_type>(operands.x, i));
    }
    for (int i = 0; i < Layout::kYElementCount; ++i) {
      const MatrixCoord coord = Layout::get_y_coord(lane, i);
      y[coord.column][coord.row] = static_cast<Accumulator>(decode_element<y_type>(operands.y, i));
    }
  }
  if constexpr (is_scaled) {
    for (int lane = 0; lane < kWaveSize; ++lane) {
      const auto& operands = lanes[lane].get_operands<MmaOperands>();
      const int k_begin = lane / 16 * 32;
      for (int k = k_begin; k < k_begin + 32; ++k) {
        x[lane % 16][k] *= decode_e8m0(operands.x_scale);
        y[k][lane % 16] *= decode_e8m0(operands.y_scale);
      }
    }
  }
  Accumulator result[16][16] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < Layout::kExtentK; ++k) {
      for (int column = 0; column < 16; ++column) result[row][column] += x[row][k] * y[k][column];
    }
  }
  for (int lane = 0; lane < kWaveSize; ++lane) {
    Accumulator* accumulators = lanes[lane].get_operands<MmaOperands>().accumulators;
    for (int i = 0; i < Layout::kAccumulatorCount; ++i) {
      const MatrixCoord coord = Layout::get_accumulator_coord(lane, i);
      accumulators[i] += result[coord.row][coord.column];
    }
  }
}

// MFMA and WMMA: a lane holds `element_count` consecutive k of row lane % 16. On gfx11 each half-wave holds all of k.
template <int element_count>
struct AmdMmaLayout {
  static constexpr bool kIsReplicated = kArchInfo.mma_kind == MmaKind::wmma_gfx11;
  static constexpr int kXElementCount = element_count;
  static constexpr int kYElementCount = element_count;
  static constexpr int kExtentK = kIsReplicated ? element_count : element_count * kWaveSize / 16;
  static constexpr int kAccumulatorCount = 256 / kWaveSize;

  static MatrixCoord get_x_coord(int lane, int i) {
    return {lane % 16, kIsReplicated ? i : lane / 16 * element_count + i};
  }
  static MatrixCoord get_y_coord(int lane, int i) { return get_x_coord(lane, i); }
  static MatrixCoord get_accumulator_coord(int lane, int i) {
    return {kIsReplicated ? 2 * i + lane / 16 : lane / 16 * kAccumulatorCount + i, lane % 16};
  }
};

// Of K = 128, a lane holds 32 consecutive fp4 elements, or 16 fp8 elements from each half.
template <Type type>
struct ScaledMfmaLayout : AmdMmaLayout<32> {
  static MatrixCoord get_x_coord(int lane, int i) {
    return {lane % 16, type == Type::fp4 ? lane / 16 * 32 + i : lane / 16 * 16 + i % 16 + i / 16 * 64};
  }
  static MatrixCoord get_y_coord(int lane, int i) { return get_x_coord(lane, i); }
};

// mma.sync's m16n8 shapes. A warp of a wgmma has the same A fragment, and these accumulators for each 8 columns.
template <Type type>
struct MmaSyncLayout {
  static constexpr int kPerWord = 32 / sizeof_bits(type);
  static constexpr int kXElementCount = 4 * kPerWord;
  static constexpr int kYElementCount = 2 * kPerWord;
  static constexpr int kExtentK = 8 * kPerWord;
  static constexpr int kAccumulatorCount = 4;

  static int get_k(int lane, int half, int i) { return (4 * half + lane % 4) * kPerWord + i % kPerWord; }
  static MatrixCoord get_x_coord(int lane, int i) {
    return {lane / 4 + i / kPerWord % 2 * 8, get_k(lane, i / kPerWord / 2, i)};
  }
  static MatrixCoord get_y_coord(int lane, int i) { return {lane / 4, get_k(lane, i / kPerWord, i)}; }
  static MatrixCoord get_accumulator_coord(int lane, int i) {
    return {lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2};
  }
};

}  // namespace kiln::sim
