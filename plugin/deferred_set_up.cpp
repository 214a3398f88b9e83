#include "plugin/deferred_set_up.hpp"

#include "kernels/backend/error.hpp"
#include "plugin/handles.hpp"

namespace sheaf::plugin {
namespace {

using GetBlockSolvers = PetscErrorCode (*)(PC, PetscInt*, PetscInt*, KSP**);
constexpr const char* get_block_solvers_name = "PCBJacobiGetSubKSP_C";

struct Deferral {
  _PCOps own{};
  GetBlockSolvers own_get_block_solvers = nullptr;
  bool is_owed = false;
  /// What the type's own set-up is to be told when it runs.
  bool has_run = false;
  bool has_new_pattern = false;
  bool has_lent_factor = false;
};

Deferral& deferral_of(PC pc) { return attached<Deferral>(as_object(pc), "SheafDeferral"); }

void mark_set_up(PC pc, bool is_set_up) { pc->setupcalled = is_set_up ? PETSC_TRUE : PETSC_FALSE; }

PetscErrorCode PCSetUp_Deferred(PC pc) {
  return guarded(__func__, [&] {
    Deferral& deferral = deferral_of(pc);
    if (!pc->setupcalled) deferral.has_run = false;
    deferral.is_owed = true;
    deferral.has_new_pattern |= pc->flag != SAME_NONZERO_PATTERN;
    pc->failedreason = PC_NOERROR;
    // PCSetUp() does this only after the program's own callback, which may ask for the factor.
    mark_set_up(pc, true);
  });
}

// PCSetType() clears the operations, so they tell whether the record is in force.
bool is_deferred(PC pc) { return pc->ops->setup == PCSetUp_Deferred; }

PetscErrorCode PCFactorGetMatrix_Watched(PC pc, Mat* factor);

/// `has_looked` says that PCSetUp() has just been called.
void resume(PC pc, bool has_looked) {
  const bool is_owed = owes_set_up(pc);
  const Deferral& deferral = deferral_of(pc);
  *pc->ops = deferral.own;
  if (deferral.own.getfactoredmatrix != nullptr) pc->ops->getfactoredmatrix = PCFactorGetMatrix_Watched;
  if (deferral.own_get_block_solvers != nullptr) {
    check(PetscObjectComposeFunction(as_object(pc), get_block_solvers_name, deferral.own_get_block_solvers));
  }
  if (!is_owed) return;
  const bool has_same_pattern = has_looked && !pc->reusepreconditioner && !deferral.has_new_pattern;
  pc->flag = has_same_pattern ? SAME_NONZERO_PATTERN : DIFFERENT_NONZERO_PATTERN;
  mark_set_up(pc, deferral.has_run);
  const PetscErrorCode code = pc->ops->setup(pc);
  if (code == PETSC_SUCCESS) return mark_set_up(pc, true);
  // The kernels can still do without it.
  defer_set_up(pc);
  check(PCSetUp_Deferred(pc));
  check(code);
}

template <auto Operation, class... Operands>
PetscErrorCode PCApply_Deferred(PC pc, Operands... operands) {
  return guarded(__func__, [&] {
    resume(pc, true);
    const auto own = (*pc->ops).*Operation;
    if (own == nullptr) throw Error(Error::Cause::unsupported, "this type of PC cannot be applied in that way");
    check(own(pc, operands...));
  });
}

template <auto... Operations>
void wrap_where_present(_PCOps& operations) {
  ((operations.*Operations != nullptr ? void(operations.*Operations = PCApply_Deferred<Operations>) : void()), ...);
}

/// Stays in place after the deferral has ended.
PetscErrorCode PCFactorGetMatrix_Watched(PC pc, Mat* factor) {
  return guarded(__func__, [&] {
    if (is_deferred(pc)) resume(pc, false);
    Deferral& deferral = deferral_of(pc);
    deferral.has_lent_factor = true;
    check(deferral.own.getfactoredmatrix(pc, factor));
  });
}

PetscErrorCode PCBJacobiGetSubKSP_Deferred(PC pc, PetscInt* count, PetscInt* first, KSP** solvers) {
  return guarded(__func__, [&] {
    resume(pc, false);
    // That would factor before the KSP has seen what the program does to the blocks. They set themselves up if applied.
    pc->ops->setuponblocks = nullptr;
    check(PCBJacobiGetSubKSP(pc, count, first, solvers));
  });
}

PetscErrorCode PCView_Deferred(PC pc, PetscViewer viewer) {
  return guarded(__func__, [&] {
    const _PCOps& own = deferral_of(pc).own;
    if (!owes_set_up(pc)) return check(own.view(pc, viewer));
    if (!derives_from(viewer, PETSCVIEWERASCII)) return;
    check(PetscViewerASCIIPrintf(viewer, "  not set up on the host, since Sheaf's kernels apply it\n"));
    // The other types show only what their set-up finds.
    if (own.getfactoredmatrix != nullptr) check(own.view(pc, viewer));
  });
}

}  // namespace

void defer_set_up(PC pc) {
  if (is_deferred(pc)) return;
  Deferral& deferral = deferral_of(pc);
  _PCOps& operations = *pc->ops;
  const bool is_watched = operations.getfactoredmatrix == PCFactorGetMatrix_Watched;
  const bool has_factor = pc->setupcalled && operations.getfactoredmatrix != nullptr;
  if (has_factor && (!is_watched || deferral.has_lent_factor)) return;
  if (is_watched) operations.getfactoredmatrix = deferral.own.getfactoredmatrix;
  deferral = {.own = operations, .has_run = static_cast<bool>(pc->setupcalled)};
  check(PetscObjectQueryFunction(as_object(pc), get_block_solvers_name, &deferral.own_get_block_solvers));
  if (deferral.own_get_block_solvers != nullptr) {
    check(PetscObjectComposeFunction(as_object(pc), get_block_solvers_name, PCBJacobiGetSubKSP_Deferred));
  }
  operations.setup = PCSetUp_Deferred;
  operations.setuponblocks = nullptr;
  operations.view = PCView_Deferred;
  // Some types choose these two only as they are set up.
  operations.apply = PCApply_Deferred<&_PCOps::apply>;
  operations.applytranspose = PCApply_Deferred<&_PCOps::applytranspose>;
  wrap_where_present<&_PCOps::matapply, &_PCOps::applysymmetricleft, &_PCOps::applysymmetricright>(operations);
  // Without it PETSc applies the transpose to each column.
  set_matapplytranspose(operations, nullptr);
  if (operations.getfactoredmatrix != nullptr) operations.getfactoredmatrix = PCFactorGetMatrix_Watched;
}

bool owes_set_up(PC pc) { return is_deferred(pc) && pc->setupcalled && deferral_of(pc).is_owed; }

bool has_host_data(PC pc) { return pc->setupcalled && (!is_deferred(pc) || deferral_of(pc).has_run); }

}  // namespace sheaf::plugin
