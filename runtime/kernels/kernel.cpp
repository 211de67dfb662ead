#include "runtime/kernels/kernel.hpp"

#include <bit>

#include "auxiliary/layout.hpp"
#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/source.hpp"
#include "runtime/problem/limits.hpp"

namespace kiln {
namespace {

std::vector<SimRange> list_sim_ranges(const BoundArguments& call, const char* workspace, Index workspace_bytes) {
  std::vector<SimRange> ranges = {{workspace, workspace + workspace_bytes, true}};
  for_each_tensor(call, [&](const NamedTensor& named) {
    const auto* begin = static_cast<const char*>(named.tensor->data);
    ranges.push_back({begin, begin + named.tensor->storage_bytes(), named.is_output()});
  });
  return ranges;
}

}  // namespace

bool is_empty(const GemmDesc& gemm) {
  if (needs_amax_pass(gemm)) return gemm.batch == 0;
  return gemm.m == 0 || gemm.n == 0 || gemm.batch == 0 || (gemm.op == Op::pack && gemm.k == 0);
}

Kernel::Kernel(const std::shared_ptr<Device>& device, const Instance& instance, const CodeObject& code_object)
    : module_{device, GpuModel(device->target()), get_kernel_family(instance.traits().config.loop), instance.traits(),
              code_object.resources.occupancy},
      is_simulated_(device->target().simulated) {
  const std::vector<KernelEntry> entries = module_.family.list_entries(module_.traits);
  const std::vector<Function> functions = device->load(code_object.code, list_entry_points(module_.traits));
  for (std::size_t i = 0; i < entries.size(); ++i) module_.functions[entries[i].suffix] = functions[i];
  steps_ = module_.family.make_steps(module_);
}

WorkspaceLayout Kernel::get_workspace_layout(const GemmDesc& gemm) const {
  return module_.family.get_workspace_layout(make_call_traits(module_.traits, gemm));
}

void Kernel::launch(const BoundArguments& call, Stream stream, void* workspace, const WorkspaceLayout& layout) const {
  LaunchContext context(call, stream, static_cast<char*>(workspace), layout);
  context.work_tiles.end = module_.family.get_work_tile_count(call.gemm, module_.traits.config);
  if (context.work_tiles.end > kMaxRows)
    throw_error("the problem has {} work tiles; the limit is {}", context.work_tiles.end, kMaxRows);
  std::vector<SimRange> sim_ranges;
  if (is_simulated_)
    context.sim_ranges = sim_ranges = list_sim_ranges(call, context.workspace, layout.get_total_bytes());
  const bool has_work = !is_empty(call.gemm);
  for (const auto& step : steps_) {
    if (has_work || step->should_run_if_empty()) step->launch(context);
  }
}

void Kernel::check_tensors_on_device(const BoundArguments& call) const {
  for_each_tensor(call, [&](const NamedTensor& named) {
    if (module_.device->is_device_pointer(named.tensor->data)) return;
    throw_error("{} is at {}, which is not memory of {}; every tensor must be on the runtime's device", named.name,
                named.tensor->data, module_.device->get_listing().name);
  });
}

void Kernel::check_workspace(const void* workspace, std::size_t bytes) const {
  if (bytes == 0) return;
  if (workspace != nullptr && std::bit_cast<Index>(workspace) % 16 == 0 && module_.device->is_device_pointer(workspace))
    return;
  throw_error("workspace is {}; it must be {} bytes of the memory of {}, aligned to 16", workspace, bytes,
              module_.device->get_listing().name);
}

}  // namespace kiln
