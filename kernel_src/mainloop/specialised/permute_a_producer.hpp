// The producer warp that prepares A for the mma.sync consumer.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/persistent_tile_scheduler.hpp"
#include "mainloop/specialised/pipeline.hpp"
#include "numeric/convert.hpp"

namespace kiln {

// Permutes each chunk of A to the K order of upconverted 4-bit weights. Odd rows also swap their halves, so that the
// two rows that eight lanes read together are in different banks.
KILN_FN void permute_a(PersistentTileScheduler scheduler, int lane) {
  constexpr int kLaneChunks = max(kTile.m * kTile.k / 8 / 32, 1);
  constexpr int kBatchSize = gcd(kLaneChunks, 4);
  PipelineState state;
  do {
    KILN_NO_UNROLL for (int k = scheduler.k_range.begin; k < scheduler.k_range.end; k += kTile.k, state.advance()) {
      state.get_a_full_barrier().wait(state.parity);
      KILN_NO_UNROLL for (int first = 0; first < kLaneChunks; first += kBatchSize) {
        const int offset = state.get_stage_offset() + first * 512;
        Chunk chunks[kBatchSize];
        KILN_UNROLL for (int i = 0; i < kBatchSize; ++i) chunks[i] = lds_load<16>(offset + i * 512 + lane * 16);
        sync_warp();
        KILN_UNROLL for (int i = 0; i < kBatchSize; ++i) {
          lds_store(offset + i * 512 + (lane * 16 ^ lane / 8 % 2 * 64),
                    decode_chunk<OperandId::a>(chunks[i].word, 0, 0));
        }
      }
      fence_proxy_async();
      sync_warp();
      if (lane == 0) state.get_full_barrier().arrive();
    }
  } while (scheduler.advance());
}

}  // namespace kiln
