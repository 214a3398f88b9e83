// Mat sheafbatch as a matrix, against lists of entries and aij.
#include <unistd.h>

#include "tests/plugin/batch_matrix_support.hpp"

namespace sheaf::test {
namespace {

Held<Mat> converted(Mat source, MatType type) {
  Held<Mat> result;
  ok(MatConvert(source, type, MAT_INITIAL_MATRIX, result.address()));
  return result;
}

Sparse sum(Sparse a, const Sparse& b, double factor) {
  for (const auto& [row, column, value] : b.entries) a.entries.push_back({row, column, factor * value});
  return a;
}

void assemble(Mat matrix) {
  ok(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  ok(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
}

TEST(SheafBatch, ArithmeticStaysOnTheDeviceWithRanksWithoutMembers) {
  const int transfers = matrix_transfers();
  const Described a = describe_batch(1);
  const Sparse zero{a.entries.rows, a.entries.rows};
  EXPECT_TRUE(acts_as(a.matrix, zero));
  fill_on_device(a.matrix, a.values);
  EXPECT_TRUE(acts_as(a.matrix, a.entries));

  Held<Mat> copy;
  ok(MatDuplicate(a.matrix, MAT_COPY_VALUES, copy.address()));
  ok(MatScale(copy, -2));
  ok(MatShift(copy, 3));
  const Described b = filled_batch(2);
  ok(MatAXPY(copy, 0.5, b.matrix, SAME_NONZERO_PATTERN));
  EXPECT_TRUE(acts_as(copy, sum(sum(sum(zero, a.entries, -2), identity(zero.rows), 3), b.entries, 0.5)));
  EXPECT_TRUE(acts_as(a.matrix, a.entries));
  ok(MatCopy(b.matrix, copy, SAME_NONZERO_PATTERN));
  EXPECT_TRUE(acts_as(copy, b.entries));
  ok(MatZeroEntries(copy));
  EXPECT_TRUE(acts_as(copy, zero));
  ok(MatDuplicate(a.matrix, MAT_DO_NOT_COPY_VALUES, (copy = {}).address()));
  EXPECT_TRUE(acts_as(copy, zero));
  EXPECT_EQ(matrix_transfers(), transfers);

  Held<Vec> vector;
  PetscInt64 bytes = 0;
  ok(MatCreateVecs(a.matrix, vector.address(), nullptr));
  EXPECT_TRUE(is_sheaf(vector));
  ok(MatSheafGetDeviceBytes(a.matrix, &bytes));
  EXPECT_GE(bytes, 8 * std::ssize(a.values));
  EXPECT_LE(bytes, 8 * std::ssize(a.values) + 2000);
}

TEST(SheafBatch, HostAndDeviceTakeTurns) {
  const Described a = describe_batch(1);
  const Described b = describe_batch(2);
  add_entries(a.matrix, a.entries);
  EXPECT_TRUE(acts_as(a.matrix, a.entries));
  fill_on_device(a.matrix, b.values);
  add_entries(a.matrix, a.entries);
  EXPECT_TRUE(acts_as(a.matrix, sum(a.entries, b.entries, 1)));

  ok(MatZeroEntries(a.matrix));
  const int downloads = count_of("SheafMatToHost");
  add_entries(a.matrix, b.entries);
  EXPECT_TRUE(acts_as(a.matrix, b.entries));
  EXPECT_EQ(count_of("SheafMatToHost"), downloads);

  fill_on_device(a.matrix, a.values);
  PetscScalar* host = nullptr;
  ok(MatSheafBatchGetHostValues(a.matrix, &host));
  EXPECT_TRUE(close(Values(host, host + a.values.size()), a.values, 0));
  std::ranges::copy(b.values, host);
  ok(MatSheafBatchRestoreHostValues(a.matrix, &host));
  EXPECT_TRUE(acts_as(a.matrix, b.entries));
}

TEST(SheafBatch, SetsAndGetsBlocksOfEntriesAsAijDoes) {
  const Described a = filled_batch(1);
  const Held<Mat> plain = converted(a.matrix, MATAIJ);
  PetscInt first = 0;
  PetscInt end = 0;
  ok(MatGetOwnershipRange(a.matrix, &first, &end));
  const PetscInt count = end > first ? 3 : 0;
  const PetscInt rows[] = {first + 3, -1, first};
  const PetscInt columns[] = {first + 1, first + 4, end - 1};
  const Values given = random_values(6, 3);
  std::vector<Values> read;
  for (Mat matrix : {Mat(a.matrix), Mat(plain)}) {
    ok(MatSetValues(matrix, count, rows, 2, columns, given.data(), INSERT_VALUES));
    assemble(matrix);
    ok(MatSetOption(matrix, MAT_ROW_ORIENTED, PETSC_FALSE));
    ok(MatSetValues(matrix, count, rows, 2, columns, given.data(), ADD_VALUES));
    assemble(matrix);
    ok(MatGetValues(matrix, count, rows, 3, columns, read.emplace_back(9, 5).data()));
  }
  EXPECT_EQ(read[0], read[1]);
  EXPECT_TRUE(acts_as(a.matrix, entries_of(plain)));
}

TEST(SheafBatch, ADuplicateKeepsItsOptions) {
  const Described a = filled_batch(1);
  ok(MatSetOption(a.matrix, MAT_ROW_ORIENTED, PETSC_FALSE));
  Held<Mat> copy;
  ok(MatDuplicate(a.matrix, MAT_COPY_VALUES, copy.address()));
  const PetscInt both[] = {0, 1};
  const PetscScalar by_columns[] = {1, 2, 3, 4};
  ok(MatSetValues(copy, rank() == 0 ? 2 : 0, both, 2, both, by_columns, INSERT_VALUES));
  assemble(copy);
  PetscScalar below = 2;
  if (rank() == 0) ok(MatGetValue(copy, 1, 0, &below));
  EXPECT_EQ(below, 2);
}

TEST(SheafBatch, UsesTheProgramsOwnDeviceArray) {
  const Described a = describe_batch(1, false, false);
  Held<Vec> memory;
  PetscScalar* own = nullptr;
  PetscScalar* lent = nullptr;
  ok(VecCreate(PETSC_COMM_SELF, memory.address()));
  ok(VecSetSizes(memory, PetscInt(a.values.size()), PETSC_DECIDE));
  ok(VecSetType(memory, VECSHEAF));
  ok(VecSheafGetDeviceArray(memory, &own));
  ok(SheafMemcpy(own, a.values.data(), a.values.size() * sizeof(double)));
  ok(MatSheafBatchUseDeviceValues(a.matrix, own));
  ok(MatSetUp(a.matrix));
  EXPECT_TRUE(acts_as(a.matrix, a.entries));
  EXPECT_TRUE(acts_as(converted(a.matrix, MATAIJ), a.entries));
  ok(MatSheafBatchGetDeviceValues(a.matrix, &lent));
  EXPECT_EQ(lent, own);
  ok(MatSheafBatchRestoreDeviceValues(a.matrix, &lent));
  ok(VecSheafRestoreDeviceArray(memory, &own));
}

TEST(SheafBatch, ConvertsToOtherTypesAndBack) {
  const Described a = filled_batch(1);
  for (const MatType type : {MATAIJ, MATAIJSHEAF, MATBAIJ}) {
    Held<Mat> other = converted(a.matrix, type);
    EXPECT_TRUE(type_of(other).ends_with(type));
    EXPECT_TRUE(acts_as(other, a.entries)) << type;
    Held<Mat> back = converted(other, MATSHEAFBATCH);
    EXPECT_EQ(type_of(back), MATSHEAFBATCH);
    EXPECT_TRUE(acts_as(back, a.entries)) << type;

    ok(MatScale(other, 3));
    ok(MatConvert(other, MATSHEAFBATCH, MAT_REUSE_MATRIX, back.address()));
    ok(MatAXPY(back, -1, a.matrix, SAME_NONZERO_PATTERN));
    ok(MatConvert(back, type, MAT_REUSE_MATRIX, other.address()));
    const Sparse twice = sum(a.entries, a.entries, 1);
    ok(MatConvert(other, MATSHEAFBATCH, MAT_INPLACE_MATRIX, other.address()));
    EXPECT_TRUE(acts_as(other, twice)) << type;
    ok(MatConvert(other, type, MAT_INPLACE_MATRIX, other.address()));
    EXPECT_TRUE(acts_as(other, twice)) << type;
  }
  EXPECT_TRUE(acts_as(converted(a.matrix, MATDENSE), a.entries));
}

TEST(SheafBatch, ViewsAndNormsAreThoseOfAij) {
  const Described a = filled_batch(1);
  const Held<Mat> plain = make_matrix(MATAIJ, a.entries);
  for (const NormType type : {NORM_1, NORM_INFINITY, NORM_FROBENIUS}) {
    Values norms(2);
    ok(MatNorm(a.matrix, type, &norms[0]));
    ok(MatNorm(plain, type, &norms[1]));
    EXPECT_NEAR(norms[0], norms[1], 1e-13 * norms[1]);
  }
  MatInfo info;
  ok(MatGetInfo(a.matrix, MAT_GLOBAL_SUM, &info));
  EXPECT_EQ(info.nz_used, a.entries.entries.size());

  int id = getpid();
  MPI_Bcast(&id, 1, MPI_INT, 0, PETSC_COMM_WORLD);
  const std::string path = testing::TempDir() + "sheafbatch-" + std::to_string(id);
  const Options options("-viewer_binary_skip_info");
  Held<PetscViewer> viewer;
  Held<Mat> loaded;
  ok(PetscViewerBinaryOpen(PETSC_COMM_WORLD, path.c_str(), FILE_MODE_WRITE, viewer.address()));
  ok(MatView(a.matrix, viewer));
  ok(PetscViewerDestroy(viewer.address()));
  ok(PetscViewerBinaryOpen(PETSC_COMM_WORLD, path.c_str(), FILE_MODE_READ, viewer.address()));
  ok(MatCreate(PETSC_COMM_WORLD, loaded.address()));
  ok(MatLoad(loaded, viewer));
  EXPECT_TRUE(acts_as(loaded, a.entries));
  if (rank() == 0) std::remove(path.c_str());
}

TEST(SheafBatch, BadGroupsAreRejectedOnAllRanks) {
  const auto message_of = [](const std::function<PetscErrorCode(Mat)>& describe) {
    Held<Mat> matrix;
    ok(MatCreateSheafBatch(PETSC_COMM_WORLD, matrix.address()));
    ok(MatSheafBatchAddDense(matrix, 2, 2));
    if (rank() == ranks() - 1) ok(describe(matrix));
    return error_of([&] { return MatSetUp(matrix); }).message;
  };
  const PetscInt starts[] = {0, 2, 3};
  const PetscInt falling[] = {0, 2, -3};
  const PetscInt columns[] = {1, 1, 0};
  EXPECT_TRUE(contains(message_of([](Mat a) { return MatSheafBatchAddDense(a, 1, -2); }), "group 1"));
  EXPECT_TRUE(contains(message_of([](Mat a) { return MatSheafBatchAddBand(a, 1, 2, -1, 0); }), "negative"));
  EXPECT_TRUE(contains(message_of([&](Mat a) { return MatSheafBatchAddCSR(a, 1, 2, starts, columns); }), "repeats"));
  EXPECT_TRUE(contains(message_of([&](Mat a) { return MatSheafBatchAddCSR(a, 1, 2, falling, columns); }), "row 1"));
  EXPECT_TRUE(contains(message_of([&](Mat a) { return MatSheafBatchAddCSR(a, 1, 2, starts, nullptr); }), "columns"));
  if (PetscDefined(USE_DEBUG) && ranks() > 1) return;  // There MatSetSizes() waits for every rank.
  EXPECT_TRUE(contains(message_of([](Mat a) { return MatSetSizes(a, 3, 3, PETSC_DECIDE, PETSC_DECIDE); }), "set to 3"));
}

TEST(SheafBatch, MisuseIsRejectedAndChangesNothing) {
  const Described a = filled_batch(1);
  Mat matrix = a.matrix;
  if (rank() == 0) {
    const PetscInt row = 4;
    const PetscInt columns[] = {4, 5};
    const Values ones{1, 1};
    const auto set = [&] { return MatSetValues(matrix, 1, &row, 2, columns, ones.data(), INSERT_VALUES); };
    EXPECT_TRUE(contains(error_of(set).message, "entry (4, 5) is outside the pattern"));
  } else {
    EXPECT_TRUE(contains(error_of([&] { return MatSetValue(matrix, 0, 0, 1, INSERT_VALUES); }).message, "row 0"));
  }
  assemble(matrix);
  PetscScalar* values = nullptr;
  EXPECT_TRUE(contains(error_of([&] { return MatSheafBatchAddDense(matrix, 1, 1); }).message, "after MatSetUp"));
  EXPECT_TRUE(
      contains(error_of([&] { return MatSheafBatchRestoreDeviceValues(matrix, &values); }).message, "not taken"));
  ok(MatSheafBatchGetDeviceValues(matrix, &values));
  EXPECT_TRUE(contains(error_of([&] { return MatScale(matrix, 2); }).message, "not restored"));
  ok(MatSheafBatchRestoreDeviceValues(matrix, &values));
  EXPECT_TRUE(acts_as(matrix, a.entries));

  const Described early = describe_batch(1, false, false);
  EXPECT_TRUE(
      contains(error_of([&] { return MatSheafBatchGetHostValues(early.matrix, &values); }).message, "MatSetUp"));
  const Held<Mat> plain = make_matrix(MATAIJ, identity(4));
  EXPECT_TRUE(contains(error_of([&] { return MatSheafBatchAddDense(plain, 1, 1); }).message, "not a sheafbatch"));
  const Held<Vec> vector = make_vector(VECSTANDARD, Values(4));
  EXPECT_TRUE(contains(error_of([&] { return VecSheafGetDeviceArray(vector, &values); }).message, "not of type sheaf"));
}

TEST(SheafBatch, WhatItCannotHoldIsRejected) {
  const auto refusal = [](const Sparse& entries, Layout layout) {
    const Held<Mat> source = make_matrix(MATAIJ, entries, layout);
    Held<Mat> result;
    return error_of([&] { return MatConvert(source, MATSHEAFBATCH, MAT_INITIAL_MATRIX, result.address()); }).message;
  };
  const Sparse crossed{3, 3, {{0, 2, 1}, {1, 1, 1}, {2, 0, 1}}};
  EXPECT_TRUE(contains(refusal(crossed, all_on(0, crossed)), "row 0: its rows are not consecutive"));
  EXPECT_TRUE(contains(refusal(random_sparse(4, 6, 2, 1), {}), "square"));
  if (ranks() > 1) {
    EXPECT_TRUE(contains(refusal(grid(3, 3), {}), "split over ranks"));
  }
  const Sparse hollow{2, 2, {{0, 0, 1}, {0, 1, 1}, {1, 0, 1}}};
  const Held<Mat> matrix = converted(make_matrix(MATAIJ, hollow, all_on(0, hollow)), MATSHEAFBATCH);
  EXPECT_TRUE(contains(error_of([&] { return MatShift(matrix, 1); }).message, "no diagonal entry in its row 1"));
  EXPECT_TRUE(acts_as(matrix, hollow));
}

}  // namespace
}  // namespace sheaf::test
