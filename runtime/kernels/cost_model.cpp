#include "runtime/kernels/cost_model.hpp"

#include "runtime/kernels/kernel_family.hpp"

namespace kiln {

CostModel::CostModel(const Target& target) : target(target), gpu(target), sets_(list_kernel_families().size() + 1) {
  for (const KernelFamily* family : list_kernel_families())
    get_coefficients(family->loop) = family->make_default_coefficients(target.arch);
}

double CostModel::estimate_time_us(const GemmDesc& gemm, const Config& config) const {
  return get_kernel_family(config.loop).estimate_time_us(*this, {gpu.arch, gemm, config});
}

}  // namespace kiln
