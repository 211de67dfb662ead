// The steps of the staged family.
#include "runtime/kernels/grouping_steps.hpp"
#include "runtime/kernels/staged/family.hpp"
#include "runtime/kernels/staged/stream_k.hpp"
#include "runtime/kernels/tile_step.hpp"

namespace kiln {
namespace {

// Runs the tiles before stream-K's tail wave, one workgroup each, and leaves the tail to the next step.
class FullWavesStep : public Step {
 public:
  explicit FullWavesStep(const Module& module) : Step(module), function_(module.functions.at(kMainEntry)) {}

  void launch(LaunchContext& context) const override {
    const Config& config = module_.traits.config;
    KernelParams& params = context.params;
    params.stream_k = plan_split_stream_k(config, context.work_tiles.end, module_.gpu.compute_units);
    const Index tile_count = params.stream_k.first_work_tile / config.split_k;
    for (Index first = 0; first < tile_count; first += kMaxWorkTilesPerLaunch) {
      params.first_work_tile = static_cast<u32>(first * config.split_k);
      params.work_tile_count = static_cast<u32>(std::min(tile_count - first, kMaxWorkTilesPerLaunch));
      enqueue_launch(context, make_launch(context, function_, params.work_tile_count, &params));
    }
    context.work_tiles.begin = params.stream_k.first_work_tile;
  }

 private:
  Function function_;
};

}  // namespace

Index StagedFamily::get_max_work_tiles_per_launch(const Config& config) const {
  return config.stream_k == StreamK::on ? get_max_split_work_tiles(config)
                                        : KernelFamily::get_max_work_tiles_per_launch(config);
}

Steps StagedFamily::make_steps(const Module& module) const {
  Steps steps = make_grouping_steps(module);
  if (module.traits.config.stream_k == StreamK::on) steps.push_back(std::make_unique<FullWavesStep>(module));
  steps.push_back(std::make_unique<TileStep>(module));
  return steps;
}

}  // namespace kiln
