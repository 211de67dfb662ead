#include "runtime/profiler/reference_formats.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln {
namespace {

enum class SpecialValues { ieee, nan_only, no_negative_zero, none };

struct FloatFormat {
  int fraction_bits;
  int bias;
  SpecialValues specials;
};

FloatFormat get_float_format(Type type) {
  switch (type) {
    case Type::fp16: return {10, 15, SpecialValues::ieee};
    case Type::bf16: return {7, 127, SpecialValues::ieee};
    case Type::e4m3: return {3, 7, SpecialValues::nan_only};
    case Type::e4m3fnuz: return {3, 8, SpecialValues::no_negative_zero};
    case Type::e5m2: return {2, 15, SpecialValues::ieee};
    case Type::e5m2fnuz: return {2, 16, SpecialValues::no_negative_zero};
    case Type::fp4: return {1, 1, SpecialValues::none};
    default: return {23, 127, SpecialValues::ieee};
  }
}

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

}  // namespace

double decode_value(Type type, std::uint32_t encoding) {
  if (type == Type::int8) return static_cast<std::int8_t>(encoding);
  if (type == Type::int4 || type == Type::int32) return static_cast<std::int32_t>(encoding);
  if (type == Type::e8m0) return encoding == 0xff ? kNaN : std::ldexp(1.0, static_cast<int>(encoding) - 127);
  const FloatFormat format = get_float_format(type);
  const std::uint32_t sign_bit = 1U << (sizeof_bits(type) - 1);
  const std::uint32_t implicit_bit = 1U << format.fraction_bits;
  const std::uint32_t fraction = encoding % implicit_bit;
  const std::uint32_t exponent = encoding % sign_bit / implicit_bit;
  if (format.specials == SpecialValues::no_negative_zero && encoding == sign_bit) return kNaN;
  if (format.specials == SpecialValues::nan_only && encoding % sign_bit == sign_bit - 1) return kNaN;
  double magnitude = std::ldexp(exponent == 0 ? fraction : implicit_bit + fraction,
                                std::max<int>(static_cast<int>(exponent), 1) - format.bias - format.fraction_bits);
  if (format.specials == SpecialValues::ieee && exponent == sign_bit / implicit_bit - 1)
    magnitude = fraction == 0 ? HUGE_VAL : kNaN;
  return (encoding & sign_bit) != 0 ? -magnitude : magnitude;
}

double get_max_finite_value(Type type) {
  std::uint32_t encoding = (1U << (sizeof_bits(type) - 1)) - 1;
  while (!std::isfinite(decode_value(type, encoding))) --encoding;
  return decode_value(type, encoding);
}

double get_ulp(Type type, double value) {
  const FloatFormat format = get_float_format(type);
  return std::ldexp(1.0, std::max(value == 0 ? -1000 : std::ilogb(value), 1 - format.bias) - format.fraction_bits);
}

std::uint32_t encode_value(Type type, double value) {
  if (type == Type::int8) return static_cast<std::uint8_t>(std::lrint(value));
  if (type == Type::int4 || type == Type::int32) return static_cast<std::uint32_t>(std::lrint(value));
  if (type == Type::e8m0) return std::ilogb(value) + 127;
  const FloatFormat format = get_float_format(type);
  const double ulp = get_ulp(type, value);
  // Encodings increase monotonically across binades, so a carry out of the fraction increments the exponent.
  const auto binade = static_cast<std::uint32_t>(std::ilogb(ulp) + format.fraction_bits + format.bias - 1);
  const std::uint32_t magnitude =
      (binade << format.fraction_bits) + static_cast<std::uint32_t>(std::lrint(std::abs(value) / ulp));
  return magnitude | (value < 0 && magnitude != 0 ? 1U << (sizeof_bits(type) - 1) : 0);
}

}  // namespace kiln
