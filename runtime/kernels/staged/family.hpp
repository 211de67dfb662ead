// The staged family: tiles pass through LDS, under one of several software pipelines.
#pragma once

#include "runtime/kernels/kernel_family.hpp"

namespace kiln {

class StagedFamily final : public KernelFamily {
 public:
  StagedFamily() : KernelFamily(Loop::staged, "mainloop/staged/kernel.hpp", {.has_pipelines = true}) {}

  bool check_config(const GpuModel& gpu, const KernelTraits& traits, Diagnostic& diagnostic) const override;
  void enumerate_configs(KernelTraits traits, ConfigSearch& search) const override;
  [[nodiscard]] WorkgroupSize get_workgroup_size(const KernelTraits& traits) const override;
  [[nodiscard]] int estimate_registers(const KernelTraits& traits) const override;
  [[nodiscard]] CoefficientSet make_default_coefficients(Arch arch) const override;
  [[nodiscard]] double estimate_time_us(const CostModel& model, const KernelTraits& traits) const override;
  [[nodiscard]] Steps make_steps(const Module& module) const override;
  [[nodiscard]] bool can_stream_k(const KernelTraits& traits) const override;
  [[nodiscard]] Index get_max_work_tiles_per_launch(const Config& config) const override;
};

}  // namespace kiln
