// The interface of a kernel family: all that the planner, the compiler and the launcher know of a mainloop.
#pragma once

#include <span>

#include "runtime/kernels/config_search.hpp"
#include "runtime/kernels/step.hpp"

namespace kiln {

// The config fields that a family uses. The others must have their neutral values.
struct FamilyFeatures {
  bool has_pipelines = false;  // pipeline, scheduler, lds_buffers and wave_groups
  bool has_patches = false;
  bool has_clusters = false;
};

struct WorkgroupSize {
  int thread_count;
  int lds_bytes;
};

// Unless a method says otherwise, `traits` has the sizes of a call and a config that passes check_constraints.
class KernelFamily {
 public:
  KernelFamily(Loop loop, std::string_view header, FamilyFeatures features = {})
      : loop(loop), header(header), features(features) {}
  KernelFamily(const KernelFamily&) = delete;
  KernelFamily& operator=(const KernelFamily&) = delete;
  virtual ~KernelFamily() = default;

  // Constraints. check_problem is called before the search, so config fields may be unset.
  virtual bool check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const;
  virtual bool check_config(const GpuModel& gpu, const KernelTraits& traits, Diagnostic& diagnostic) const = 0;
  [[nodiscard]] virtual bool can_stream_k(const KernelTraits& /*traits*/) const { return false; }

  // Search space. `traits` has the pinned fields, and neutral values for those that no feature needs.
  virtual void enumerate_configs(KernelTraits traits, ConfigSearch& search) const = 0;

  // Resources.
  [[nodiscard]] virtual WorkgroupSize get_workgroup_size(const KernelTraits& traits) const = 0;
  [[nodiscard]] virtual int estimate_registers(const KernelTraits& traits) const = 0;
  [[nodiscard]] virtual bool fits_registers(const GpuModel& gpu, const KernelTraits& traits) const;

  // Cost model.
  [[nodiscard]] virtual CoefficientSet make_default_coefficients(Arch arch) const = 0;
  [[nodiscard]] virtual double estimate_time_us(const CostModel& model, const KernelTraits& traits) const = 0;

  // Source generation. `traits` has no dynamic sizes. The main entry comes first.
  [[nodiscard]] virtual std::string get_kernel_name(const KernelTraits& traits) const;
  [[nodiscard]] virtual std::string describe_arithmetic(const KernelTraits& traits) const;
  [[nodiscard]] virtual std::string_view get_arch_header(const Target& target) const;
  [[nodiscard]] virtual std::string generate_preamble(const KernelTraits& /*traits*/) const { return {}; }
  [[nodiscard]] virtual std::vector<KernelEntry> list_entries(const KernelTraits& traits) const;

  // Launch. A work tile is one K split of one tile; with experts or a list, the count is an upper bound.
  [[nodiscard]] virtual Index get_work_tile_count(const GemmDesc& gemm, const Config& config) const;
  [[nodiscard]] virtual Index get_max_work_tiles_per_launch(const Config& config) const;
  [[nodiscard]] virtual WorkspaceLayout get_workspace_layout(const KernelTraits& traits) const;
  [[nodiscard]] virtual Steps make_steps(const Module& module) const = 0;

  const Loop loop;
  const std::string_view header;  // of kernel_src/, which defines run_kernel
  const FamilyFeatures features;
};

// In the order of the search, which breaks ties.
std::span<const KernelFamily* const> list_kernel_families();

const KernelFamily& get_kernel_family(Loop loop);

}  // namespace kiln
