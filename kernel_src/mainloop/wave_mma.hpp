// The accumulators of one wave's part of a tile, and the MMAs and scaling that update them.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "loader/scale_loader.hpp"
#include "mainloop/wave_coord.hpp"
#include "mainloop/wave_scale_loader.hpp"

namespace kiln {

class WaveMma {
 public:
  // Accumulates `k_block_count` k-blocks from `first_k_block` on, which share `scales`, into `m_count` fragment rows
  // from `first_m` on. chunks.get_chunk<operand_id>(fragment, k_block, i) returns the lane's i-th chunk of a fragment.
  template <int k_block_count, int m_count = kFragmentsM, class Chunks>
  KILN_FN void accumulate(const Chunks& chunks, int first_k_block, const BlockScales& scales, int first_m = 0) {
    Chunk a[m_count][k_block_count][Mma::kAChunks];
    KILN_UNROLL for (int i = 0; i < m_count; ++i) gather_chunks<OperandId::a>(chunks, first_m + i, first_k_block, a[i]);
    KILN_UNROLL for (int j = 0; j < kFragmentsN; ++j) {
      Chunk b[k_block_count][Mma::kBChunks];
      gather_chunks<OperandId::b>(chunks, j, first_k_block, b);
      KILN_UNROLL for (int i = 0; i < m_count; ++i) accumulate_fragment<k_block_count>(a[i], b, first_m + i, j, scales);
    }
  }

  KILN_FN void get_vector(int i, int j, int vector_index, float* values) const {
    KILN_UNROLL for (int e = 0; e < 4; ++e) values[e] = static_cast<float>(totals_[i][j][4 * vector_index + e]);
  }

  KILN_FN bool is_finite() const {
    float zeros[4] = {};
    KILN_UNROLL for (int i = 0; i < kFragmentsM * kFragmentsN * kFragmentVectors; ++i) {
      float values[4];
      get_vector(i / kFragmentVectors / kFragmentsN, i / kFragmentVectors % kFragmentsN, i % kFragmentVectors, values);
      KILN_UNROLL for (int e = 0; e < 4; ++e) zeros[e] = fma(values[e], 0, zeros[e]);
    }
    return zeros[0] + zeros[1] + zeros[2] + zeros[3] == 0;
  }

 private:
  template <OperandId operand_id, class Chunks, int k_block_count, int count>
  static KILN_FN void gather_chunks(const Chunks& chunks, int fragment, int first_k_block,
                                    Chunk (&result)[k_block_count][count]) {
    KILN_UNROLL for (int i = 0; i < k_block_count * count; ++i) {
      result[i / count][i % count] =
          chunks.template get_chunk<operand_id>(fragment, first_k_block + i / count, i % count);
    }
  }

  template <class T>
  static KILN_FN void multiply(const Chunk* a, const Chunk* b, T* accumulators) {
    if constexpr (kHasMMajorAccumulators) {
      Mma::multiply<kMmaTypeB, kMmaTypeA>(b, a, accumulators);
    } else {
      Mma::multiply<kMmaTypeA, kMmaTypeB>(a, b, accumulators);
    }
  }

  template <int k_block_count, class Total = conditional_t<kNeedsPromotion, float, Accumulator>, class Atom = Mma>
  KILN_FN void accumulate_fragment(const Chunk (*a)[Mma::kAChunks], const Chunk (*b)[Mma::kBChunks], int i, int j,
                                   const BlockScales& scales) {
    Total* total = totals_[i][j];
    Accumulator partial[4 * kFragmentVectors] = {};
    KILN_UNROLL for (int k_block = 0; k_block < k_block_count; ++k_block) {
      if constexpr (kNeedsPromotion) {
        multiply(a[k_block], b[k_block], partial);
      } else if constexpr (kUsesScaledMfma) {
        Atom::template multiply<kMmaTypeA, kMmaTypeB>(a[k_block], b[k_block], total, scales.a.get_code(i),
                                                      scales.b.get_code(j));
      } else {
        multiply(a[k_block], b[k_block], total);
      }
    }
    if constexpr (kNeedsPromotion) {
      KILN_UNROLL for (int e = 0; e < 4 * kFragmentVectors; ++e) {
        float scale = 1;
        if constexpr (ScaleLoader<OperandId::a>::kAppliesInMainloop)
          scale *= scales.a.get_value(e / kLaneColumns * kFragmentsM + i);
        if constexpr (ScaleLoader<OperandId::b>::kAppliesInMainloop)
          scale *= scales.b.get_value(j * kLaneColumns + e % kLaneColumns);
        total[e] = fma(static_cast<float>(partial[e]), scale, total[e]);
      }
    }
  }

  conditional_t<kNeedsPromotion, float, Accumulator> totals_[kFragmentsM][kFragmentsN][4 * kFragmentVectors] = {};
};

}  // namespace kiln
