// Test matrices, held whole on every rank as lists of entries, and solves that are checked against those lists.
#pragma once

#include "tests/plugin/support.hpp"

namespace sheaf::test {

struct Entry {
  int row;
  int column;
  double value;
};

/// Repeated entries add up.
struct Sparse {
  int rows = 0;
  int columns = 0;
  std::vector<Entry> entries = {};

  /// Adds a block on the diagonal.
  Sparse& append(const Sparse& block, double scale = 1);
  Sparse transposed() const;
  /// Row and column k become `stride` k modulo the size, which must share no factor with it.
  Sparse interleaved(int stride) const;
  Values times(const Values& x) const;
};

Sparse dense(const std::vector<Values>& rows);
Sparse identity(int size);
/// The five-point Laplacian, plus upwind convection.
Sparse grid(int width, int height, double convection = 0);
Sparse random_sparse(int rows, int columns, int per_row, unsigned seed);
/// Connected and diagonally dominant, with a pattern that depends on the seed.
Sparse dominant(int size, unsigned seed, bool symmetric);
Sparse batch(const std::vector<int>& sizes, bool symmetric);
/// Each entry becomes a dense block.
Sparse blocked(const Sparse& matrix, int block_size);

struct Layout {
  PetscInt local_rows = PETSC_DECIDE;
  PetscInt local_columns = PETSC_DECIDE;
  PetscInt block_size = 1;
};
/// Every row and column on one rank.
Layout all_on(int owner, const Sparse& matrix);

Held<Mat> make_matrix(MatType type, const Sparse& matrix, Layout layout = {});
/// Adds the entries of this rank's rows, and assembles.
void add_entries(Mat target, const Sparse& matrix);
/// Deals the entries out to the ranks in turn as a COO pattern, and returns this rank's values.
Values preallocate_coordinates(Mat target, const Sparse& matrix);
/// The entries that PETSc holds on the host, from all ranks.
Sparse entries_of(Mat matrix);

/// Compares all four products, and the diagonal if there is one, using the matrix's own type of vector.
testing::AssertionResult acts_as(Mat matrix, const Sparse& expected);

/// By LAPACK's LU, through a dense PETSc matrix on each rank.
Values direct_solution(const Sparse& matrix, const Values& b);

/// The relative tolerance is 1e-10 and the absolute one 0, unless the options say otherwise.
Held<KSP> make_solver(Mat matrix, const std::string& options, Mat preconditioning = nullptr);

/// With the members of all ranks, in row order.
struct Solved {
  Values x;
  KSPConvergedReason reason;
  PetscInt iterations;
  std::vector<KSPSheafMember> members;
  std::string failure;
};

struct SolveWith {
  bool transposed = false;
  /// Without one, the solution vector starts as NaN.
  Values guess = {};
};
Solved solve(KSP solver, const Values& b, const SolveWith& with = {});

/// Checks the reported members against the connected components of `matrix`, and their reported residuals against ones
/// computed here. Exactly the members in `failing` must have failed, and the rest must meet the tolerance.
testing::AssertionResult solves(const Solved& solved, const Sparse& matrix, const Values& b,
                                const std::vector<int>& failing = {}, double tolerance = 1e-10);

/// |b - Ax| / |b|
double relative_residual(const Sparse& matrix, const Values& x, const Values& b);

}  // namespace sheaf::test
