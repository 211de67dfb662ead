// The step that zeroes the output rows which belong to no expert.
#pragma once

#include "runtime/kernels/step.hpp"

namespace kiln {

constexpr KernelEntry kZeroFillEntry = {.suffix = "_zero_fill",
                                        .header = "auxiliary/zero_fill.hpp",
                                        .body = "zero_unused_rows",
                                        .thread_count = kZeroFillThreads};

class ZeroFillStep : public Step {
 public:
  explicit ZeroFillStep(const Module& module) : Step(module), function_(module.functions.at(kZeroFillEntry.suffix)) {}

  void launch(LaunchContext& context) const override {
    if (!context.call.zeroes_unused_rows) return;
    const GemmDesc& gemm = context.call.gemm;
    const Index row_count = gemm.grouping == Grouping::masked ? gemm.batch * gemm.m : gemm.m;
    KernelParams& params = context.params;
    params.workgroup_count = static_cast<u32>(std::min(ceil_div(row_count, 8), Index{2} * module_.gpu.compute_units));
    enqueue_launch(context, make_launch(context, function_, params.workgroup_count, &params));
  }

  [[nodiscard]] bool should_run_if_empty() const override { return true; }

 private:
  Function function_;
};

}  // namespace kiln
