// Branch-free operations on one number. pack.hpp has the same on SIMD packs, so that code can serve both.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/backend/types.hpp"

namespace sheaf {

template <class T>
SHEAF_INLINE void assign_where(bool condition, T& target, const T& value) {
  if (condition) target = value;
}

SHEAF_INLINE bool any_lane(bool condition) { return condition; }

SHEAF_INLINE bool is_finite(Scalar value) { return std::fabs(value) <= std::numeric_limits<Scalar>::max(); }

/// 2 to the power of `sign` times the exponent of `value`, limited so that it and its inverse are normal numbers.
SHEAF_INLINE Scalar exponent_power(Scalar value, int sign) {
  constexpr int bias = 1023;
  constexpr int limit = 1021;
  std::uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  int exponent = static_cast<int>(bits >> 52 & 0x7ff) - bias;
  exponent = exponent < -limit ? -limit : exponent > limit ? limit : exponent;
  bits = static_cast<std::uint64_t>(bias + sign * exponent) << 52;
  memcpy(&value, &bits, sizeof bits);
  return value;
}

/// Ways to combine partial results. Both carry NaN through.
struct Sum {
  static constexpr Scalar identity = 0;
  SHEAF_INLINE static Scalar combine(Scalar a, Scalar b) { return a + b; }
};
struct Maximum {
  static constexpr Scalar identity = -std::numeric_limits<Scalar>::infinity();
  SHEAF_INLINE static Scalar combine(Scalar a, Scalar b) { return (a > b || a != a) ? a : b; }
};

}  // namespace sheaf
