// The state of one of Sheaf's KSPs, and what the files that implement the type offer each other.
#pragma once

#include "plugin/krylov_callbacks.hpp"
#include "plugin/krylov_results.hpp"
#include "plugin/type_watch.hpp"

namespace sheaf::plugin {

/// What lasts until KSPReset().
struct KrylovState {
  struct Side {
    std::optional<KrylovBinding> binding;
    bool lacks_tolerances = false;
  };
  /// For the matrix, and for its transpose.
  std::array<Side, 2> sides;
  const KrylovBinding* last_used = nullptr;
  KrylovResults results;
  TypeWatch type_watch;
  /// Stays set after a KSPMatSolve(), so that one plan serves both kinds of solve.
  bool expects_columns = false;
  /// While KSPMatSolve() hands its columns to KSPSolve().
  bool is_within_columns = false;
  /// Where the next part of the last KSPMatSolve() would have its right-hand sides.
  std::optional<const PetscScalar*> next_column;

  std::vector<KSPSheafMember> listed;
  std::vector<Scalar> tolerances;
  /// Those for which the tolerances were given.
  std::vector<Member> tolerance_members;
};

struct KrylovContext {
  Method method;
  /// Whether this is sheafcg, told that the matrix is complex symmetric. The method is then BiCGStab.
  bool replaces_cg = false;
  /// The fallback's rows are PETSc's.
  KrylovOptions options = {.fallback_rows = KrylovOptions{}.fallback_rows / scalar_width};
  bool falls_back = true;
  MemberCallbacks callbacks = {};
  std::unique_ptr<KrylovState> state = std::make_unique<KrylovState>();
};

bool is_sheaf_krylov(KSP ksp);
/// Throws unless it is one.
KrylovContext& krylov_context(KSP ksp);

/// Whether PETSc's convergence test takes the iteration limit as success.
bool accepts_limit(KSP ksp);
/// The largest member that LU would take over; 0 if there is no fallback.
Index fallback_rows(KSP ksp);
KrylovSettings settings_of(KSP ksp);
/// Whether any rank has a monitor or keeps a residual history. Collective.
bool is_watched(KSP ksp);

/// For the matrices on which PETSc lacks the preconditioners that the kernels have.
void watch_pc_type(KSP ksp);
/// The binding for the kind of solve that the KSP is in, with its current operators and options. Collective.
KrylovBinding& updated_binding(KSP ksp);

/// Around each call of the solver, which is one part of the results. Both are collective.
KrylovBinding& begin_solve(KSP ksp, int columns);
void end_solve(KSP ksp, const KrylovBinding& binding, const SolveSummary& summary,
               const std::function<const Scalar*(int column)>& right_hand_side);
/// For -ksp_error_if_not_converged, whose own error would not name the member. Whether the iteration limit is an error
/// depends on nesting, which PETSc judges itself unless `includes_limit`.
PetscErrorCode raise_failure(KSP ksp, bool includes_limit = false);

/// Sets the operation that reads options, and composes or withdraws the calls that PETSc's own types share.
void offer_krylov_options(KSP ksp, Method method);
void withdraw_krylov_options(KSP ksp);
PetscErrorCode KSPMatSolve_Sheaf(KSP ksp, Mat b, Mat x);
PetscErrorCode KSPView_Sheaf(KSP ksp, PetscViewer viewer);
/// Sheaf's part of -ksp_converged_reason, which PETSc's own line follows. Collective.
void view_reasons(KSP ksp);

}  // namespace sheaf::plugin
