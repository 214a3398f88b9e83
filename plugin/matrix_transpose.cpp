#include "plugin/matrix_transpose.hpp"

#include "mpi/distributed_transpose.hpp"
#include "plugin/collective.hpp"
#include "plugin/device_rows.hpp"
#include "plugin/handles.hpp"
#include "plugin/matrix_sor.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

/// Of the same type, without sizes.
void create_like(Mat matrix, Mat* made) {
  create_together(matrix, [&] {
    check(MatCreate(as_object(matrix)->comm, made));
    check(MatSetType(*made, as_object(matrix)->type_name));
  });
}

/// Makes `matrix` the matrix that `fill` builds, keeping what PETSc's private MatHeaderMerge() keeps.
void rebuild(Mat matrix, const std::function<void(Mat)>& fill) {
  Owned<Mat> holder;
  create_like(matrix, holder.out());
  Mat made = holder.get();
  *made->ops = *matrix->ops;
  fill(made);
  PetscObject from = as_object(matrix);
  PetscObject to = as_object(made);
  std::swap(from->name, to->name);
  std::swap(from->prefix, to->prefix);
  std::swap(matrix->product, made->product);
  std::swap(matrix->redundant, made->redundant);
  if (merging_keeps_attachments) {
    drop_device_rows(matrix);
    drop_sor(matrix);
    check(PetscObjectListDuplicate(from->olist, &to->olist));
  }
  made = holder.release();
  check(MatHeaderReplace(matrix, &made));
}

/// The patterns for which a matrix was made as the transpose of another.
struct Origin {
  std::optional<std::array<PatternVersion, 2>> patterns;
};

Origin& origin_of(Mat transpose) { return attached<Origin>(as_object(transpose), "SheafTransposeOrigin"); }

std::array<PatternVersion, 2> patterns_of(Mat matrix, Mat transpose) {
  return {version_of(matrix).pattern(), version_of(transpose).pattern()};
}

}  // namespace

bool transpose_matrix(Mat matrix, MatReuse reuse, Mat* result) {
  if (is_complex || matrix->structure_only) return false;
  const Communicator& ranks = ranks_of(as_object(matrix));
  Device* where = nullptr;
  // The host does little for each entry of a transpose, so a GPU needs twice as many to gain.
  ranks.together([&] { where = &device_for(entries_of(matrix) / 2); });
  if (!ranks.any(!where->shares_host_memory())) return false;
  if (reuse == MAT_REUSE_MATRIX &&
      ranks.any(!(*result)->assembled || origin_of(*result).patterns != patterns_of(matrix, *result))) {
    return false;
  }

  Owned<Mat> made;
  ranks.together([&] {
    DistributedTranspose plan(*where, ranks, gpu_aware_mpi());
    const DeviceRowBlockView transpose = plan.transpose(device_rows(matrix, *where));
    const auto fill = [&](Mat empty) {
      set_sizes(empty, matrix->cmap, matrix->rmap);
      set_rows(empty, *where, transpose, copy_of(*where, transpose));
    };
    if (reuse == MAT_REUSE_MATRIX) {
      set_values(*result, *where, copy_of(*where, transpose));
    } else if (reuse == MAT_INPLACE_MATRIX) {
      rebuild(matrix, fill);
    } else {
      create_like(matrix, made.out());
      fill(made.get());
      origin_of(made.get()).patterns = patterns_of(matrix, made.get());
    }
  });
  if (made.get() != nullptr) *result = made.release();
  return true;
}

}  // namespace sheaf::plugin
