// Which elements of an operand each element of a scale tensor covers.
#pragma once

#include "runtime/ops/tensor_checks.hpp"

namespace kiln {

struct ScaleView {
  Scale scale;
  StridedMatrix matrix;
};

struct ScaleArgument {
  std::string_view name;
  const Tensor& tensor;
  std::string_view group_name;  // of the argument that states the group
  std::optional<ScaleGranularity> stated_group;
  const Scale* planned = nullptr;
};

// The group is the stated one, else the tensor's own, else the plan's, else the one that the shape implies.
// A shape that fits two meanings is an error.
ScaleView make_scale_view(const ScaleArgument& argument, const MatrixView& operand, OperandId operand_id, bool& wide);

}  // namespace kiln
