// A column-major D is the row-major D^T = op(B)^T * op(A)^T, so BLAS's B, A, n and m are Kiln's a, b, m and n.
#include "runtime/importers/blas_gemm.hpp"

#include <fmt/ranges.h>

#include "runtime/problem/addressing.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

// A BLAS matrix as Kiln's [rows, columns] tensor.
struct BlasTensor {
  BlasMatrix matrix;
  char blas_name;
  std::string_view key;
  Order order;
  Index rows;
  Index columns;

  [[nodiscard]] Index get_contiguous_extent() const { return order == Order::row ? columns : rows; }
  [[nodiscard]] Index get_strided_extent() const { return order == Order::row ? rows : columns; }

  // The stride of a dimension with one element is never used.
  [[nodiscard]] Index get_pitch() const {
    return std::max(get_strided_extent() > 1 ? matrix.leading_dimension : 0, get_contiguous_extent());
  }
};

// Names only what differs from a dense tensor's defaults, so that equal problems have equal strings.
std::string format_blas_addressing(const BlasTensor& tensor, Index batch_count) {
  const Type type = tensor.matrix.type;
  int dense_alignment = Operand{}.align;
  limit_alignment(dense_alignment, type, tensor.get_contiguous_extent());
  int alignment = dense_alignment;
  for (const Index stride : {tensor.get_pitch(), batch_count > 1 ? tensor.matrix.batch_stride.value_or(0) : 0}) {
    if (stride < 0 || stride > kMaxElements)
      throw_error("a stride of matrix {} is {}; expected 0 to {}", tensor.blas_name, stride, kMaxElements);
    if (sizeof_bits(type) == 4 && stride % 2 != 0)
      throw_error("a stride of the 4-bit matrix {} is {}; expected an even number", tensor.blas_name, stride);
    limit_alignment(alignment, type, stride);
  }
  std::string options;
  if (tensor.order == Order::col) options += fmt::format(" {}_order=col", tensor.key);
  if (alignment != dense_alignment) options += fmt::format(" {}_align={}", tensor.key, alignment);
  return options;
}

bool has_wide_pitch(const BlasTensor& tensor) {
  return tensor.get_pitch() > tensor.get_contiguous_extent() &&
         is_wide_matrix(tensor.matrix.type, tensor.order, tensor.rows, tensor.columns, tensor.get_pitch());
}

void check_blas_residual(const BlasTensor& out, const BlasMatrix& c, Index batch_count) {
  BlasTensor residual = out;
  residual.matrix = c;
  const auto check_equal = [](std::string_view c_name, auto c_value, std::string_view d_name, auto d_value) {
    if (c_value != d_value) {
      throw_error("beta is 1 with {} {} and {} {}; they must be equal, as a residual has the output's type and strides",
                  c_name, c_value, d_name, d_value);
    }
  };
  check_equal("c_type", to_string(c.type), "d_type", to_string(out.matrix.type));
  check_equal("ldc", residual.get_pitch(), "ldd", out.get_pitch());
  if (batch_count > 1 && c.batch_stride && out.matrix.batch_stride)
    check_equal("stride_c", *c.batch_stride, "stride_d", *out.matrix.batch_stride);
}

std::string format_blas_epilogue(BlasGemm& gemm) {
  std::string options;
  if (gemm.bias != Type::none) options += fmt::format(" bias={}", to_string(gemm.bias));
  if (gemm.beta == 1) options += " residual=1";
  const std::string& activation = gemm.activation;
  if (activation == "none") return options;
  if (activation != "relu" && activation != "gelu" && activation != "swish" && activation != "clamp")
    throw_error("the activation {:?} is not supported; expected none, relu, gelu, swish or clamp", activation);
  if (activation == "gelu") gemm.notes.emplace_back("Kiln's gelu is the erf form, and hipBLASLt's is the tanh form");
  return fmt::format("{} activation={}", options, activation == "swish" ? "silu" : activation);
}

}  // namespace

void add_compute_type_note(BlasGemm& gemm, std::string_view compute_type) {
  gemm.notes.push_back(fmt::format(
      "the compute type {} is ignored: Kiln keeps the operands' precision and accumulates in fp32", compute_type));
}

Row convert_blas_gemm(BlasGemm gemm) {
  if (gemm.alpha != 1) throw_error("alpha is {}; only 1 is supported", gemm.alpha);
  if (gemm.beta != 0 && gemm.beta != 1) throw_error("beta is {}; only 0 and 1 (a residual) are supported", gemm.beta);
  const BlasTensor a = {gemm.b, 'B', "a", gemm.b.is_transposed ? Order::col : Order::row, gemm.n, gemm.k};
  const BlasTensor b = {gemm.a, 'A', "b", gemm.a.is_transposed ? Order::row : Order::col, gemm.m, gemm.k};
  const BlasTensor out = {gemm.d, 'D', "out", Order::row, gemm.n, gemm.m};
  if (gemm.beta == 1) check_blas_residual(out, gemm.c, gemm.batch_count);
  std::string problem = fmt::format("gemm m={} n={} k={}", gemm.n, gemm.m, gemm.k);
  if (gemm.batch_count != 1) problem += fmt::format(" batch={}", gemm.batch_count);
  for (const BlasTensor* tensor : {&a, &b, &out}) {
    // b defaults to a, so that a later a= option changes both.
    if (tensor != &b || b.matrix.type != a.matrix.type)
      problem += fmt::format(" {}={}", tensor->key, to_string(tensor->matrix.type));
    problem += format_blas_addressing(*tensor, gemm.batch_count);
    if (!tensor->matrix.scale.empty()) problem += fmt::format(" {}_scale={}", tensor->key, tensor->matrix.scale);
    if (tensor != &out && gemm.batch_count > 1 && tensor->matrix.batch_stride == 0) {
      gemm.notes.push_back(
          fmt::format("the batch stride 0 of matrix {} is ignored: each GEMM has its own matrix", tensor->blas_name));
    }
  }
  problem += format_blas_epilogue(gemm);
  if (has_wide_pitch(a) || has_wide_pitch(b) || has_wide_pitch(out)) problem += " wide=1";
  return {.problem = std::move(problem), .note = fmt::format("{}", fmt::join(gemm.notes, "; "))};
}

}  // namespace kiln
