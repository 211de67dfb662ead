#include "runtime/ops/tensor_checks.hpp"

#include <bit>

#include "runtime/problem/values.hpp"

namespace kiln {
namespace {

std::string format_list(const std::array<Index, Tensor::kMaxRank>& numbers, int rank) {
  return fmt::format("[{}]", fmt::join(std::span(numbers).first(rank), ", "));
}

void check_packing(std::string_view name, const Tensor& tensor, std::optional<Packing> accepted) {
  if (!accepted) throw_error("{} is preshuffled; only a GEMM's b, a_scale and b_scale can be", name);
  if (!tensor.preshuffled) throw_error("{} has packing={}, so preshuffled must be true", name, *tensor.packing);
  if (tensor.packing.value_or(*accepted) != *accepted)
    throw_error("{} has the {} layout; it must be plain or have the {} layout", name, *tensor.packing, *accepted);
}

bool has_same_layout(const Tensor& x, const Tensor& y) {
  for (int i = 0; i < x.rank; ++i) {
    if (x.shape[i] != y.shape[i] || (x.shape[i] > 1 && x.strides[i] != y.strides[i])) return false;
  }
  return x.rank == y.rank && x.type == y.type;
}

}  // namespace

std::string format_shape(const Tensor& tensor) { return format_list(tensor.shape, tensor.rank); }
std::string format_strides(const Tensor& tensor) { return format_list(tensor.strides, tensor.rank); }

bool validate_tensor(std::string_view name, const Tensor& tensor, std::optional<Packing> accepted) {
  if (!tensor) throw_error("{} is missing", name);
  if (tensor.preshuffled || tensor.packing) check_packing(name, tensor, accepted);
  if (tensor.type == Type::fp8 || tensor.type == Type::bf8)
    throw_error("{} is {}; a tensor's bytes have one fp8 encoding, so name it: e4m3, e4m3fnuz, e5m2 or e5m2fnuz", name,
                tensor.type);
  if (tensor.rank < 0 || tensor.rank > Tensor::kMaxRank)
    throw_error("{} has {} dimensions; the maximum is {}", name, tensor.rank, Tensor::kMaxRank);
  double last_offset = 0;
  bool is_empty = false;
  for (int i = 0; i < tensor.rank; ++i) {
    if (tensor.shape[i] < 0 || tensor.shape[i] > kMaxRows)
      throw_error("{} has shape {}; each size must be from 0 to {}", name, format_shape(tensor), kMaxRows);
    if (tensor.shape[i] > 1 && tensor.strides[i] < 0)
      throw_error("{} has strides {}; they must not be negative", name, format_strides(tensor));
    last_offset += static_cast<double>(tensor.shape[i] - 1) * static_cast<double>(tensor.strides[i]);
    is_empty = is_empty || tensor.shape[i] == 0;
  }
  if (is_empty) return false;
  if (last_offset > kMaxElements) throw_error("{} spans {:.3g} elements; the limit is 2^46", name, last_offset);
  if (tensor.data == nullptr) throw_error("{} has shape {} but no data", name, format_shape(tensor));
  if (get_alignment(std::bit_cast<Index>(tensor.data)) < sizeof_bits(tensor.type) / 8)
    throw_error("{} is at {}, which is not aligned to its {} elements", name, tensor.data, tensor.type);
  return true;
}

MatrixView make_matrix_view(std::string_view name, const Tensor& tensor) {
  if (tensor.rank != 2 && tensor.rank != 3)
    throw_error("{} has shape {}; it must have 2 dimensions, or 3 with a batch", name, format_shape(tensor));
  const int row = tensor.rank - 2;
  const auto stride = [&](int i) {
    return tensor.shape[i] > 1 || (tensor.preshuffled && i >= row) ? tensor.strides[i] : 0;
  };
  return {row == 1 ? tensor.shape[0] : 1,
          tensor.shape[row],
          tensor.shape[row + 1],
          {static_cast<char*>(tensor.data), stride(row), stride(row + 1), row == 1 ? stride(0) : 0},
          row == 1};
}

void check_matrix_shape(std::string_view name, const Tensor& tensor, const MatrixView& view, Index batch, Index rows,
                        Index columns) {
  if (view.batch == batch && view.rows == rows && view.columns == columns) return;
  throw_error("{} has shape {}; it must be [{}{}, {}]", name, format_shape(tensor),
              batch == 1 ? "" : fmt::format("{}, ", batch), rows, columns);
}

int get_common_alignment(const Tensor& tensor, std::initializer_list<Index> element_counts) {
  auto combined_bits = std::bit_cast<Index>(tensor.data);
  for (const Index count : element_counts) combined_bits |= get_byte_count(tensor.type, count);
  return get_alignment(combined_bits);
}

void bind_operand(std::string_view name, const Tensor& tensor, MatrixView& view, const Operand* planned,
                  Operand& operand, bool& wide) {
  StridedMatrix& matrix = view.matrix;
  operand.type = tensor.type;
  operand.nibbles = tensor.nibbles;
  if (view.batch == 0 || view.rows == 0 || view.columns == 0) {
    operand.order = planned != nullptr ? planned->order : Order::row;
    return;
  }
  const bool has_contiguous_rows = matrix.col_stride == 1 || view.columns == 1;
  const bool has_contiguous_columns = matrix.row_stride == 1 || view.rows == 1;
  if (!has_contiguous_rows && !has_contiguous_columns)
    throw_error("{} has strides {}; one of its last two dimensions must be contiguous", name, format_strides(tensor));
  const bool is_row_major =
      has_contiguous_rows && !(has_contiguous_columns && planned != nullptr && planned->order == Order::col);
  operand.order = is_row_major ? Order::row : Order::col;
  (is_row_major ? matrix.col_stride : matrix.row_stride) = 1;
  const Index pitch = is_row_major ? matrix.row_stride : matrix.col_stride;
  if (sizeof_bits(tensor.type) == 4 && (pitch % 2 != 0 || matrix.batch_stride % 2 != 0))
    throw_error("{} has strides {}; rows of {} must start on whole bytes", name, format_strides(tensor), tensor.type);
  if (tensor.preshuffled) {
    if (matrix.col_stride != 1 || pitch < view.columns ||
        get_common_alignment(tensor, {pitch, matrix.batch_stride}) != 16) {
      throw_error("preshuffled {} has strides {}; its address and rows must be aligned to 16 bytes, with k contiguous",
                  name, format_strides(tensor));
    }
  } else {
    operand.align = get_common_alignment(tensor, {pitch, matrix.batch_stride, is_row_major ? view.columns : view.rows});
  }
  wide = wide || is_wide_matrix(tensor.type, operand.order, view.rows, view.columns, pitch);
}

int bind_output_matrix(std::string_view name, const Tensor& tensor, const MatrixView& view, bool& wide) {
  const StridedMatrix& matrix = view.matrix;
  if (view.batch == 0 || view.rows == 0 || view.columns == 0) return 16;
  // The batch may be the outermost dimension or the middle one.
  const bool is_batch_outermost = view.batch == 1 || view.rows == 1 || matrix.batch_stride > matrix.row_stride;
  const auto [inner, inner_count, outer, outer_count] =
      is_batch_outermost ? std::array{matrix.row_stride, view.rows, matrix.batch_stride, view.batch}
                         : std::array{matrix.batch_stride, view.batch, matrix.row_stride, view.rows};
  const bool are_rows_disjoint = (inner_count == 1 || inner >= view.columns) &&
                                 (outer_count == 1 || outer >= (inner_count - 1) * inner + view.columns);
  const bool is_byte_aligned = sizeof_bits(tensor.type) != 4 || (inner % 2 == 0 && outer % 2 == 0);
  if ((view.columns > 1 && matrix.col_stride != 1) || !are_rows_disjoint || !is_byte_aligned) {
    throw_error("{} has shape {} and strides {}; its last dimension must be contiguous and its rows must not overlap",
                name, format_shape(tensor), format_strides(tensor));
  }
  wide = wide || is_wide_matrix(tensor.type, Order::row, view.rows, view.columns, matrix.row_stride);
  return get_common_alignment(tensor, {matrix.row_stride, matrix.batch_stride, view.columns});
}

StridedMatrix make_vector_view(std::string_view name, const Tensor& tensor, Index batch, Index columns) {
  if (!tensor) return {};
  Index vector_count = 1;
  for (int i = 0; i < tensor.rank - 1; ++i) vector_count *= std::min(tensor.shape[i], i == 0 ? kMaxRows : 2);
  if (tensor.rank < 1 || tensor.rank > 3 || tensor.shape[tensor.rank - 1] != columns ||
      (vector_count != 1 && (vector_count != batch || tensor.shape[0] != batch))) {
    throw_error("{} has shape {}; it must be [{}]{}", name, format_shape(tensor), columns,
                batch > 1 ? fmt::format(" or [{}, {}]", batch, columns) : "");
  }
  const Index stride = columns > 1 ? tensor.strides[tensor.rank - 1] : 0;
  if (needs_64bit_offsets(tensor.type, kMaxTileExtent, stride))
    throw_error("{} has a stride of {}; {} elements must be within 2 GiB", name, stride, kMaxTileExtent);
  return {static_cast<char*>(tensor.data), 0, stride, vector_count > 1 ? tensor.strides[0] : 0};
}

void bind_epilogue(const Tensor& out, const Tensor& residual, Activation activation, Clamp clamp,
                   EpilogueDesc& epilogue, KernelParams& params) {
  if (!(clamp.low <= clamp.high))
    throw_error("clamp is [{}, {}]; its low end must not be above its high end", clamp.low, clamp.high);
  if (activation != Activation::clamp && (clamp.low != Clamp{}.low || clamp.high != Clamp{}.high))
    throw_error("clamp is given, but activation is {}; it must be clamp", activation);
  epilogue.activation = activation;
  params.clamp_low = clamp.low;
  params.clamp_high = clamp.high;
  if (!residual) return;
  if (!has_same_layout(residual, out)) {
    throw_error("residual is {} {} with strides {}; it must be laid out as out, which is {} {} with strides {}",
                residual.type, format_shape(residual), format_strides(residual), out.type, format_shape(out),
                format_strides(out));
  }
  epilogue.residual = true;
  epilogue.out_align = std::min(epilogue.out_align, get_common_alignment(residual, {}));
  params.operands.residual = static_cast<char*>(residual.data);
}

}  // namespace kiln
