// Quantization arithmetic: the scale and zero point of a group, and the conversion of its values to codes.
#pragma once

#include "arch/base.hpp"
#include "common/minifloat.hpp"
#include "numeric/convert.hpp"

namespace kiln {

constexpr Type kCodeType = kEpilogue.out;
constexpr Scale kScale = kGemm.a.scale;

// The nearest code of a 4- or 8-bit float, ties to even. `value` must not round above the largest finite value.
template <Type type>
KILN_FN u32 round_to_minifloat(float value) {
  constexpr Minifloat kFormat = get_minifloat(type);
  constexpr int kDroppedBits = 23 - kFormat.mantissa_bits;
  constexpr u32 kMinExponent = 128 - kFormat.bias;
  constexpr u32 kSign = 1U << (sizeof_bits(type) - 1);
  // Adding a number whose ULP equals the code's ULP rounds the value, and leaves its count of ULPs in the low bits of
  // the sum. kInitialCount cancels the bias of the sum's exponent, which is then added to that count.
  constexpr u32 kInitialCount = -((kMinExponent + kDroppedBits) << kFormat.mantissa_bits) % kSign;
  constexpr float kFactor = ((1 << 23) + kInitialCount) / static_cast<float>(1 << kFormat.mantissa_bits);
  const u32 power = max(bit_cast<u32>(value) & 0x7f800000, kMinExponent << 23);
  const u32 sum = bit_cast<u32>(fma(bit_cast<float>(power), kFactor, abs(value)));
  const u32 code = (sum + (sum >> kDroppedBits)) % kSign;
  return is_fnuz(type) && code == 0 ? 0 : code + (bit_cast<u32>(value) >> 31) * kSign;
}

// The scale and zero point of a group, computed from the largest magnitudes on each side of zero.
class QuantParams {
 public:
  KILN_FN QuantParams(float negative_amax, float positive_amax) {
    float limit = kGemm.zero_points ? 15 : kCodeType == Type::int4 ? 7 : 127;
    if constexpr (kCodeType != Type::int4 && kCodeType != Type::int8) limit = convert_to_float<kCodeType>(kMaxCode);
    const float extent = positive_amax + negative_amax;
    // The sum of two finite magnitudes can overflow, and their halves are then exact.
    const bool has_overflow = kGemm.zero_points && extent > 0x1.fffffep127F;
    const float dividend = has_overflow ? positive_amax / 2 + negative_amax / 2 : extent;
    const float divisor = has_overflow ? limit / 2 : limit;
    // A lower bound on the scale keeps its reciprocal finite.
    constexpr float kMinScale = kScale.type == Type::fp16 ? 0x1p-24F : 0x1p-126F;
    // An unconditional division needs six more registers on Hopper, which reduces occupancy by a quarter.
    const float unrounded_scale = extent == 0 ? 1 : dividend / divisor < kMinScale ? kMinScale : dividend / divisor;
    if constexpr (kScale.type == Type::e8m0) {
      scale_code = min((bit_cast<u32>(unrounded_scale) + 0x7fffff) >> 23, 0xffU);
    } else {
      scale_code =
          convert_from_float<kScale.type == Type::e8m0 ? Type::fp32 : kScale.type, 1>(&unrounded_scale).word[0];
    }
    if constexpr (kScale.type == Type::fp16) {
      // A subnormal scale has few bits, so rounding it down would saturate values. A finite group keeps a finite scale.
      if (scale_code < 0x400 && convert_to_float<Type::fp16>(scale_code) < unrounded_scale) ++scale_code;
      if (scale_code == 0x7c00 && unrounded_scale <= 0x1.fffffep127F) --scale_code;
    }
    scale_ = convert_to_float<kScale.type>(scale_code);
    reciprocal_ = 1 / scale_;
    zero_point = kGemm.zero_points ? round_and_clamp(divide_by_scale(negative_amax), 0, 15) : 8;
  }

  // The packed codes of two adjacent elements.
  KILN_FN u32 quantize_pair(float first, float second) const {
    constexpr bool kIsHighNibbleFirst = kGemm.a.nibbles == Nibbles::high;
    const float low = divide_by_scale(kIsHighNibbleFirst ? second : first);
    const float high = divide_by_scale(kIsHighNibbleFirst ? first : second);
    if constexpr (kHasFp8Downconvert<kCodeType>) return round_fp8_pair<kCodeType>(low, high);
    return quantize_value(low) | quantize_value(high) << sizeof_bits(kCodeType);
  }

  // Replaces `codes` by NaN if the scale is infinite or NaN, which makes the quotients meaningless.
  KILN_FN u32 propagate_non_finite_scale(u32 codes) const {
    constexpr bool kRoundsInSoftware = (is_fp8(kCodeType) && !kHasFp8Downconvert<kCodeType>) || kCodeType == Type::fp4;
    constexpr u32 kNans = get_minifloat(kCodeType).nan * 0x01010101;
    return kRoundsInSoftware && !(reciprocal_ > 0) ? kNans : codes;
  }

  u32 scale_code;
  int zero_point;

 private:
  static constexpr u32 kMaxCode = get_minifloat(kCodeType).max_code;

  // One correction step turns the product into the correctly rounded quotient. A power of two needs no correction.
  KILN_FN float divide_by_scale(float value) const {
    const float estimate = value * reciprocal_;
    return kScale.type == Type::e8m0 ? estimate : fma(fma(-estimate, scale_, value), reciprocal_, estimate);
  }

  // Adding 1.5 * 2^23 leaves the nearest integer, ties to even, in the low bits.
  static KILN_FN int round_and_clamp(float value, int min_value, int max_value) {
    const float clamped = value >= static_cast<float>(min_value) ? min(value, static_cast<float>(max_value))
                                                                 : static_cast<float>(min_value);
    return bit_cast<int>(clamped + 0x1.8p23F) - 0x4b400000;
  }

  KILN_FN u32 quantize_value(float value) const {
    if constexpr (kCodeType == Type::int8) return round_and_clamp(value, -127, 127) & 0xff;
    if constexpr (kCodeType == Type::int4) return round_and_clamp(value, -zero_point, 15 - zero_point) + zero_point;
    // Only an fp16 scale that was clamped to 65504 can give a value above the largest code.
    const float max_value = convert_to_float<kCodeType>(kMaxCode);
    return round_to_minifloat<kCodeType>(kScale.type == Type::fp16 ? max(min(value, max_value), -max_value) : value);
  }

  float scale_;
  float reciprocal_;
};

}  // namespace kiln
