#include "plugin/aij_access.hpp"

#include "kernels/backend/error.hpp"
#include "plugin/handles.hpp"

namespace sheaf::plugin {
namespace {

struct Parts {
  Mat owned;
  Mat remote = nullptr;
  const PetscInt* ghosts = nullptr;
};

Parts parts_of(Mat matrix) {
  Parts parts{matrix};
  if (derives_from(matrix, MATMPIAIJ)) check(MatMPIAIJGetSeqAIJ(matrix, &parts.owned, &parts.remote, &parts.ghosts));
  return parts;
}

using Retrieve = PetscErrorCode (*)(Mat);
constexpr const char* retrieve_name = "MatRetrieveValues_C";
/// PETSc's one function for every sequential AIJ type; that of MPIAIJ calls it on each block.
Retrieve parent_retrieve = nullptr;

PetscErrorCode MatRetrieveValues_Counted(Mat block) {
  PetscFunctionBegin;
  PetscCall(parent_retrieve(block));
  PetscCall(PetscObjectStateIncrease(as_object(block)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

void count_retrievals(Mat block) {
  Retrieve present = nullptr;
  check(PetscObjectQueryFunction(as_object(block), retrieve_name, &present));
  if (present == nullptr || present == MatRetrieveValues_Counted) return;
  parent_retrieve = present;
  check(PetscObjectComposeFunction(as_object(block), retrieve_name, MatRetrieveValues_Counted));
}

}  // namespace

bool is_aij(Mat matrix) { return derives_from(matrix, MATSEQAIJ, MATMPIAIJ); }

void copy_as_aij(Mat source, Mat* copy) {
  if (!is_aij(source) && !derives_from(source, MATSEQBAIJ, MATMPIBAIJ)) {
    return check(MatConvert(source, MATAIJ, MAT_INITIAL_MATRIX, copy));
  }
  std::vector<PetscInt> starts{0};
  std::vector<PetscInt> columns;
  std::vector<PetscScalar> values;
  for (PetscInt row = source->rmap->rstart; row < source->rmap->rend; ++row) {
    PetscInt count = 0;
    const PetscInt* row_columns = nullptr;
    const PetscScalar* row_values = nullptr;
    check(MatGetRow(source, row, &count, &row_columns, &row_values));
    columns.insert(columns.end(), row_columns, row_columns + count);
    values.insert(values.end(), row_values, row_values + count);
    check(MatRestoreRow(source, row, &count, &row_columns, &row_values));
    starts.push_back(PetscInt(columns.size()));
  }
  check(MatCreate(as_object(source)->comm, copy));
  check(MatSetLayouts(*copy, source->rmap, source->cmap));
  check(MatSetType(*copy, derives_from(source, MATSEQAIJ, MATSEQBAIJ) ? MATSEQAIJ : MATMPIAIJ));
  check(MatSeqAIJSetPreallocationCSR(*copy, starts.data(), columns.data(), values.data()));
  check(MatMPIAIJSetPreallocationCSR(*copy, starts.data(), columns.data(), values.data()));
}

MatrixVersion version_of(Mat matrix) {
  const Parts parts = parts_of(matrix);
  Mat remote = parts.remote != nullptr ? parts.remote : matrix;
  return {{as_object(matrix)->id, matrix->nonzerostate, as_object(parts.owned)->id, as_object(remote)->id},
          {as_object(matrix)->state, as_object(parts.owned)->state, as_object(remote)->state, parts.owned->nonzerostate,
           remote->nonzerostate}};
}

AijRows::AijRows(Mat matrix) {
  if (matrix->factortype != MAT_FACTOR_NONE) throw Error(Error::Cause::bad_input, "the matrix has been factored");
  const Parts parts = parts_of(matrix);
  view_.owned = owned_.borrow(parts.owned);
  if (parts.remote == nullptr) return;
  view_.remote = remote_.borrow(parts.remote);
  if (parts.ghosts != nullptr) ghosts_.assign(parts.ghosts, parts.ghosts + view_.remote.columns);
  view_.remote.columns = static_cast<Index>(ghosts_.size());
  view_.ghosts = ghosts_;
}

CsrView AijRows::Block::borrow(Mat block) {
  count_retrievals(block);
  PetscBool done = PETSC_FALSE;
  check(MatGetRowIJ(block, 0, PETSC_FALSE, PETSC_FALSE, &view_.rows, &view_.row_starts, &view_.column_indices, &done));
  if (!done) throw Error(Error::Cause::unsupported, "the matrix does not give out its rows");
  block_ = block;
  check(MatSeqAIJGetArrayRead(block, &view_.values));
  view_.columns = block->cmap->n;
  return view_;
}

AijRows::Block::~Block() {
  if (block_ == nullptr) return;
  PetscBool done = PETSC_FALSE;
  static_cast<void>(MatSeqAIJRestoreArrayRead(block_, &view_.values));
  static_cast<void>(MatRestoreRowIJ(block_, 0, PETSC_FALSE, PETSC_FALSE, &view_.rows, &view_.row_starts,
                                    &view_.column_indices, &done));
}

}  // namespace sheaf::plugin
