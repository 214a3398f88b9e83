// Products straight from compressed rows, for real and complex values and for parts of a matrix.
#pragma once

#include <memory>

#include "kernels/blas/recipe.hpp"

namespace sheaf::blas {

/// The distances, in values, from an entry of a dense matrix to the one below it and to the one on its right.
struct Steps {
  Offset row = 1;
  Offset column = 0;

  bool operator==(const Steps&) const = default;
};

/// Y = alpha (something times X) + beta Y. Y is not read if beta is 0.
struct Operands {
  Number alpha = 1;
  const Scalar* x = nullptr;
  Number beta = 0;
  Scalar* y = nullptr;
  Index columns = 1;
  Steps x_steps = {};
  Steps y_steps = {};
};

/// The entries of some rows that are in a band.
struct Pass {
  DeviceCsrView matrix;
  Band band;
  bool adds_identity = false;
  bool has_real_diagonal = false;
};

class RowKernels {
 public:
  virtual ~RowKernels() = default;

  /// The rows that a GPU gives a whole team; none on a CPU. Allocates and waits.
  virtual Array<Index> find_long_rows(const DeviceCsrView& pattern) = 0;
  virtual void multiply(const Pass& pass, const Array<Index>& long_rows, const Operands& operands) = 0;
  /// Adds alpha times the pass's transpose times X to Y, on one thread. Only a CPU has it.
  virtual void scatter(const Pass& pass, const Operands& operands) = 0;
  /// Multiplies by a diagonal matrix: `weights`, or the identity if they are null. X may be Y, and is not read if alpha
  /// is 0.
  virtual void combine(Index rows, const Operands& operands, const Scalar* weights = nullptr) = 0;
  /// Waits, and returns conj(w) . y.
  virtual Number dot(Index rows, const Scalar* w, const Scalar* y) = 0;
};

std::unique_ptr<RowKernels> make_row_kernels(Cpu, Device& device, int parts);
std::unique_ptr<RowKernels> make_row_kernels(Gpu, Device& device, int parts);

}  // namespace sheaf::blas
