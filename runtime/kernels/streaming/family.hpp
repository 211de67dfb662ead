// The streaming family: for small M, each wave loads its fragments straight from global memory.
#pragma once

#include "runtime/kernels/kernel_family.hpp"

namespace kiln {

class StreamingFamily final : public KernelFamily {
 public:
  StreamingFamily() : KernelFamily(Loop::streaming, "mainloop/streaming/kernel.hpp") {}

  bool check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const override;
  bool check_config(const GpuModel& gpu, const KernelTraits& traits, Diagnostic& diagnostic) const override;
  void enumerate_configs(KernelTraits traits, ConfigSearch& search) const override;
  [[nodiscard]] WorkgroupSize get_workgroup_size(const KernelTraits& traits) const override;
  [[nodiscard]] int estimate_registers(const KernelTraits& traits) const override;
  [[nodiscard]] CoefficientSet make_default_coefficients(Arch arch) const override;
  [[nodiscard]] double estimate_time_us(const CostModel& model, const KernelTraits& traits) const override;
  [[nodiscard]] Steps make_steps(const Module& module) const override;
};

}  // namespace kiln
