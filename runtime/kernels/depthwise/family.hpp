// The depthwise family: each thread computes a tile of output pixels on the VALU.
#pragma once

#include "runtime/kernels/kernel_family.hpp"

namespace kiln {

class DepthwiseFamily final : public KernelFamily {
 public:
  DepthwiseFamily() : KernelFamily(Loop::depthwise, "mainloop/depthwise/kernel.hpp", {.has_patches = true}) {}

  bool check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const override;
  bool check_config(const GpuModel& gpu, const KernelTraits& traits, Diagnostic& diagnostic) const override;
  void enumerate_configs(KernelTraits traits, ConfigSearch& search) const override;
  [[nodiscard]] WorkgroupSize get_workgroup_size(const KernelTraits& traits) const override;
  [[nodiscard]] int estimate_registers(const KernelTraits& traits) const override;
  [[nodiscard]] CoefficientSet make_default_coefficients(Arch arch) const override;
  [[nodiscard]] double estimate_time_us(const CostModel& model, const KernelTraits& traits) const override;
  [[nodiscard]] Steps make_steps(const Module& module) const override;
  [[nodiscard]] std::string describe_arithmetic(const KernelTraits& traits) const override;
  [[nodiscard]] Index get_work_tile_count(const GemmDesc& gemm, const Config& config) const override;
};

}  // namespace kiln
