// L2 prefetch of the input of a direct convolution.
#pragma once

#include "arch/base.hpp"

namespace kiln {

// Patches traverse the input in approximately address order. DRAM serves a work tile's part of it faster as one
// contiguous range than as the scattered accesses of its filter windows.
KILN_FN void prefetch_image(const KernelParams& params, u32 work_tile_index, int lookahead_bytes) {
  const Index begin = work_tile_index * params.image.prefetch_bytes_per_tile + lookahead_bytes;
  const Index bytes = min(params.image.prefetch_bytes_per_tile, params.image.prefetched_bytes - begin);
  BufferResource(params.operands.a.data + begin, get_thread_index() == 0 && bytes > 0)
      .prefetch_bytes(static_cast<int>(bytes));
}

}  // namespace kiln
