// A Form reduced to what kernels need, and maps between arrays of values.
// Below the handle a value is `parts` Scalars: 1 if real, and 2 if complex.
#pragma once

#include <limits>

#include "kernels/blas/description.hpp"

namespace sheaf::blas {

using Number = dense::Complex<Scalar>;

SHEAF_INLINE bool equals(const Number& number, Scalar value) { return number.re == value && number.im == 0; }

/// For kernels: V is Scalar or Number.
template <class V>
SHEAF_INLINE V as(const Number& number) {
  if constexpr (dense::is_complex<V>) {
    return number;
  } else {
    return number.re;
  }
}

/// The entries whose column minus row is in a range; at first none.
struct Band {
  static constexpr Index far = std::numeric_limits<Index>::max();

  Index lowest = 1;
  Index highest = 0;
  bool conjugated = false;

  SHEAF_INLINE bool is_empty() const { return lowest > highest; }
  SHEAF_INLINE bool is_everything() const { return lowest == -far && highest == far; }
  SHEAF_INLINE bool holds(Index row, Index column) const { return column - row >= lowest && column - row <= highest; }
  /// The same entries in the transpose.
  SHEAF_INLINE Band turned() const { return {-highest, -lowest, conjugated}; }
  bool operator==(const Band&) const = default;
};

/// A matrix made of the stored entries in one band, the transpose of those in another, and perhaps the identity. The
/// three have no place in common. Forms that mean the same have equal recipes.
struct Recipe {
  Index rows = 0;
  Index columns = 0;
  Band own;
  Band mirrored;
  bool adds_identity = false;
  bool has_real_diagonal = false;

  bool is_as_stored() const { return own.is_everything() && !own.conjugated; }
  bool operator==(const Recipe&) const = default;
};

/// Throws Error if the form does not suit the matrix.
Recipe recipe_of(const Form& form, const DeviceCsrView& stored, int parts);
/// For messages.
std::string shape_of(Offset rows, Offset columns);

/// Where the values of some rows come from.
struct Sources {
  /// The length of the array that they come from.
  Index count = 0;
  /// Places in it; one past its end stands for 0. If there are none, each entry has its own place.
  Array<Index> items;
  /// If there are any, entry k is the sum of the items from runs[k] to runs[k + 1].
  Array<Index> runs;

  std::size_t bytes() const { return items.bytes() + runs.bytes(); }
};

/// A pattern, and how to fill it.
struct Mapped {
  DeviceCsr pattern;
  Sources sources;

  std::size_t bytes() const { return pattern.device_bytes() + sources.bytes(); }
};

inline DeviceCsrView with_values(DeviceCsrView pattern, const Scalar* values) {
  pattern.values = values;
  return pattern;
}

}  // namespace sheaf::blas
