// From a PackCall to its problem and kernel parameters.
#include "auxiliary/layout.hpp"
#include "runtime/ops/aliasing.hpp"
#include "runtime/ops/elementwise_binding.hpp"
#include "runtime/ops/pack/operator.hpp"

namespace kiln {

Tensor packed_like(const Tensor& x, Packing packing) {
  const MatrixView view = make_matrix_view("x", x);
  const GemmDesc gemm = Operator<PackProblem>::lower_to_gemm(
      {.k = view.columns, .x = {.type = x.type}, .preshuffle = make_preshuffle(packing)});
  const Index rows = round_up(view.rows, get_pack_row_multiple(gemm));
  const Index columns =
      packing == Packing::weights ? get_pack_column_count(gemm) * 128 / std::max(sizeof_bits(x.type), 1) : view.columns;
  Tensor packed = x;
  packed.data = nullptr;
  packed.preshuffled = true;
  packed.packing = packing;
  packed.strides[0] = rows * columns;
  packed.strides[x.rank - 2] = packing == Packing::weights ? columns : 1;
  packed.strides[x.rank - 1] = packing == Packing::weights ? 1 : rows;
  return packed;
}

BoundCall<PackProblem> bind_arguments(const PackCall& call, const PackProblem* planned) {
  BoundCall<PackProblem> bound;
  const Packing packing = call.packing.value_or(call.out.packing.value_or(Packing::weights));
  add_tensor(bound, "out", call.out, TensorUse::output, packing);
  const MatrixView x = bind_elementwise_matrices(call.x, call.out, planned, bound);
  bound.problem.preshuffle = make_preshuffle(packing);
  const Tensor expected = packed_like(call.x, packing);
  const bool is_aligned = x.batch * x.rows * x.columns == 0 || get_common_alignment(call.out, {}) == 16;
  if (!call.out.preshuffled || call.out.strides != expected.strides || call.out.nibbles != call.x.nibbles ||
      !is_aligned) {
    throw_error(
        "out has strides {}; it must be what packed_like gives, with strides {}, at an address aligned to 16 bytes",
        format_strides(call.out), format_strides(expected));
  }
  check_no_aliasing(bound);
  bound.gemm = Operator<PackProblem>::lower_to_gemm(bound.problem);
  return bound;
}

}  // namespace kiln
