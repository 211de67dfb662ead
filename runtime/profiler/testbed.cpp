#include "runtime/profiler/testbed.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "common/tiling.hpp"
#include "runtime/util/parallel.hpp"

namespace kiln {
namespace {

// Beyond these limits, the reference covers only a sample of the outputs.
constexpr double kMaxReferenceMacs = 1.5e8;
constexpr double kMaxCheckedOutputs = 2e6;
constexpr Index kMaxSampledGemms = 64;

// Scales are divided by this, to keep results well within the range of fp16.
double get_typical_magnitude(Type type) {
  return type == Type::int8 ? 128 : type == Type::int4 || type == Type::fp4 ? 8 : 1;
}

struct DotProduct {
  double sum;
  double magnitude;
};

DotProduct compute_dot_product(const double* a, const double* b, Index k_extent) {
  std::array<double, 4> sums = {};
  std::array<double, 4> magnitudes = {};
  for (Index k = 0; k < k_extent; k += 4) {  // rows are padded with zeros
    for (int i = 0; i < 4; ++i) {
      sums[i] += a[k + i] * b[k + i];
      magnitudes[i] += std::abs(a[k + i] * b[k + i]);
    }
  }
  return {std::reduce(sums.begin(), sums.end()), std::reduce(magnitudes.begin(), magnitudes.end())};
}

}  // namespace

Testbed::Testbed(const Runtime& runtime, const GemmDesc& desc, const ProfilerOptions& options)
    : runtime_(runtime), desc_(desc), options_(options), random_(options.seed) {}

TestTensor Testbed::generate_operand(const Tensor& layout, int align, const TestTensor::Padding& padding) {
  const Type type = layout.type;
  if (type == Type::none) return {};
  // Unscaled integers would overflow an fp16 result.
  const bool has_scales = desc_.a.scale.type != Type::none && desc_.b.scale.type != Type::none;
  const double int8_range = has_scales || desc_.epilogue.out != Type::fp16 ? 256 : 16;
  const auto generate_value = [&] {
    if (options_.uses_integers) return std::floor(5 * generate_uniform()) - 2 + (type == Type::int4 ? 8 : 0);
    if (type == Type::int4) return std::floor(16 * generate_uniform());
    if (type == Type::int8) return std::floor(int8_range * generate_uniform()) - int8_range / 2;
    return (2 * generate_uniform() - 1) * (type == Type::fp4 ? 6 : 1);
  };
  return {runtime_, layout, align, generate_value, padding};
}

TestTensor Testbed::generate_scales(const Tensor& layout, Type operand_type, const TestTensor::Padding& padding) {
  if (!layout) return {};
  const auto generate_value = [&] {
    if (options_.uses_integers) return std::ldexp(1.0, static_cast<int>(2 * generate_uniform()));
    return (0.5 + 2 * generate_uniform()) / get_typical_magnitude(operand_type);
  };
  return {runtime_, layout, 16, generate_value, padding};
}

TestTensor Testbed::generate_zero_points(const Tensor& layout) {
  return {runtime_,
          layout,
          16,
          [&] {
            return options_.uses_integers ? 7 + std::floor(3 * generate_uniform())
                                          : std::floor(16 * generate_uniform());
          },
          {}};
}

TestOutput& Testbed::add_output(Tensor layout, int align) {
  const GuardedBuffer memory(runtime_, layout.storage_bytes(), align);
  layout.data = memory.data();
  return outputs_.emplace_back(TestOutput{layout, memory});
}

// Samples both ends of [0, extent), where partial tiles are, and random indices between them.
std::vector<Index> Testbed::sample_indices(Index extent, Index max_count) {
  std::set<Index> indices;
  for (Index i = 0; i < (extent <= max_count ? extent : (max_count + 7) / 8); ++i) indices.insert({i, extent - 1 - i});
  while (std::ssize(indices) < std::min(extent, max_count)) indices.insert(static_cast<Index>(random_() % extent));
  return {indices.begin(), indices.end()};
}

// Each addition, and each of a few scalings, has an error of at most one fp32 ulp of `magnitude`, because MMA
// truncates. NVIDIA's fp8 MMA keeps 13 bits through the four instructions between accumulator promotions.
double Testbed::compute_tolerance(Index k, double magnitude) const {
  const Arch arch = runtime_.target().arch;
  const KernelTraits traits = {arch, desc_, {.loop = arch == Arch::sm90 ? Loop::specialised : Loop::staged}};
  const bool is_b_fp8 = is_fp8(desc_.b.type) || is_fp8(get_mma_type(traits, OperandId::b));
  const bool has_reduced_precision = is_fp8(desc_.a.type) && is_b_fp8 && is_nvidia(arch);
  if (options_.uses_integers && magnitude < 0x1p24) return 0;
  return (static_cast<double>(k + 8) * 0x1p-23 + (has_reduced_precision ? 4 * 0x1p-13 : 0)) * magnitude;
}

// GELU and SiLU have slopes up to 1.13, and hardswish up to 1.5. The exponentials have an error of a few fp32 ulps of
// their argument.
ExpectedValue Testbed::apply_activation(ExpectedValue input) const {
  const double x = input.value;
  const double smooth_tolerance = 1.13 * input.tolerance + 0x1p-20 * std::abs(x);
  switch (desc_.epilogue.activation) {
    case Activation::relu: return {input.offset, std::max(x, 0.0), input.tolerance};
    case Activation::clamp: return {input.offset, std::clamp<double>(x, kClamp.low, kClamp.high), input.tolerance};
    case Activation::gelu: return {input.offset, x * std::erfc(-x / std::sqrt(2.0)) / 2, smooth_tolerance};
    case Activation::hardswish:
      return {input.offset, x * std::clamp(x + 3, 0.0, 6.0) / 6, 1.5 * input.tolerance + 0x1p-22 * std::abs(x)};
    case Activation::silu: return {input.offset, x / (1 + std::exp(-x)), smooth_tolerance};
    default: return input;
  }
}

void Testbed::add_reference(const ReferenceGemm& gemm, Index gemm_index, Index gemm_count, TestOutput& output) {
  output.result_count += gemm.m * gemm.n;
  flop_count_ += 2.0 * static_cast<double>(gemm.m * gemm.n) * static_cast<double>(gemm.k);
  const double output_budget = std::min(kMaxCheckedOutputs, kMaxReferenceMacs / static_cast<double>(gemm.k + 1)) /
                               static_cast<double>(gemm_count);
  const bool is_sampled = static_cast<double>(gemm.m * gemm.n) > output_budget;
  const Index gemm_stride = is_sampled ? ceil_div(gemm_count, kMaxSampledGemms) : 1;
  if (gemm.m * gemm.n == 0 || (gemm_index % gemm_stride != 0 && gemm_index != gemm_count - 1)) return;

  // Gathering a row costs more than a dot product, so the sample is roughly square.
  const auto sample_extent =
      std::clamp<Index>(static_cast<Index>(std::sqrt(output_budget * static_cast<double>(gemm_stride))), 2, 256);
  const std::vector<Index> rows =
      sample_indices(gemm.m, is_sampled ? sample_extent * (gemm.n < sample_extent / 2 ? 2 : 1) : gemm.m);
  const std::vector<Index> columns =
      sample_indices(gemm.n, is_sampled ? sample_extent * (gemm.m < sample_extent / 2 ? 2 : 1) : gemm.n);
  const Index pitch = round_up(gemm.k, 4);
  std::vector<double> b(columns.size() * pitch);
  parallel_for(columns.size(), [&](std::size_t j) { gemm.read_b_row(columns[j], b.data() + j * pitch); });
  const std::size_t base_index = output.expected.size();
  output.expected.resize(base_index + rows.size() * columns.size());
  parallel_for(rows.size(), [&](std::size_t i) {
    std::vector<double> a(pitch);
    gemm.read_a_row(rows[i], a.data());
    for (std::size_t j = 0; j < columns.size(); ++j) {
      const Index offset = gemm.get_offset(rows[i], columns[j]);
      const DotProduct dot_product = compute_dot_product(a.data(), b.data() + j * pitch, gemm.k);
      const double bias = desc_.epilogue.bias == Type::none ? 0 : gemm.get_bias(columns[j]);
      const double residual = desc_.epilogue.residual ? gemm.get_residual(offset) : 0;
      const double magnitude = dot_product.magnitude + std::abs(bias) + std::abs(residual);
      output.expected[base_index + i * columns.size() + j] =
          apply_activation({offset, dot_product.sum + bias + residual, compute_tolerance(gemm.k, magnitude)});
    }
  });
}

}  // namespace kiln
