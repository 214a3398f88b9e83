#include "plugin/aij_copy.hpp"

#include <algorithm>
#include <bit>

#include "kernels/backend/error.hpp"
#include "plugin/batch_type.hpp"
#include "plugin/collective.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

bool is_assembled(Mat matrix) {
  if (!is_composite(matrix)) return matrix->assembled;
  return std::ranges::all_of(parts_of_composite(matrix), is_assembled);
}

void create_aij_like(Mat source, Mat* made) {
  const bool is_parallel = ranks_of(as_object(source)).size() > 1 || derives_from(source, MATMPIAIJ, MATMPIBAIJ);
  check(MatCreate(as_object(source)->comm, made));
  check(MatSetLayouts(*made, source->rmap, source->cmap));
  check(MatSetType(*made, is_parallel ? MATMPIAIJ : MATSEQAIJ));
}

void copy_rows(Mat source, Mat* copy) {
  std::vector<PetscInt> starts;
  std::vector<PetscInt> columns;
  std::vector<PetscScalar> values;
  ranks_of(as_object(source)).together([&] {
    starts.push_back(0);
    for (PetscInt row = source->rmap->rstart; row < source->rmap->rend; ++row) {
      for_each_in_row(source, row, [&](PetscInt column, PetscScalar value) {
        columns.push_back(column);
        values.push_back(value);
      });
      starts.push_back(narrow(columns.size(), "entries"));
    }
  });
  call_petsc(source, [&] {
    create_aij_like(source, copy);
    check(MatSeqAIJSetPreallocationCSR(*copy, starts.data(), columns.data(), values.data()));
    check(MatMPIAIJSetPreallocationCSR(*copy, starts.data(), columns.data(), values.data()));
  });
}

bool is_readable_composite(Mat matrix) { return is_composite(matrix) && has_entries(matrix); }

}  // namespace

bool has_entries(Mat matrix) {
  if (has_rows(matrix) || is_batch(matrix)) return true;
  return is_composite(matrix) &&
         std::ranges::all_of(parts_of_composite(matrix), [](Mat part) { return has_entries(part) || is_dense(part); });
}

void check_operator(Mat matrix, const char* solve) {
  if (has_entries(matrix) && !is_assembled(matrix)) reject("the matrix is not assembled");
  if (matrix->rmap->n == matrix->cmap->n) return;
  reject(std::string(solve) + " needs a square matrix with its columns split as its rows are, but one rank has " +
         std::to_string(matrix->rmap->n) + " rows and " + std::to_string(matrix->cmap->n) + " columns");
}

void copy_as_aij(Mat source, Mat* copy) {
  if (is_readable_composite(source)) {
    AijCopy once;
    once.update(source);
    *copy = once.release();
  } else if (is_batch(source) || (has_rows(source) && !is_triangle(source))) {
    copy_rows(source, copy);
  } else {
    call_petsc(source, [&] { check(MatConvert(source, MATAIJ, MAT_INITIAL_MATRIX, copy)); });
  }
}

void AijCopy::update(Mat source) {
  if (!is_readable_composite(source)) {
    reset();
    return copy_as_aij(source, copy_.out());
  }
  Triplets entries;
  call_petsc(source, [&] { entries = triplets_of(source); });
  const bool fits = is_of_composite_ && get()->rmap->n == source->rmap->n && get()->cmap->n == source->cmap->n &&
                    entries.rows == pattern_.rows && entries.columns == pattern_.columns;
  if (ranks_of(as_object(source)).any(!fits)) {
    reset();
    pattern_ = {entries.rows, entries.columns, {}};
    call_petsc(source, [&] {
      create_aij_like(source, copy_.out());
      // This may overwrite the indices.
      check(MatSetPreallocationCOO(get(), std::ssize(entries.rows), entries.rows.data(), entries.columns.data()));
    });
    is_of_composite_ = true;
  }
  call_petsc(source, [&] { check(MatSetValuesCOO(get(), entries.values.data(), INSERT_VALUES)); });
}

void AijCopy::reset() {
  copy_.reset();
  pattern_ = {};
  is_of_composite_ = false;
}

Snapshot::Snapshot(Mat matrix, Depth depth) : is_complete_(true) { add(matrix, depth); }

void Snapshot::add(Mat matrix, Depth depth) {
  const MatrixVersion version = version_of(matrix);
  marks_.insert(marks_.end(), version.structure.begin(), version.structure.end());
  if (depth == Depth::structure) return;
  marks_.insert(marks_.end(), version.values.begin(), version.values.end());
  if (is_composite(matrix)) {
    for (const Scalar value : coefficients_of_composite(matrix)) marks_.push_back(std::bit_cast<std::int64_t>(value));
    for (Mat part : parts_of_composite(matrix)) add(part, depth);
    return;
  }
  if (!matrix->assembled || (depth == Depth::values && is_triangle(matrix))) is_complete_ = false;
  if (!matrix->assembled) return;
  count_retrievals(matrix);
  if (depth == Depth::values && is_baij(matrix)) marks_.push_back(hash_of_blocks(matrix));
}

}  // namespace sheaf::plugin
