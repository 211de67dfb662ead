// Integer helpers for the host and the kernels.
#pragma once

#include "kiln/types.hpp"

namespace kiln {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

template <class A, class B>
constexpr auto min(A a, B b) {
  return a < b ? a : b;
}

template <class A, class B>
constexpr auto max(A a, B b) {
  return a < b ? b : a;
}

template <class A, class B>
constexpr auto ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

template <class A, class B>
constexpr auto round_up(A a, B b) {
  return ceil_div(a, b) * b;
}

constexpr int gcd(int a, int b) { return b == 0 ? a : gcd(b, a % b); }

constexpr Index get_byte_count(Type type, Index elements) {
  return sizeof_bits(type) == 4 ? elements >> 1 : elements * (sizeof_bits(type) / 8);
}

// The half-open interval [begin, end).
template <class T>
struct Range {
  T begin;
  T end;

  constexpr T size() const { return end - begin; }
};

// Divides values below 2^31 by a run-time constant with one multiplication.
struct FastDivmod {
  u32 value = 1;
  u32 multiplier = 1;
  u32 shift = 0;

  static constexpr FastDivmod from_divisor(u32 value) {
    u32 shift = 0;
    while ((u64{1} << shift) < value) ++shift;
    return {value, static_cast<u32>((((u64{1} << shift) - value) << 32) / value + 1), shift};
  }

  constexpr u32 divide(u32 x) const { return (static_cast<u32>((u64{x} * multiplier) >> 32) + x) >> shift; }
};

}  // namespace kiln
