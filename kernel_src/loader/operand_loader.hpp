// Selects the loader of an operand. Both loaders have the same interface.
#pragma once

#include "arch/base.hpp"
#include "common/conv_geometry.hpp"
#include "loader/im2col_loader.hpp"
#include "loader/matrix_loader.hpp"

namespace kiln {

template <OperandId operand_id>
using OperandLoader =
    conditional_t<operand_id == OperandId::a && uses_im2col(kGemm), Im2colLoader, MatrixLoader<operand_id>>;

}  // namespace kiln
