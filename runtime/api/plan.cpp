// Launching from a plan.
#include "kiln/runtime.hpp"
#include "kiln/text.hpp"
#include "runtime/kernels/kernel.hpp"
#include "runtime/ops/operators.hpp"

namespace kiln {
namespace {

void check_pinned_config(const Config& pinned_config, const Config& planned) {
  if (pinned_config == Config{} || pinned_config.nearest) return;
  for (const Field<Config>& field : list_config_fields()) {
    if (field.is_equal(pinned_config, {}) || field.is_equal(pinned_config, planned)) continue;
    throw_error("the call pins {}, but the plan has {}", field.format_option(pinned_config),
                field.format_option(planned));
  }
}

template <class Call>
void launch_planned(const Plan& plan, const Call& call, Stream stream, void* workspace) {
  using P = decltype(bind_arguments(call).problem);
  const P* planned = std::get_if<P>(&plan.solution().instance.problem());
  if (planned == nullptr) throw_error("the plan is for another operation: {}", to_string(plan.problem()));
  const BoundCall<P> bound = bind_arguments(call, planned);
  if (is_empty(bound)) return;
  if (const Field<P>* field = find_unsupported_field(bound.problem, *planned))
    throw_error("the call has {}, but the plan is for {}", field->format_option(bound.problem),
                field->format_option(*planned));
  const Kernel& kernel = plan.kernel();
  const WorkspaceLayout layout = kernel.get_workspace_layout(bound.gemm);
  if (std::cmp_greater(layout.get_total_bytes(), plan.workspace_bytes())) {
    throw_error("the call needs a workspace of {} bytes, but the plan reports {}; plan for the largest size",
                layout.get_total_bytes(), plan.workspace_bytes());
  }
  if (layout.get_total_bytes() > 0) kernel.check_workspace(workspace, plan.workspace_bytes());
  kernel.check_tensors_on_device(bound);
  kernel.launch(bound, stream, workspace, layout);
}

}  // namespace

Plan::Plan(Solution solution, std::shared_ptr<const Kernel> kernel, CacheStatus cache_status)
    : solution_(std::move(solution)),
      kernel_(std::move(kernel)),
      cache_status_(cache_status),
      workspace_bytes_(solution_.workspace_bytes()) {}

void Plan::launch(const GemmCall& call, Stream stream, void* workspace) const {
  check_pinned_config(call.config, traits().config);
  launch_planned(*this, call, stream, workspace);
}
void Plan::launch(std::span<const GemmCall> list, Stream stream, void* workspace) const {
  if (!list.empty()) check_pinned_config(list.front().config, traits().config);
  launch_planned(*this, list, stream, workspace);
}
void Plan::launch(const ConvCall& call, Stream stream, void* workspace) const {
  check_pinned_config(call.config, traits().config);
  launch_planned(*this, call, stream, workspace);
}
void Plan::launch(const QuantizeCall& call, Stream stream, void* workspace) const {
  launch_planned(*this, call, stream, workspace);
}
void Plan::launch(const PackCall& call, Stream stream, void* workspace) const {
  launch_planned(*this, call, stream, workspace);
}

Description describe(const GemmCall& call) { return {bind_arguments(call).problem, call.config}; }
Description describe(std::span<const GemmCall> list) { return {bind_arguments(list).problem, list.front().config}; }
Description describe(const ConvCall& call) { return {bind_arguments(call).problem, call.config}; }
Problem describe(const QuantizeCall& call) { return bind_arguments(call).problem; }
Problem describe(const PackCall& call) { return bind_arguments(call).problem; }

}  // namespace kiln
