// Matrices whose rows are neither sorted nor summed.
#pragma once

#include "kernels/sparse/csr.hpp"

namespace sheaf::test {

/// Gives each entry as two parts of opposite signs, out of order.
inline Csr with_repeats(const CsrView& matrix) {
  Csr result;
  result.columns = matrix.columns;
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index k = matrix.length(i) - 1; k >= 0; --k) result.add(matrix.columns_of(i)[k], 4 * matrix.values_of(i)[k]);
    for (Index k = 0; k < matrix.length(i); ++k) result.add(matrix.columns_of(i)[k], -3 * matrix.values_of(i)[k]);
    result.end_row();
  }
  return result;
}

}  // namespace sheaf::test
