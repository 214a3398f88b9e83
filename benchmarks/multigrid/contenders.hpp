// The ways to solve one problem with multigrid.
#pragma once

#include "benchmarks/variant.hpp"

namespace sheaf::bench {

struct MultigridProblem {
  /// Collective. The rows must outlive it.
  MultigridProblem(Rows& given, const std::string& name);

  Rows& rows;
  Owned<Mat> plain;
  /// CG if the matrix is symmetric, and otherwise GMRES, without a preconditioner.
  Variant variant;
  /// These two come from the command line.
  Tolerance tolerance;
  int max_iterations = 0;
  std::vector<Scalar> b;
  /// Of this rank's nodes, if the matrix has rigid-body modes.
  std::optional<std::vector<Scalar>> coordinates;
};

struct MultigridOutcome {
  std::vector<Scalar> x;
  int iterations = 0;
  /// Why the solver gave up, if it did.
  std::string failure = {};
};

/// Its calls are collective. Its matrix may share the problem's arrays, so it must be left with the values it had.
class MultigridContender {
 public:
  virtual ~MultigridContender() = default;

  /// From scratch at first and after forget(), and otherwise for new values.
  virtual void set_up() = 0;
  virtual void solve() = 0;
  virtual void forget() = 0;
  /// Doubles the matrix, or halves it again.
  virtual void change_values() = 0;

  virtual MultigridOutcome outcome() const = 0;
  /// Adds the levels and the operator complexity, if it can tell them.
  virtual void describe(Measurement& measurement) const = 0;
};

/// AmgSolver and KrylovSolver, from a matrix in device memory.
std::unique_ptr<MultigridContender> library_multigrid(MultigridProblem& problem);

struct PetscMultigrid {
  MatType matrix;
  PCType preconditioner;
  /// Sheaf's Krylov method, in place of PETSc's.
  bool has_own_method = false;
};

std::unique_ptr<MultigridContender> petsc_multigrid(MultigridProblem& problem, const PetscMultigrid& choice);

}  // namespace sheaf::bench
