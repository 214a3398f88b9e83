// KSPMatSolve(): many right-hand sides for one stored matrix.
#include "kernels/backend/error.hpp"
#include "plugin/dense_columns.hpp"
#include "plugin/krylov_context.hpp"
#include "plugin/preconditioner.hpp"

namespace sheaf::plugin {
namespace {

/// Whether something is asked for that PETSc does only in KSPSolve(), or that needs the vectors of one column.
/// Collective.
bool needs_each_solve(KSP ksp) {
  PC pc = ksp->pc;
  const bool transforms = scales_diagonally(ksp) || (pc->ops->presolve != nullptr && binding_if_any(pc) == nullptr);
  const bool guesses = ksp->guess != nullptr || ksp->guess_knoll;
  // Which of the two matrices PETSc asks depends on its release.
  const auto left_space = [&](Mat matrix) { return ksp->transpose_solve ? matrix->nullsp : matrix->transnullsp; };
  const bool projects = left_space(pc->mat) != nullptr || left_space(pc->pmat) != nullptr;
  const bool calls_back =
      ksp->presolve != nullptr || ksp->postsolve != nullptr || krylov_context(ksp).callbacks.monitors_members;
  return ranks_of(as_object(ksp)).any(transforms || guesses || projects || calls_back) || is_watched(ksp);
}

// The columns are copied, since PETSc may write to b, and since a matrix is of no use while an error keeps one lent.
void solve_each(KSP ksp, Mat b, Mat x) {
  bool& is_within_columns = krylov_context(ksp).state->is_within_columns;
  const auto solve = ksp->transpose_solve ? KSPSolveTranspose : KSPSolve;
  Owned<Vec> right;
  Owned<Vec> solution;
  check(MatCreateVecs(b, nullptr, right.out()));
  check(MatCreateVecs(x, nullptr, solution.out()));
  for (PetscInt column = 0; column < b->cmap->N; ++column) {
    check(MatGetColumnVector(b, right.get(), column));
    check(MatGetColumnVector(x, solution.get(), column));
    is_within_columns = true;
    const PetscErrorCode code = solve(ksp, right.get(), solution.get());
    is_within_columns = false;
    check(code);
    Vec place = nullptr;
    check(MatDenseGetColumnVecWrite(x, column, &place));
    check(VecCopy(solution.get(), place));
    check(MatDenseRestoreColumnVecWrite(x, column, &place));
  }
}

void solve_together(KSP ksp, Mat b, Mat x) {
  krylov_context(ksp).state->expects_columns = true;
  const Index count = narrow(b->cmap->N, "columns");
  KrylovBinding* binding = nullptr;
  SolveSummary summary;
  const KrylovSettings settings = settings_of(ksp);
  std::optional<DenseColumns<const Scalar>> from;
  std::optional<DenseColumns<Scalar>> to;
  ranks_of(as_object(ksp)).together([&] {
    binding = &begin_solve(ksp, count);
    from.emplace(b).upload();
    to.emplace(x, settings.use_guess);
    if (settings.use_guess) to->upload();
    const Columns columns{from->data(), to->data(), count, from->leading(), to->leading()};
    summary = binding->solve_columns(ksp, settings, columns);
  });
  to->download();
  end_solve(ksp, *binding, summary, [&](int column) { return from->host_column(column); });
  ksp->totalits += ksp->its;
  view_reasons(ksp);
}

/// With -ksp_matsolve_batch_size, PETSc calls for each few columns, and does not say which. But it clears the reason
/// only before the first, unless the preconditioner has failed, and the others follow on in memory. Collective.
bool continues_columns(KSP ksp, Mat b, std::optional<const PetscScalar*>& next_column) {
  const PetscScalar* first = nullptr;
  PetscInt leading = 0;
  check(MatDenseGetLDA(b, &leading));
  if (GpuLoan::is_offered(b)) {
    first = as_petsc(GpuLoan(b, Access::read).data());
  } else {
    const PetscScalar* host = nullptr;
    check(MatDenseGetArrayRead(b, &host));
    first = host;
    check(MatDenseRestoreArrayRead(b, &host));
  }
  const bool is_empty = b->rmap->n == 0;
  const bool follows = ksp->reason != KSP_CONVERGED_ITERATING && next_column && (is_empty || first == *next_column);
  next_column = is_empty ? nullptr : first + Offset(leading) * b->cmap->N;
  return !ranks_of(as_object(ksp)).any(!follows);
}

}  // namespace

PetscErrorCode KSPMatSolve_Sheaf(KSP ksp, Mat b, Mat x) {
  return guarded(__func__, [&] {
    if (!has_transposed_matsolve<>) ksp->transpose_solve = PETSC_FALSE;
    ranks_of(as_object(ksp)).together([&] {
      const PetscInt rows = ksp->pc->mat->rmap->n;
      if (b->rmap->n != rows || x->rmap->n != rows) reject("the columns' rows are not split as the matrix's are");
    });
    KrylovState& state = *krylov_context(ksp).state;
    if (!continues_columns(ksp, b, state.next_column)) state.results = {};
    if (b->cmap->N == 0) {
      ksp->its = 0;
      ksp->rnorm = 0;
      ksp->reason = KSP_CONVERGED_ATOL;
      return;
    }
    (needs_each_solve(ksp) ? solve_each : solve_together)(ksp, b, x);
    state.results.publish(ksp);
    check(raise_failure(ksp, !has_transposed_matsolve<>));
  });
}

}  // namespace sheaf::plugin
