// PETSc's numbers and indices as the library's. The library sees a complex problem in its real form: a vector of n
// numbers is 2n Scalars, real parts first in each pair, and a matrix entry a + ib is the block [a -b; b a].
#pragma once

#include <petscvec.h>

#include <span>
#include <vector>

#include "kernels/backend/error.hpp"

namespace sheaf::plugin {

static_assert(std::is_same_v<PetscReal, Scalar>, "Sheaf needs a PETSc with double precision");

/// The Scalars in a PetscScalar.
inline constexpr int scalar_width = sizeof(PetscScalar) / sizeof(Scalar);
inline constexpr bool is_complex = scalar_width == 2;
inline constexpr bool has_wide_indices = sizeof(PetscInt) > sizeof(Index);

inline Scalar* as_reals(PetscScalar* values) { return reinterpret_cast<Scalar*>(values); }
inline const Scalar* as_reals(const PetscScalar* values) { return reinterpret_cast<const Scalar*>(values); }
inline PetscScalar* as_petsc(Scalar* values) { return reinterpret_cast<PetscScalar*>(values); }
inline const PetscScalar* as_petsc(const Scalar* values) { return reinterpret_cast<const PetscScalar*>(values); }

/// Of the real form: this rank's rows, its first row, and all ranks' rows. The first throws if they exceed an Index.
inline Index real_size(PetscLayout layout) {
  return narrow(Offset{layout->n} * scalar_width, is_complex ? "real and imaginary parts" : "rows");
}
inline Offset real_start(PetscLayout layout) { return Offset{layout->rstart} * scalar_width; }
inline Offset real_total(PetscLayout layout) { return Offset{layout->N} * scalar_width; }

/// PETSc's number for a row of the real form. -1 stays so.
inline PetscInt petsc_row(Offset real_row) {
  return real_row < 0 ? -1 : static_cast<PetscInt>(real_row / scalar_width);
}

/// Throws as real_size() would on any rank, on all of them and without a message. The layout must be set up.
inline void check_real_sizes(PetscLayout layout) {
  if (std::in_range<Index>(real_total(layout))) return;
  _n_PetscLayout other = *layout;
  for (int rank = 0; rank < layout->size; ++rank) {
    other.n = layout->range[rank + 1] - layout->range[rank];
    real_size(&other);
  }
}

/// Each through narrow().
inline std::vector<Index> narrow_all(std::span<const PetscInt> indices, const char* what) {
  std::vector<Index> result(indices.size());
  for (std::size_t k = 0; k < indices.size(); ++k) result[k] = narrow(indices[k], what);
  return result;
}

/// Calls put(i, j, value) for the real form's entries of one number.
template <class Put>
void for_each_real(PetscScalar number, const Put& put) {
  put(0, 0, PetscRealPart(number));
  if constexpr (is_complex) {
    put(0, 1, -PetscImaginaryPart(number));
    put(1, 0, PetscImaginaryPart(number));
    put(1, 1, PetscRealPart(number));
  }
}

}  // namespace sheaf::plugin
