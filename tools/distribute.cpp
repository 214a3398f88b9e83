#include "tools/distribute.hpp"

#include <petscsheaf.h>

#include <algorithm>
#include <numeric>

#include "tools/failure.hpp"

namespace sheaf::tool {
namespace {

std::vector<int> lengths(const std::vector<int>& starts) {
  std::vector<int> result(starts.size());
  std::adjacent_difference(starts.begin(), starts.end(), result.begin());
  if (!result.empty()) result.erase(result.begin());
  return result;
}

template <class Value>
std::vector<Value> scatter(const std::vector<Value>& whole, const std::vector<int>& starts, MPI_Datatype type) {
  const std::vector<int> counts = lengths(starts);
  std::vector<Value> part(counts[this_rank()]);
  MPI_Scatterv(whole.data(), counts.data(), starts.data(), type, part.data(), static_cast<int>(part.size()), type, 0,
               MPI_COMM_WORLD);
  return part;
}

// This rank's rows, with global column indices.
Matrix scatter_rows(const Matrix& whole, const std::vector<int>& first_rows) {
  std::vector<int> first_entries(first_rows.size());
  if (this_rank() == 0) {
    std::transform(first_rows.begin(), first_rows.end(), first_entries.begin(),
                   [&](int row) { return whole.row_starts[row]; });
  }
  MPI_Bcast(first_entries.data(), static_cast<int>(first_entries.size()), MPI_INT, 0, MPI_COMM_WORLD);

  const std::vector<int> row_lengths = scatter(lengths(whole.row_starts), first_rows, MPI_INT);
  Matrix part{static_cast<int>(row_lengths.size()), first_rows.back(), std::vector<int>(row_lengths.size() + 1),
              scatter(whole.column_indices, first_entries, MPI_INT), scatter(whole.values, first_entries, MPIU_SCALAR)};
  std::partial_sum(row_lengths.begin(), row_lengths.end(), part.row_starts.begin() + 1);
  return part;
}

// Counts blocks, the diagonal one included, so that one call serves the scalar and the block formats.
void preallocate(Mat matrix, const Matrix& part, int first_row, int block_size) {
  const int block_rows = part.rows / block_size;
  const int first_block = first_row / block_size;
  std::vector<PetscInt> owned(block_rows);
  std::vector<PetscInt> remote(block_rows);
  std::vector<int> blocks;
  for (int row = 0; row < part.rows; row += block_size) {
    const int block_row = row / block_size;
    blocks.assign(1, first_block + block_row);
    for (int entry = part.row_starts[row]; entry < part.row_starts[row + block_size]; ++entry) {
      blocks.push_back(part.column_indices[entry] / block_size);
    }
    std::sort(blocks.begin(), blocks.end());
    blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
    for (const int block : blocks)
      ++(block >= first_block && block < first_block + block_rows ? owned : remote)[block_row];
  }
  check(MatXAIJSetPreallocation(matrix, block_size, owned.data(), remote.data(), owned.data(), remote.data()));
  if (block_size == 1) {
    check(MatSeqSELLSetPreallocation(matrix, 0, owned.data()));
    check(MatMPISELLSetPreallocation(matrix, 0, owned.data(), 0, remote.data()));
  }
  check(MatSetUp(matrix));
}

void insert_rows(Mat matrix, const Matrix& part, int first_row) {
  std::vector<PetscInt> columns;
  std::vector<PetscScalar> values;
  for (int local_row = 0; local_row < part.rows; ++local_row) {
    const PetscInt row = first_row + local_row;
    const int first = part.row_starts[local_row];
    const int last = part.row_starts[local_row + 1];
    columns.assign(part.column_indices.begin() + first, part.column_indices.begin() + last);
    values.assign(part.values.begin() + first, part.values.begin() + last);
    if (const auto place = std::lower_bound(columns.begin(), columns.end(), row);
        place == columns.end() || *place != row) {
      values.insert(values.begin() + (place - columns.begin()), 0);
      columns.insert(place, row);
    }
    check(MatSetValues(matrix, 1, &row, static_cast<PetscInt>(columns.size()), columns.data(), values.data(),
                       INSERT_VALUES));
  }
  check(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  check(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
}

}  // namespace

Mat distribute_matrix(const Matrix& whole, const std::vector<int>& first_rows, int block_size) {
  const Matrix part = scatter_rows(whole, first_rows);
  const int first_row = first_rows[this_rank()];
  Mat matrix = nullptr;
  check(MatCreate(PETSC_COMM_WORLD, &matrix));
  check(MatSetSizes(matrix, part.rows, part.rows, part.columns, part.columns));
  check(MatSetBlockSize(matrix, block_size));
  check(MatSetType(matrix, MATAIJSHEAF));
  check(MatSetFromOptions(matrix));
  preallocate(matrix, part, first_row, block_size);
  insert_rows(matrix, part, first_row);
  return matrix;
}

void distribute_vector(const Vector& whole, const std::vector<int>& first_rows, Vec vector) {
  const Vector part = scatter(whole, first_rows, MPIU_SCALAR);
  PetscScalar* values = nullptr;
  check(VecGetArrayWrite(vector, &values));
  std::copy(part.begin(), part.end(), values);
  check(VecRestoreArrayWrite(vector, &values));
}

Vector gather_vector(Vec vector, const std::vector<int>& first_rows) {
  const std::vector<int> counts = lengths(first_rows);
  Vector part(counts[this_rank()]);
  const PetscScalar* values = nullptr;
  check(VecGetArrayRead(vector, &values));
  std::copy_n(values, part.size(), part.begin());
  check(VecRestoreArrayRead(vector, &values));

  Vector whole(this_rank() == 0 ? first_rows.back() : 0);
  MPI_Gatherv(part.data(), static_cast<int>(part.size()), MPIU_SCALAR, whole.data(), counts.data(), first_rows.data(),
              MPIU_SCALAR, 0, MPI_COMM_WORLD);
  return whole;
}

}  // namespace sheaf::tool
