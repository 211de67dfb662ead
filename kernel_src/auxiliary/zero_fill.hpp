// Zeroes the output rows that belong to no expert. Each wave processes whole rows.
#pragma once

#include "arch/base.hpp"

namespace kiln {

// The total row count of all experts, with the counts clamped as in TileScheduler.
KILN_FN u32 sum_expert_rows(const KernelParams& params) {
  const u32 row_count = params.operands.m;
  u32 sum = 0;
  KILN_NO_UNROLL for (int expert = get_thread_index() % kWaveSize; expert < params.batch; expert += kWaveSize) {
    sum = min(sum + static_cast<u32>(max(params.counts[expert], 0)), row_count);
  }
  KILN_UNROLL for (int distance = 1; distance < kWaveSize; distance *= 2) {
    sum = min(sum + bit_cast<u32>(shuffle_xor(bit_cast<float>(sum), distance)), row_count);
  }
  return sum;
}

KILN_FN void zero_row(const StridedMatrix& out, int matrix_index, Index row) {
  struct alignas(kEpilogue.out_align) Vector {
    u16 halves[kEpilogue.out_align / 2];
  };
  constexpr Index kVectorCount = get_byte_count(kEpilogue.out, kGemm.n) / kEpilogue.out_align;
  auto* vectors = reinterpret_cast<Vector*>(
      out.data + get_byte_count(kEpilogue.out, matrix_index * out.batch_stride + row * out.row_stride));
  KILN_NO_UNROLL for (Index i = get_thread_index() % kWaveSize; i < kVectorCount; i += kWaveSize) vectors[i] = {};
}

KILN_FN void zero_unused_rows(const KernelParams& params) {
  constexpr int kWaveCount = kZeroFillThreads / kWaveSize;
  const u32 wave = get_workgroup_index() * kWaveCount + get_thread_index() / kWaveSize;
  const u32 grid_wave_count = params.workgroup_count * kWaveCount;
  const GemmOperands& operands = params.operands;
  wait_on_dependent_grids();
  if constexpr (kGemm.grouping == Grouping::contiguous) {
    KILN_NO_UNROLL for (Index row = sum_expert_rows(params) + wave; row < operands.m; row += grid_wave_count) {
      zero_row(operands.out, 0, row);
    }
  } else {
    KILN_NO_UNROLL for (Index index = wave; index < Index{params.batch} * operands.m; index += grid_wave_count) {
      const int expert = static_cast<int>(index / operands.m);
      if (index % operands.m >= params.counts[expert]) zero_row(operands.out, expert, index % operands.m);
    }
  }
}

}  // namespace kiln
