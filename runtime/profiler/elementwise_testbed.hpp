// What the testbeds of quantize and pack share. Their results are exact, and so are compared as bytes.
#pragma once

#include "runtime/ops/operators.hpp"
#include "runtime/profiler/reference_formats.hpp"
#include "runtime/profiler/reference_layouts.hpp"
#include "runtime/profiler/testbed.hpp"

namespace kiln {

// The expected bytes of a sample of a tensor's elements.
class ExpectedBytes {
 public:
  explicit ExpectedBytes(const Tensor& layout) : layout(layout) {}

  // The two 4-bit elements of a byte must be added consecutively.
  void add_element(Index offset, std::uint32_t encoding) {
    if (sizeof_bits(layout.type) > 4) {
      for (int i = 0; i < sizeof_bits(layout.type) / 8; ++i)
        add_byte(get_byte_count(layout.type, offset) + i, encoding >> 8 * i);
    } else if (offset % 2 == 0) {
      even_element_ = encoding;
    } else {
      add_byte(offset / 2,
               layout.nibbles == Nibbles::low ? even_element_ | encoding << 4 : encoding | even_element_ << 4);
    }
  }

  Tensor layout;
  std::vector<ExpectedValue> bytes;

 private:
  void add_byte(Index offset, std::uint32_t byte) { bytes.push_back({offset, decode_value(Type::int8, byte), 0}); }

  std::uint32_t even_element_ = 0;
};

template <class P>
class ElementwiseTestbed : public Testbed {
 public:
  ElementwiseTestbed(const Runtime& runtime, const P& problem, const ProfilerOptions& options)
      : Testbed(runtime, lower_problem(problem), options), problem_(problem) {
    Tensor x = make_matrix_layout(problem.x.type, problem.batch, problem.m, problem.k, problem.x.order,
                                  get_row_padding(problem.x.type, problem.x.align));
    x.nibbles = problem.x.nibbles;
    x_ = problem.x.type == Type::e8m0 ? generate_scales(x, Type::fp32) : generate_operand(x, problem.x.align);
  }

  [[nodiscard]] const Tensor& get_weights() const override { return x_.get_tensor(); }

 protected:
  // With `data` instead of its own, unless that is null.
  [[nodiscard]] Tensor get_input_tensor(void* data) const {
    Tensor x = x_.get_tensor();
    if (data != nullptr) x.data = data;
    return x;
  }

  [[nodiscard]] OperandId get_scaled_operand() const {
    return problem_.preshuffle.a_scale ? OperandId::a : OperandId::b;
  }

  [[nodiscard]] Packing get_packing() const {
    return problem_.preshuffle.b                  ? Packing::weights
           : get_scaled_operand() == OperandId::a ? Packing::a_scale
                                                  : Packing::b_scale;
  }

  [[nodiscard]] float get_input(Index batch, Index row, Index k) const {
    return static_cast<float>(x_.at(get_matrix_offset(x_.get_tensor(), batch, row, k)));
  }

  // Samples the row groups of the whole batch, and returns their indices.
  std::vector<Index> sample_row_groups(Index group_count, Index group_rows) {
    constexpr Index kMaxCheckedElements = 1 << 19;
    return sample_indices(problem_.batch * group_count,
                          std::max<Index>(kMaxCheckedElements / std::max<Index>(group_rows * problem_.k, 1), 2));
  }

  Tensor add_byte_output(ExpectedBytes expected_bytes, int align = 16) {
    TestOutput& output = add_output({nullptr, Type::int8, {expected_bytes.layout.storage_bytes()}}, align);
    output.result_count = TestOutput::kUnknownCount;
    output.expected = std::move(expected_bytes.bytes);
    expected_bytes.layout.data = output.tensor.data;
    return expected_bytes.layout;
  }

  P problem_;

 private:
  TestTensor x_;
};

}  // namespace kiln
