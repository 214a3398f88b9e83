// sheaf-solve's numbers: PETSc's, real or complex.
#pragma once

#include <petscsystypes.h>

#include <vector>

#include "tools/matrix.hpp"

namespace sheaf::tool {

using Matrix = io::MatrixOf<PetscScalar>;
using Vector = std::vector<PetscScalar>;

}  // namespace sheaf::tool
