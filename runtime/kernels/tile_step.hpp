// The step that runs the work tiles.
#pragma once

#include "runtime/kernels/step.hpp"

namespace kiln {

constexpr KernelEntry kSplitKReductionEntry = {
    .suffix = "_reduce", .header = "", .body = "reduce_split_k", .thread_count = kReduceThreads};

// Work tiles that exceed one launch run in chunks, each followed by its split-K reduction.
class TileStep : public Step {
 public:
  explicit TileStep(const Module& module, std::string_view entry_suffix = kMainEntry);

  void launch(LaunchContext& context) const override;

 protected:
  // Sets workgroup_count, and whatever else follows from a chunk's work_tile_count.
  virtual void set_chunk_params(KernelParams& params) const { params.workgroup_count = params.work_tile_count; }

 private:
  Function function_;
  Function reduction_;
  Index max_work_tile_count_;
};

// For the families whose tiles are patches of output pixels.
class PatchTileStep : public TileStep {
 public:
  using TileStep::TileStep;

  void launch(LaunchContext& context) const override;
};

}  // namespace kiln
