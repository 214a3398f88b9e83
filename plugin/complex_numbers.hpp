// PETSc's numbers as the library's complex ones.
#pragma once

#include "kernels/dense/complex_vector_kernels.hpp"
#include "plugin/scalars.hpp"

namespace sheaf::plugin {

inline ComplexScalar as_complex(PetscScalar number) { return {PetscRealPart(number), PetscImaginaryPart(number)}; }

}  // namespace sheaf::plugin
