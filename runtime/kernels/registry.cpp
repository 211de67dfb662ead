// The one list of kernel families.
#include "runtime/kernels/depthwise/family.hpp"
#include "runtime/kernels/direct/family.hpp"
#include "runtime/kernels/elementwise/family.hpp"
#include "runtime/kernels/specialised/family.hpp"
#include "runtime/kernels/staged/family.hpp"
#include "runtime/kernels/streaming/family.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {

std::span<const KernelFamily* const> list_kernel_families() {
  // They are never destroyed, as other threads may still plan or launch at exit.
  static const auto kFamilies =
      std::to_array<const KernelFamily*>({new SpecialisedFamily, new DepthwiseFamily, new DirectFamily,
                                          new StreamingFamily, new StagedFamily, new ElementwiseFamily});
  return kFamilies;
}

const KernelFamily& get_kernel_family(Loop loop) {
  for (const KernelFamily* family : list_kernel_families()) {
    if (family->loop == loop) return *family;
  }
  throw_error("invalid loop=automatic: a complete config names a kernel family");
}

}  // namespace kiln
