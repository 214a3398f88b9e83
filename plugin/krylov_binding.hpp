// Keeps a KrylovSolver in step with a KSP's operators, for solves with the matrix or with its transpose.
#pragma once

#include <optional>

#include "plugin/aij_access.hpp"
#include "plugin/handles.hpp"
#include "solvers/krylov_solver.hpp"

namespace sheaf::plugin {

/// Every call that takes a KSP is collective.
class KrylovBinding {
 public:
  KrylovBinding(KSP ksp, Method method, bool transposed);

  /// Does nothing if neither the matrix nor the kind of preconditioner has changed.
  void update(KSP ksp);
  SolveSummary solve(KSP ksp, const KrylovSettings& settings, const Observer& observer);
  /// The first row that has no nonzero although the right-hand side does, or -1.
  Offset first_impossible_row(KSP ksp) const;

  const MemberCounts& counts() const { return solver_->counts(); }
  std::vector<MemberReport> reports() const { return solver_->reports(); }
  std::size_t device_bytes() const { return solver_->device_bytes(); }
  bool preconditioner_couples_members() const { return is_coupling_; }
  bool preconditions_in_kernel() const { return preconditioner_ < Preconditioner::external; }

 private:
  /// The matrix as AIJ, or null if it is a sheafbatch or known only by its product.
  Mat rows_of(Mat matrix) const;
  template <class Apply>
  LinearMap through_vectors(Apply apply);
  LinearMap product_with(KSP ksp);
  /// Needs a preconditioner that has been set up.
  void look_for_coupling(KSP ksp);

  bool transposed_;
  Communicator ranks_;
  std::optional<KrylovSolver> solver_;
  bool is_coupling_ = false;
  /// What identified the operators and the preconditioner at the last look for coupling.
  std::string inspected_;
  std::optional<MatrixVersion> version_;
  Preconditioner preconditioner_ = Preconditioner::none;
  Owned<Mat> converted_;
  Owned<Vec> input_;
  Owned<Vec> output_;
};

}  // namespace sheaf::plugin
