// Number formats implemented from their definitions. They share no code with the kernels, whose results they verify.
#pragma once

#include <cstdint>

#include "kiln/problem.hpp"

namespace kiln {

// An int4 value is its nibble, with no zero point subtracted.
double decode_value(Type type, std::uint32_t encoding);

// Rounds to nearest, ties to even.
std::uint32_t encode_value(Type type, double value);

double get_max_finite_value(Type type);

// The unit in the last place of a floating-point `type` at `value`.
double get_ulp(Type type, double value);

}  // namespace kiln
