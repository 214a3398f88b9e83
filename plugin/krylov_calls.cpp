// The C calls about the members of a Sheaf KSP.
#include "kernels/backend/error.hpp"
#include "plugin/failure_text.hpp"
#include "plugin/krylov_context.hpp"
#include "plugin/runtime.hpp"

using namespace sheaf;
using namespace sheaf::plugin;

namespace {

template <class Item>
void lend(const std::vector<Item>& items, PetscInt* count, const Item** first) {
  if (count != nullptr) *count = PetscInt(items.size());
  if (first != nullptr) *first = items.data();
}

KrylovSolver& next_solver(KSP ksp) {
  // A new plan would take the last solve's reports with it, and KSPSetUp() its reason.
  krylov_context(ksp).state->results.members();
  if (ksp->setupstage != KSP_SETUP_NEWRHS) check(KSPSetUp(ksp));
  return updated_binding(ksp).solver();
}

}  // namespace

PetscErrorCode KSPSheafGetMembers(KSP ksp, PetscInt* count, const KSPSheafMember** members) {
  return guarded(__func__, [&] { lend(krylov_context(ksp).state->results.members(), count, members); });
}

PetscErrorCode KSPSheafGetFallbacks(KSP ksp, PetscInt* count, const KSPConvergedReason** reasons) {
  return guarded(__func__, [&] { lend(krylov_context(ksp).state->results.fallbacks(), count, reasons); });
}

PetscErrorCode KSPSheafGetFailure(KSP ksp, const char** description) {
  return guarded(__func__, [&] { *description = krylov_context(ksp).state->results.failure().c_str(); });
}

PetscErrorCode KSPSheafListMembers(KSP ksp, PetscInt* count, const KSPSheafMember** members) {
  return guarded(__func__, [&] {
    std::vector<KSPSheafMember>& listed = krylov_context(ksp).state->listed;
    listed.clear();
    for (const Member& member : next_solver(ksp).members()) {
      listed.push_back({petsc_row(member.first_row), petsc_row(member.rows), 0, KSP_CONVERGED_ITERATING, 0});
    }
    lend(listed, count, members);
  });
}

PetscErrorCode KSPSheafSetMemberTolerances(KSP ksp, PetscInt count, const PetscReal tolerances[]) {
  return guarded(__func__, [&] {
    KrylovState& state = *krylov_context(ksp).state;
    ranks_of(as_object(ksp)).together([&] {
      if (count < 0 || (count > 0 && tolerances == nullptr)) reject("the tolerances need an array and its length");
    });
    KrylovSolver& solver = next_solver(ksp);
    naming_petsc_rows([&] { solver.set_tolerances({tolerances, std::size_t(count)}); });
    state.tolerances.assign(tolerances, tolerances + count);
    state.tolerance_members = solver.members();
    state.sides[ksp->transpose_solve ? 0 : 1].lacks_tolerances = true;
  });
}

PetscErrorCode KSPSheafGetDeviceBytes(KSP ksp, PetscInt64* bytes) {
  return guarded(__func__, [&] {
    *bytes = 0;
    for (const KrylovState::Side& side : krylov_context(ksp).state->sides) {
      if (side.binding) *bytes += PetscInt64(side.binding->device_bytes());
    }
  });
}
