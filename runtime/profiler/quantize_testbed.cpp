// The testbed of quantize.
#include <algorithm>
#include <cmath>

#include "runtime/profiler/elementwise_testbed.hpp"

namespace kiln {
namespace {

// A group's scale and zero point, and the quantisation of its values, as docs/quantisation.md defines them.
class ReferenceQuantizer {
 public:
  ReferenceQuantizer(const QuantizeProblem& problem, float min_value, float max_value) : out_(problem.out) {
    max_quantized_ = problem.zero_points  ? 15
                     : out_ == Type::int4 ? 7
                     : out_ == Type::int8 ? 127
                                          : get_max_finite_value(out_);
    const float value_range = problem.zero_points ? max_value - min_value : std::max(max_value, -min_value);
    const double exact_scale =
        value_range == 0 ? 1 : std::max(value_range / static_cast<float>(max_quantized_), 0x1p-24F);
    const Type type = problem.scale.type;
    const bool is_subnormal = type == Type::fp16 && exact_scale < 0x1p-14;
    scale_encoding = encode_value(type, type == Type::e8m0 ? std::exp2(std::ceil(std::log2(exact_scale)))
                                        : is_subnormal ? std::ceil(exact_scale * 0x1p24) * 0x1p-24
                                                       : std::min(exact_scale, type == Type::fp16 ? 65504 : HUGE_VAL));
    scale_ = static_cast<float>(decode_value(type, scale_encoding));
    if (problem.zero_points) zero_point = std::min(encode_value(Type::int4, -min_value / scale_), 15U);
  }

  [[nodiscard]] std::uint32_t quantize(float value) const {
    const double quotient = value / scale_;
    if (out_ == Type::int4) return encode_value(out_, std::clamp(std::rint(quotient) + zero_point, 0.0, 15.0));
    const bool keeps_sign = value < 0 && out_ != Type::int8 && !is_fnuz(out_);  // also if the value rounds to zero
    return encode_value(out_, std::clamp(quotient, -max_quantized_, max_quantized_)) |
           (keeps_sign ? 1U << (sizeof_bits(out_) - 1) : 0);
  }

  std::uint32_t scale_encoding;
  std::uint32_t zero_point = 8;

 private:
  Type out_;
  double max_quantized_;
  float scale_;
};

class QuantizeTestbed final : public ElementwiseTestbed<QuantizeProblem> {
 public:
  QuantizeTestbed(const Runtime& runtime, const QuantizeProblem& problem, const ProfilerOptions& options)
      : ElementwiseTestbed(runtime, problem, options) {
    const Index group_rows = problem_.scale.rows == 0 ? std::max<Index>(problem_.m, 1) : problem_.scale.rows;
    const Index group_k = problem_.scale.k == 0 ? std::max<Index>(problem_.k, 1) : problem_.scale.k;
    const Index row_group_count = problem_.scale.rows == 0 ? 1 : ceil_div(problem_.m, group_rows);
    const Index k_group_count = problem_.scale.k == 0 ? 1 : ceil_div(problem_.k, group_k);
    ExpectedBytes out(make_matrix_layout(problem_.out, problem_.batch, problem_.m, problem_.k, Order::row,
                                         get_row_padding(problem_.out, problem_.out_align)));
    out.layout.nibbles = problem_.out_nibbles;
    ExpectedBytes scales(make_matrix_layout(problem_.scale.type, problem_.batch, row_group_count, k_group_count));
    scales.layout.group = {problem_.scale.rows, problem_.scale.k};
    if (problem_.preshuffle != Preshuffle{}) {
      scales.layout = packed_like(scales.layout, get_packing());
      for (Index row = row_group_count; problem_.batch > 0 && row < scales.layout.strides[2]; ++row) {
        for (Index k_group = 0; k_group < k_group_count; ++k_group)
          scales.add_element(get_scale_offset(scales.layout, get_scaled_operand(), 0, row, k_group), 0);
      }
    }
    ExpectedBytes zero_points(make_matrix_layout(Type::int8, problem_.batch, row_group_count, k_group_count));
    for (const Index index : sample_row_groups(row_group_count, group_rows)) {
      const Index batch = index / row_group_count;
      const Index group = index % row_group_count;
      const Range<Index> rows = {group * group_rows, std::min((group + 1) * group_rows, problem_.m)};
      const std::vector<Index> sampled_rows = sample_indices(rows.size(), 128);
      for (Index k_group = 0; k_group < k_group_count; ++k_group) {
        const Range<Index> k_range = {k_group * group_k, std::min((k_group + 1) * group_k, problem_.k)};
        const ReferenceQuantizer quantizer = make_quantizer(batch, rows, k_range);
        scales.add_element(get_scale_offset(scales.layout, get_scaled_operand(), batch, group, k_group),
                           quantizer.scale_encoding);
        zero_points.add_element(get_matrix_offset(zero_points.layout, batch, group, k_group), quantizer.zero_point);
        for (const Index row : sampled_rows) {
          for (Index k = k_range.begin; k < k_range.end; ++k)
            out.add_element(get_matrix_offset(out.layout, batch, rows.begin + row, k),
                            quantizer.quantize(get_input(batch, rows.begin + row, k)));
        }
      }
    }
    output_tensors_ = {add_byte_output(std::move(out), problem_.out_align), add_byte_output(std::move(scales)),
                       problem_.zero_points ? add_byte_output(std::move(zero_points)) : Tensor()};
  }

  void launch(const Plan& plan, Stream stream, void* workspace, void* weights) const override {
    plan.launch(QuantizeCall{get_input_tensor(weights), output_tensors_[0], output_tensors_[1], output_tensors_[2],
                             ScaleGranularity{problem_.scale.rows, problem_.scale.k}},
                stream, workspace);
  }

 private:
  [[nodiscard]] ReferenceQuantizer make_quantizer(Index batch, Range<Index> rows, Range<Index> k_range) const {
    float min_value = 0;
    float max_value = 0;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index k = k_range.begin; k < k_range.end; ++k) {
        min_value = std::min(min_value, get_input(batch, row, k));
        max_value = std::max(max_value, get_input(batch, row, k));
      }
    }
    return {problem_, min_value, max_value};
  }

  std::array<Tensor, 3> output_tensors_ = {};
};

}  // namespace

std::unique_ptr<Testbed> make_testbed(const Runtime& runtime, const QuantizeProblem& problem,
                                      const ProfilerOptions& options) {
  return std::make_unique<QuantizeTestbed>(runtime, problem, options);
}

}  // namespace kiln
