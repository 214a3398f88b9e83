#include "tests/plugin/batch_matrix_support.hpp"

#include <cmath>

namespace sheaf::test {
namespace {

constexpr int dense_rows = 5;
constexpr int band_rows = 12;
constexpr int csr_rows = 4;
constexpr PetscInt csr_starts[] = {0, 3, 5, 8, 10};
constexpr PetscInt csr_columns[] = {2, 0, 1, 1, 0, 3, 2, 0, 2, 3};

}  // namespace

Described describe_batch(unsigned seed, bool symmetric, bool set_up) {
  const int lower = 2;
  const int upper = symmetric ? 2 : 1;
  Described batch;
  ok(MatCreateSheafBatch(PETSC_COMM_WORLD, batch.matrix.address()));
  for (int owner = 0; owner < ranks(); ++owner) {
    if (owner == 1) continue;
    const int count = 3 + owner;
    Values values;
    // `place` gives -1 outside the pattern.
    const auto add = [&](int rows, int size, const auto& place) {
      for (int member = 0; member < count; ++member) {
        const Values random = random_values(rows * rows, seed + batch.entries.rows);
        Sparse block{rows, rows};
        values.resize(values.size() + size, NAN);
        for (int i = 0; i < rows; ++i) {
          for (int j = 0; j < rows; ++j) {
            if (place(i, j) < 0) continue;
            const double value = random[symmetric && i < j ? j * rows + i : i * rows + j] + (i == j ? 7 + i : 0);
            block.entries.push_back({i, j, values[values.size() - size + place(i, j)] = value});
          }
        }
        batch.entries.append(block);
      }
    };
    add(dense_rows, dense_rows * dense_rows, [](int i, int j) { return i + j * dense_rows; });
    add(band_rows, band_rows * (lower + upper + 1),
        [&](int i, int j) { return i - j > lower || j - i > upper ? -1 : upper + i - j + j * (lower + upper + 1); });
    add(csr_rows, csr_starts[csr_rows], [](int i, int j) {
      for (int k = csr_starts[i]; k < csr_starts[i + 1]; ++k) {
        if (csr_columns[k] == j) return k;
      }
      return -1;
    });
    if (owner != rank()) continue;
    batch.values = values;
    ok(MatSheafBatchAddDense(batch.matrix, count, dense_rows));
    ok(MatSheafBatchAddBand(batch.matrix, count, band_rows, lower, upper));
    ok(MatSheafBatchAddCSR(batch.matrix, count, csr_rows, csr_starts, csr_columns));
  }
  if (set_up) ok(MatSetUp(batch.matrix));
  return batch;
}

void fill_on_device(Mat matrix, const Values& values) {
  PetscInt64 count = 0;
  PetscScalar* on_device = nullptr;
  ok(MatSheafBatchGetSizes(matrix, nullptr, &count));
  EXPECT_EQ(count, std::ssize(values));
  ok(MatSheafBatchGetDeviceValues(matrix, &on_device));
  ok(SheafMemcpy(on_device, values.data(), values.size() * sizeof(double)));
  ok(MatSheafBatchRestoreDeviceValues(matrix, &on_device));
}

Described filled_batch(unsigned seed, bool symmetric) {
  Described batch = describe_batch(seed, symmetric);
  fill_on_device(batch.matrix, batch.values);
  return batch;
}

int matrix_transfers() { return count_of("SheafMatToDevice") + count_of("SheafMatToHost"); }

}  // namespace sheaf::test
