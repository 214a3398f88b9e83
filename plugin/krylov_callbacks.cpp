#include "plugin/krylov_callbacks.hpp"

#include "kernels/backend/error.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

static_assert(int(Verdict::proceed) == KSP_SHEAF_PROCEED && int(Verdict::converged) == KSP_SHEAF_CONVERGED &&
              int(Verdict::diverged) == KSP_SHEAF_DIVERGED);

KSPSheafProgress for_c(const Member& member, const MemberProgress& progress) {
  return {petsc_row(member.first_row), petsc_row(member.rows),        progress.iterations,
          progress.residual_norm,      progress.right_hand_side_norm, progress.is_verified ? PETSC_TRUE : PETSC_FALSE};
}

PetscErrorCode raise_here(PetscErrorCode code, const char* message) { SETERRQ(PETSC_COMM_SELF, code, "%s", message); }

}  // namespace

void MemberCallbacks::agree(KSP ksp) {
  std::array<Offset, 4> any{bool(rule), !rule, bool(logger), monitors_members};
  ranks_of(as_object(ksp)).maximum(any);
  if (any[0] != 0 && any[1] != 0) reject("a stopping rule must be set on every rank, or on none");
  any_logs_ = any[2] != 0;
  any_monitors_ = any[3] != 0;
}

StoppingRule MemberCallbacks::solver_rule(KSP ksp) {
  if (!rule) return {};
  return [this, ksp](const Member& member, const MemberProgress& progress) {
    const KSPSheafProgress shown = for_c(member, progress);
    KSPSheafVerdict verdict = KSP_SHEAF_PROCEED;
    if (error_ == PETSC_SUCCESS && rule) error_ = rule(ksp, &shown, &verdict);
    if (error_ == PETSC_SUCCESS && unsigned(verdict) > KSP_SHEAF_DIVERGED) {
      error_ = raise_here(PETSC_ERR_ARG_OUTOFRANGE, "the stopping rule gave no KSPSheafVerdict");
    }
    return error_ == PETSC_SUCCESS ? Verdict(verdict) : Verdict::diverged;
  };
}

MemberLogger MemberCallbacks::solver_logger(KSP ksp) {
  if (!any_logs_ && !any_monitors_) return {};
  return [this, ksp](const Member& member, const MemberProgress& progress) {
    if (monitor_) monitor_->log(member, progress);
    const KSPSheafProgress shown = for_c(member, progress);
    if (error_ == PETSC_SUCCESS && logger) error_ = logger(ksp, &shown);
  };
}

void MemberCallbacks::begin_solve() {
  error_ = PETSC_SUCCESS;
  monitor_.reset();
  if (any_monitors_) monitor_.emplace();
}

void MemberCallbacks::end_solve(KSP ksp) {
  if (monitor_) monitor_->print(ksp);
  monitor_.reset();
  if (!rule && !any_logs_) return;
  Offset code = Offset(error_) & 0xffffffff;
  ranks_of(as_object(ksp)).maximum({&code, 1});
  check(error_);
  if (code != 0) check(raise_here(PetscErrorCode(code), "the stopping rule or the logger failed on another rank"));
}

}  // namespace sheaf::plugin
