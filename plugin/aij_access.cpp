#include "plugin/aij_access.hpp"

#include <algorithm>
#include <string_view>

#include "kernels/backend/error.hpp"
#include "plugin/converted_rows.hpp"
#include "plugin/handles.hpp"
#include "solvers/block_rows.hpp"

namespace sheaf::plugin {
namespace {

/// Of a sequential BAIJ matrix. PETSc has no call that borrows them only for reading.
const PetscScalar* values_of_blocks(Mat part) {
  const PetscObjectState state = as_object(part)->state;
  PetscScalar* borrowed = nullptr;
  check(MatSeqBAIJGetArray(part, &borrowed));
  const PetscScalar* values = borrowed;
  check(MatSeqBAIJRestoreArray(part, &borrowed));
  as_object(part)->state = state;
  return values;
}

using Retrieve = PetscErrorCode (*)(Mat);
constexpr const char* retrieve_name = "MatRetrieveValues_C";
constexpr const char* parent_retrieve_name = "SheafRetrieveValuesOfParent_C";

PetscErrorCode MatRetrieveValues_Counted(Mat matrix) {
  Retrieve parent = nullptr;
  PetscFunctionBegin;
  PetscCall(PetscObjectQueryFunction(as_object(matrix), parent_retrieve_name, &parent));
  PetscCall(parent(matrix));
  PetscCall(PetscObjectStateIncrease(as_object(matrix)));
  PetscFunctionReturn(PETSC_SUCCESS);
}

}  // namespace

Parts parts_of(Mat matrix) {
  Parts parts{matrix};
  if (derives_from(matrix, MATMPIAIJ)) check(MatMPIAIJGetSeqAIJ(matrix, &parts.owned, &parts.remote, &parts.ghosts));
  if (derives_from(matrix, MATMPIBAIJ) && matrix->preallocated) {
    check(MatMPIBAIJGetSeqBAIJ(matrix, &parts.owned, &parts.remote, &parts.ghosts));
  }
  if (derives_from(matrix, MATMPIDENSE) && matrix->preallocated) check(MatDenseGetLocalMatrix(matrix, &parts.owned));
  return parts;
}

void count_retrievals(Mat matrix) {
  Retrieve present = nullptr;
  check(PetscObjectQueryFunction(as_object(matrix), retrieve_name, &present));
  if (present == nullptr || present == MatRetrieveValues_Counted) return;
  check(PetscObjectComposeFunction(as_object(matrix), parent_retrieve_name, present));
  check(PetscObjectComposeFunction(as_object(matrix), retrieve_name, MatRetrieveValues_Counted));
}

bool is_aij(Mat matrix) { return derives_from(matrix, MATSEQAIJ, MATMPIAIJ); }

bool is_baij(Mat matrix) { return derives_from(matrix, MATSEQBAIJ, MATMPIBAIJ); }

bool is_dense(Mat matrix) { return derives_from(matrix, MATSEQDENSE, MATMPIDENSE); }

bool has_rows(Mat matrix) { return is_aij(matrix) || is_baij(matrix) || is_triangle(matrix); }

bool is_triangle(Mat matrix) { return derives_from(matrix, MATSEQSBAIJ, MATMPISBAIJ); }

Index block_size_of(Mat matrix) {
  PetscInt size = 1;
  check(MatGetBlockSize(matrix, &size));
  return narrow(Offset{size} * scalar_width, "rows of a block");
}

int tile_of(Mat matrix) { return is_baij(matrix) ? block_size_of(matrix) : 1; }

std::int64_t hash_of_blocks(Mat matrix) {
  const Parts parts = parts_of(matrix);
  std::size_t hash = 0;
  for (Mat part : {parts.owned, parts.remote}) {
    if (part == nullptr) continue;
    MatInfo info;
    check(MatGetInfo(part, MAT_LOCAL, &info));
    const std::string_view bytes(reinterpret_cast<const char*>(values_of_blocks(part)),
                                 std::size_t(info.nz_used) * sizeof(PetscScalar));
    hash = 31 * hash + std::hash<std::string_view>()(bytes);
  }
  return static_cast<std::int64_t>(hash);
}

MatrixVersion version_of(Mat matrix) {
  const Parts parts = parts_of(matrix);
  Mat remote = parts.remote != nullptr ? parts.remote : matrix;
  // A parallel BAIJ matrix inserts blocks into its parts without moving their counters.
  const auto patterns_of = [&](Mat part) -> std::int64_t {
    if (parts.remote == nullptr || !is_baij(matrix)) return part->nonzerostate;
    MatInfo info;
    check(MatGetInfo(part, MAT_LOCAL, &info));
    return std::int64_t((std::uint64_t(part->nonzerostate) << 36) + std::uint64_t(info.nz_used));
  };
  return {{as_object(matrix)->id, matrix->nonzerostate, as_object(parts.owned)->id, as_object(remote)->id},
          {as_object(matrix)->state, as_object(parts.owned)->state, as_object(remote)->state, patterns_of(parts.owned),
           patterns_of(remote)}};
}

Offset first_empty_row(const Communicator& ranks, Mat matrix, const Scalar* right_hand_side) {
  const AijRows rows(ranks, matrix, AijRows::Form::stored);
  const auto are_zeros = [](const Scalar* values, Offset first, Offset end) {
    return std::all_of(values + first * scalar_width, values + end * scalar_width, [](Scalar v) { return v == 0; });
  };
  const auto is_empty = [&](const CsrView& part, Index row) {
    return row >= part.rows || are_zeros(part.values, part.row_starts[row], part.row_starts[row + 1]);
  };
  Index found = -1;
  for (Index row = 0; row < rows.view().owned.rows && found < 0; ++row) {
    if (right_hand_side != nullptr && are_zeros(right_hand_side, row, row + 1)) continue;
    if (is_empty(rows.view().owned, row) && is_empty(rows.view().remote, row)) found = row;
  }
  return lowest_row(ranks, matrix->rmap->rstart, found);
}

AijRows::AijRows(Mat matrix, Form form) { borrow(matrix, form); }

AijRows::AijRows(const Communicator& ranks, Mat matrix, Form form) {
  ranks.together([&] { borrow(matrix, form); });
}

void AijRows::borrow(Mat matrix, Form form) {
  if (matrix->factortype != MAT_FACTOR_NONE) reject("the matrix has been factored");
  const Parts parts = parts_of(matrix);
  view_.owned = owned_.borrow(parts.owned, form);
  if (parts.remote == nullptr) return;
  view_.remote = remote_.borrow(parts.remote, form);
  if (parts.ghosts != nullptr) {
    const int spread = form == Form::real && !is_baij(matrix) ? scalar_width : 1;
    ghosts_.resize(view_.remote.columns);
    for (Index k = 0; k < view_.remote.columns; ++k)
      ghosts_[k] = Offset{parts.ghosts[k / spread]} * spread + k % spread;
  }
  view_.remote.columns = static_cast<Index>(ghosts_.size());
  view_.ghosts = ghosts_;
}

CsrView AijRows::Block::borrow(Mat block, Form form) {
  count_retrievals(block);
  // Either way PETSc gives out its own arrays, and copies nothing.
  has_tiles_ = is_baij(block) ? PETSC_TRUE : PETSC_FALSE;
  PetscBool done = PETSC_FALSE;
  check(MatGetRowIJ(block, 0, PETSC_FALSE, has_tiles_, &rows_, &row_starts_, &columns_, &done));
  if (!done) throw Error(Error::Cause::unsupported, "the matrix does not give out its rows");
  block_ = block;
  if (has_tiles_) {
    values_ = values_of_blocks(block);
  } else {
    check(MatSeqAIJGetArrayRead(block, &values_));
  }
  const int tile = has_tiles_ ? block_size_of(block) / scalar_width : 1;
  const CsrView stored = stored_rows(block, {rows_, block->cmap->n / tile, row_starts_, columns_, values_});
  if (!is_complex || form == Form::stored) return stored;
  return has_tiles_ ? real_tiles(block, stored, tile) : real_rows(block, stored);
}

AijRows::Block::~Block() {
  if (block_ == nullptr) return;
  PetscBool done = PETSC_FALSE;
  if (!has_tiles_) static_cast<void>(MatSeqAIJRestoreArrayRead(block_, &values_));
  static_cast<void>(MatRestoreRowIJ(block_, 0, PETSC_FALSE, has_tiles_, &rows_, &row_starts_, &columns_, &done));
}

}  // namespace sheaf::plugin
