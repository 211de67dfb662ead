// Predicting a kernel's time from the GPU's throughput and its family's coefficients.
#pragma once

#include <any>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/target/gpu_model.hpp"

namespace kiln {

// One family's struct of coefficients. make_coefficient_set of coefficients.hpp constructs it.
class CoefficientSet {
 public:
  using MakeStruct = std::any (*)(std::span<const double> values);

  CoefficientSet() = default;
  CoefficientSet(std::span<const std::string_view> names, std::span<const double> values, MakeStruct make_struct)
      : names_(names), values_(values.begin(), values.end()), make_struct_(make_struct), struct_(make_struct(values)) {}

  [[nodiscard]] std::span<const std::string_view> get_names() const { return names_; }
  [[nodiscard]] std::span<const double> get_values() const { return values_; }

  void set_value(std::size_t index, double value) {
    values_.at(index) = value;
    struct_ = make_struct_(values_);
  }

  template <class Coefficients>
  [[nodiscard]] const Coefficients& get_struct() const {
    return std::any_cast<const Coefficients&>(struct_);
  }

 private:
  std::span<const std::string_view> names_;
  std::vector<double> values_;
  MakeStruct make_struct_ = nullptr;
  std::any struct_;
};

class CostModel {
 public:
  // With each family's default coefficients.
  explicit CostModel(const Target& target);

  [[nodiscard]] double estimate_time_us(const GemmDesc& gemm, const Config& config) const;

  [[nodiscard]] const CoefficientSet& get_coefficients(Loop loop) const { return sets_[std::to_underlying(loop)]; }
  CoefficientSet& get_coefficients(Loop loop) { return sets_[std::to_underlying(loop)]; }

  Target target;
  GpuModel gpu;

 private:
  std::vector<CoefficientSet> sets_;  // indexed by Loop
};

}  // namespace kiln
