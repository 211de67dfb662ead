// The testbed of a GEMM.
#include <algorithm>
#include <deque>
#include <numeric>

#include "runtime/ops/operators.hpp"
#include "runtime/profiler/reference_layouts.hpp"
#include "runtime/profiler/testbed.hpp"

namespace kiln {
namespace {

Tensor remove_batch_dim(Tensor tensor) {
  if (!tensor) return tensor;
  std::shift_left(tensor.shape.begin(), tensor.shape.end(), 1);
  std::shift_left(tensor.strides.begin(), tensor.strides.end(), 1);
  --tensor.rank;
  return tensor;
}

class GemmTestbed final : public Testbed {
 public:
  GemmTestbed(const Runtime& runtime, const GemmProblem& problem, const ProfilerOptions& options)
      : Testbed(runtime, lower_problem(problem), options), problem_(problem) {
    if (problem.grouping != Grouping::list) {
      add_gemm(problem.batch, problem.m, problem.n, problem.k, 0);
      return;
    }
    // The first problem of a list has the requested sizes. The others are smaller, by multiples that keep the
    // alignment.
    const auto shrink_randomly = [&](Index extent, Index step) {
      return extent - step * static_cast<Index>(random_() % (extent / step + 1));
    };
    for (Index i = 0; i < problem.batch; ++i) {
      const Index m = i == 0 ? problem.m : shrink_randomly(problem.m, problem.a.order == Order::col ? 16 : 1);
      const Index n = i == 0 ? problem.n : shrink_randomly(problem.n, 16);
      add_gemm(1, m, n, i == 0 ? problem.k : shrink_randomly(problem.k, 32), i);
    }
  }

  void launch(const Plan& plan, Stream stream, void* workspace, void* weights) const override {
    if (problem_.grouping == Grouping::list) {
      plan.launch(calls_, stream, workspace);
      return;
    }
    GemmCall call = calls_.front();
    if (weights != nullptr) call.b.data = weights;
    plan.launch(call, stream, workspace);
  }

  [[nodiscard]] const Tensor& get_weights() const override {
    static const Tensor kNoTensor;
    return problem_.grouping == Grouping::list ? kNoTensor : calls_.front().b;
  }

 private:
  GemmProblem problem_;

  struct GemmOperands {
    TestTensor a, b, a_scale, b_scale, zero_points, bias, residual, counts;
  };

  // Random row counts. With `padded`, some experts are empty and some rows belong to no expert.
  std::vector<Index> generate_row_counts(Index expert_count, Index m) {
    const bool is_masked = problem_.grouping == Grouping::masked;
    std::vector<Index> counts(expert_count);
    for (Index& count : counts)
      count = options_.is_padded && random_() % 4 == 0 ? 0 : m / 2 + static_cast<Index>(random_() % (m - m / 2 + 1));
    const Index total = std::max<Index>(std::reduce(counts.begin(), counts.end()), 1);
    if (is_masked || expert_count == 0) return counts;
    for (Index& count : counts) count = count * (options_.is_padded ? m - m / 8 : m) / total;
    if (!options_.is_padded) counts.back() += m - std::reduce(counts.begin(), counts.end());
    return counts;
  }

  TestTensor generate_weights(Index batch, Index n, Index k) {
    const Operand& b = problem_.b;
    Tensor layout = make_matrix_layout(b.type, batch, n, k, b.order, get_row_padding(b.type, b.align));
    layout.nibbles = b.nibbles;
    if (!problem_.preshuffle.b)
      return generate_operand(layout, b.align, {make_validity_predicate(layout, b.order, {})});
    layout = packed_like(layout, Packing::weights);
    const Index pitch = layout.strides[1];
    const Index vector_length = 128 / sizeof_bits(b.type);
    const auto is_valid = [=](Index offset) {
      return offset % (16 * pitch) / (16 * vector_length) * vector_length + offset % vector_length < k;
    };
    return generate_operand(layout, 16, {pitch == k ? TestTensor::ValidityPredicate() : is_valid, true});
  }

  // `counts`, unless empty, has the valid row count of each matrix.
  static TestTensor::ValidityPredicate make_validity_predicate(const Tensor& tensor, Order order,
                                                               const std::vector<Index>& counts) {
    return [=](Index offset) {
      const Index pitch = tensor.strides[order == Order::row ? 1 : 2];
      const Index matrix_offset = offset % tensor.strides[0];
      const Index row = order == Order::row ? matrix_offset / pitch : matrix_offset % pitch;
      const Index column = order == Order::row ? matrix_offset % pitch : matrix_offset / pitch;
      return column < tensor.shape[2] && row < (counts.empty() ? tensor.shape[1] : counts[offset / tensor.strides[0]]);
    };
  }

  TestTensor generate_group_scales(OperandId side, const Tensor& operand_tensor, std::vector<Index> counts) {
    const Operand& scaled_operand = get_operand(desc_, side);
    const Scale scale = scaled_operand.scale;
    if (scale.type == Type::none) return {};
    const auto get_row_group_count = [&](Index rows) { return scale.rows == 0 ? 1 : ceil_div(rows, scale.rows); };
    Tensor layout =
        make_matrix_layout(scale.type, operand_tensor.shape[0], get_row_group_count(operand_tensor.shape[1]),
                           scale.k == 0 ? 1 : ceil_div(operand_tensor.shape[2], scale.k), scaled_operand.scale_order,
                           options_.is_padded ? 1 : 0);
    layout.group = {scale.rows, scale.k};
    for (Index& count : counts) count = get_row_group_count(count);
    if (!(side == OperandId::a ? problem_.preshuffle.a_scale : problem_.preshuffle.b_scale)) {
      return generate_scales(layout, scaled_operand.type,
                             {make_validity_predicate(layout, scaled_operand.scale_order, counts)});
    }
    const Tensor packed = packed_like(layout, side == OperandId::a ? Packing::a_scale : Packing::b_scale);
    const auto is_valid = [=](Index offset) {
      const Index stored_row = offset % packed.strides[2];
      const Index row =
          side == OperandId::a ? stored_row / 64 * 64 + stored_row % 4 * 16 + stored_row % 64 / 4 : stored_row;
      return row < (counts.empty() ? packed.shape[1] : counts[offset / packed.strides[0]]);
    };
    return generate_scales(packed, scaled_operand.type, {is_valid});
  }

  void add_gemm(Index batch, Index m, Index n, Index k, Index list_index) {
    const bool is_contiguous = problem_.grouping == Grouping::contiguous;
    const std::vector<Index> counts = has_experts(desc_) ? generate_row_counts(batch, m) : std::vector<Index>();
    const std::vector<Index> valid_row_counts =
        is_contiguous ? std::vector{std::reduce(counts.begin(), counts.end())} : counts;
    GemmOperands& operands = operands_.emplace_back();
    Tensor a = make_matrix_layout(problem_.a.type, is_contiguous ? 1 : batch, m, k, problem_.a.order,
                                  get_row_padding(problem_.a.type, problem_.a.align));
    a.nibbles = problem_.a.nibbles;
    operands.a =
        generate_operand(a, problem_.a.align, {make_validity_predicate(a, problem_.a.order, valid_row_counts)});
    operands.b = generate_weights(batch, n, k);
    operands.a_scale = generate_group_scales(OperandId::a, a, valid_row_counts);
    operands.b_scale = generate_group_scales(OperandId::b, operands.b.get_tensor(), {});
    if (problem_.zero_points)
      operands.zero_points = generate_zero_points(make_matrix_layout(
          Type::int8, batch, operands.b_scale.get_tensor().shape[1], operands.b_scale.get_tensor().shape[2]));
    operands.bias = generate_operand(make_matrix_layout(problem_.epilogue.bias, batch, 1, n), 16);
    TestOutput& output =
        add_output(make_matrix_layout(problem_.epilogue.out, a.shape[0], m, n, Order::row,
                                      get_row_padding(problem_.epilogue.out, problem_.epilogue.out_align)),
                   problem_.epilogue.out_align);
    if (problem_.epilogue.residual) operands.residual = generate_operand(output.tensor, problem_.epilogue.out_align);
    if (has_experts(desc_)) {
      auto next_count = counts.begin();
      operands.counts = TestTensor(runtime_, Tensor(nullptr, Type::int32, {batch}), 16,
                                   [&] { return static_cast<double>(*next_count++); }, {});
    }
    add_call(operands, output.tensor);

    Index first_row = 0;
    for (Index i = 0; i < batch; ++i) {
      const Index rows = counts.empty() ? m : counts[i];
      add_reference(make_reference_gemm(operands, output.tensor, i, first_row, rows), list_index + i, problem_.batch,
                    output);
      if (is_contiguous) first_row += rows;
    }
  }

  void add_call(const GemmOperands& operands, const Tensor& out) {
    const bool is_list = problem_.grouping == Grouping::list;
    const auto get_a_view = [&](const Tensor& tensor) {
      return is_list || problem_.grouping == Grouping::contiguous ? remove_batch_dim(tensor) : tensor;
    };
    const auto get_b_view = [&](const Tensor& tensor) { return is_list ? remove_batch_dim(tensor) : tensor; };
    calls_.push_back({.a = get_a_view(operands.a.get_tensor()),
                      .b = get_b_view(operands.b.get_tensor()),
                      .out = get_a_view(out),
                      .a_scale = get_a_view(operands.a_scale.get_tensor()),
                      .b_scale = get_b_view(operands.b_scale.get_tensor()),
                      .zero_points = get_b_view(operands.zero_points.get_tensor()),
                      .bias = operands.bias.get_tensor(),
                      .residual = get_a_view(operands.residual.get_tensor()),
                      .counts = operands.counts.get_tensor(),
                      .activation = problem_.epilogue.activation,
                      .clamp = get_clamp(),
                      .batch_invariant = problem_.batch_invariant});
  }

  void read_row(const GemmOperands& operands, OperandId side, Index batch, Index row, double* values) const {
    const TestTensor& source = side == OperandId::a ? operands.a : operands.b;
    const TestTensor& scales = side == OperandId::a ? operands.a_scale : operands.b_scale;
    const Tensor& tensor = source.get_tensor();
    const Scale scale = get_operand(desc_, side).scale;
    const Index k_extent = tensor.shape[2];
    const Index group_k = scale.k == 0 ? k_extent : scale.k;
    const Index group = scale.rows == 0 ? 0 : row / scale.rows;
    for (Index begin = 0; begin < k_extent; begin += group_k) {
      const double factor =
          scales ? scales.at(get_scale_offset(scales.get_tensor(), side, batch, group, begin / group_k)) : 1;
      double zero_point = tensor.type == Type::int4 ? 8 : 0;
      if (side == OperandId::b && operands.zero_points)
        zero_point = operands.zero_points.at(
            get_matrix_offset(operands.zero_points.get_tensor(), batch, group, begin / group_k));
      for (Index k = begin; k < std::min(k_extent, begin + group_k); ++k) {
        values[k] = factor * (source.at(tensor.preshuffled ? get_preshuffled_offset(tensor, batch, row, k)
                                                           : get_matrix_offset(tensor, batch, row, k)) -
                              zero_point);
      }
    }
  }

  [[nodiscard]] ReferenceGemm make_reference_gemm(const GemmOperands& operands, const Tensor& out, Index batch,
                                                  Index first_row, Index rows) const {
    const Index a_batch = problem_.grouping == Grouping::contiguous ? 0 : batch;
    return {
        rows,
        out.shape[2],
        operands.a.get_tensor().shape[2],
        [=, this, &operands](Index row, double* values) {
          read_row(operands, OperandId::a, a_batch, first_row + row, values);
        },
        [=, this, &operands](Index column, double* values) { read_row(operands, OperandId::b, batch, column, values); },
        [=, &operands](Index column) {
          return operands.bias.at(get_matrix_offset(operands.bias.get_tensor(), batch, 0, column));
        },
        [&operands](Index offset) { return operands.residual.at(offset); },
        [=](Index row, Index column) { return get_matrix_offset(out, a_batch, first_row + row, column); }};
  }

  std::deque<GemmOperands> operands_;
  std::vector<GemmCall> calls_;
};

}  // namespace

std::unique_ptr<Testbed> make_testbed(const Runtime& runtime, const GemmProblem& problem,
                                      const ProfilerOptions& options) {
  return std::make_unique<GemmTestbed>(runtime, problem, options);
}

}  // namespace kiln
