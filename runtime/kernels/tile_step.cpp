#include "runtime/kernels/tile_step.hpp"

#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {

TileStep::TileStep(const Module& module, std::string_view entry_suffix)
    : Step(module),
      function_(module.functions.at(entry_suffix)),
      max_work_tile_count_(module.family.get_max_work_tiles_per_launch(module.traits.config)) {
  if (needs_reduction_kernel(module.traits.config)) reduction_ = module.functions.at(kSplitKReductionEntry.suffix);
}

void TileStep::launch(LaunchContext& context) const {
  KernelParams& params = context.params;
  const Range<Index> work_tiles = context.work_tiles;
  for (Index first = work_tiles.begin; first < work_tiles.end; first += max_work_tile_count_) {
    params.first_work_tile = static_cast<u32>(first);
    params.work_tile_count = static_cast<u32>(std::min(work_tiles.end - first, max_work_tile_count_));
    set_chunk_params(params);
    Launch main = make_launch(context, function_, params.workgroup_count, &params);
    main.cluster = get_volume(module_.traits.config.cluster);
    enqueue_launch(context, main);
    if (reduction_.handle != nullptr)
      enqueue_launch(context, make_launch(context, reduction_, params.work_tile_count, &params));
  }
}

void PatchTileStep::launch(LaunchContext& context) const {
  constexpr Index kMaxPrefetchBytes = 1 << 20;  // of one work tile
  ImageParams& image = context.params.image;
  for (int axis = 0; axis < 3; ++axis)
    image.patches[axis] = FastDivmod::from_divisor(get_patch_count(context.call.gemm, module_.traits.config, axis));
  image.prefetch_bytes_per_tile =
      std::min(round_up(ceil_div(image.prefetched_bytes, context.work_tiles.size()), 16), kMaxPrefetchBytes);
  TileStep::launch(context);
}

}  // namespace kiln
