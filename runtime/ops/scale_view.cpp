#include "runtime/ops/scale_view.hpp"

#include <bit>

#include "common/preshuffle.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

constexpr Index kMaxGroupExtent = 128;

bool fits_group(const MatrixView& view, const MatrixView& operand, ScaleGranularity group) {
  return view.rows == get_group_count(operand.rows, group.rows) &&
         view.columns == get_group_count(operand.columns, group.k);
}

bool fits_k_groups(Index count, const MatrixView& operand) {
  return count == 1 ||
         std::ranges::any_of(std::array{32, 64, 128}, [&](int k) { return ceil_div(operand.columns, k) == count; });
}

bool fits_row_groups(Index count, const MatrixView& operand) {
  if (count == 0 || operand.rows == 0) return count == operand.rows;
  const Index extent = ceil_div(operand.rows, count);
  return extent <= kMaxGroupExtent && ceil_div(operand.rows, extent) == count;
}

bool are_equivalent(ScaleGranularity x, ScaleGranularity y, const MatrixView& operand) {
  const auto is_same = [](Index extent, int first, int second) {
    return first == second || (get_group_count(extent, first) == 1 && get_group_count(extent, second) == 1);
  };
  return is_same(operand.rows, x.rows, y.rows) && is_same(operand.columns, x.k, y.k);
}

struct InferredExtent {
  int extent;
  int alternative = 0;  // another extent that the count fits as well
};

// The power of two that gives `count` groups, of which there are at least two. If its last group is short, equal groups
// or another multiple of 16 may give as many.
InferredExtent infer_extent(Index extent, Index count) {
  if (count == extent || count == 0) return {1};
  const auto smallest = static_cast<int>(std::min<Index>(ceil_div(extent, count), 1 << 30));
  const auto power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(smallest)));
  if (power * count == extent || power > kMaxGroupExtent || ceil_div(extent, power) != count) return {power};
  for (int other = smallest; other <= kMaxGroupExtent && ceil_div(extent, other) == count; ++other) {
    if (other != power && (other * count == extent || other % 16 == 0)) return {power, other};
  }
  return {power};
}

std::pair<InferredExtent, InferredExtent> infer_extents(const MatrixView& view, const MatrixView& operand,
                                                        const Tensor& tensor) {
  // One row keeps a row scale, so that M = 1 shares the kernel of other small M.
  const InferredExtent rows = view.rows == 1 ? InferredExtent{operand.rows == 1 && tensor.rank > 0 ? 1 : 0}
                                             : infer_extent(operand.rows, view.rows);
  if (view.columns == 1) return {rows, {tensor.preshuffled ? 128 : 0}};
  return {rows, operand.columns == 0 && view.columns == 0 ? InferredExtent{128}
                                                          : infer_extent(operand.columns, view.columns)};
}

ScaleGranularity infer_group(const ScaleArgument& argument, const MatrixView& view, const MatrixView& operand) {
  const auto [rows, k] = infer_extents(view, operand, argument.tensor);
  if (rows.alternative != 0 || k.alternative != 0) {
    throw_error(
        "{} has shape {}, which fits groups of {}x{} and of {}x{} in an operand of [{}, {}]; state the group with {}",
        argument.name, format_shape(argument.tensor), rows.extent, k.extent,
        rows.alternative != 0 ? rows.alternative : rows.extent, k.alternative != 0 ? k.alternative : k.extent,
        operand.rows, operand.columns, argument.group_name);
  }
  return {rows.extent, k.extent};
}

std::optional<ScaleGranularity> find_known_group(const ScaleArgument& argument, const MatrixView& operand) {
  const std::optional<ScaleGranularity>& own = argument.tensor.group;
  if (const std::optional<ScaleGranularity>& stated = argument.stated_group) {
    if (own && !are_equivalent(*own, *stated, operand)) {
      throw_error("{} is {}x{}, but {} was made for groups of {}x{}", argument.group_name, stated->rows, stated->k,
                  argument.name, own->rows, own->k);
    }
    return stated;
  }
  if (argument.planned == nullptr) return own;
  const ScaleGranularity planned = {argument.planned->rows, argument.planned->k};
  return !own || are_equivalent(*own, planned, operand) ? planned : own;
}

// [batch] and [batch, rows] are a scale for each matrix and for each of its rows, unless the batch could share them.
void apply_batch_dimension(const ScaleArgument& argument, const MatrixView& operand,
                           std::optional<ScaleGranularity> group, MatrixView& view) {
  const int rank = argument.tensor.rank;
  if (operand.batch <= 1 || view.rows != operand.batch || (rank != 1 && (rank != 2 || !operand.has_batch_dimension)))
    return;
  const MatrixView batched = {
      view.rows, view.columns, 1, {view.matrix.data, view.matrix.col_stride, 0, view.matrix.row_stride}};
  if (group) {
    if (!fits_group(view, operand, *group) && fits_group(batched, operand, *group)) view = batched;
  } else if (fits_row_groups(view.rows, operand) && fits_k_groups(view.columns, operand)) {
    throw_error(
        "{} has shape {}, which fits both a batch of {} and the row groups of one [{}, {}] matrix; state the group "
        "with {}, or give it the shape [batch, row groups, k groups]",
        argument.name, format_shape(argument.tensor), operand.batch, operand.rows, operand.columns,
        argument.group_name);
  } else if (view.columns == 1 || (view.columns == operand.rows && !fits_k_groups(view.columns, operand))) {
    view = batched;
  }
}

// A row vector of N scales, as aiter and torch._scaled_mm have for B, is one for each row.
void apply_transposition(const ScaleArgument& argument, const MatrixView& operand,
                         std::optional<ScaleGranularity> group, MatrixView& view) {
  if (view.columns != operand.rows || view.rows == operand.rows || view.columns <= 1) return;
  if (!group && fits_k_groups(view.columns, operand) && fits_k_groups(view.rows, operand)) {
    throw_error(
        "{} has shape {}, which fits its operand both as [row groups, k groups] and transposed; state the group with "
        "{}",
        argument.name, format_shape(argument.tensor), argument.group_name);
  }
  if (view.rows == 1 && (group ? *group == ScaleGranularity{1, 0} : !fits_k_groups(view.columns, operand))) {
    std::swap(view.rows, view.columns);
    std::swap(view.matrix.row_stride, view.matrix.col_stride);
  }
}

}  // namespace

bool implies_other_granularity(Index rows, Index k, ScaleGranularity group) {
  const MatrixView operand = {.rows = rows, .columns = k};
  const MatrixView view = {.rows = get_group_count(rows, group.rows), .columns = get_group_count(k, group.k)};
  const auto [inferred_rows, inferred_k] = infer_extents(view, operand, {});
  const ScaleGranularity inferred = {inferred_rows.extent, inferred_k.extent};
  return rows * k > 0 && inferred_rows.alternative == 0 && inferred_k.alternative == 0 &&
         fits_group(view, operand, inferred) && !are_equivalent(inferred, group, operand);
}

ScaleView make_scale_view(const ScaleArgument& argument, const MatrixView& operand, OperandId operand_id, bool& wide) {
  const Tensor& tensor = argument.tensor;
  if (!tensor) return {};
  MatrixView view = {1, 1, 1, {static_cast<char*>(tensor.data), 0, 0, 0}};
  if (tensor.rank == 1) {
    view.rows = tensor.shape[0];
    view.matrix.row_stride = view.rows > 1 ? tensor.strides[0] : 0;
  } else if (tensor.rank > 1) {
    view = make_matrix_view(argument.name, tensor);
  }
  const std::optional<ScaleGranularity> known = find_known_group(argument, operand);
  apply_batch_dimension(argument, operand, known, view);
  apply_transposition(argument, operand, known, view);
  const ScaleGranularity group = known ? *known : infer_group(argument, view, operand);
  if (!fits_group(view, operand, group) || (view.batch != 1 && view.batch != operand.batch)) {
    throw_error(
        "{} has shape {}, which does not fit an operand of [{}, {}]: it must be [row groups, k groups], such as "
        "[{}, {}] for groups of {}x{}; {} states the group",
        argument.name, format_shape(tensor), operand.rows, operand.columns, get_group_count(operand.rows, group.rows),
        get_group_count(operand.columns, group.k), group.rows, group.k, argument.group_name);
  }
  const StridedMatrix& matrix = view.matrix;
  if (tensor.preshuffled && view.rows * view.columns > 0) {
    const Index padded_rows = round_up(view.rows, get_shuffled_scale_row_multiple(operand_id));
    if (matrix.row_stride != 1 || matrix.col_stride < padded_rows ||
        get_common_alignment(tensor, {matrix.col_stride, matrix.batch_stride}) != 16) {
      throw_error("preshuffled {} has strides {}; they must be [1, {}], as packing for this operand gives",
                  argument.name, format_strides(tensor), padded_rows);
    }
  }
  wide = wide || is_wide_scale(tensor.type, view.rows, view.columns, matrix.row_stride, matrix.col_stride);
  return {{group.rows, group.k, tensor.type}, matrix};
}

}  // namespace kiln
