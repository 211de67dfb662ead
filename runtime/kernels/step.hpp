// A plan runs as a list of steps. Each expands to its launches at call time, with no allocation.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/device/device.hpp"
#include "runtime/problem/bound_arguments.hpp"
#include "runtime/target/gpu_model.hpp"

namespace kiln {

class KernelFamily;

// A __global__ function of the generated source.
struct KernelEntry {
  std::string_view suffix;  // of its name, which identifies it in the module
  std::string_view header;  // of kernel_src/; empty if the main entry's defines `body`
  std::string_view body;
  std::string_view parameter_type = "KernelParams";
  int thread_count;
  int lds_bytes = 0;
  int occupancy = 1;
  std::string_view macro = "KILN_KERNEL";
};

constexpr std::string_view kMainEntry;

// An instance, loaded on a device.
struct Module {
  std::shared_ptr<Device> device;
  GpuModel gpu;
  const KernelFamily& family;
  KernelTraits traits;
  int occupancy;                                        // as compiled
  std::map<std::string_view, Function> functions = {};  // by KernelEntry::suffix
};

// The regions of a call's workspace, in this order.
struct WorkspaceLayout {
  Index list_bytes = 0;     // the uploaded entries of a list
  Index partial_bytes = 0;  // partial results of split-K, stream-K or amax
  Index staging_bytes = 0;  // copies of operands

  [[nodiscard]] Index get_partial_offset() const { return list_bytes; }
  [[nodiscard]] Index get_staging_offset() const { return list_bytes + partial_bytes; }
  [[nodiscard]] Index get_total_bytes() const { return get_staging_offset() + staging_bytes; }
};

// What the steps of one call share.
struct LaunchContext {
  LaunchContext(const BoundArguments& call, Stream stream, char* workspace, const WorkspaceLayout& layout)
      : call(call), stream(stream), workspace(workspace), layout(layout) {
    set_params(call);
  }

  void set_params(const BoundArguments& arguments) {
    params = arguments.params;
    params.batch = static_cast<int>(arguments.gemm.batch);
    params.list = workspace;
    params.partials = reinterpret_cast<float*>(workspace + layout.get_partial_offset());
  }

  const BoundArguments& call;
  Stream stream;
  char* workspace;
  const WorkspaceLayout& layout;
  Range<Index> work_tiles = {};          // that no step has launched yet
  std::span<const SimRange> sim_ranges;  // the memory that kernels may access
  KernelParams params;

  // The main kernel's second argument, if it has one. It is left uninitialised for its size.
  union {
    TensorMaps tensor_maps;
    ListChunk<true> inline_entries;
  };
};

class Step {
 public:
  explicit Step(const Module& module) : module_(module) {}
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step() = default;

  virtual void launch(LaunchContext& context) const = 0;

  // Whether the step runs for a call that has no work tiles.
  [[nodiscard]] virtual bool should_run_if_empty() const { return false; }

 protected:
  [[nodiscard]] Launch make_launch(const LaunchContext& context, const Function& function, Index workgroup_count,
                                   const void* params) const {
    return {.function = function,
            .workgroup_count = static_cast<unsigned>(workgroup_count),
            .use_pdl = module_.traits.config.start == Start::early,
            .params = params,
            .tma_params = &context.tensor_maps,
            .ranges = context.sim_ranges};
  }

  void enqueue_launch(const LaunchContext& context, const Launch& launch) const {
    module_.device->launch(launch, context.stream);
  }

  const Module& module_;
};

using Steps = std::vector<std::unique_ptr<const Step>>;

// A kernel's traits with a call's sizes. The kernel's alignments stay, as they decide what is staged.
inline KernelTraits make_call_traits(const KernelTraits& kernel_traits, const GemmDesc& gemm) {
  KernelTraits traits = {kernel_traits.arch, gemm, kernel_traits.config};
  traits.gemm.a.align = kernel_traits.gemm.a.align;
  traits.gemm.b.align = kernel_traits.gemm.b.align;
  return traits;
}

// Whether the problem has no result to write.
bool is_empty(const GemmDesc& gemm);

}  // namespace kiln
