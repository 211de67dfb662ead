// Loads a wave's fragments of one operand from global memory to registers, bypassing LDS.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "common/mma_traits.hpp"
#include "loader/element_vector.hpp"
#include "loader/operand_loader.hpp"
#include "mainloop/wave_coord.hpp"
#include "numeric/convert.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

// Each lane loads `vector_k` consecutive K elements at once. A vector that decodes to several chunks feeds as many
// consecutive k-blocks.
template <OperandId operand_id, int vector_k, CachePolicy cache_policy>
class FragmentLoader {
  using Loader = OperandLoader<operand_id>;
  static constexpr int kFragments = operand_id == OperandId::a ? kFragmentsM : kFragmentsN;
  static constexpr int kChunks = operand_id == OperandId::a ? Mma::kAChunks : Mma::kBChunks;
  static constexpr int kVectorChunks = vector_k / get_chunk_k(kTraits);
  static constexpr int kIterationK = vector_k * kFragmentChunks;  // K extent of one vector per lane
  static constexpr int kIterationCount = kWaveK / kIterationK;

 public:
  static constexpr int kLoadCount = kFragments * kChunks * kIterationCount;

  struct Registers {
    ElementVector<Loader::kType, vector_k> vectors[kFragments * kChunks][kIterationCount];

    KILN_FN Chunk get_chunk(int fragment, int k_block, int i) const {
      const auto& vector = vectors[fragment * kChunks + i][k_block / kVectorChunks];
      return decode_chunk<operand_id>(vector.data.word, k_block % kVectorChunks, vector.zero_point);
    }
  };

  KILN_FN FragmentLoader(const KernelParams& params, const WorkTile& tile, const WaveCoord& wave, int k_end)
      : loader_(params, tile, k_end), lane_(wave.lane) {
    KILN_UNROLL for (int i = 0; i < kFragments * kChunks; ++i) {
      rows_[i] =
          loader_.make_row((operand_id == OperandId::a ? wave.row : wave.column) + i / kChunks * 16 + get_coord(i).row);
    }
  }

  KILN_FN void load_global(Registers& registers, int k) const {
    KILN_UNROLL for (int i = 0; i < kFragments * kChunks; ++i) {
      KILN_UNROLL for (int iteration = 0; iteration < kIterationCount; ++iteration) {
        registers.vectors[i][iteration] = loader_.template load<vector_k, cache_policy>(
            rows_[i], k, iteration * kIterationK + get_coord(i).column * vector_k);
      }
    }
  }

  KILN_FN void prefetch(int k) const {
    KILN_UNROLL for (int i = 0; i < kFragments * kChunks; ++i) {
      loader_.prefetch(rows_[i], k, get_coord(i).column * kIterationCount * vector_k);
    }
  }

 private:
  KILN_FN Coord get_coord(int i) const { return get_chunk_coord<operand_id>(lane_, i % kChunks); }

  Loader loader_;
  int lane_;
  typename Loader::Row rows_[kFragments * kChunks];
};

}  // namespace kiln
