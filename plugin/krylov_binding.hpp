// Keeps a KrylovSolver in step with a KSP's operators, for solves with the matrix or with its transpose.
#pragma once

#include <optional>

#include "plugin/aij_copy.hpp"
#include "plugin/kernel_preconditioner.hpp"
#include "solvers/krylov_solver.hpp"
#include "solvers/real_form.hpp"

namespace sheaf::plugin {

/// What the KSP, as opposed to its PC, asks of the solver. The same on all ranks.
struct SolverChoices {
  /// The binding fills in the preconditioner's own.
  KrylovOptions options = {};
  /// The KSP gives these two to solver() itself; they count from the next time that the matrix is set.
  bool has_rule = false;
  bool has_logger = false;

  bool operator==(const SolverChoices&) const = default;
};

/// Every call that takes a KSP is collective.
class KrylovBinding {
 public:
  KrylovBinding(KSP ksp, Method method, bool transposed);

  /// Does nothing if the matrix, the kind of preconditioner and the choices are unchanged.
  void update(KSP ksp, const SolverChoices& choices);
  /// The last step before any solve, once the PC is set up; it may plan again. Returns what the solver is to be given
  /// as its preconditioner, which may be empty.
  ExternalPreconditioner prepare(KSP ksp);
  /// Needs prepare(), whose result is `precondition`.
  SolveSummary solve(KSP ksp, const KrylovSettings& settings, const ExternalPreconditioner& precondition,
                     const Observer& observer);
  /// For device arrays. It calls prepare() itself.
  SolveSummary solve_columns(KSP ksp, const KrylovSettings& settings, const Columns& columns);
  /// The first row that has no nonzero although the right-hand side does, or -1. That is in host memory.
  Offset first_impossible_row(KSP ksp, const Scalar* b) const;

  const MemberCounts& counts() const { return solver_->counts(); }
  KrylovSolver& solver() { return *solver_; }
  const KrylovSolver& solver() const { return *solver_; }
  std::size_t device_bytes() const;
  /// For -ksp_view.
  std::string describe_preconditioner() const;
  bool preconditioner_couples_members() const { return is_coupling_; }
  bool preconditions_in_kernel() const {
    return preconditioner_.is_in_kernel() && (!preconditioner_.only_for_batches || counts().is_batch());
  }

 private:
  KernelPreconditioner choose_preconditioner(KSP ksp);
  void set_matrix(KSP ksp, const KernelPreconditioner& chosen, const SolverChoices& choices);
  /// Under sheafamg, whose solves are too short for the host to pass over the matrix. For AIJ, whose copy on the device
  /// the PC reads too, and BAIJ.
  void set_device_rows(Mat matrix);
  /// These two turn the rows of a complex matrix if `turns_rows_`, so that the kernels' preconditioners meet a real
  /// diagonal.
  void set_rows(Mat rows, Preconditioner preconditioner, const MatrixSource& source);
  void set_batch(BatchValues batch, Preconditioner preconditioner);
  /// The right-hand sides for those rows.
  Columns turned(KSP ksp, Columns columns);
  /// As prepare(), for the matrix's own rows.
  ExternalPreconditioner prepare_unturned(KSP ksp);
  /// Brings the copies up to date that the solver reads in place of the matrix.
  void convert(Mat matrix);
  SolveSummary solve_once(KSP ksp, const KrylovSettings& settings, const ExternalPreconditioner& precondition,
                          const Observer& observer);
  /// Whether a solve that ended so must be repeated, from prepare() on, because the kernels' ILU(0) was not definite
  /// and PETSc's shifted icc has now taken its place.
  bool turns_to_shifted_factors(KSP ksp, const SolveSummary& summary);
  /// The matrix as AIJ, or null if it is a sheafbatch, known only by its product, or a BAIJ under sheafamg.
  Mat rows_of(Mat matrix) const;
  template <class Apply>
  LinearMap through_vectors(KSP ksp, Apply apply);
  LinearMap product_with(KSP ksp);
  /// Needs a preconditioner that has been set up.
  void look_for_coupling(KSP ksp);

  Method method_;
  bool transposed_;
  Communicator ranks_;
  std::optional<KrylovSolver> solver_;
  SolverChoices choices_;
  bool is_coupling_ = false;
  bool needs_shift_ = false;
  /// Whether the last solve gave the PC the solver's own device arrays.
  bool applies_directly_ = false;
  /// What identified the operators and the preconditioner at the last look for coupling.
  std::string inspected_;
  Snapshot version_;
  /// At the last set_device_rows().
  std::optional<PatternVersion> device_pattern_;
  KernelPreconditioner preconditioner_;
  /// The same on all ranks.
  bool turns_rows_ = false;
  std::optional<TurnedRows> turned_;
  SpareColumns sides_;
  SpareColumns residual_;
  AijCopy converted_;
  Owned<Mat> transpose_;
  Owned<Vec> input_;
  Owned<Vec> output_;
  /// Whether those two are sheaf vectors whatever the matrix's are.
  bool has_own_vectors_ = false;
};

}  // namespace sheaf::plugin
