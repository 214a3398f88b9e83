// The arrays of a sequential AIJ or BAIJ matrix, `part`, in the library's types. What has to be converted is kept with
// the matrix: indices until its pattern changes, and values in the same place, written again at each call.
#pragma once

#include "kernels/sparse/csr.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

struct PetscRows {
  PetscInt rows;
  PetscInt columns;
  const PetscInt* row_starts;
  const PetscInt* column_indices;
  const PetscScalar* values;
};

/// The same rows, and the very same values. Throws Error if their rows, columns or entries exceed an Index.
CsrView stored_rows(Mat part, const PetscRows& rows);

/// The real form of complex stored_rows(): with an entry for each real number, or with column-major tiles.
CsrView real_rows(Mat part, const CsrView& stored);
CsrView real_tiles(Mat part, const CsrView& stored, int stored_tile);

}  // namespace sheaf::plugin
