// Arithmetic that reads alike for a real number, a complex one, and a SIMD pack of either with a member in each lane.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/backend/types.hpp"

namespace sheaf::dense {

/// Laid out as std::complex, which works neither on a GPU nor with packs.
template <class Real>
struct Complex {
  Real re;
  Real im;

  Complex() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): converts as std::complex does.
  SHEAF_INLINE Complex(Real real, Real imaginary = 0) : re(real), im(imaginary) {}
  SHEAF_INLINE Real real() const { return re; }
  SHEAF_INLINE Real imag() const { return im; }

  SHEAF_INLINE friend Complex operator+(const Complex& a, const Complex& b) { return {a.re + b.re, a.im + b.im}; }
  SHEAF_INLINE friend Complex operator-(const Complex& a, const Complex& b) { return {a.re - b.re, a.im - b.im}; }
  SHEAF_INLINE friend Complex operator*(const Complex& a, const Complex& b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
};

template <class V>
inline constexpr bool is_complex = requires(const V& value) {
  value.imag();
};

/// For a value V: `Real` is V or its real part, and `Element` is float or double.
template <class V, bool = is_complex<V>, bool = std::is_arithmetic_v<V>>
struct Number {
  using Real = V;
  using Element = V;
  static constexpr int lanes = 1;
};
template <class V>
struct Number<V, false, false> {
  using Real = V;
  using Element = typename V::value_type;
  static constexpr int lanes = static_cast<int>(V::size());
};
template <class V>
struct Number<V, true, false> : Number<std::remove_cvref_t<decltype(std::declval<const V&>().real())>> {};

template <class V>
using RealOf = typename Number<V>::Real;
template <class V>
using ElementOf = typename Number<V>::Element;
template <class V>
inline constexpr int lanes_of = Number<V>::lanes;
template <class V>
inline constexpr ElementOf<V> epsilon = std::numeric_limits<ElementOf<V>>::epsilon();
template <class V>
inline constexpr ElementOf<V> least_normal = std::numeric_limits<ElementOf<V>>::min();

/// A plain number in every lane.
template <class V, class T>
SHEAF_INLINE V spread(const T& value) {
  if constexpr (is_complex<T>) {
    return V(spread<RealOf<V>>(value.real()), spread<RealOf<V>>(value.imag()));
  } else {
    return V(RealOf<V>(static_cast<ElementOf<V>>(value)));
  }
}

template <class V>
SHEAF_INLINE RealOf<V> real_part(const V& value) {
  if constexpr (is_complex<V>) {
    return value.real();
  } else {
    return value;
  }
}

template <class V>
SHEAF_INLINE V conjugate(const V& value) {
  if constexpr (is_complex<V>) {
    return V(value.real(), -value.imag());
  } else {
    return value;
  }
}

/// |re| + |im|, as LAPACK compares pivots.
template <class V>
SHEAF_INLINE RealOf<V> magnitude(const V& value) {
  using std::fabs;
  if constexpr (is_complex<V>) {
    return fabs(value.real()) + fabs(value.imag());
  } else {
    return fabs(value);
  }
}

template <class V>
SHEAF_INLINE V scaled(const V& value, const RealOf<V>& factor) {
  if constexpr (is_complex<V>) {
    return V(value.real() * factor, value.imag() * factor);
  } else {
    return value * factor;
  }
}

template <class V>
SHEAF_INLINE RealOf<V> squared_norm(const V& value) {
  return real_part(value * conjugate(value));
}

template <class V>
SHEAF_INLINE V reciprocal(const V& value) {
  if constexpr (is_complex<V>) {
    const RealOf<V> shrink = reciprocal(magnitude(value));
    const V unit = scaled(value, shrink);
    return scaled(conjugate(unit), shrink / squared_norm(unit));
  } else {
    return 1 / value;
  }
}

/// sum - a b. It must round alike wherever it is used, which a compiler's own fusing of complex products does not.
template <class V>
SHEAF_INLINE V minus_product(const V& sum, const V& a, const V& b) {
  if constexpr (is_complex<V>) {
    using Real = RealOf<V>;
    return V(minus_product<Real>(minus_product<Real>(sum.real(), a.real(), b.real()), -a.imag(), b.imag()),
             minus_product<Real>(minus_product<Real>(sum.imag(), a.real(), b.imag()), a.imag(), b.real()));
  } else {
#ifdef FP_FAST_FMA
    if constexpr (std::is_arithmetic_v<V>) return std::fma(-a, b, sum);
#endif
    return sum - a * b;
  }
}

template <class Mask, class V>
SHEAF_INLINE V choose(const Mask& condition, const V& if_so, V otherwise) {
  if constexpr (std::is_same_v<Mask, bool>) {
    return condition ? if_so : otherwise;
  } else if constexpr (is_complex<V>) {
    return V(choose(condition, if_so.real(), otherwise.real()), choose(condition, if_so.imag(), otherwise.imag()));
  } else {
    where(condition, otherwise) = if_so;
    return otherwise;
  }
}

/// value / divisor, given its reciprocal. x / x is exactly 1, so that a repeated row leaves a pivot of exactly 0. For
/// real numbers one step of Newton's method sees to that.
template <class V>
SHEAF_INLINE V quotient(const V& value, const V& divisor, const V& inverse) {
  if constexpr (is_complex<V>) {
    const V zero = spread<V>(0);
    return choose(magnitude(value - divisor) == 0, spread<V>(1), minus_product(zero, value, zero - inverse));
  } else {
    const V rough = value * inverse;
    return minus_product<V>(rough, minus_product(value, rough, divisor), -inverse);
  }
}

/// Ignores a NaN in `other`.
template <class Real>
SHEAF_INLINE Real larger(const Real& one, const Real& other) {
  return choose(other > one, other, one);
}

/// The whole number in one lane.
template <class Real>
SHEAF_INLINE int whole_in_lane(const Real& value, [[maybe_unused]] int lane) {
  if constexpr (lanes_of<Real> == 1) {
    return static_cast<int>(value);
  } else {
    return static_cast<int>(value[lane]);
  }
}

/// Whether a value and its reciprocal are both normal numbers.
template <class V>
SHEAF_INLINE auto is_invertible(const V& value) {
  constexpr ElementOf<V> least = least_normal<V>;
  const RealOf<V> size = magnitude(value);
  return size >= least && size < 1 / least;
}

/// What a factorisation returns: 0, or the first step that failed, from 1. It is real so that packs can select it.
template <class V>
using Status = RealOf<V>;

template <class Real, class Mask>
SHEAF_INLINE void note_failure(Real& status, const Mask& failed, int step) {
  status = choose(failed && status == 0, spread<Real>(step + 1), status);
}

}  // namespace sheaf::dense
