// KSP sheafcg and sheafbcgs: settings in, reasons and reports out.
#include <limits>

#include "kernels/backend/error.hpp"
#include "plugin/batch_type.hpp"
#include "plugin/failure_text.hpp"
#include "plugin/krylov_binding.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

struct Context {
  Method method;
  /// For the matrix, and for its transpose.
  std::array<std::optional<KrylovBinding>, 2> bindings = {};
  const KrylovBinding* last_used = nullptr;
  bool limit_is_success = false;
  std::vector<KSPSheafMember> members = {};
  std::string failure = {};
};

Context& context_of(KSP ksp) {
  if (!derives_from(ksp, KSPSHEAFCG, KSPSHEAFBCGS, KSPSHEAFGMRES, KSPSHEAFIDR))
    throw Error(Error::Cause::bad_input, "the KSP is not one of Sheaf's");
  return *static_cast<Context*>(ksp->data);
}

KrylovBinding& updated_binding(KSP ksp) {
  Context& context = context_of(ksp);
  auto& binding = context.bindings[ksp->transpose_solve ? 1 : 0];
  if (!binding) binding.emplace(ksp, context.method, ksp->transpose_solve);
  binding->update(ksp, {});
  context.last_used = &*binding;
  return *binding;
}

struct Verdict {
  KSPConvergedReason reason;
  const char* words;
};

Verdict verdict_of(Outcome outcome, bool limit_is_success) {
  if (limit_is_success && (outcome == Outcome::iteration_limit || outcome == Outcome::stagnated)) {
    return {KSP_CONVERGED_ITS, ""};
  }
  switch (outcome) {
    case Outcome::converged_relative:
      return {KSP_CONVERGED_RTOL, ""};
    case Outcome::converged_absolute:
      return {KSP_CONVERGED_ATOL, ""};
    case Outcome::iteration_limit:
      return {KSP_DIVERGED_ITS, "reached the iteration limit"};
    case Outcome::diverged:
      return {KSP_DIVERGED_DTOL, "diverged"};
    case Outcome::breakdown:
      return {KSP_DIVERGED_BREAKDOWN, "broke down"};
    case Outcome::stagnated:
      return {KSP_DIVERGED_BREAKDOWN, "cannot reach the tolerance in double precision"};
    case Outcome::indefinite_matrix:
      return {KSP_DIVERGED_INDEFINITE_MAT, "has a matrix that is not definite"};
    case Outcome::indefinite_preconditioner:
      return {KSP_DIVERGED_INDEFINITE_PC, "has a preconditioner that is not definite"};
    case Outcome::not_finite:
      break;
  }
  return {KSP_DIVERGED_NANORINF, "met NaN or infinity"};
}

bool skips_test(KSP ksp) { return ksp->normtype == KSP_NORM_NONE || ksp->converged == KSPConvergedSkip; }

bool accepts_limit(KSP ksp) {
  return ksp->converged == KSPConvergedDefault && static_cast<KSPConvergedDefaultCtx*>(ksp->cnvP)->convmaxits;
}

KrylovSettings settings_of(KSP ksp) {
  KrylovSettings settings{ksp->rtol, ksp->abstol, ksp->divtol, ksp->max_it, !ksp->guess_zero};
  if (skips_test(ksp)) {
    // A smoother takes all its iterations, unless only rounding is left.
    settings.relative_tolerance = std::numeric_limits<Scalar>::epsilon();
    settings.absolute_tolerance = 0;
    settings.divergence_tolerance = std::numeric_limits<Scalar>::infinity();
  }
  return settings;
}

std::string describe_failure(KSP ksp, const KrylovBinding& binding, const SolveSummary& summary) {
  std::string text = name_failure(summary.failed_members, binding.counts().all, summary.first_failed_index,
                                  summary.first_failed, verdict_of(summary.outcome, false).words);
  if (ksp->reason == KSP_DIVERGED_PC_FAILED) text += "; the preconditioner failed";
  const Scalar* b = nullptr;
  check(VecGetArrayRead(ksp->vec_rhs, &b));
  const Offset row = binding.first_impossible_row(ksp, b);
  check(VecRestoreArrayRead(ksp->vec_rhs, &b));
  return text + name_empty_row(row);
}

PetscErrorCode KSPSolve_Sheaf(KSP ksp) {
  const PetscErrorCode code = guarded(__func__, [&] {
    Context& context = context_of(ksp);
    context.members.clear();
    context.failure.clear();
    context.limit_is_success = skips_test(ksp) || accepts_limit(ksp);
    KrylovBinding& binding = updated_binding(ksp);
    const Communicator& ranks = ranks_of(as_object(ksp));
    bool observed = false;
    const Observer observer = [&](int iteration, Scalar residual_norm) {
      observed = true;
      ksp->its = iteration;
      ksp->rnorm = residual_norm;
      check(KSPLogResidualHistory(ksp, residual_norm));
      check(KSPMonitor(ksp, iteration, residual_norm));
    };
    ksp->reason = KSP_CONVERGED_ITERATING;
    const bool watched = ranks.any(ksp->numbermonitors > 0 || ksp->res_hist != nullptr);
    const SolveSummary summary =
        binding.solve(ksp, settings_of(ksp), binding.prepare(ksp), watched ? observer : Observer{});
    // The iterations of a batch show only some members, so the last call speaks for all.
    if (!observed || binding.counts().all > 1) observer(summary.most_iterations, summary.largest_residual);
    ksp->its = summary.most_iterations;
    ksp->rnorm = summary.largest_residual;
    ksp->reason = verdict_of(summary.outcome, context.limit_is_success).reason;
    if (ksp->reason > 0) return;
    if (!binding.preconditions_in_kernel() && ranks.any(ksp->pc->failedreason != PC_NOERROR)) {
      ksp->reason = KSP_DIVERGED_PC_FAILED;
    }
    context.failure = describe_failure(ksp, binding, summary);
  });
  PetscFunctionBegin;
  if (code != PETSC_SUCCESS) PetscFunctionReturn(code);
  // Whether an iteration limit is an error depends on nesting, which KSPSolve() judges itself.
  PetscCheck(!ksp->errorifnotconverged || ksp->reason > 0 || ksp->reason == KSP_DIVERGED_ITS, as_object(ksp)->comm,
             PETSC_ERR_NOT_CONVERGED, "%s", static_cast<Context*>(ksp->data)->failure.c_str());
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode KSPSetUp_Sheaf(KSP ksp) {
  return guarded(__func__, [&] {
    Mat matrix = ksp->pc->mat;
    take_over(ksp, context_of(ksp).method);
    if ((is_aij(matrix) || is_batch(matrix)) && !ranks_of(as_object(ksp)).any(!matrix->assembled)) updated_binding(ksp);
  });
}

// The default would apply the preconditioner, as it must for PETSc's right-preconditioned methods.
PetscErrorCode KSPBuildSolution_Sheaf(KSP ksp, Vec copy, Vec* solution) {
  if (solution != nullptr) *solution = copy != nullptr ? copy : ksp->vec_sol;
  return copy != nullptr ? VecCopy(ksp->vec_sol, copy) : PETSC_SUCCESS;
}

PetscErrorCode KSPView_Sheaf(KSP ksp, PetscViewer viewer) {
  return guarded(__func__, [&] {
    const Context& context = context_of(ksp);
    if (!derives_from(viewer, PETSCVIEWERASCII) || context.last_used == nullptr) return;
    const auto print = [&](const std::string& line) { check(PetscViewerASCIIPrintf(viewer, "  %s\n", line.c_str())); };
    const MemberCounts& counts = context.last_used->counts();
    print("device: " + device().properties().name);
    print("members: " + std::to_string(counts.all) + " (" + std::to_string(counts.batched) + " batched, " +
          std::to_string(counts.spanning) + " across ranks)");
    print(context.last_used->describe_preconditioner());
    if (context.last_used->preconditioner_couples_members()) {
      print("it couples members, so they are solved together, and each is then finished with Jacobi");
    }
    if (!context.failure.empty()) print(context.failure);
  });
}

PetscErrorCode KSPReset_Sheaf(KSP ksp) {
  Context& context = *static_cast<Context*>(ksp->data);
  context.last_used = nullptr;
  for (auto& binding : context.bindings) binding.reset();
  context.members.clear();
  context.failure.clear();
  return PETSC_SUCCESS;
}

PetscErrorCode KSPDestroy_Sheaf(KSP ksp) {
  delete static_cast<Context*>(std::exchange(ksp->data, nullptr));
  return PETSC_SUCCESS;
}

template <Method Which>
PetscErrorCode KSPCreate_Sheaf(KSP ksp) {
  return guarded(__func__, [&] {
    ksp->data = new Context{Which};
    ksp->setupnewmatrix = PETSC_TRUE;
    ksp->ops->setup = KSPSetUp_Sheaf;
    ksp->ops->solve = KSPSolve_Sheaf;
    ksp->ops->view = KSPView_Sheaf;
    ksp->ops->reset = KSPReset_Sheaf;
    ksp->ops->destroy = KSPDestroy_Sheaf;
    ksp->ops->buildsolution = KSPBuildSolution_Sheaf;
    ksp->ops->buildresidual = KSPBuildResidualDefault;
    // Convergence is always judged on the true residual, so whichever side and norm a program names will do.
    for (const PCSide side : {PC_LEFT, PC_RIGHT}) {
      const bool natural = (side == PC_LEFT) == (Which == Method::cg);
      check(KSPSetSupportedNorm(ksp, KSP_NORM_UNPRECONDITIONED, side, natural ? 3 : 2));
      for (const KSPNormType norm : {KSP_NORM_NONE, KSP_NORM_PRECONDITIONED, KSP_NORM_NATURAL}) {
        check(KSPSetSupportedNorm(ksp, norm, side, 1));
      }
    }
  });
}

}  // namespace

void register_krylov_types() {
  check(KSPRegister(KSPSHEAFCG, KSPCreate_Sheaf<Method::cg>));
  check(KSPRegister(KSPSHEAFBCGS, KSPCreate_Sheaf<Method::bicgstab>));
  check(KSPRegister(KSPSHEAFGMRES, KSPCreate_Sheaf<Method::gmres>));
  check(KSPRegister(KSPSHEAFIDR, KSPCreate_Sheaf<Method::idr>));
}

}  // namespace sheaf::plugin

using sheaf::plugin::context_of;
using sheaf::plugin::guarded;

PetscErrorCode KSPSheafGetMembers(KSP ksp, PetscInt* count, const KSPSheafMember** members) {
  return guarded(__func__, [&] {
    auto& context = context_of(ksp);
    if (context.members.empty() && context.last_used != nullptr) {
      for (const sheaf::MemberReport& report : context.last_used->solver().reports()) {
        context.members.push_back({PetscInt(report.first_row), PetscInt(report.rows), report.iterations,
                                   sheaf::plugin::verdict_of(report.outcome, context.limit_is_success).reason,
                                   report.residual_norm});
      }
    }
    if (count != nullptr) *count = PetscInt(context.members.size());
    if (members != nullptr) *members = context.members.data();
  });
}

PetscErrorCode KSPSheafGetFailure(KSP ksp, const char** description) {
  return guarded(__func__, [&] { *description = context_of(ksp).failure.c_str(); });
}

PetscErrorCode KSPSheafGetDeviceBytes(KSP ksp, PetscInt64* bytes) {
  return guarded(__func__, [&] {
    *bytes = 0;
    for (const auto& binding : context_of(ksp).bindings) {
      if (binding) *bytes += PetscInt64(binding->device_bytes());
    }
  });
}
