// Turns a KSP's settings into the solver's, and takes it through a solve.
#include "plugin/krylov_context.hpp"

#include <algorithm>
#include <limits>

#include "kernels/backend/error.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

bool skips_test(KSP ksp) { return ksp->normtype == KSP_NORM_NONE || ksp->converged == KSPConvergedSkip; }

KSPConvergedDefaultCtx default_test_of(KSP ksp) {
  const bool has_one = ksp->converged == KSPConvergedDefault && ksp->cnvP != nullptr;
  return has_one ? *static_cast<KSPConvergedDefaultCtx*>(ksp->cnvP) : KSPConvergedDefaultCtx{};
}

/// Tolerances that were given for the other side, and for the same members.
void adopt_tolerances(KSP ksp, const KrylovState& state, KrylovSolver& solver) {
  const bool fit = std::ranges::equal(
      solver.members(), state.tolerance_members,
      [](const auto& one, const auto& other) { return one.first_row == other.first_row && one.rows == other.rows; });
  solver.set_tolerances(ranks_of(as_object(ksp)).any(!fit) ? std::span<const Scalar>() : state.tolerances);
}

}  // namespace

bool is_sheaf_krylov(KSP ksp) { return ksp != nullptr && ksp->ops->view == KSPView_Sheaf; }

KrylovContext& krylov_context(KSP ksp) {
  if (!is_sheaf_krylov(ksp)) reject("the KSP is not one of Sheaf's");
  return *static_cast<KrylovContext*>(ksp->data);
}

bool accepts_limit(KSP ksp) { return skips_test(ksp) || default_test_of(ksp).convmaxits; }

Index fallback_rows(KSP ksp) {
  const KrylovContext& context = krylov_context(ksp);
  const bool is_singular = ksp->pc != nullptr && ksp->pc->mat != nullptr && has_null_space(ksp->pc);
  return context.falls_back && !accepts_limit(ksp) && !is_singular ? context.options.fallback_rows : 0;
}

KrylovSettings settings_of(KSP ksp) {
  const auto limit = static_cast<int>(std::clamp<PetscInt>(ksp->max_it, -1, std::numeric_limits<int>::max()));
  KrylovSettings settings{ksp->rtol, ksp->abstol, ksp->divtol, limit, !ksp->guess_zero};
  const KSPConvergedDefaultCtx test = default_test_of(ksp);
  if (skips_test(ksp)) {
    // A smoother takes all its iterations, unless only rounding is left.
    settings.relative_tolerance = std::numeric_limits<Scalar>::epsilon();
    settings.absolute_tolerance = 0;
    settings.divergence_tolerance = std::numeric_limits<Scalar>::infinity();
  } else if (test.initialrtol) {
    settings.reference = Reference::first_residual;
  } else if (test.mininitialrtol) {
    settings.reference = Reference::smaller;
  }
  return settings;
}

bool is_watched(KSP ksp) { return ranks_of(as_object(ksp)).any(ksp->numbermonitors > 0 || ksp->res_hist != nullptr); }

void watch_pc_type(KSP ksp) {
  if (has_entries(ksp->pc->mat) && !has_rows(ksp->pc->mat)) krylov_context(ksp).state->type_watch.arm(ksp);
}

KrylovBinding& updated_binding(KSP ksp) {
  KrylovContext& context = krylov_context(ksp);
  KrylovState& state = *context.state;
  KrylovState::Side& side = state.sides[ksp->transpose_solve ? 1 : 0];
  KrylovBinding& binding =
      side.binding ? *side.binding : side.binding.emplace(ksp, context.method, ksp->transpose_solve);
  context.callbacks.agree(ksp);
  StoppingRule rule = context.callbacks.solver_rule(ksp);
  MemberLogger logger = context.callbacks.solver_logger(ksp);
  SolverChoices choices{context.options, bool(rule), bool(logger)};
  choices.options.fallback_rows = fallback_rows(ksp) * scalar_width;
  choices.options.many_columns = state.expects_columns && !is_watched(ksp);
  binding.solver().set_stopping_rule(std::move(rule));
  binding.solver().set_logger(std::move(logger));
  binding.update(ksp, choices);
  watch_pc_type(ksp);
  if (side.lacks_tolerances) adopt_tolerances(ksp, state, binding.solver());
  side.lacks_tolerances = false;
  state.last_used = &binding;
  return binding;
}

KrylovBinding& begin_solve(KSP ksp, int columns) {
  KrylovContext& context = krylov_context(ksp);
  context.state->results.begin_part(columns, accepts_limit(ksp));
  ksp->reason = KSP_CONVERGED_ITERATING;
  KrylovBinding& binding = updated_binding(ksp);
  context.callbacks.begin_solve();
  return binding;
}

void end_solve(KSP ksp, const KrylovBinding& binding, const SolveSummary& summary,
               const std::function<const Scalar*(int column)>& right_hand_side) {
  KrylovContext& context = krylov_context(ksp);
  context.callbacks.end_solve(ksp);
  const auto publish = [&] { context.state->results.end_part(ksp, binding, summary, right_hand_side); };
  // Only a failure has to be described.
  summary.failed_members > 0 ? ranks_of(as_object(ksp)).together(publish) : publish();
}

PetscErrorCode raise_failure(KSP ksp, bool includes_limit) {
  PetscFunctionBegin;
  PetscCheck(!ksp->errorifnotconverged || ksp->reason > 0 || (ksp->reason == KSP_DIVERGED_ITS && !includes_limit),
             as_object(ksp)->comm, PETSC_ERR_NOT_CONVERGED, "%s", krylov_context(ksp).state->results.failure().c_str());
  PetscFunctionReturn(PETSC_SUCCESS);
}

}  // namespace sheaf::plugin
