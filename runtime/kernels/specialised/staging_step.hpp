// The step that copies what TMA cannot read to the workspace, and runs the tiles on the copies.
#pragma once

#include "runtime/kernels/specialised/tma_tile_step.hpp"

namespace kiln {

constexpr KernelEntry kRelayoutEntry = {.suffix = "_relayout",
                                        .header = "auxiliary/relayout.hpp",
                                        .body = "relayout_operands",
                                        .parameter_type = "RelayoutParams",
                                        .thread_count = kRelayoutThreads,
                                        .lds_bytes = kRelayoutThreads * kRelayoutBytes};

// Copies and tiles alternate, chunk by chunk, as each chunk reuses the workspace.
class StagingStep : public TmaTileStep {
 public:
  explicit StagingStep(const Module& module)
      : TmaTileStep(module), relayout_(module.functions.at(kRelayoutEntry.suffix)) {}

  void launch(LaunchContext& context) const override;

 private:
  void launch_copies(const LaunchContext& context, const RelayoutParams& copies) const;

  Function relayout_;
};

}  // namespace kiln
