// PC sheaflu: settings in, reasons and reports out.
#include <string_view>

#include "kernels/backend/error.hpp"
#include "plugin/direct_binding.hpp"
#include "plugin/handles.hpp"
#include "plugin/operands.hpp"
#include "plugin/options.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

// In the order of both the library's enumerations and the C interface's.
constexpr const char* storages[] = {"auto", "dense", "band", "sparse"};
constexpr const char* factorizations[] = {"lu", "cholesky", "qr"};
constexpr const char* orderings[] = {"mindegree", "natural"};
static_assert(int(Storage::sparse) == PC_SHEAFLU_STORAGE_SPARSE && int(Factorization::qr) == PC_SHEAFLU_QR &&
              int(Ordering::natural) == PC_SHEAFLU_ORDERING_NATURAL &&
              int(DirectOutcome::not_positive_definite) == PC_SHEAFLU_NOT_POSITIVE_DEFINITE);

struct Context {
  DirectBinding binding;
  std::vector<PCSheafLUMember> members;
};

Context& context_of(PC pc) {
  if (!derives_from(pc, PCSHEAFLU)) throw Error(Error::Cause::bad_input, "the PC is not one of Sheaf's");
  return *static_cast<Context*>(pc->data);
}

DirectBinding& binding_of(PC pc) { return static_cast<Context*>(pc->data)->binding; }

void update(PC pc, bool keep_old_values) {
  Context& context = *static_cast<Context*>(pc->data);
  if (context.binding.update(pc->pmat, keep_old_values)) context.members.clear();
  const DirectSummary& summary = context.binding.solver().summary();
  const bool is_indefinite = summary.first_failed.outcome == DirectOutcome::not_positive_definite;
  pc->failedreason = summary.failed == 0 ? PC_NOERROR : is_indefinite ? PC_FACTOR_OTHER : PC_FACTOR_NUMERIC_ZEROPIVOT;
}

PetscErrorCode PCSetUp_SheafLU(PC pc) {
  return guarded(__func__, [&] { update(pc, false); });
}

// PETSc calls this before every solve. It calls PCSetUp_SheafLU() only if the matrix's own state has moved, which not
// every change makes it do.
PetscErrorCode PCSetUpOnBlocks_SheafLU(PC pc) {
  return guarded(__func__, [&] { update(pc, pc->reusepreconditioner); });
}

PetscErrorCode raise_failure(PC pc) {
  PetscFunctionBegin;
  PetscCheck(binding_of(pc).failure().empty(), as_object(pc)->comm, PETSC_ERR_NOT_CONVERGED, "%s",
             binding_of(pc).failure().c_str());
  PetscFunctionReturn(PETSC_SUCCESS);
}

constexpr const char* parent_set_inf_name = "SheafSetInfOfParent_C";

PetscErrorCode MatSetInf_SkipOnce(Mat x) {
  return PetscObjectQueryFunction(as_object(x), parent_set_inf_name, &x->ops->setinf);
}

/// After a failure preonly's KSPMatSolve() would fill `x` with infinity, and it has no hook that could undo that.
void skip_next_set_inf(Mat x) {
  if (x->ops->setinf == MatSetInf_SkipOnce) return;
  check(PetscObjectComposeFunction(as_object(x), parent_set_inf_name, x->ops->setinf));
  x->ops->setinf = MatSetInf_SkipOnce;
}

template <class Operand, bool Transposed>
PetscErrorCode PCApply_SheafLU(PC pc, Operand b, Operand x) {
  return guarded(__func__, [&] {
    // Within KSPSolve() the matrix has been looked at, and errors are raised before or after the iterations.
    const bool stands_alone = pc->presolvedone == 0;
    if (stands_alone) update(pc, pc->reusepreconditioner);
    if constexpr (std::is_same_v<Operand, Vec>) {
      for (Vec vector : {b, x}) check_split(vector, pc->pmat->rmap);
    }
    binding_of(pc).solve(b, x, Transposed);
    if constexpr (std::is_same_v<Operand, Mat>) {
      if (pc->failedreason != PC_NOERROR) skip_next_set_inf(x);
    }
    if (stands_alone && pc->erroriffailure) check(raise_failure(pc));
  });
}

// After a failure preonly fills the whole solution with infinity, so the members that were factored are solved again.
PetscErrorCode PCPostSolve_SheafLU(PC pc, KSP ksp, Vec b, Vec x) {
  return guarded(__func__, [&] {
    if (binding_of(pc).failure().empty() || !derives_from(ksp, KSPPREONLY, "none")) return;
    binding_of(pc).solve(b, x, ksp->transpose_solve);
  });
}

// PETSc's own error would not name the member. Sheaf's KSPs do, once they have solved the others.
PetscErrorCode PCPreSolve_SheafLU(PC pc, KSP ksp, Vec, Vec) {
  return guarded(__func__, [&] {
    if (!ksp->errorifnotconverged || binding_of(pc).failure().empty()) return;
    if (std::string_view(as_object(ksp)->type_name).starts_with("sheaf")) return;
    // KSPSolve() will not get as far as this call.
    check(PCPostSolve(pc, ksp));
    check(raise_failure(pc));
  });
}

// The options macros need this name for the second parameter, whose type changes with the release.
template <class Items>
PetscErrorCode PCSetFromOptions_SheafLU(PC pc, Items PetscOptionsObject) {
  DirectSettings& settings = binding_of(pc).settings;
  const auto choose = [&](const char* option, const char* help, const char* setter, const auto& names, auto& setting) {
    auto choice = static_cast<PetscInt>(setting);
    check(PetscOptionsEList(option, help, setter, names, std::size(names), names[choice], &choice, nullptr));
    setting = static_cast<std::remove_reference_t<decltype(setting)>>(choice);
  };
  PetscFunctionBegin;
  PetscOptionsHeadBegin(PetscOptionsObject, "Sheaf's batched direct solver options");
  PetscCall(guarded(__func__, [&] {
    choose("-pc_sheaflu_storage", "How members are stored; auto chooses for each pattern", "PCSheafLUSetStorage",
           storages, settings.storage);
    choose("-pc_sheaflu_factorization", "How members are factored", "PCSheafLUSetFactorization", factorizations,
           settings.factorization);
    read_flag(PetscOptionsObject, "-pc_sheaflu_pivot", "Pivot; without it a member that needs pivoting fails",
              "PCSheafLUSetPivot", settings.pivot);
    read_flag(PetscOptionsObject, "-pc_sheaflu_equilibrate", "Scale the rows and columns of sparse members",
              "PCSheafLUSetEquilibrate", settings.equilibrate);
    choose("-pc_sheaflu_ordering", "The order in which sparse members are eliminated", "PCSheafLUSetOrdering",
           orderings, settings.ordering);
  }));
  PetscOptionsHeadEnd();
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PCView_SheafLU(PC pc, PetscViewer viewer) {
  return guarded(__func__, [&] {
    using std::to_string;
    if (!derives_from(viewer, PETSCVIEWERASCII)) return;
    const auto print = [&](const std::string& line) { check(PetscViewerASCIIPrintf(viewer, "  %s\n", line.c_str())); };
    DirectBinding& binding = binding_of(pc);
    const DirectSettings& settings = binding.settings;
    print(std::string("factorization ") + factorizations[int(settings.factorization)] + ", storage " +
          storages[int(settings.storage)] + ", pivoting " + (settings.pivot ? "on" : "off"));
    print(std::string("sparse members: ordering ") + orderings[int(settings.ordering)] + ", equilibration " +
          (settings.equilibrate ? "on" : "off"));
    if (!binding.has_factors()) return;
    const DirectSolver& solver = binding.solver();
    const DirectSummary& summary = solver.summary();
    std::array<Offset, 2> bytes{Offset(solver.factor_bytes()), Offset(solver.device_bytes())};
    ranks_of(as_object(pc)).sum(bytes);
    print("device: " + device().properties().name);
    print("members: " + to_string(summary.members) + " (" + to_string(summary.dense) + " dense, " +
          to_string(summary.band) + " band, " + to_string(summary.sparse) + " sparse; " + to_string(summary.spanning) +
          " across ranks)");
    print("redone with pivoting: " + to_string(summary.redone) + ", failed: " + to_string(summary.failed) +
          ", analyses: " + to_string(solver.analyses()));
    print("device bytes: " + to_string(bytes[1]) + ", of which factors: " + to_string(bytes[0]));
    if (!binding.failure().empty()) print(binding.failure());
  });
}

PetscErrorCode PCReset_SheafLU(PC pc) {
  return guarded(__func__, [&] {
    auto* fresh = new Context;
    fresh->binding.settings = binding_of(pc).settings;
    delete static_cast<Context*>(std::exchange(pc->data, fresh));
    pc->failedreason = PC_NOERROR;
  });
}

PetscErrorCode PCDestroy_SheafLU(PC pc) {
  delete static_cast<Context*>(std::exchange(pc->data, nullptr));
  pc->failedreason = PC_NOERROR;
  return PETSC_SUCCESS;
}

PetscErrorCode PCCreate_SheafLU(PC pc) {
  return guarded(__func__, [&] {
    pc->data = new Context;
    pc->ops->setup = PCSetUp_SheafLU;
    pc->ops->setuponblocks = PCSetUpOnBlocks_SheafLU;
    pc->ops->apply = PCApply_SheafLU<Vec, false>;
    pc->ops->applytranspose = PCApply_SheafLU<Vec, true>;
    pc->ops->matapply = PCApply_SheafLU<Mat, false>;
    set_matapplytranspose(*pc->ops, PCApply_SheafLU<Mat, true>);
    pc->ops->presolve = PCPreSolve_SheafLU;
    pc->ops->postsolve = PCPostSolve_SheafLU;
    pc->ops->setfromoptions = PCSetFromOptions_SheafLU;
    pc->ops->view = PCView_SheafLU;
    pc->ops->reset = PCReset_SheafLU;
    pc->ops->destroy = PCDestroy_SheafLU;
  });
}

/// As with PETSc's own setters, a PC of another type is left alone.
template <class Change>
PetscErrorCode change(const char* function, PC pc, const Change& apply) {
  return guarded(function, [&] {
    if (derives_from(pc, PCSHEAFLU)) apply(binding_of(pc));
  });
}

template <class Setting>
Setting chosen(int choice, const auto& names, const char* what) {
  if (choice >= 0 && choice < std::ssize(names)) return static_cast<Setting>(choice);
  throw Error(Error::Cause::bad_input, "there is no " + std::string(what) + " numbered " + std::to_string(choice));
}

std::vector<Index> entries_of(IS list) {
  if (list == nullptr) return {};
  PetscInt count = 0;
  const PetscInt* indices = nullptr;
  check(ISGetLocalSize(list, &count));
  check(ISGetIndices(list, &indices));
  std::vector<Index> entries(indices, indices + count);
  check(ISRestoreIndices(list, &indices));
  return entries;
}

std::vector<Scalar> entries_of(Vec vector) {
  if (vector == nullptr) return {};
  const Scalar* values = nullptr;
  check(VecGetArrayRead(vector, &values));
  std::vector<Scalar> entries(values, values + vector->map->n);
  check(VecRestoreArrayRead(vector, &values));
  return entries;
}

void give(PC pc, std::vector<Index> rows, IS* list) {
  if (list == nullptr) return;
  for (Index& row : rows) row += pc->pmat->rmap->rstart;
  check(ISCreateGeneral(as_object(pc)->comm, PetscInt(rows.size()), rows.data(), PETSC_COPY_VALUES, list));
}

void give(PC pc, const std::vector<Scalar>& factors, Vec* vector) {
  if (vector == nullptr) return;
  Scalar* values = nullptr;
  check(MatCreateVecs(pc->pmat, vector, nullptr));
  check(VecGetArrayWrite(*vector, &values));
  std::ranges::copy(factors, values);
  check(VecRestoreArrayWrite(*vector, &values));
}

}  // namespace

void register_direct_types() { check(PCRegister(PCSHEAFLU, PCCreate_SheafLU)); }

bool is_direct(PC pc) { return derives_from(pc, PCSHEAFLU); }

void solve_directly(PC pc, bool transposed, const Scalar* b, Scalar* x) {
  const Logged logged(Event::preconditioner_apply);
  binding_of(pc).solver().solve(b, x, transposed);
}

}  // namespace sheaf::plugin

using namespace sheaf;
using namespace sheaf::plugin;

PetscErrorCode PCSheafLUSetStorage(PC pc, PCSheafLUStorage storage) {
  return change(__func__, pc, [&](auto& to) { to.settings.storage = chosen<Storage>(storage, storages, "storage"); });
}

PetscErrorCode PCSheafLUSetFactorization(PC pc, PCSheafLUFactorization kind) {
  return change(__func__, pc, [&](auto& to) {
    to.settings.factorization = chosen<Factorization>(kind, factorizations, "factorization");
  });
}

PetscErrorCode PCSheafLUSetPivot(PC pc, PetscBool pivot) {
  return change(__func__, pc, [&](auto& to) { to.settings.pivot = pivot; });
}

PetscErrorCode PCSheafLUSetEquilibrate(PC pc, PetscBool equilibrate) {
  return change(__func__, pc, [&](auto& to) { to.settings.equilibrate = equilibrate; });
}

PetscErrorCode PCSheafLUSetOrdering(PC pc, PCSheafLUOrdering order) {
  return change(__func__, pc, [&](auto& to) { to.settings.ordering = chosen<Ordering>(order, orderings, "ordering"); });
}

PetscErrorCode PCSheafLUSetPermutations(PC pc, IS rows, IS columns) {
  return change(__func__, pc, [&](auto& to) { to.set_permutations({entries_of(rows), entries_of(columns)}); });
}

PetscErrorCode PCSheafLUSetScalings(PC pc, Vec rows, Vec columns) {
  return change(__func__, pc, [&](auto& to) { to.set_scalings({entries_of(rows), entries_of(columns)}); });
}

PetscErrorCode PCSheafLUGetPermutations(PC pc, IS* rows, IS* columns) {
  return guarded(__func__, [&] {
    const Permutations used = context_of(pc).binding.solver().permutations();
    give(pc, used.rows, rows);
    give(pc, used.columns, columns);
  });
}

PetscErrorCode PCSheafLUGetScalings(PC pc, Vec* rows, Vec* columns) {
  return guarded(__func__, [&] {
    const Scalings used = context_of(pc).binding.solver().scalings();
    give(pc, used.rows, rows);
    give(pc, used.columns, columns);
  });
}

PetscErrorCode PCSheafLUGetMembers(PC pc, PetscInt* count, const PCSheafLUMember** members) {
  return guarded(__func__, [&] {
    Context& context = context_of(pc);
    if (!context.binding.has_factors()) {
      context.members.clear();
    } else if (context.members.empty()) {
      for (const DirectReport& report : context.binding.solver().reports()) {
        context.members.push_back({PetscInt(report.first_row), PetscInt(report.rows), PCSheafLUStatus(report.outcome),
                                   report.failed_step, PCSheafLUStorage(report.storage),
                                   report.redone ? PETSC_TRUE : PETSC_FALSE});
      }
    }
    if (count != nullptr) *count = PetscInt(context.members.size());
    if (members != nullptr) *members = context.members.data();
  });
}

PetscErrorCode PCSheafGetFailure(PC pc, const char** description) {
  return guarded(__func__, [&] { *description = context_of(pc).binding.failure().c_str(); });
}

PetscErrorCode PCSheafGetDeviceBytes(PC pc, PetscInt64* bytes) {
  return guarded(__func__, [&] {
    DirectBinding& binding = context_of(pc).binding;
    *bytes = binding.has_factors() ? PetscInt64(binding.solver().device_bytes()) : 0;
  });
}
