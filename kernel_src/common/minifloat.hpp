// Narrow floating-point formats in integer arithmetic, for targets with no conversion instruction.
#pragma once

#include "common/math.hpp"
#include "common/operand.hpp"

namespace kiln {

struct Minifloat {
  int mantissa_bits;
  int bias;
  u32 max_code;  // of the largest finite value
  u32 nan;
};

constexpr Minifloat get_minifloat(Type type) {
  switch (type) {
    case Type::fp16: return {10, 15, 0x7bff, 0x7e00};
    case Type::bf16: return {7, 127, 0x7f7f, 0x7fc0};
    case Type::e4m3: return {3, 7, 0x7e, 0x7f};
    case Type::e4m3fnuz: return {3, 8, 0x7f, 0x80};
    case Type::e5m2: return {2, 15, 0x7b, 0x7e};
    case Type::e5m2fnuz: return {2, 16, 0x7f, 0x80};
    default: return {1, 1, 0x7, 0};  // fp4, which has no NaN
  }
}

// The fp32 bits of `code` with its exponent field unchanged, so not yet rebiased to 127. Infinities and NaN need no
// rebiasing.
constexpr u32 expand_minifloat(Type type, u32 code) {
  const Minifloat format = get_minifloat(type);
  const u32 sign_bit = 1U << (sizeof_bits(type) - 1);
  const u32 sign = (code & sign_bit) << (32 - sizeof_bits(type));
  const u32 magnitude = code & (sign_bit - 1);
  const u32 fp32_bits = sign | magnitude << (23 - format.mantissa_bits);
  // A carry into the sign bit detects the special codes. Each comparison would occupy a lane mask, which causes spills
  // on AMD.
  if (is_fnuz(type)) return fp32_bits | (code & ~(magnitude + sign_bit - 1) & sign_bit) * (0x7fc00000 / sign_bit);
  return fp32_bits | ((magnitude + sign_bit - 1 - format.max_code) & sign_bit) * (0x7f800000 / sign_bit);
}

// The fp32 bits of the factor that rebiases a result of expand_minifloat.
constexpr u32 get_minifloat_rebias(Type type) { return static_cast<u32>(254 - get_minifloat(type).bias) << 23; }

// Rounds fp32 bits to the nearest code of a 16-bit type, ties to even. Overflow gives infinity.
constexpr u32 round_to_half(Type type, u32 value) {
  const Minifloat format = get_minifloat(type);
  const u32 magnitude = value & 0x7fffffff;
  if (magnitude > 0x7f800000) return format.nan;
  const int exponent = max(static_cast<int>(magnitude >> 23), 1) - 127 + format.bias;
  const u32 significand = (magnitude & 0x7fffff) | (magnitude >> 23 != 0 ? 0x800000 : 0);
  const int dropped_bits = min(23 - format.mantissa_bits + max(1 - exponent, 0), 25);
  const u32 rounded_significand =
      (significand + (1U << (dropped_bits - 1)) - 1 + (significand >> dropped_bits & 1)) >> dropped_bits;
  const u32 code =
      min((static_cast<u32>(max(exponent - 1, 0)) << format.mantissa_bits) + rounded_significand, format.max_code + 1);
  return code | value >> 31 << 15;
}

}  // namespace kiln
