// Choosing and using a pivot in few instructions, for the kernels that hold members in registers.
#pragma once

#include "kernels/backend/team.hpp"
#include "kernels/dense/member/numbers.hpp"

namespace sheaf::dense {

/// The leading 32 bits of a magnitude, which order as it does. The top bit is set, so that 0 can stand for none.
template <class T>
SHEAF_INLINE unsigned pivot_key(const T& value) {
  ElementOf<T> size = real_part(value);
  if constexpr (is_complex<T>) size = magnitude(value);
  unsigned words[sizeof size / 4];
  memcpy(words, &size, sizeof size);
  return words[sizeof size / 4 - 1] | 1U << 31;
}

/// Divides by a pivot; or gives 0, if it is not invertible.
template <class T>
struct PivotDivider {
  T pivot;
  bool is_sound;
  T inverse;

  SHEAF_TEAM_INLINE explicit PivotDivider(const T& value) : pivot(value) {
    if constexpr (std::is_same_v<T, double>) {
      constexpr unsigned least = 1U << 31 | 1U << 20;
      is_sound = pivot_key(value) - least < 0x7fcU << 20;
      inverse = choose(is_sound, gpu::quick_reciprocal(value), 0.0);
    } else {
      is_sound = is_invertible(value);
      inverse = is_sound ? reciprocal(value) : T(0);
    }
  }
  SHEAF_TEAM_INLINE T operator()(const T& value) const { return quotient(value, pivot, inverse); }
};

}  // namespace sheaf::dense
