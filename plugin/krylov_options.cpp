// The options of Sheaf's KSPs, and the C calls that set them.
#include <algorithm>

#include "kernels/backend/error.hpp"
#include "plugin/krylov_context.hpp"
#include "plugin/options.hpp"
#include "solvers/direct/settings.hpp"

namespace sheaf::plugin {
namespace {

// As with PETSc's own setters, a KSP of another type is left alone.
template <class Change>
PetscErrorCode change_context(const char* function, KSP ksp, const Change& apply) {
  return guarded(function, [&] {
    if (is_sheaf_krylov(ksp)) apply(krylov_context(ksp));
  });
}

Index within(PetscInt value, Index least, Index most, const std::string& what) {
  using std::to_string;
  if (value >= least && value <= most) return static_cast<Index>(value);
  reject(what + " must be from " + to_string(least) + " to " + to_string(most) + ", not " + to_string(value));
}

// Programs written for PETSc's GMRES ask for any length, often to mean that it should never restart.
PetscErrorCode KSPGMRESSetRestart_Sheaf(KSP ksp, PetscInt restart) {
  return KSPSheafGMRESSetRestart(ksp, std::min<PetscInt>(restart, max_restart));
}

PetscErrorCode KSPGMRESGetRestart_Sheaf(KSP ksp, PetscInt* restart) {
  return guarded(__func__, [&] { *restart = krylov_context(ksp).options.restart; });
}

// CG on the real form is Hermitian CG. PETSc's complex symmetric one has no such equal, so BiCGStab takes its place.
PetscErrorCode KSPCGSetType_Sheaf(KSP ksp, KSPCGType type) {
  return change_context(__func__, ksp, [&](KrylovContext& to) {
    const bool replaces = type == KSP_CG_SYMMETRIC;
    if (replaces == to.replaces_cg) return;
    to.state = std::make_unique<KrylovState>();
    to.replaces_cg = replaces;
    to.method = replaces ? Method::bicgstab : Method::cg;
  });
}

template <class Items>
PetscErrorCode KSPSetFromOptions_Sheaf(KSP ksp, Items items) {
  return read_section(__func__, items, "Sheaf's batched Krylov options", [&] {
    KrylovContext& context = krylov_context(ksp);
    KrylovOptions& options = context.options;
    if (context.method == Method::gmres) {
      read_number(items, ksp, "-ksp_gmres_restart", "As -ksp_sheafgmres_restart, which overrides it",
                  "KSPGMRESSetRestart", KSPGMRESSetRestart_Sheaf, options.restart);
      read_number(items, ksp, "-ksp_sheafgmres_restart", "Iterations between restarts", "KSPSheafGMRESSetRestart",
                  KSPSheafGMRESSetRestart, options.restart);
    }
    if (is_complex && (context.method == Method::cg || context.replaces_cg)) {
      constexpr const char* kinds[] = {"symmetric", "hermitian"};
      KSPCGType type = context.replaces_cg ? KSP_CG_SYMMETRIC : KSP_CG_HERMITIAN;
      read_choice(items, "-ksp_cg_type", "The matrix's symmetry; BiCGStab solves a symmetric one", "KSPCGSetType",
                  kinds, type);
      check(KSPCGSetType_Sheaf(ksp, type));
    }
    if (context.method == Method::idr) {
      read_number(items, ksp, "-ksp_sheafidr_s", "The s of IDR(s)", "KSPSheafIDRSetS", KSPSheafIDRSetS,
                  options.shadows);
    }
    read_flag(items, "-ksp_sheaf_equilibrate", "Iterate as if each row were scaled to a largest entry near 1",
              "KSPSheafSetEquilibrate", options.equilibrate);
    read_flag(items, "-ksp_sheaf_fallback", "Solve members that break down or stall again by pivoted LU",
              "KSPSheafSetFallback", context.falls_back);
    read_number(items, ksp, "-ksp_sheaf_fallback_rows", "The largest member that LU takes over",
                "KSPSheafSetFallbackRows", KSPSheafSetFallbackRows, options.fallback_rows);
    read_flag(items, "-ksp_sheaf_monitor_members", "Print how many members took each iteration, and the worst",
              "KSPSheafSetMonitorMembers", context.callbacks.monitors_members);
  });
}

}  // namespace

void offer_krylov_options(KSP ksp, Method method) {
  ksp->ops->setfromoptions = KSPSetFromOptions_Sheaf;
  if (is_complex && method == Method::cg)
    check(PetscObjectComposeFunction(as_object(ksp), "KSPCGSetType_C", KSPCGSetType_Sheaf));
  if (method != Method::gmres) return;
  check(PetscObjectComposeFunction(as_object(ksp), "KSPGMRESSetRestart_C", KSPGMRESSetRestart_Sheaf));
  check(PetscObjectComposeFunction(as_object(ksp), "KSPGMRESGetRestart_C", KSPGMRESGetRestart_Sheaf));
}

void withdraw_krylov_options(KSP ksp) {
  check(PetscObjectComposeFunction(as_object(ksp), "KSPCGSetType_C", nullptr));
  check(PetscObjectComposeFunction(as_object(ksp), "KSPGMRESSetRestart_C", nullptr));
  check(PetscObjectComposeFunction(as_object(ksp), "KSPGMRESGetRestart_C", nullptr));
}

}  // namespace sheaf::plugin

using namespace sheaf;
using namespace sheaf::plugin;

PetscErrorCode KSPSheafGMRESSetRestart(KSP ksp, PetscInt restart) {
  return change_context(__func__, ksp, [&](KrylovContext& to) {
    if (to.method == Method::gmres) to.options.restart = within(restart, 1, max_restart, "the restart length");
  });
}

PetscErrorCode KSPSheafIDRSetS(KSP ksp, PetscInt s) {
  return change_context(__func__, ksp, [&](KrylovContext& to) {
    if (to.method == Method::idr) to.options.shadows = within(s, 1, max_shadows, "the s of IDR(s)");
  });
}

PetscErrorCode KSPSheafSetEquilibrate(KSP ksp, PetscBool equilibrate) {
  return change_context(__func__, ksp, [&](KrylovContext& to) { to.options.equilibrate = equilibrate; });
}

PetscErrorCode KSPSheafSetFallback(KSP ksp, PetscBool fallback) {
  return change_context(__func__, ksp, [&](KrylovContext& to) { to.falls_back = fallback; });
}

PetscErrorCode KSPSheafSetFallbackRows(KSP ksp, PetscInt rows) {
  return change_context(__func__, ksp, [&](KrylovContext& to) {
    constexpr Index most = max_direct_rows / scalar_width;
    to.options.fallback_rows = within(std::min<PetscInt>(rows, most), 0, most, "the fallback's rows");
  });
}

PetscErrorCode KSPSheafSetMonitorMembers(KSP ksp, PetscBool monitor) {
  return change_context(__func__, ksp, [&](KrylovContext& to) { to.callbacks.monitors_members = monitor; });
}

PetscErrorCode KSPSheafSetStoppingRule(KSP ksp, KSPSheafStoppingRuleFn* rule, void* context,
                                       KSPSheafDestroyFn* destroy) {
  return guarded(__func__, [&] { krylov_context(ksp).callbacks.rule.set(rule, context, destroy); });
}

PetscErrorCode KSPSheafSetLogger(KSP ksp, KSPSheafLoggerFn* logger, void* context, KSPSheafDestroyFn* destroy) {
  return guarded(__func__, [&] { krylov_context(ksp).callbacks.logger.set(logger, context, destroy); });
}
