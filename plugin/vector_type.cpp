// Vec sheaf: PETSc's seq or mpi vector, with a device copy that every way to its host array keeps coherent.
#include <algorithm>

#include "plugin/handles.hpp"
#include "plugin/types.hpp"
#include "plugin/vector_mirror.hpp"

namespace sheaf::plugin {
namespace {

_VecOps sequential_parent;
_VecOps parallel_parent;

/// Values that outlive VecSetType() in a PETSc that would drop them even when the type stays sheaf.
std::vector<Scalar> retyped;

bool is_sequential(Vec vector) { return derives_from(vector, VECSEQ); }
const _VecOps& parent(Vec vector) { return is_sequential(vector) ? sequential_parent : parallel_parent; }
VectorMirror& mirror(Vec vector) { return *VectorMirror::of(vector); }

void make_sheaf(Vec vector, bool sequential);

// Also serves write-only access, since some of PETSc reads what it asked only to write.
PetscErrorCode VecGetArray_Sheaf(Vec vector, PetscScalar** array) {
  return guarded(__func__, [&] {
    *array = as_petsc(mirror(vector).on_host());
    mirror(vector).host_changed();
    ++mirror(vector).loans;
  });
}

PetscErrorCode VecRestoreArray_Sheaf(Vec vector, PetscScalar** /*array*/) {
  if (int& loans = mirror(vector).loans; loans > 0) --loans;
  return PETSC_SUCCESS;
}

PetscErrorCode VecGetArrayRead_Sheaf(Vec vector, const PetscScalar** array) {
  return guarded(__func__, [&] { *array = as_petsc(mirror(vector).on_host()); });
}

PetscErrorCode VecPlaceArray_Sheaf(Vec vector, const PetscScalar* array) {
  return guarded(__func__, [&] {
    mirror(vector).on_host();
    check(parent(vector).placearray(vector, array));
    mirror(vector).host_changed();
    mirror(vector).placed = true;
  });
}

PetscErrorCode VecResetArray_Sheaf(Vec vector) {
  return guarded(__func__, [&] {
    if (!mirror(vector).placed) return;
    check(parent(vector).resetarray(vector));
    mirror(vector).placed = false;
    // VecRestoreLocalVector() takes the placed array and never gives it back.
    mirror(vector).loans = 0;
  });
}

PetscErrorCode VecReplaceArray_Sheaf(Vec vector, const PetscScalar* array) {
  return guarded(__func__, [&] {
    check(parent(vector).replacearray(vector, array));
    mirror(vector).host_changed();
  });
}

// PETSc's own subvectors write into the host array, having asked only to read it.
PetscErrorCode VecGetSubVector_Sheaf(Vec vector, IS indices, Vec* subvector) {
  return guarded(__func__, [&] {
    mirror(vector).on_host();
    mirror(vector).host_changed();
    vector->ops->getsubvector = nullptr;
    const PetscErrorCode code = VecGetSubVector(vector, indices, subvector);
    vector->ops->getsubvector = VecGetSubVector_Sheaf;
    check(code);
    ++mirror(vector).subvectors;
  });
}

PetscErrorCode VecRestoreSubVector_Sheaf(Vec vector, IS indices, Vec* subvector) {
  --mirror(vector).subvectors;
  vector->ops->restoresubvector = nullptr;
  const PetscErrorCode code = VecRestoreSubVector(vector, indices, subvector);
  vector->ops->restoresubvector = VecRestoreSubVector_Sheaf;
  return code;
}

PetscErrorCode VecDuplicate_Sheaf(Vec vector, Vec* copy) {
  return guarded(__func__, [&] {
    check(VecCreate(as_object(vector)->comm, copy));
    Vec made = *copy;
    check(PetscLayoutReference(vector->map, &made->map));
    make_sheaf(made, is_sequential(vector));
    made->ops->view = vector->ops->view;
    made->ops->load = vector->ops->load;
    made->stash.donotstash = vector->stash.donotstash;
    made->stash.ignorenegidx = vector->stash.ignorenegidx;
    check(PetscObjectListDuplicate(as_object(vector)->olist, &as_object(made)->olist));
    check(PetscFunctionListDuplicate(as_object(vector)->qlist, &as_object(made)->qlist));
  });
}

// Newer parents would make these share one host array, for use behind the hooks' backs.
PetscErrorCode VecDuplicateVecs_Sheaf(Vec vector, PetscInt count, Vec** copies) {
  return guarded(__func__, [&] {
    check(PetscMalloc1(count, copies));
    for (PetscInt k = 0; k < count; ++k) check(VecDuplicate(vector, *copies + k));
  });
}

PetscErrorCode VecCreateLocalVector_Sheaf(Vec vector, Vec* local) {
  return guarded(__func__, [&] {
    PetscInt block_size = 1;
    check(VecGetBlockSize(vector, &block_size));
    check(VecCreate(PETSC_COMM_SELF, local));
    check(VecSetSizes(*local, vector->map->n, vector->map->n));
    check(VecSetBlockSize(*local, block_size));
    make_sheaf(*local, true);
  });
}

PetscErrorCode VecDestroy_Sheaf(Vec vector) {
  return guarded(__func__, [&] {
    if (retyping_may_drop_values && as_object(vector)->refct > 0) {
      const Scalar* values = mirror(vector).on_host();
      retyped.assign(values, values + real_size(vector->map));
      check(PetscObjectStateIncrease(as_object(vector)));
    }
    VectorMirror::detach(vector);
    check(parent(vector).destroy(vector));
  });
}

void make_sheaf(Vec vector, bool sequential) {
  check(PetscObjectChangeTypeName(as_object(vector), nullptr));
  check(VecSetType(vector, sequential ? VECSEQ : VECMPI));
  check(PetscObjectChangeTypeName(as_object(vector), sequential ? VECSEQSHEAF : VECMPISHEAF));
  VectorMirror::attach(vector);
  _VecOps& operations = *vector->ops;
  (sequential ? sequential_parent : parallel_parent) = operations;
  operations.getarray = operations.getarraywrite = VecGetArray_Sheaf;
  operations.restorearray = operations.restorearraywrite = VecRestoreArray_Sheaf;
  operations.getarrayread = VecGetArrayRead_Sheaf;
  operations.placearray = VecPlaceArray_Sheaf;
  operations.resetarray = VecResetArray_Sheaf;
  operations.replacearray = VecReplaceArray_Sheaf;
  operations.getsubvector = VecGetSubVector_Sheaf;
  operations.restoresubvector = VecRestoreSubVector_Sheaf;
  operations.duplicate = VecDuplicate_Sheaf;
  operations.duplicatevecs = VecDuplicateVecs_Sheaf;
  operations.createlocalvector = VecCreateLocalVector_Sheaf;
  operations.destroy = VecDestroy_Sheaf;
  set_vector_arithmetic(operations);
}

PetscErrorCode create(Vec vector, bool sequential) {
  return guarded("VecCreate_Sheaf", [&] {
    const std::vector<Scalar> values = std::exchange(retyped, {});
    check(PetscLayoutSetUp(vector->map));
    check_real_sizes(vector->map);
    // A PETSc that drops the values leaves the old name in place, and the norms that it has cached.
    const bool was_sheaf = derives_from(vector, VECSEQSHEAF, VECMPISHEAF);
    check(PetscObjectStateIncrease(as_object(vector)));
    if (!was_sheaf && keep_ghosts(vector)) return;
    make_sheaf(vector, sequential);
    if (!was_sheaf) return;
    std::ranges::copy(values, mirror(vector).on_host());
    mirror(vector).host_changed();
  });
}

}  // namespace

void register_vector_types() {
  check(VecRegister(VECSEQSHEAF, [](Vec vector) { return create(vector, true); }));
  check(VecRegister(VECMPISHEAF, [](Vec vector) { return create(vector, false); }));
  check(VecRegister(VECSHEAF, [](Vec vector) {
    int size = 1;
    MPI_Comm_size(as_object(vector)->comm, &size);
    // A sequential vector is its own local form, which would hide the loss of any ghosts.
    return create(vector, size == 1 && !was_parallel(vector));
  }));
}

}  // namespace sheaf::plugin
