// Mat sheafbatch against the same entries in aij.
#include "tests/scalars/support.hpp"

namespace sheaf::test {
namespace {

struct Batch {
  /// Fills the values in the documented order, and the aij entry by entry. The second rank has no members.
  Batch() {
    constexpr PetscInt starts[] = {0, 2, 3, 6};
    constexpr PetscInt columns[] = {2, 0, 1, 0, 2, 1};
    const PetscInt members = rank() == 1 ? 0 : 2;
    ok(MatCreateSheafBatch(PETSC_COMM_WORLD, ours.address()));
    ok(MatSheafBatchAddDense(ours, members, 9));
    ok(MatSheafBatchAddBand(ours, members, 40, 2, 1));
    ok(MatSheafBatchAddCSR(ours, members, 3, starts, columns));
    ok(MatSetUp(ours));
    PetscInt64 count = 0;
    PetscScalar* on_device = nullptr;
    ok(MatSheafBatchGetSizes(ours, nullptr, &count));
    const std::vector<PetscScalar> values = random_numbers(int(count), rank());
    ok(MatSheafBatchGetDeviceValues(ours, &on_device));
    ok(SheafMemcpy(on_device, values.data(), count * sizeof(PetscScalar)));
    ok(MatSheafBatchRestoreDeviceValues(ours, &on_device));

    PetscInt first = 0;
    PetscInt end = 0;
    ok(MatGetOwnershipRange(ours, &first, &end));
    ok(MatCreateAIJ(PETSC_COMM_WORLD, end - first, end - first, PETSC_DECIDE, PETSC_DECIDE, 9, nullptr, 0, nullptr,
                    theirs.address()));
    const PetscScalar* next = values.data();
    const auto put = [&](PetscInt i, PetscInt j, PetscInt place) {
      ok(MatSetValue(theirs, first + i, first + j, next[place], INSERT_VALUES));
    };
    for (PetscInt member = 0; member < members; ++member, first += 9, next += 81) {
      for (PetscInt k = 0; k < 81; ++k) put(k % 9, k / 9, k);
    }
    for (PetscInt member = 0; member < members; ++member, first += 40, next += 160) {
      for (PetscInt k = 0; k < 160; ++k) {
        if (const PetscInt i = k / 4 + k % 4 - 1; i >= 0 && i < 40) put(i, k / 4, k);
      }
    }
    for (PetscInt member = 0; member < members; ++member, first += 3, next += 6) {
      for (PetscInt k = 0; k < 6; ++k) put((k >= starts[1]) + (k >= starts[2]), columns[k], k);
    }
    ok(MatAssemblyBegin(theirs, MAT_FINAL_ASSEMBLY));
    ok(MatAssemblyEnd(theirs, MAT_FINAL_ASSEMBLY));
  }

  Held<Mat> ours;
  Held<Mat> theirs;
};

TEST(ScalarBatch, FollowsEveryChange) {
  const Batch batch;
  const PetscScalar a = number(0.5, -2);
  EXPECT_TRUE(acts_as(batch.ours, batch.theirs));
  for (Mat matrix : {Mat(batch.ours), Mat(batch.theirs)}) {
    Held<Mat> copy;
    ok(MatDuplicate(matrix, MAT_COPY_VALUES, copy.address()));
    ok(MatScale(matrix, a));
    ok(MatShift(matrix, a));
    ok(MatAXPY(matrix, a, copy, SAME_NONZERO_PATTERN));
    ok(MatScale(matrix, 0.5));
    if (rank() == 0) ok(MatSetValue(matrix, 2, 5, a, ADD_VALUES));
    ok(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    ok(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  }
  EXPECT_TRUE(acts_as(batch.ours, batch.theirs));
  ok(MatAXPY(batch.ours, a, batch.theirs, SAME_NONZERO_PATTERN));
  ok(MatScale(batch.theirs, a + 1.0));
  EXPECT_TRUE(acts_as(batch.ours, batch.theirs));
}

TEST(ScalarBatch, ConvertsBothWays) {
  const Batch batch;
  Held<Mat> plain;
  Held<Mat> found;
  ok(MatConvert(batch.ours, MATAIJ, MAT_INITIAL_MATRIX, plain.address()));
  ok(MatConvert(batch.theirs, MATSHEAFBATCH, MAT_INITIAL_MATRIX, found.address()));
  EXPECT_TRUE(acts_as(plain, batch.theirs));
  EXPECT_TRUE(acts_as(found, batch.theirs));
}

TEST(ScalarBatch, IndicesBeyond32BitsAreNeverCut) {
  if (!has_64_bit_indices) GTEST_SKIP() << "needs 64-bit indices";
  const auto wraps_to_one = PetscInt((PetscInt64{1} << 32) + 1);
  const PetscInt starts[] = {0, 1, 2};
  const PetscInt columns[] = {0, wraps_to_one};
  for (const bool in_pattern : {false, true}) {
    Held<Mat> matrix;
    ok(MatCreateSheafBatch(PETSC_COMM_WORLD, matrix.address()));
    if (rank() == 0) {
      ok(in_pattern ? MatSheafBatchAddCSR(matrix, 1, 2, starts, columns)
                    : MatSheafBatchAddDense(matrix, wraps_to_one, 2));
    }
    EXPECT_TRUE(contains(error_of([&] { return MatSetUp(matrix); }).message, "exceed 32-bit indices"));
  }
  const Batch batch;
  if (rank() != 0) return;
  const PetscInt row = 0;
  const PetscScalar one = 1;
  EXPECT_NE(error_of([&] { return MatSetValues(batch.ours, 1, &row, 1, &wraps_to_one, &one, INSERT_VALUES); }).code, 0);
}

}  // namespace
}  // namespace sheaf::test
