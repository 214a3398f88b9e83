// PC sheaflu: settings in, reasons and reports out.
#include "plugin/direct_binding.hpp"
#include "plugin/handles.hpp"
#include "plugin/options.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

static_assert(int(Storage::sparse) == PC_SHEAFLU_STORAGE_SPARSE && int(Factorization::qr) == PC_SHEAFLU_QR &&
              int(Ordering::natural) == PC_SHEAFLU_ORDERING_NATURAL &&
              int(DirectOutcome::not_positive_definite) == PC_SHEAFLU_NOT_POSITIVE_DEFINITE);

template <class Items>
PetscErrorCode PCSetFromOptions_SheafLU(PC pc, Items items) {
  return read_section(__func__, items, "Sheaf's batched direct solver options", [&] {
    DirectSettings& settings = binding_of<DirectBinding>(pc).settings;
    read_choice(items, "-pc_sheaflu_storage", "How members are stored; auto chooses for each pattern",
                "PCSheafLUSetStorage", storage_names, settings.storage);
    read_choice(items, "-pc_sheaflu_factorization", "How members are factored", "PCSheafLUSetFactorization",
                factorization_names, settings.factorization);
    read_flag(items, "-pc_sheaflu_pivot", "Pivot; without it a member that needs pivoting fails", "PCSheafLUSetPivot",
              settings.pivot);
    read_flag(items, "-pc_sheaflu_equilibrate", "Scale the rows and columns of sparse members",
              "PCSheafLUSetEquilibrate", settings.equilibrate);
    read_choice(items, "-pc_sheaflu_ordering", "The order in which sparse members are eliminated",
                "PCSheafLUSetOrdering", ordering_names, settings.ordering);
  });
}

PetscErrorCode PCPreSolve_SheafLU(PC pc, KSP ksp, Vec b, Vec x) {
  return guarded(__func__, [&] {
    check(PCPreSolve_Sheaf(pc, ksp, b, x));
    binding_of<DirectBinding>(pc).begin_solve(pc);
  });
}

PetscErrorCode PCPostSolve_SheafLU(PC pc, KSP ksp, Vec b, Vec x) {
  return guarded(__func__, [&] {
    check(PCPostSolve_Sheaf(pc, ksp, b, x));
    binding_of<DirectBinding>(pc).end_solve(pc);
  });
}

PetscErrorCode PCCreate_SheafLU(PC pc) {
  return guarded(__func__, [&] {
    adopt_binding(pc, new DirectBinding);
    pc->ops->setfromoptions = PCSetFromOptions_SheafLU;
    pc->ops->presolve = PCPreSolve_SheafLU;
    pc->ops->postsolve = PCPostSolve_SheafLU;
  });
}

std::vector<Scalar> values_of(Vec vector) {
  if (vector == nullptr) return {};
  const PetscScalar* values = nullptr;
  check(VecGetArrayRead(vector, &values));
  std::vector<Scalar> entries;
  bool are_real = true;
  for (const PetscScalar value : std::span(values, vector->map->n)) {
    entries.insert(entries.end(), scalar_width, PetscRealPart(value));
    are_real &= PetscImaginaryPart(value) == 0;
  }
  check(VecRestoreArrayRead(vector, &values));
  if (is_complex && ranks_of(as_object(vector)).any(!are_real)) {
    reject("the scalings of sheaflu must have no imaginary parts");
  }
  return entries;
}

void give(PC pc, const std::vector<Index>& order, IS* list) {
  if (list == nullptr) return;
  std::vector<PetscInt> rows(order.size() / scalar_width);
  bool splits = false;
  for (std::size_t k = 0; k < order.size(); ++k) {
    const PetscInt row = pc->pmat->rmap->rstart + petsc_row(order[k]);
    splits |= std::exchange(rows[k / scalar_width], row) != row && k % scalar_width > 0;
  }
  if (is_complex && ranks_of(as_object(pc)).any(splits)) {
    throw Error(Error::Cause::unsupported, "the order of elimination parts a row's real half from its imaginary one");
  }
  check(ISCreateGeneral(as_object(pc)->comm, PetscInt(rows.size()), rows.data(), PETSC_COPY_VALUES, list));
}

void give(PC pc, const std::vector<Scalar>& factors, Vec* vector) {
  if (vector == nullptr) return;
  PetscScalar* values = nullptr;
  check(MatCreateVecs(pc->pmat, vector, nullptr));
  check(VecGetArrayWrite(*vector, &values));
  for (std::size_t k = 0; k < factors.size(); k += scalar_width) values[k / scalar_width] = factors[k];
  check(VecRestoreArrayWrite(*vector, &values));
}

}  // namespace

void register_direct_types() { check(PCRegister(PCSHEAFLU, PCCreate_SheafLU)); }

}  // namespace sheaf::plugin

using namespace sheaf;
using namespace sheaf::plugin;

PetscErrorCode PCSheafLUSetStorage(PC pc, PCSheafLUStorage storage) {
  return change_binding<DirectBinding>(
      __func__, pc, [&](auto& to) { to.settings.storage = chosen<Storage>(storage, storage_names, "storage"); });
}

PetscErrorCode PCSheafLUSetFactorization(PC pc, PCSheafLUFactorization kind) {
  return change_binding<DirectBinding>(__func__, pc, [&](auto& to) {
    to.settings.factorization = chosen<Factorization>(kind, factorization_names, "factorization");
  });
}

PetscErrorCode PCSheafLUSetPivot(PC pc, PetscBool pivot) {
  return change_binding<DirectBinding>(__func__, pc, [&](auto& to) { to.settings.pivot = pivot; });
}

PetscErrorCode PCSheafLUSetEquilibrate(PC pc, PetscBool equilibrate) {
  return change_binding<DirectBinding>(__func__, pc, [&](auto& to) { to.settings.equilibrate = equilibrate; });
}

PetscErrorCode PCSheafLUSetOrdering(PC pc, PCSheafLUOrdering order) {
  return change_binding<DirectBinding>(
      __func__, pc, [&](auto& to) { to.settings.ordering = chosen<Ordering>(order, ordering_names, "ordering"); });
}

PetscErrorCode PCSheafLUSetPermutations(PC pc, IS rows, IS columns) {
  return change_binding<DirectBinding>(__func__, pc,
                                       [&](auto& to) { to.set_permutations(entries_of(rows), entries_of(columns)); });
}

PetscErrorCode PCSheafLUSetScalings(PC pc, Vec rows, Vec columns) {
  return change_binding<DirectBinding>(__func__, pc, [&](auto& to) {
    to.set_scalings({values_of(rows), values_of(columns)});
  });
}

PetscErrorCode PCSheafLUGetPermutations(PC pc, IS* rows, IS* columns) {
  return guarded(__func__, [&] {
    const Permutations used = binding_of<DirectBinding>(pc).solver().permutations();
    give(pc, used.rows, rows);
    give(pc, used.columns, columns);
  });
}

PetscErrorCode PCSheafLUGetScalings(PC pc, Vec* rows, Vec* columns) {
  return guarded(__func__, [&] {
    const Scalings used = binding_of<DirectBinding>(pc).solver().scalings();
    give(pc, used.rows, rows);
    give(pc, used.columns, columns);
  });
}

PetscErrorCode PCSheafLUGetMembers(PC pc, PetscInt* count, const PCSheafLUMember** members) {
  return guarded(__func__, [&] {
    const std::vector<PCSheafLUMember>& reported = binding_of<DirectBinding>(pc).members();
    if (count != nullptr) *count = PetscInt(reported.size());
    if (members != nullptr) *members = reported.data();
  });
}
