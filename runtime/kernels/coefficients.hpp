// A family's cost-model coefficients, by type for the model and by name for calibration.
#pragma once

#include <any>
#include <array>
#include <bit>
#include <boost/pfr/core_name.hpp>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/kernels/cost_model.hpp"

namespace kiln {

// Coefficients is a struct of doubles, whose member names become the names in calibration files.
template <class Coefficients>
CoefficientSet make_coefficient_set(const Coefficients& coefficients) {
  static constexpr auto kNames = boost::pfr::names_as_array<Coefficients>();
  using Values = std::array<double, kNames.size()>;
  const auto values = std::bit_cast<Values>(coefficients);
  return {kNames, values, [](std::span<const double> new_values) -> std::any {
            Values array;
            std::ranges::copy(new_values, array.begin());
            return std::bit_cast<Coefficients>(array);
          }};
}

}  // namespace kiln
