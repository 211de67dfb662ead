// Vector widths and LDS size of the streaming mainloop.
#pragma once

#include "common/alignment.hpp"
#include "common/math.hpp"
#include "common/mma_traits.hpp"

namespace kiln {

// The consecutive K elements that a lane loads at once: 16 bytes of B, unless a scale block is too short for that.
constexpr int get_streaming_vector_k(const KernelTraits& traits) {
  const int chunk_k = get_chunk_k(traits);
  const int max_vector_k = max(chunk_k, 128 / sizeof_bits(traits.gemm.b.type));
  return needs_accumulator_promotion(traits)
             ? max(chunk_k,
                   min(max_vector_k, get_scale_block_k(traits) / get_fragment_chunk_count(get_mma_kind(traits))))
             : max_vector_k;
}

constexpr int get_streaming_lds_bytes(const Config& config) {
  return config.waves.k > 1 ? config.tile.m * config.tile.n * config.waves.k * 4 : 0;
}

}  // namespace kiln
