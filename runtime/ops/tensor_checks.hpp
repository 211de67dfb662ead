// The checks that every operator makes on its tensors.
#pragma once

#include <string>
#include "runtime/problem/addressing.hpp"
#include "runtime/problem/bound_arguments.hpp"

namespace kiln {

std::string format_shape(const Tensor& tensor);
std::string format_strides(const Tensor& tensor);

// Checks what holds for any tensor, which may be preshuffled only in the `accepted` layout. Returns false if it is
// empty.
bool validate_tensor(std::string_view name, const Tensor& tensor, std::optional<Packing> accepted);

// Validates the tensor, and adds it to bound.tensors. An optional one may be absent.
inline void add_tensor(BoundArguments& bound, std::string_view name, const Tensor& tensor, TensorUse use,
                       std::optional<Packing> accepted = {}) {
  if ((tensor || use == TensorUse::input || use == TensorUse::output) && validate_tensor(name, tensor, accepted))
    bound.tensors.push_back({name, &tensor, use});
}

// A tensor as [batch, rows, columns]. A dimension of extent 1 has stride 0.
struct MatrixView {
  Index batch = 1;
  Index rows = 1;
  Index columns = 1;
  StridedMatrix matrix = {};
  bool has_batch_dimension = false;
};

MatrixView make_matrix_view(std::string_view name, const Tensor& tensor);
void check_matrix_shape(std::string_view name, const Tensor& tensor, const MatrixView& view, Index batch, Index rows,
                        Index columns);

// Sets the operand's type, order and alignment, and `wide` if it needs 64-bit offsets.
void bind_operand(std::string_view name, const Tensor& tensor, MatrixView& view, const Operand* planned,
                  Operand& operand, bool& wide);

// For an output whose rows must be contiguous. Returns its alignment.
int bind_output_matrix(std::string_view name, const Tensor& tensor, const MatrixView& view, bool& wide);

// The alignment in bytes that the tensor's address and some counts of its elements have in common.
int get_common_alignment(const Tensor& tensor, std::initializer_list<Index> element_counts);

// A vector with one element for each column, for the whole batch or for each matrix.
StridedMatrix make_vector_view(std::string_view name, const Tensor& tensor, Index batch, Index columns);

// The activation, and the residual, which has the output's layout. epilogue.out_align must be set.
void bind_epilogue(const Tensor& out, const Tensor& residual, Activation activation, Clamp clamp,
                   EpilogueDesc& epilogue, KernelParams& params);

}  // namespace kiln
