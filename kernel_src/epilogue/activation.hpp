// The activation functions of the epilogue.
#pragma once

#include "arch/base.hpp"

namespace kiln {

// x * Phi(x), with erfc from Abramowitz and Stegun 7.1.26, which is within 1.5e-7.
KILN_FN float gelu(float x) {
  const float z = abs(x) * 0.70710678F;
  const float t = fast_reciprocal(fma(0.3275911F, z, 1));
  const float series =
      t * fma(t, fma(t, fma(t, fma(t, 1.061405429F, -1.453152027F), 1.421413741F), -0.284496736F), 0.254829592F);
  const float tail = 0.5F * series * fast_exp2(z * z * -1.44269504F);
  return x * (x < 0 ? tail : 1 - tail);
}

// The comparisons propagate NaN.
KILN_FN float apply_activation(float x, const KernelParams& params) {
  switch (kEpilogue.activation) {
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::gelu: return gelu(x);
    case Activation::silu: return x * fast_reciprocal(1 + fast_exp2(x * -1.44269504F));
    case Activation::hardswish: return x * (x < -3 ? 0 : x > 3 ? 1 : fma(x, 1 / 6.0F, 0.5F));
    case Activation::clamp:
      return x < params.clamp_low ? params.clamp_low : x > params.clamp_high ? params.clamp_high : x;
    default: return x;
  }
}

}  // namespace kiln
