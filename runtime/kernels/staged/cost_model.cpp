// The predicted time of the staged family.
#include "runtime/kernels/wave_mma/cost_model.hpp"
#include "runtime/kernels/staged/family.hpp"
#include "runtime/kernels/staged/stream_k.hpp"

namespace kiln {

CoefficientSet StagedFamily::make_default_coefficients(Arch arch) const { return make_wave_mma_coefficients(arch); }

double StagedFamily::estimate_time_us(const CostModel& model, const KernelTraits& traits) const {
  const Workload work = compute_workload(traits);
  if (traits.config.stream_k != StreamK::on) return estimate_wave_mma_us(*this, model, traits, work);
  const auto estimate_share_us = [&](const KernelTraits& part_traits, Workload part, double share) {
    part.workgroup_count = std::round(part.workgroup_count * share);
    part.dram_bytes *= share;
    return share > 0 ? estimate_wave_mma_us(*this, model, part_traits, part) : 0;
  };
  KernelTraits unsplit = traits;
  unsplit.config.split_k = 1;
  const StreamKParams stream_k =
      plan_split_stream_k(traits.config, static_cast<Index>(work.workgroup_count), model.gpu.compute_units);
  const double unsplit_share = stream_k.first_work_tile / work.workgroup_count;
  return model.get_coefficients(loop).get_struct<WaveMmaCoefficients>().stream_k_slowdown *
         (estimate_share_us(unsplit, compute_workload(unsplit), unsplit_share) +
          estimate_share_us(traits, work, 1 - unsplit_share));
}

}  // namespace kiln
