// The threads, shared memory and registers of the specialised family.
#include "mainloop/specialised/layout.hpp"
#include "runtime/kernels/specialised/family.hpp"

namespace kiln {
namespace {

int estimate_consumer_registers(const KernelTraits& traits, const SpecialisedLayout& layout) {
  const bool has_two_partial_sets =
      traits.gemm.a.type == Type::int8 && layout.m_block_count * layout.scale_block_count > 1;
  const int partial_set_count = !needs_accumulator_promotion(traits) ? 0 : has_two_partial_sets ? 2 : 1;
  const int upconvert_registers = uses_mma_sync(traits) ? layout.m_block_count * traits.config.tile.k / 16 + 8
                                  : needs_wgmma_upconvert(traits)
                                      ? 8 + 4 * layout.k_block_count / layout.accumulation_block_count
                                      : 0;
  const int epilogue_registers = layout.uses_smem_epilogue      ? 32
                                 : has_nchw_output(traits.gemm) ? 96
                                 : layout.mma_n <= 16           ? 40
                                                                : 56;
  return upconvert_registers + (layout.m_block_count + partial_set_count) * layout.mma_n / 2 + epilogue_registers;
}

int get_register_limit(const GpuModel& gpu, const SpecialisedLayout& layout, int occupancy) {
  return layout.uses_setmaxnreg ? layout.get_consumer_registers()
                                : gpu.get_max_registers(layout.threads / 32 * occupancy);
}

}  // namespace

int get_max_consumer_registers(const GpuModel& gpu, const KernelTraits& traits) {
  return get_register_limit(gpu, SpecialisedLayout(traits), traits.config.occupancy);
}

[[gnu::flatten]] WorkgroupSize SpecialisedFamily::get_workgroup_size(const KernelTraits& traits) const {
  const SpecialisedLayout layout(traits);
  return {layout.threads, layout.bytes};
}

int SpecialisedFamily::estimate_registers(const KernelTraits& traits) const {
  return estimate_consumer_registers(traits, SpecialisedLayout(traits));
}

[[gnu::flatten, gnu::noinline]] bool SpecialisedFamily::fits_registers(const GpuModel& gpu,
                                                                       const KernelTraits& traits) const {
  const SpecialisedLayout layout(traits);
  return estimate_consumer_registers(traits, layout) <= get_register_limit(gpu, layout, traits.config.occupancy);
}

}  // namespace kiln
