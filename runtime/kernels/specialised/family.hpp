// The specialised family: Hopper's warp-specialised persistent mainloop, with TMA and wgmma.
#pragma once

#include "runtime/kernels/kernel_family.hpp"

namespace kiln {

// On an idle GPU, each 16 consecutive CTAs go to one GPC, whose L2 requests for the same line merge. With PDL they go
// to whichever SMs become free.
constexpr bool has_merged_l2_requests(const Config& config) {
  return config.start == Start::late && config.cluster == GemmShape(1, 1, 1);
}

int get_max_consumer_registers(const GpuModel& gpu, const KernelTraits& traits);

class SpecialisedFamily final : public KernelFamily {
 public:
  SpecialisedFamily() : KernelFamily(Loop::specialised, "mainloop/specialised/kernel.hpp", {.has_clusters = true}) {}

  bool check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const override;
  bool check_config(const GpuModel& gpu, const KernelTraits& traits, Diagnostic& diagnostic) const override;
  void enumerate_configs(KernelTraits traits, ConfigSearch& search) const override;
  [[nodiscard]] WorkgroupSize get_workgroup_size(const KernelTraits& traits) const override;
  [[nodiscard]] int estimate_registers(const KernelTraits& traits) const override;
  [[nodiscard]] CoefficientSet make_default_coefficients(Arch arch) const override;
  [[nodiscard]] double estimate_time_us(const CostModel& model, const KernelTraits& traits) const override;
  [[nodiscard]] Steps make_steps(const Module& module) const override;
  [[nodiscard]] bool can_stream_k(const KernelTraits& traits) const override;
  [[nodiscard]] bool fits_registers(const GpuModel& gpu, const KernelTraits& traits) const override;
  [[nodiscard]] std::string_view get_arch_header(const Target& target) const override;
  [[nodiscard]] std::string generate_preamble(const KernelTraits& traits) const override;
  [[nodiscard]] std::vector<KernelEntry> list_entries(const KernelTraits& traits) const override;
  [[nodiscard]] Index get_work_tile_count(const GemmDesc& gemm, const Config& config) const override;
  [[nodiscard]] WorkspaceLayout get_workspace_layout(const KernelTraits& traits) const override;
};

}  // namespace kiln
