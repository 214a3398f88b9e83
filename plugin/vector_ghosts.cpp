// A ghosted vector shares its host array with a local form that PETSc uses without telling the vector's type. So one
// that is asked to become sheaf stays PETSc's own, and Sheaf's kernels take it as they take any host vector.
#include <algorithm>

#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

decltype(_VecOps::replacearray) parent_replace_array = nullptr;

/// VecSetType() hands back the old values as a new array, which would part the vector from its local form.
PetscErrorCode VecReplaceArray_Once(Vec vector, const PetscScalar* array) {
  vector->ops->replacearray = parent_replace_array;
  if (array != nullptr) std::copy_n(array, vector->map->n, *static_cast<PetscScalar**>(vector->data));
  return PetscFree(array);
}

}  // namespace

// Only parallel vectors have a stash, and it keeps its communicator's size when it is emptied.
bool was_parallel(Vec vector) { return vector->stash.size > 0; }

// VecSetType() has destroyed the ghosts by now, but their numbers survive in the local-to-global mapping: the rank's
// own entries in order, then the ghosts.
bool keep_ghosts(Vec vector) {
  const PetscLayout layout = vector->map;
  const ISLocalToGlobalMapping mapping = layout->mapping;
  PetscObject grid = nullptr;
  check(PetscObjectQuery(as_object(vector), "__PETSc_dm", &grid));
  if (!was_parallel(vector) || mapping == nullptr || grid != nullptr) return false;

  PetscInt count = 0;
  const PetscInt* mapped = nullptr;
  check(ISLocalToGlobalMappingGetSize(mapping, &count));
  check(ISLocalToGlobalMappingGetIndices(mapping, &mapped));
  const std::vector<PetscInt> indices(mapped, mapped + count);
  check(ISLocalToGlobalMappingRestoreIndices(mapping, &mapped));
  const bool fits =
      count >= layout->n && std::ranges::all_of(indices, [](PetscInt index) { return index >= 0; }) &&
      std::adjacent_find(indices.begin(), indices.begin() + layout->n,
                         [](PetscInt a, PetscInt b) { return b != a + 1; }) == indices.begin() + layout->n &&
      (layout->n == 0 || indices[0] == layout->rstart);
  if (ranks_of(as_object(vector)).any(!fits)) return false;

  // Setting the ghosts replaces the mapping with one that has no blocks.
  Owned<ISLocalToGlobalMapping> kept;
  check(PetscObjectReference(as_object(mapping)));
  *kept.out() = mapping;
  // A PETSc that hands the old values back has cleared the old name.
  const bool values_follow = as_object(vector)->type_name == nullptr;
  check(PetscObjectChangeTypeName(as_object(vector), nullptr));
  check(VecSetType(vector, VECMPI));
  check(VecMPISetGhost(vector, count - layout->n, indices.data() + layout->n));
  check(VecSetLocalToGlobalMapping(vector, mapping));
  Vec local_form = nullptr;
  PetscInt block_size = 1;
  check(ISLocalToGlobalMappingGetBlockSize(mapping, &block_size));
  check(VecGhostGetLocalForm(vector, &local_form));
  check(VecSetBlockSize(local_form, block_size));
  check(VecGhostRestoreLocalForm(vector, &local_form));
  if (values_follow && layout->n > 0) {
    parent_replace_array = std::exchange(vector->ops->replacearray, VecReplaceArray_Once);
  }
  return true;
}

}  // namespace sheaf::plugin
