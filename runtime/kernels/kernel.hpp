// An instance loaded on a device, with the steps that run a call.
#pragma once

#include "runtime/kernels/step.hpp"

namespace kiln {

class Kernel {
 public:
  Kernel(const std::shared_ptr<Device>& device, const Instance& instance, const CodeObject& code_object);
  Kernel(const Kernel&) = delete;  // the steps refer to module_
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() = default;

  // For a problem that this kernel supports.
  [[nodiscard]] WorkspaceLayout get_workspace_layout(const GemmDesc& gemm) const;

  // Enqueues all launches of a call. `layout` is that of its problem.
  void launch(const BoundArguments& call, Stream stream, void* workspace, const WorkspaceLayout& layout) const;

  void check_tensors_on_device(const BoundArguments& call) const;
  void check_workspace(const void* workspace, std::size_t bytes) const;

 private:
  Module module_;
  Steps steps_;
  bool is_simulated_;
};

inline bool is_empty(const BoundArguments& call) { return is_empty(call.gemm) && !call.zeroes_unused_rows; }

}  // namespace kiln
