// The step that passes the problems of a list to the device.
#pragma once

#include <cstring>

#include "runtime/kernels/step.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {

constexpr KernelEntry make_list_upload_entry(const Config& config) {
  return {.suffix = "_upload",
          .header = "auxiliary/list_upload.hpp",
          .body = "upload_list",
          .parameter_type = "KernelListChunk",
          .thread_count = get_list_entry_bytes(config) / 4};
}

// Entries go to the workspace as kernel arguments, which a graph captures by value. It sets the exact work tiles.
template <bool has_tensor_maps>
class ListUploadStep : public Step {
 public:
  explicit ListUploadStep(const Module& module)
      : Step(module), function_(module.functions.at(make_list_upload_entry(module.traits.config).suffix)) {}

  void launch(LaunchContext& context) const override {
    const BoundArguments& call = context.call;
    const Config& config = module_.traits.config;
    Index tile_count = 0;
    std::size_t first = 0;
    if constexpr (has_tensor_maps) {
      if (get_inline_entry_count(config) > 0) first = fill_chunk(call, 0, context.inline_entries, tile_count);
    }
    Chunk chunk;
    for (chunk.destination = context.workspace; first < call.list.size(); first += Chunk::kCapacity) {
      enqueue_launch(context, make_launch(context, function_, fill_chunk(call, first, chunk, tile_count), &chunk));
      chunk.destination += sizeof chunk.entries;
    }
    context.work_tiles = {0, tile_count * config.split_k};
  }

 protected:
  virtual void encode_maps(const BoundArguments& /*entry*/, TensorMaps& /*maps*/) const {}

 private:
  using Chunk = ListChunk<has_tensor_maps>;

  // Adds the problems from index `first` on, and their tiles to tile_count. Returns the number of problems.
  unsigned fill_chunk(const BoundArguments& call, std::size_t first, Chunk& chunk, Index& tile_count) const {
    const auto count = static_cast<unsigned>(std::min<std::size_t>(Chunk::kCapacity, call.list.size() - first));
    ListEntry entry = {};
    for (unsigned i = 0; i < count; ++i) {
      const BoundArguments arguments = call.bind_list_entry(call, first + i);
      entry.operands = arguments.params.operands;
      tile_count += get_tile_count(module_.traits.config, arguments.gemm.m, arguments.gemm.n);
      entry.operands.tile_end = static_cast<u32>(tile_count);
      if (has_tensor_maps && !is_empty(arguments.gemm)) encode_maps(arguments, entry.maps);
      std::memcpy(chunk.entries[i], &entry, Chunk::kEntryBytes);
    }
    return count;
  }

  Function function_;
};

}  // namespace kiln
