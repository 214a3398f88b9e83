// Seeded systems and solvers for any PETSc. With real scalars, imaginary parts and phases are left out.
#pragma once

#include <map>

#include "tests/scalars/support.hpp"

namespace sheaf::test {

/// Of modulus 1.
PetscScalar phase(double angle);
/// Exactly i; or -1 with real scalars.
PetscScalar quarter_turn();

/// The whole matrix, on every rank.
struct System {
  PetscInt rows = 0;
  std::map<std::pair<PetscInt, PetscInt>, PetscScalar> entries = {};

  System times(PetscScalar factor) const;
  /// Each row times a phase of its own.
  System with_turned_rows() const;
  /// `other` follows on the diagonal.
  void append(const System& other);
};

/// Five points on a square, with `shift` added to the diagonal. Each link has a phase of up to `twist`, and the matrix
/// is Hermitian if the shift is real.
System grid_system(PetscInt side, double twist, PetscScalar shift = 0);
/// Full, diagonally dominant and of no symmetry, with diagonal entries of any phase.
System dense_system(PetscInt rows, unsigned seed);

/// Rows are split evenly, in whole blocks.
Held<Mat> assemble_system(const System& system, MatType type = MATAIJ, PetscInt block_size = 1);
/// A sheafbatch with dense, band and CSR members on each rank.
Held<Mat> mixed_batch();

/// The same for any number of ranks.
Held<Vec> noise_for(Mat matrix, unsigned seed);
/// |one - other| / |other|
double gap(Vec one, Vec other);

/// A KSP with these options, a relative tolerance of 1e-10, and no fallback to LU unless they ask for it.
class Solver {
 public:
  Solver(Mat matrix, const std::string& options);

  operator KSP() const { return ksp_; }
  PC pc() const;
  /// Returns |b - A x| / |b|, or the same for the transpose.
  double solve(Vec b, bool transposed = false);
  /// For a seeded right-hand side.
  testing::AssertionResult solves(bool transposed = false);
  Held<Vec> apply(Vec b, bool transposed = false) const;

  Vec solution() const { return x_; }
  PetscInt iterations() const;
  KSPConvergedReason reason() const;
  /// Of all ranks.
  std::vector<KSPSheafMember> members() const;

 private:
  std::string options_;
  Mat matrix_;
  Held<KSP> ksp_;
  Held<Vec> x_;
};

}  // namespace sheaf::test
