// The work tiles, the workspace and the steps of the specialised family.
#include "runtime/kernels/grouping_steps.hpp"
#include "runtime/kernels/specialised/family.hpp"
#include "runtime/kernels/specialised/staging_plan.hpp"
#include "runtime/kernels/specialised/staging_step.hpp"
#include "runtime/kernels/specialised/tensor_maps.hpp"

namespace kiln {
namespace {

class TmaListUploadStep : public ListUploadStep<true> {
 public:
  explicit TmaListUploadStep(const Module& module) : ListUploadStep(module), layout_(module.traits) {}

 private:
  void encode_maps(const BoundArguments& entry, TensorMaps& maps) const override {
    encode_tensor_maps(*module_.device, module_.traits, layout_, entry.gemm, entry.params, maps);
  }

  SpecialisedLayout layout_;
};

}  // namespace

Index SpecialisedFamily::get_work_tile_count(const GemmDesc& gemm, const Config& config) const {
  if (gemm.op != Op::conv || !loads_nchw_by_tma({Arch::sm90, gemm, config}))
    return KernelFamily::get_work_tile_count(gemm, config);
  return gemm.conv.batch_size * get_tile_count(config, get_element_count(gemm.conv.size), gemm.n) * config.split_k;
}

WorkspaceLayout SpecialisedFamily::get_workspace_layout(const KernelTraits& traits) const {
  WorkspaceLayout layout = KernelFamily::get_workspace_layout(traits);
  if (traits.config.stream_k == StreamK::on)
    layout.partial_bytes += kPartialTileFlagBytes + kAccumulatorBytes * kMaxPartialTiles * get_area(traits.config.tile);
  if (has_workspace_staging(traits)) layout.staging_bytes = StagingPlan(traits).get_workspace_bytes();
  return layout;
}

Steps SpecialisedFamily::make_steps(const Module& module) const {
  Steps steps = make_grouping_steps<TmaListUploadStep>(module);
  steps.push_back(has_workspace_staging(module.traits) ? std::make_unique<StagingStep>(module)
                                                       : std::make_unique<TmaTileStep>(module));
  return steps;
}

}  // namespace kiln
