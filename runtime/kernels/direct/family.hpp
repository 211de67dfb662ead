// The direct family: for convolutions with few channels in a group, LDS holds the halo of a patch of outputs.
#pragma once

#include "runtime/kernels/kernel_family.hpp"

namespace kiln {

class DirectFamily final : public KernelFamily {
 public:
  DirectFamily() : KernelFamily(Loop::direct, "mainloop/direct/kernel.hpp", {.has_patches = true}) {}

  bool check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const override;
  bool check_config(const GpuModel& gpu, const KernelTraits& traits, Diagnostic& diagnostic) const override;
  void enumerate_configs(KernelTraits traits, ConfigSearch& search) const override;
  [[nodiscard]] WorkgroupSize get_workgroup_size(const KernelTraits& traits) const override;
  [[nodiscard]] int estimate_registers(const KernelTraits& traits) const override;
  [[nodiscard]] CoefficientSet make_default_coefficients(Arch arch) const override;
  [[nodiscard]] double estimate_time_us(const CostModel& model, const KernelTraits& traits) const override;
  [[nodiscard]] Steps make_steps(const Module& module) const override;
  [[nodiscard]] Index get_work_tile_count(const GemmDesc& gemm, const Config& config) const override;
  [[nodiscard]] Index get_max_work_tiles_per_launch(const Config& config) const override;
};

}  // namespace kiln
