// PETSc's six products of a matrix and a vector, from one function of the matrix's type.
#pragma once

#include "plugin/scalars.hpp"

namespace sheaf::plugin {

enum class Orientation { plain, transposed, hermitian };

/// y = op(matrix) x + addend, which may be null.
using MultiplyAdd = PetscErrorCode (*)(Mat matrix, Orientation orientation, Vec x, Vec addend, Vec y);

template <MultiplyAdd Multiply, Orientation Which>
PetscErrorCode MatMult_Oriented(Mat matrix, Vec x, Vec y) {
  return Multiply(matrix, Which, x, nullptr, y);
}

template <MultiplyAdd Multiply, Orientation Which>
PetscErrorCode MatMultAdd_Oriented(Mat matrix, Vec x, Vec addend, Vec y) {
  return Multiply(matrix, Which, x, addend, y);
}

template <MultiplyAdd Multiply>
void set_multiplications(_MatOps& operations) {
  operations.mult = MatMult_Oriented<Multiply, Orientation::plain>;
  operations.multadd = MatMultAdd_Oriented<Multiply, Orientation::plain>;
  operations.multtranspose = MatMult_Oriented<Multiply, Orientation::transposed>;
  operations.multtransposeadd = MatMultAdd_Oriented<Multiply, Orientation::transposed>;
  if constexpr (is_complex) {
    operations.multhermitiantranspose = MatMult_Oriented<Multiply, Orientation::hermitian>;
    operations.multhermitiantransposeadd = MatMultAdd_Oriented<Multiply, Orientation::hermitian>;
  }
}

}  // namespace sheaf::plugin
