// The step that runs the persistent kernel.
#pragma once

#include "mainloop/specialised/layout.hpp"
#include "runtime/kernels/tile_step.hpp"

namespace kiln {

class TmaTileStep : public TileStep {
 public:
  explicit TmaTileStep(const Module& module)
      : TileStep(module),
        layout_(module.traits),
        max_active_clusters_(module.gpu.get_max_active_clusters(module.traits.config)) {}

  void launch(LaunchContext& context) const override { launch_problem(context, context.call.gemm); }

 protected:
  // `gemm` is that of context.params, which may be a part of the call's.
  void launch_problem(LaunchContext& context, const GemmDesc& gemm) const;

 private:
  void set_chunk_params(KernelParams& params) const override;

  SpecialisedLayout layout_;
  u32 max_active_clusters_;
};

}  // namespace kiln
