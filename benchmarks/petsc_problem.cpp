#include "benchmarks/petsc_problem.hpp"

#include <petsc/private/petscimpl.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "benchmarks/problems.hpp"

namespace sheaf::bench {

const Communicator& world() {
  static const Communicator ranks(PETSC_COMM_WORLD);
  return ranks;
}

int rank() { return world().rank(); }
int rank_count() { return world().size(); }

Offset sum_over_ranks(Offset value) {
  world().sum(std::span(&value, 1));
  return value;
}

Rows share_of(Csr whole, int block_size, MatrixKind kind) {
  const auto start = [&](Index size, int part) {
    return static_cast<Index>(share_start(size / block_size, part)) * block_size;
  };
  const Index first_column = start(whole.columns, rank());
  const Index own_columns = start(whole.columns, rank() + 1) - first_column;
  if (rank_count() > 1) whole = problems::rows_of(whole, start(whole.rows(), rank()), start(whole.rows(), rank() + 1));
  return {std::move(whole), own_columns, first_column, block_size, kind};
}

void require_square(const Rows& rows, const std::string& name) {
  if (sum_over_ranks(rows.local.rows()) != rows.local.columns) throw std::runtime_error("'" + name + "' is not square");
}

bool has_diagonal(const Rows& rows) {
  const CsrView view = rows.local;
  Offset zeros = 0;
  for (Index row = 0; row < view.rows; ++row)
    zeros += problems::value_at(view, row, rows.first_column + row) == 0 ? 1 : 0;
  return sum_over_ranks(zeros) == 0;
}

namespace {

/// PETSc 3.18's MatConvert() to BAIJ takes a time that is quadratic in the block rows.
Owned<Mat> make_baij(const Rows& rows) {
  const Csr& local = rows.local;
  const int size = rows.block_size;
  std::vector<PetscInt> owned(local.rows() / size);
  std::vector<PetscInt> remote(owned.size());
  std::vector<Index> last_seen_in(local.columns / size, -1);
  for (Index row = 0; row < local.rows(); ++row) {
    for (Index k = local.row_starts[row]; k < local.row_starts[row + 1]; ++k) {
      const Index column = local.column_indices[k];
      if (std::exchange(last_seen_in[column / size], row / size) == row / size) continue;
      const bool is_owned = column >= rows.first_column && column < rows.first_column + rows.own_columns;
      ++(is_owned ? owned : remote)[row / size];
    }
  }
  Mat matrix = nullptr;
  must(MatCreateBAIJ(PETSC_COMM_WORLD, size, local.rows(), rows.own_columns, PETSC_DETERMINE, PETSC_DETERMINE, 0,
                     owned.data(), 0, remote.data(), &matrix));
  PetscInt global_row = 0;
  must(MatGetOwnershipRange(matrix, &global_row, nullptr));
  for (Index row = 0; row < local.rows(); ++row, ++global_row) {
    const Index first = local.row_starts[row];
    must(MatSetValues(matrix, 1, &global_row, local.row_starts[row + 1] - first, local.column_indices.data() + first,
                      local.values.data() + first, INSERT_VALUES));
  }
  must(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  must(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  return Owned<Mat>(matrix);
}

}  // namespace

Owned<Mat> make_matrix(Rows& rows, MatType type, bool with_block_size) {
  if (std::string_view(type) == MATBAIJ) return make_baij(rows);
  Csr& local = rows.local;
  Mat matrix = nullptr;
  if (rank_count() == 1) {
    must(MatCreateSeqAIJWithArrays(PETSC_COMM_WORLD, local.rows(), local.columns, local.row_starts.data(),
                                   local.column_indices.data(), local.values.data(), &matrix));
  } else {
    must(MatCreateMPIAIJWithArrays(PETSC_COMM_WORLD, local.rows(), rows.own_columns, PETSC_DETERMINE, PETSC_DETERMINE,
                                   local.row_starts.data(), local.column_indices.data(), local.values.data(), &matrix));
  }
  if (with_block_size) must(MatSetBlockSize(matrix, rows.block_size));
  must(MatConvert(matrix, type, MAT_INPLACE_MATRIX, &matrix));
  return Owned<Mat>(matrix);
}

Owned<Mat> make_sheafbatch(const RepeatedBatch& members, int block_size) {
  Mat matrix = nullptr;
  must(MatCreateSheafBatch(PETSC_COMM_WORLD, &matrix));
  members.for_each_run([&](Index count, const Csr& one) {
    must(MatSheafBatchAddCSR(matrix, count, one.rows(), one.row_starts.data(), one.column_indices.data()));
  });
  if (block_size > 1) must(MatSetBlockSize(matrix, block_size));
  must(MatSetUp(matrix));
  Scalar* on_device = nullptr;
  must(MatSheafBatchGetDeviceValues(matrix, &on_device));
  // A piece at a time, since the host would take longer to touch the pages of a whole copy than to send it.
  constexpr std::size_t piece_size = 1 << 19;
  std::vector<Scalar> piece;
  Scalar* next = on_device;
  for (const Index& kind : members.order) {
    piece.insert(piece.end(), members.kinds[kind].values.begin(), members.kinds[kind].values.end());
    if (piece.size() < piece_size && &kind != &members.order.back()) continue;
    must(SheafMemcpy(next, piece.data(), piece.size() * sizeof(Scalar)));
    next += piece.size();
    piece.clear();
  }
  must(MatSheafBatchRestoreDeviceValues(matrix, &on_device));
  return Owned<Mat>(matrix);
}

void mark_values_new(Mat matrix) { must(PetscObjectStateIncrease(reinterpret_cast<PetscObject>(matrix))); }

Owned<Mat> make_dense(std::span<Scalar> values, int columns) {
  Mat dense = nullptr;
  must(MatCreateDense(PETSC_COMM_WORLD, static_cast<PetscInt>(values.size() / columns), PETSC_DECIDE, PETSC_DETERMINE,
                      columns, values.data(), &dense));
  must(MatAssemblyBegin(dense, MAT_FINAL_ASSEMBLY));
  must(MatAssemblyEnd(dense, MAT_FINAL_ASSEMBLY));
  return Owned<Mat>(dense);
}

Owned<Vec> make_vector(std::span<const Scalar> values, VecType type) {
  Vec vector = nullptr;
  Scalar* array = nullptr;
  must(VecCreate(PETSC_COMM_WORLD, &vector));
  must(VecSetSizes(vector, static_cast<PetscInt>(values.size()), PETSC_DETERMINE));
  must(VecSetType(vector, type));
  must(VecGetArrayWrite(vector, &array));
  std::ranges::copy(values, array);
  must(VecRestoreArrayWrite(vector, &array));
  return Owned<Vec>(vector);
}

std::vector<Scalar> values_of(Vec vector) {
  PetscInt size = 0;
  const Scalar* array = nullptr;
  must(VecGetLocalSize(vector, &size));
  must(VecGetArrayRead(vector, &array));
  std::vector<Scalar> values(array, array + size);
  must(VecRestoreArrayRead(vector, &array));
  return values;
}

std::vector<Scalar> image_under(Mat matrix, const std::vector<Scalar>& x, bool transposed) {
  PetscInt rows = 0;
  PetscInt columns = 0;
  must(MatGetLocalSize(matrix, &rows, &columns));
  const Owned<Vec> y = make_vector(std::vector<Scalar>(transposed ? columns : rows), VECSTANDARD);
  must((transposed ? MatMultTranspose : MatMult)(matrix, make_vector(x, VECSTANDARD).get(), y.get()));
  return values_of(y.get());
}

double rounding_ratio(std::span<const Scalar> result, std::span<const Scalar> reference) {
  double difference = 0;
  double largest = PETSC_SMALL * PETSC_SMALL;
  for (std::size_t i = 0; i < result.size(); ++i) {
    difference = std::isfinite(result[i]) ? std::max(difference, std::fabs(result[i] - reference[i])) : INFINITY;
    largest = std::max(largest, std::fabs(reference[i]));
  }
  constexpr double rounding = 1e-12;
  return world().largest_magnitude(difference) / (rounding * world().largest_magnitude(largest));
}

}  // namespace sheaf::bench
