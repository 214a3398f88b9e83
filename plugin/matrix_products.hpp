// MatProduct of an aijsheaf matrix with others: what its files offer to each other.
#pragma once

#include <span>
#include <vector>

#include "plugin/errors.hpp"

namespace sheaf::plugin {

struct Operand {
  Mat matrix;
  bool transposed = false;

  PetscLayout rows() const { return transposed ? matrix->cmap : matrix->rmap; }
  PetscLayout columns() const { return transposed ? matrix->rmap : matrix->cmap; }
};

/// The factors of a product, from left to right.
std::vector<Operand> operands_of(MatProductType type, Mat a, Mat b, Mat c);
/// Throws Error, on all ranks, unless each factor's columns are split as the next one's rows are. A result must have
/// the product's rows and columns.
void check_splits(std::span<const Operand> operands, Mat result = nullptr);

/// Sets the type of a result, which keeps its symbolic phase.
void set_result_type(Mat result, MatType type);

/// Sets a result's numeric phase. PETSc also calls it with operands of its own, in products of three matrices that it
/// makes of two products.
template <PetscErrorCode (*Numeric)(Mat a, Mat b, Mat result)>
void set_numeric_phase(Mat result) {
  _MatOps& operations = *result->ops;
  operations.productnumeric = [](Mat made) { return Numeric(made->product->A, made->product->B, made); };
  operations.matmultnumeric = operations.transposematmultnumeric = operations.mattransposemultnumeric = Numeric;
}

// The symbolic phases. They are collective, and return false on all ranks if the product is not theirs.
bool start_sparse_product(Mat result);
bool start_dense_product(Mat result, bool however_small = false);

}  // namespace sheaf::plugin
