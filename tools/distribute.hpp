// Moves the first rank's matrix and vectors into PETSc objects and back. Every call is collective, and reads or
// fills the whole matrix or vector on the first rank only.
#pragma once

#include <petscmat.h>

#include <vector>

#include "tools/numbers.hpp"

namespace sheaf::tool {

// `first_rows` has each rank's first row, then the row count. The type is aijsheaf unless -mat_type says otherwise.
// Missing diagonal entries are stored as zeros, which PETSc's factorisations need.
Mat distribute_matrix(const Matrix& whole, const std::vector<int>& first_rows, int block_size);

void distribute_vector(const Vector& whole, const std::vector<int>& first_rows, Vec vector);

Vector gather_vector(Vec vector, const std::vector<int>& first_rows);

}  // namespace sheaf::tool
