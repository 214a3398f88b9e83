// Products of an aijsheaf matrix with vectors, on awkward shapes and layouts.
#include <algorithm>
#include <cmath>
#include <random>

#include "tests/plugin/systems.hpp"

namespace sheaf::test {
namespace {

void expect_products(const Sparse& entries, Layout layout = {}) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries, layout);
  const int before = count_of("SheafMatMult");
  EXPECT_TRUE(acts_as(matrix, entries));
  EXPECT_EQ(count_of("SheafMatMult") - before, 6);
}

TEST(MatrixMultiply, Grid) { expect_products(grid(23, 17, 0.5)); }

TEST(MatrixMultiply, Unstructured) { expect_products(random_sparse(301, 301, 6, 1)); }

TEST(MatrixMultiply, Rectangular) {
  expect_products(random_sparse(130, 37, 3, 1));
  expect_products(random_sparse(37, 130, 9, 2));
  expect_products(random_sparse(1, 50, 20, 3));
}

TEST(MatrixMultiply, RowsThatPetscMergesIntoInodes) {
  for (const int size : {2, 3, 5}) expect_products(blocked(grid(6, 5, 0.5), size), {.block_size = size});
}

TEST(MatrixMultiply, EmptyFirstMiddleAndLastRows) {
  Sparse entries = grid(9, 9);
  std::erase_if(entries.entries, [](const Entry& entry) { return entry.row % 40 == 0; });
  expect_products(entries);
  expect_products({500, 500, {{250, 3, 2}}});
}

TEST(MatrixMultiply, NoEntriesOrNoRows) {
  for (const Sparse& empty : {Sparse{7, 7}, Sparse{0, 0}, Sparse{0, 5}, Sparse{5, 0}}) expect_products(empty);
}

TEST(MatrixMultiply, ArrowWithARowOf100000Entries) {
  Sparse arrow = identity(100000);
  const Values values = random_values(arrow.rows, 1);
  for (int k = 1; k < arrow.rows; ++k) arrow.entries.insert(arrow.entries.end(), {{0, k, values[k]}, {k, 0, 0.5}});
  expect_products(arrow);
}

TEST(MatrixMultiply, ThreeRowsWithUnstoredZeros) { expect_products(dense({{4, 0, 1}, {0, 4, 0}, {1, 0, 4}})); }

TEST(MatrixMultiply, RanksWithoutRowsColumnsOrGhosts) {
  const Sparse square = grid(5, 4, 1);
  expect_products(square, all_on(ranks() - 1, square));
  const Sparse wide = random_sparse(20, 30, 4, 1);
  expect_products(wide, {all_on(0, wide).local_rows, all_on(ranks() - 1, wide).local_columns});
  Sparse one_way = identity(12);
  one_way.entries.push_back({0, 11, 3});
  expect_products(one_way);
}

TEST(MatrixMultiply, ShuffledAndRepeatedEntriesThroughCoordinates) {
  Sparse entries = random_sparse(30, 30, 20, 1);
  std::ranges::shuffle(entries.entries, std::mt19937(2));
  Held<Mat> matrix;
  ok(MatCreate(PETSC_COMM_WORLD, matrix.address()));
  ok(MatSetSizes(matrix, PETSC_DECIDE, PETSC_DECIDE, 30, 30));
  ok(MatSetType(matrix, MATAIJSHEAF));
  const Values values = preallocate_coordinates(matrix, entries);
  ok(MatSetValuesCOO(matrix, values.data(), INSERT_VALUES));
  EXPECT_TRUE(is_sheaf(matrix));
  EXPECT_TRUE(acts_as(matrix, entries));
}

TEST(MatrixMultiply, ShuffledAndRepeatedColumnsInTheCallersArrays) {
  if (ranks() > 1) GTEST_SKIP() << "only a sequential matrix takes arrays unchecked";
  if (PetscDefined(USE_DEBUG)) GTEST_SKIP() << "a debugging PETSc rejects these arrays";
  std::vector<PetscInt> starts{0, 3, 5, 8};
  std::vector<PetscInt> columns{2, 0, 2, 1, 0, 2, 1, 0};
  Values values{1, 5, 0.5, 6, -1, 7, 2, 1};
  const Sparse entries = dense({{5, 0, 1.5}, {-1, 6, 0}, {1, 2, 7}});
  Held<Mat> matrix;
  ok(MatCreateSeqAIJWithArrays(PETSC_COMM_WORLD, 3, 3, starts.data(), columns.data(), values.data(), matrix.address()));
  ok(MatConvert(matrix, MATAIJSHEAF, MAT_INPLACE_MATRIX, matrix.address()));
  EXPECT_TRUE(acts_as(matrix, entries));
  const Values b{1, 2, 3};
  EXPECT_TRUE(solves(solve(make_solver(matrix, "-ksp_type sheafbcgs -pc_type jacobi"), b), entries, b));
}

TEST(MatrixMultiply, AssemblyWithoutPreallocation) {
  const Sparse entries = grid(7, 6, 1);
  const Options options("-mat_type aijsheaf");
  Held<Mat> matrix;
  ok(MatCreate(PETSC_COMM_WORLD, matrix.address()));
  ok(MatSetSizes(matrix, PETSC_DECIDE, PETSC_DECIDE, entries.rows, entries.rows));
  ok(MatSetFromOptions(matrix));
  ok(MatSetUp(matrix));
  add_entries(matrix, entries);
  const int before = count_of("SheafMatMult");
  EXPECT_TRUE(acts_as(matrix, entries));
  EXPECT_EQ(count_of("SheafMatMult") - before, 6);
}

TEST(MatrixMultiply, AnyMixOfVectorTypes) {
  const Sparse entries = random_sparse(40, 40, 5, 1);
  const Values input = random_values(40, 2);
  for (const MatType type : {MATAIJSHEAF, MATAIJ}) {
    const Held<Mat> matrix = make_matrix(type, entries);
    for (const unsigned mask : {0, 1, 2, 3}) {
      const Held<Vec> x = make_vector((mask & 1) != 0 ? VECSHEAF : VECSTANDARD, input);
      const Held<Vec> y = make_vector((mask & 2) != 0 ? VECSHEAF : VECSTANDARD, Values(40, NAN));
      move_to_device(x);
      ok(MatMult(matrix, x, y));
      ok(MatMultTranspose(matrix, y, x));
      EXPECT_TRUE(close(values_of(x), entries.transposed().times(entries.times(input)))) << type << mask;
      ok(VecCopy(x, y));
      ok(VecScale(y, -1));
      ok(MatMultAdd(matrix, x, y, y));
      ok(VecAXPY(y, 1, x));
      EXPECT_TRUE(close(values_of(y), entries.times(values_of(x)))) << type << mask;
    }
  }
}

TEST(MatrixMultiply, NaNReachesOnlyTheRowsThatUseIt) {
  const Sparse entries = random_sparse(100, 100, 3, 1);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  Values input = random_values(100, 2);
  input[0] = input[99] = NAN;
  const Held<Vec> y = make_vector(VECSHEAF, input);
  ok(MatMult(matrix, make_vector(VECSHEAF, input), y));
  EXPECT_TRUE(close(values_of(y), entries.times(input)));
}

TEST(MatrixMultiply, NeighboursReceiveValuesJustWrittenOnTheDevice) {
  Sparse entries = grid(8, 8, 1);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  Values expected = random_values(64, 1);
  const Held<Vec> x = make_vector(VECSHEAF, expected);
  const Held<Vec> y = make_vector(VECSHEAF, expected);
  for (int step = 0; step < 5; ++step) {
    ok(MatMult(matrix, x, y));
    ok(MatMult(matrix, y, x));
    expected = entries.times(entries.times(expected));
  }
  EXPECT_TRUE(close(values_of(x), expected, 1e-12));
}

TEST(MatrixMultiply, DeviceCopyIsMadeOnceAndIsCompact) {
  const Sparse entries = grid(60, 60);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const Held<Vec> x = make_vector(VECSHEAF, random_values(entries.rows, 1));
  const Held<Vec> y = make_vector(VECSHEAF, Values(entries.rows));
  const int before = count_of("SheafMatToDevice");
  for (int step = 0; step < 3; ++step) ok(MatMult(matrix, x, y));
  EXPECT_EQ(count_of("SheafMatToDevice") - before, 1);
  PetscInt64 bytes = 0;
  ok(MatSheafGetDeviceBytes(matrix, &bytes));
  const double csr_bytes = (12.0 * double(entries.entries.size()) + 4.0 * entries.rows) / ranks();
  EXPECT_GT(bytes, 0);
  EXPECT_LE(double(bytes), 2.2 * csr_bytes);
  const Held<Mat> stock = make_matrix(MATAIJ, identity(3));
  EXPECT_TRUE(contains(error_of([&] { return MatSheafGetDeviceBytes(stock, &bytes); }).message, "aijsheaf"));
}

}  // namespace
}  // namespace sheaf::test
