// Copies list entries from a kernel parameter to the workspace, one entry per workgroup.
#pragma once

#include "arch/base.hpp"

namespace kiln {

using KernelListChunk = ListChunk<kConfig.loop == Loop::specialised>;

KILN_FN void upload_list(const KernelListChunk& chunk) {
  constexpr int kWords = KernelListChunk::kEntryBytes / 4;
  const u32 value = chunk.entries[get_workgroup_index()][get_thread_index()];
  wait_on_dependent_grids();
  reinterpret_cast<u32*>(chunk.destination)[get_workgroup_index() * kWords + get_thread_index()] = value;
#ifdef KILN_TMA_KERNEL
  fence_tensor_map_release();
#endif
}

}  // namespace kiln
