// The input tensors of a problem, and the reference values of its outputs.
#pragma once

#include "kiln/profiler.hpp"
#include "runtime/profiler/test_tensor.hpp"

namespace kiln {

struct ExpectedValue {
  Index offset;  // in the output's storage
  double value;
  double tolerance;  // the error allowed before the result is rounded to its type
};

struct TestOutput {
  static constexpr Index kUnknownCount = -1;  // for byte outputs, in which the poison byte is a valid value

  Tensor tensor;
  GuardedBuffer memory;
  Index result_count = 0;  // the elements that must be written; all others must not be
  std::vector<ExpectedValue> expected = {};
};

// One GEMM of the reference: a batch element, an expert, or a group of a convolution.
struct ReferenceGemm {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  // Each writes `k` values, with their scales applied.
  std::function<void(Index row, double* values)> read_a_row;
  std::function<void(Index column, double* values)> read_b_row;
  std::function<double(Index column)> get_bias;
  std::function<double(Index offset)> get_residual;
  std::function<Index(Index row, Index column)> get_offset;
};

class Testbed {
 public:
  // `desc` gives the types and the epilogue. Each testbed derives its shapes from its own problem.
  Testbed(const Runtime& runtime, const GemmDesc& desc, const ProfilerOptions& options);
  Testbed(const Testbed&) = delete;
  Testbed& operator=(const Testbed&) = delete;
  virtual ~Testbed() = default;

  // `weights`, unless null, is a copy of get_weights() to use instead.
  virtual void launch(const Plan& plan, Stream stream, void* workspace, void* weights) const = 0;
  [[nodiscard]] virtual const Tensor& get_weights() const = 0;
  [[nodiscard]] const std::vector<TestOutput>& get_outputs() const { return outputs_; }
  [[nodiscard]] double get_flop_count() const { return flop_count_; }

 protected:
  static constexpr Clamp kClamp = {-0.75F, 1.5F};

  TestTensor generate_operand(const Tensor& layout, int align, const TestTensor::Padding& padding = {});
  TestTensor generate_scales(const Tensor& layout, Type operand_type, const TestTensor::Padding& padding = {});
  TestTensor generate_zero_points(const Tensor& layout);
  TestOutput& add_output(Tensor layout, int align);
  std::vector<Index> sample_indices(Index extent, Index max_count);

  // Adds all or a sample of the results of `gemm` to `output`. It is GEMM `gemm_index` of `gemm_count`.
  void add_reference(const ReferenceGemm& gemm, Index gemm_index, Index gemm_count, TestOutput& output);

  [[nodiscard]] Clamp get_clamp() const { return desc_.epilogue.activation == Activation::clamp ? kClamp : Clamp{}; }

  // The number of padding elements after each row. It preserves the alignment.
  [[nodiscard]] Index get_row_padding(Type type, int align) const {
    return options_.is_padded ? 3 * align * 8 / sizeof_bits(type) : 0;
  }

  const Runtime& runtime_;
  GemmDesc desc_;
  ProfilerOptions options_;
  std::mt19937_64 random_;

 private:
  double generate_uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
  [[nodiscard]] double compute_tolerance(Index k, double magnitude) const;
  [[nodiscard]] ExpectedValue apply_activation(ExpectedValue input) const;

  std::vector<TestOutput> outputs_;
  double flop_count_ = 0;
};

// One for each operator.
std::unique_ptr<Testbed> make_testbed(const Runtime& runtime, const GemmProblem& problem,
                                      const ProfilerOptions& options);
std::unique_ptr<Testbed> make_testbed(const Runtime& runtime, const ConvProblem& problem,
                                      const ProfilerOptions& options);
std::unique_ptr<Testbed> make_testbed(const Runtime& runtime, const QuantizeProblem& problem,
                                      const ProfilerOptions& options);
std::unique_ptr<Testbed> make_testbed(const Runtime& runtime, const PackProblem& problem,
                                      const ProfilerOptions& options);

}  // namespace kiln
