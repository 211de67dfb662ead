// Calls whose operands are first copied into the form that TMA reads.
#pragma once

#include "runtime/problem/bound_arguments.hpp"

namespace kiln {

// The call for some of its images or matrices.
BoundArguments slice_batch(const BoundArguments& call, Range<Index> items);

// Each returns the copy to launch, and points the call at its result.
RelayoutCopy relayout_filter(const KernelTraits& traits, BoundArguments& call, char* destination);
RelayoutCopy relayout_image(const KernelTraits& traits, BoundArguments& call, Range<Index> pixels, char* destination);
RelayoutCopy relayout_matrices(const KernelTraits& traits, BoundArguments& call, OperandId operand_id,
                               Range<Index> rows, char* destination);

}  // namespace kiln
