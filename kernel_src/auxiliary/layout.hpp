// How the quantize and pack kernels divide a matrix among workgroups.
#pragma once

#include "common/math.hpp"
#include "common/preshuffle.hpp"

namespace kiln {

constexpr int kElementwiseThreads = 256;
constexpr int kMaxAmaxBlocks = 1024;

// The consecutive K elements that a thread processes at once. 4-bit codes need so much arithmetic that little
// throughput is left for addressing.
constexpr int get_quantize_vector_size(const GemmDesc& gemm) { return sizeof_bits(gemm.epilogue.out) == 4 ? 32 : 8; }

// A per-tensor scale needs a pass over the whole tensor before the first element is stored.
constexpr bool needs_amax_pass(const GemmDesc& gemm) { return gemm.op == Op::quantize && gemm.a.scale.rows == 0; }

// The rows of the group that get_threads_per_group() threads process. For a per-tensor scale, the group is a block of
// rows.
constexpr Index get_quantize_group_rows(const GemmDesc& gemm, Index m) {
  if (!needs_amax_pass(gemm)) return gemm.a.scale.rows;
  // Each thread gets one vector until there are enough blocks to fill the GPU, and then four, which it loads together.
  const Index workgroup_elements = kElementwiseThreads * get_quantize_vector_size(gemm);
  const Index k = max(gemm.k, 1);
  return max(max(ceil_div(m, kMaxAmaxBlocks), ceil_div(workgroup_elements, k)),
             min(m / 256, 4 * workgroup_elements / k));
}

constexpr Index get_quantize_group_k(const GemmDesc& gemm) {
  return gemm.a.scale.k == 0 ? max(gemm.k, 1) : gemm.a.scale.k;
}
constexpr Index get_quantize_k_group_count(const GemmDesc& gemm) {
  return gemm.a.scale.k == 0 ? 1 : ceil_div(gemm.k, gemm.a.scale.k);
}

constexpr int get_threads_per_group(const GemmDesc& gemm) {
  if (needs_amax_pass(gemm)) return kElementwiseThreads;
  const Index vector_count = gemm.a.scale.rows * ceil_div(get_quantize_group_k(gemm), get_quantize_vector_size(gemm));
  const int max_vectors_per_thread = ceil_div(24, get_quantize_vector_size(gemm));
  int thread_count = 1;
  while (thread_count < kElementwiseThreads && Index{thread_count} * max_vectors_per_thread < vector_count)
    thread_count *= 2;
  return thread_count;
}

// The maximum number of rows that one workgroup accesses.
constexpr Index get_quantize_workgroup_rows(const GemmDesc& gemm, Index m) {
  return min(m, kElementwiseThreads / get_threads_per_group(gemm) * get_quantize_group_rows(gemm, m));
}

// Each thread of the pack kernel stores one 16-byte chunk of weights, or one scale.
constexpr Index get_pack_column_count(const GemmDesc& gemm) {
  return gemm.preshuffle.b ? round_up(ceil_div(get_byte_count(gemm.a.type, gemm.k), 16), 2) : gemm.k;
}

constexpr int get_pack_row_multiple(const GemmDesc& gemm) {
  return gemm.preshuffle.b ? kPreshuffleRows
                           : get_shuffled_scale_row_multiple(gemm.preshuffle.a_scale ? OperandId::a : OperandId::b);
}

// Per matrix of a batch.
constexpr Index get_elementwise_workgroup_count(const GemmDesc& gemm, Index m) {
  if (gemm.op == Op::pack)
    return round_up(m, get_pack_row_multiple(gemm)) / 16 * ceil_div(get_pack_column_count(gemm), 16);
  // A tensor with 0 rows still has its per-tensor scale.
  const Index groups = ceil_div(max(m, Index{needs_amax_pass(gemm)}), get_quantize_group_rows(gemm, m)) *
                       get_quantize_k_group_count(gemm);
  return ceil_div(groups, kElementwiseThreads / get_threads_per_group(gemm));
}

}  // namespace kiln
