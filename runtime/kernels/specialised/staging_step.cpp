#include "runtime/kernels/specialised/staging_step.hpp"
#include <utility>
#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/specialised/relayout_copies.hpp"
#include "runtime/kernels/specialised/staging_plan.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {

void StagingStep::launch_copies(const LaunchContext& context, const RelayoutParams& copies) const {
  Launch launch =
      make_launch(context, relayout_, copies.a.get_workgroup_count() + copies.b.get_workgroup_count(), &copies);
  // With PDL, these small workgroups would accumulate on the SMs that the previous kernel leaves idle.
  launch.use_pdl = false;
  if (launch.workgroup_count > 0) enqueue_launch(context, launch);
}

void StagingStep::launch(LaunchContext& context) const {
  const KernelTraits traits = make_call_traits(module_.traits, context.call.gemm);
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  const StagingPlan plan(traits);
  if (!plan.fits_workspace())
    throw_error("the plan stages its operands, which exceed the workspace at these sizes; make a plan for this call");
  char* const b_copy = context.workspace + context.layout.get_staging_offset();
  char* const a_copy = b_copy + plan.get_b_bytes();
  const bool is_b_staged = is_staged_in_workspace(traits, OperandId::b);
  const Index tile_m = Index{config.tile.m} * config.cluster.m;
  BoundArguments call = context.call;
  call.gemm = gemm;
  RelayoutParams pending = {};
  if (uses_im2col(gemm) && is_b_staged) pending.b = relayout_filter(traits, call, b_copy);
  for (Index batch_chunk = 0; batch_chunk < plan.get_batch_chunk_count(); ++batch_chunk) {
    const Range<Index> items = plan.get_items(batch_chunk);
    BoundArguments slice = slice_batch(call, items);
    if (!uses_im2col(gemm) && is_b_staged)
      pending.b = relayout_matrices(traits, slice, OperandId::b, {0, items.size() * gemm.n}, b_copy);
    const Index row_tile_count = ceil_div(get_padded_m(slice.gemm, config), tile_m);
    const Index tiles_per_row = module_.family.get_work_tile_count(slice.gemm, config) / row_tile_count;
    const auto get_work_tile = [&](Index row) {
      return std::min(ceil_div(row, tile_m), row_tile_count) * tiles_per_row;
    };
    for (Index row_chunk = 0; row_chunk < plan.get_row_chunk_count(); ++row_chunk) {
      BoundArguments staged = slice;
      const Range<Index> inputs = plan.get_inputs(batch_chunk, row_chunk);
      if (is_staged_in_workspace(traits, OperandId::a)) {
        pending.a = uses_im2col(gemm) ? relayout_image(traits, staged, inputs, a_copy)
                                      : relayout_matrices(traits, staged, OperandId::a, inputs, a_copy);
      }
      launch_copies(context, std::exchange(pending, {}));
      const Range<Index> rows = plan.get_rows(row_chunk);
      context.set_params(staged);
      context.work_tiles = {get_work_tile(rows.begin), get_work_tile(rows.end)};
      launch_problem(context, staged.gemm);
    }
  }
}

}  // namespace kiln
