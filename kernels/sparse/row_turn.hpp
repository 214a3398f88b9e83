// Multiplies one row of a complex matrix's real form by a number of modulus 1. In the real form an entry a + ib is the
// block [a -b; b a], and a row stores the two columns of a block side by side.
#pragma once

#include <cmath>

#include "kernels/sparse/batch_matrix_layout.hpp"

namespace sheaf {

struct RowTurn {
  Scalar real = 1;
  Scalar imaginary = 0;
};

/// Row `row` of a real form, or of its complex conjugate.
struct RealFormRow {
  Index row;
  BatchRow entries;
  const Scalar* values;
  bool conjugates = false;

  /// The complex entry that the k-th real one is a part of. A band holds zeros whose partners are outside it.
  SHEAF_INLINE RowTurn number(Index k) const {
    const bool is_real_part = ((entries.column(k) ^ row) & 1) == 0;
    const Index partner = (entries.column(k) & 1) == 0 ? k + 1 : k - 1;
    const Scalar own = values[entries.place(k)];
    const Scalar other = partner >= 0 && partner < entries.count ? values[entries.place(partner)] : 0;
    const Scalar sign = ((row & 1) != 0) != conjugates ? 1 : -1;
    return is_real_part ? RowTurn{own, sign * other} : RowTurn{other, sign * own};
  }

  /// What makes the diagonal entry real and positive; 1 if that is missing, zero or not finite.
  SHEAF_INLINE RowTurn straightening() const {
    for (Index k = 0; k < entries.count; ++k) {
      if (entries.column(k) != row) continue;
      const RowTurn entry = number(k);
      const Scalar modulus = entry.imaginary == 0 ? std::fabs(entry.real) : std::hypot(entry.real, entry.imaginary);
      if (modulus > 0 && modulus - modulus == 0) return {entry.real / modulus, -entry.imaginary / modulus};
    }
    return {};
  }

  /// Writes the turned entries to their places in `result`, which is not `values`.
  SHEAF_INLINE void write(RowTurn turn, Scalar* result) const {
    for (Index k = 0; k < entries.count; ++k) {
      const RowTurn entry = number(k);
      const Scalar real = turn.real * entry.real - turn.imaginary * entry.imaginary;
      const Scalar imaginary = turn.real * entry.imaginary + turn.imaginary * entry.real;
      result[entries.place(k)] = ((entries.column(k) ^ row) & 1) == 0 ? real : (row & 1) != 0 ? imaginary : -imaginary;
    }
  }

  /// This row's part of a vector that holds the turn of each complex row.
  SHEAF_INLINE Scalar part_of(RowTurn turn) const { return (row & 1) == 0 ? turn.real : turn.imaginary; }
};

}  // namespace sheaf
