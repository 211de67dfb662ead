// Loads the scales and biases of the TMA epilogue, and applies them to a lane's accumulators.
#pragma once

#include "arch/base.hpp"
#include "epilogue/epilogue.hpp"
#include "loader/scale_loader.hpp"
#include "mainloop/specialised/accumulators.hpp"
#include "mainloop/specialised/constants.hpp"
#include "numeric/convert.hpp"

namespace kiln {

// Operands along wgmma's M stay in registers. A warpgroup shares those along N through shared memory.
class EpilogueOperands {
  static constexpr bool kIsMmaMOperandA = kLayout.mma_m_operand == OperandId::a;
  static constexpr int kNPerThread = ceil_div(kLayout.mma_n, 128);
  static constexpr bool kHasNScales = ScaleLoader<kLayout.mma_n_operand>::kAppliesInEpilogue;
  static constexpr bool kHasNBias = kIsMmaMOperandA && Epilogue::kHasBias;

 public:
  // The operands are loaded before the mainloop, which hides their latency.
  KILN_FN EpilogueOperands(const Epilogue& epilogue, const ConsumerCoord& coord) : epilogue_(epilogue), coord_(coord) {
    KILN_UNROLL for (int i = 0; i < 2 * kMBlockCount; ++i) {
      m_operands_[i] = load_operands<kLayout.mma_m_operand>(coord.get_m(i / 2) + i % 2 * 8);
    }
    KILN_UNROLL for (int i = 0; i < kNPerThread; ++i) {
      n_operands_[i] = load_operands<kLayout.mma_n_operand>(get_thread_n(i));
    }
  }

  KILN_FN void store_to_smem() const {
    if constexpr (kLayout.smem_operand_count > 0) {
      sync_warpgroup(coord_.warp / 4);
      KILN_UNROLL for (int i = 0; i < kNPerThread; ++i) {
        if constexpr (kHasNScales)
          lds_store(get_smem_offset(0, get_thread_n(i)), convert_from_float<Type::fp32, 1>(&n_operands_[i].scale));
        if constexpr (kHasNBias)
          lds_store(get_smem_offset(kHasNScales, get_thread_n(i)),
                    convert_from_float<Type::fp32, 1>(&n_operands_[i].bias));
      }
      sync_warpgroup(coord_.warp / 4);
    }
  }

  // Applies the epilogue to one fragment, and writes its two rounded pairs to `pairs`.
  KILN_FN void apply(const LaneAccumulators& accumulators, int m_block, int index, u32* pairs) const {
    const int mma_n = coord_.get_n(index);
    const RegisterArray<8> scales = kHasNScales ? lds_load<8>(get_smem_offset(0, mma_n)) : RegisterArray<8>{};
    const RegisterArray<8> biases = kHasNBias ? lds_load<8>(get_smem_offset(kHasNScales, mma_n)) : RegisterArray<8>{};
    Epilogue::ColumnOperands n_operands[2];
    KILN_UNROLL for (int i = 0; i < 2; ++i) {
      n_operands[i] = {mma_n + i, bit_cast<float>(scales.word[i]), bit_cast<float>(biases.word[i])};
    }
    float fragment[4];
    accumulators.copy_fragment(m_block, index, fragment);
    KILN_UNROLL for (int i = 0; i < 2; ++i) {
      const Operands& m_operands = m_operands_[2 * m_block + i];
      if constexpr (kIsMmaMOperandA) {
        epilogue_.apply<2>({m_operands.offset, m_operands.scale}, n_operands, fragment + 2 * i);
      } else {
        const Epilogue::ColumnOperands column = {0, m_operands.scale, m_operands.bias};
        KILN_UNROLL for (int j = 0; j < 2; ++j) {
          epilogue_.apply<1>({0, n_operands[j].scale}, &column, fragment + 2 * i + j);
        }
      }
      pairs[i] = convert_pair_from_float<kEpilogue.out>(fragment[2 * i], fragment[2 * i + 1]);
    }
  }

 private:
  struct Operands {
    float scale;
    float bias;
    Offset offset;
  };

  template <OperandId operand_id>
  KILN_FN Operands load_operands(int local) const {
    if constexpr (operand_id == OperandId::a) {
      const Epilogue::RowOperands row = epilogue_.load_row(local);
      return {row.scale, 0, row.offset};
    } else {
      const Epilogue::ColumnOperands column = epilogue_.load_column(local);
      return {column.scale, column.bias, 0};
    }
  }

  KILN_FN int get_thread_n(int i) const { return min(128 * i + coord_.warp % 4 * 32 + coord_.lane, kLayout.mma_n - 1); }

  KILN_FN int get_smem_offset(int operand_index, int mma_n) const {
    return kLayout.smem_operand_offset +
           ((coord_.warp / 4 * kLayout.smem_operand_count + operand_index) * kLayout.mma_n + mma_n) * 4;
  }

  Epilogue epilogue_;
  const ConsumerCoord& coord_;
  Operands m_operands_[2 * kMBlockCount];
  Operands n_operands_[kNPerThread];
};

}  // namespace kiln
