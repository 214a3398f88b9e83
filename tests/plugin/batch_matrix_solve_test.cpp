// Solves with Mat sheafbatch, whose values must never leave the device.
#include <cmath>

#include "tests/plugin/batch_matrix_support.hpp"

namespace sheaf::test {
namespace {

TEST(SheafBatchSolves, WithSheafsKspsAsValuesChangeAndRanksWithoutMembers) {
  for (const std::string options :
       {"sheafcg -pc_type jacobi", "sheafbcgs -pc_type jacobi", "sheafbcgs -pc_type none", "sheafcg",
        "sheafbcgs -pc_type jacobi -pc_jacobi_abs", "sheafbcgs -pc_type sheaflu"}) {
    const bool symmetric = options.starts_with("sheafcg");
    const int transfers = matrix_transfers();
    const Described a = filled_batch(1, symmetric);
    const Held<KSP> solver = make_solver(a.matrix, "-ksp_type " + options);
    const Values b = random_values(a.entries.rows, 2);
    EXPECT_TRUE(solves(solve(solver, b), a.entries, b)) << options;
    const Described next = describe_batch(2, symmetric);
    fill_on_device(a.matrix, next.values);
    EXPECT_TRUE(solves(solve(solver, b, {.guess = b}), next.entries, b)) << options;
    EXPECT_TRUE(solves(solve(solver, b, {.transposed = true}), next.entries.transposed(), b)) << options;
    EXPECT_EQ(matrix_transfers(), transfers) << options;
  }
}

TEST(SheafBatchSolves, WithPetscsKspsAsAijDoes) {
  const Described a = filled_batch(1, true);
  const Held<Mat> plain = make_matrix(MATAIJ, a.entries);
  const Values b = random_values(a.entries.rows, 2);
  const int transfers = matrix_transfers();
  for (const std::string options :
       {"cg -pc_type jacobi", "gmres -pc_type jacobi", "bicg -pc_type none", "preonly -pc_type sheaflu"}) {
    const Solved solved = solve(make_solver(a.matrix, "-ksp_type " + options), b);
    EXPECT_GT(solved.reason, 0);
    EXPECT_TRUE(close(solved.x, solve(make_solver(plain, "-ksp_type " + options), b).x, 1e-8)) << options;
  }
  EXPECT_TRUE(close(solve(make_solver(a.matrix, ""), b).x, direct_solution(a.entries, b), 1e-8));
  EXPECT_EQ(matrix_transfers(), transfers);
}

TEST(SheafBatchSolves, WithAnAijCopyAsThePreconditioningMatrix) {
  const Described a = filled_batch(1);
  Held<Mat> plain;
  ok(MatConvert(a.matrix, MATAIJ, MAT_INITIAL_MATRIX, plain.address()));
  const Values b = random_values(a.entries.rows, 2);
  EXPECT_TRUE(solves(solve(make_solver(a.matrix, "-ksp_type sheafbcgs -pc_type bjacobi", plain), b), a.entries, b));
}

TEST(SheafBatchSolves, CopyNothingAndKeepTheirMemoryOverManySteps) {
  const Described a = filled_batch(1);
  const Held<KSP> solver = make_solver(a.matrix, "-ksp_type sheafbcgs -pc_type jacobi");
  const Values all_b = random_values(a.entries.rows, 2);
  Held<Vec> x;
  Held<Vec> b;
  PetscInt first = 0;
  PetscInt end = 0;
  ok(MatCreateVecs(a.matrix, x.address(), b.address()));
  ok(MatGetOwnershipRange(a.matrix, &first, &end));
  const std::size_t bytes = (end - first) * sizeof(double);
  const int transfers = vector_transfers() + matrix_transfers();
  std::vector<PetscInt64> held;
  for (unsigned step = 0; step < 3; ++step) {
    const Described next = describe_batch(step);
    fill_on_device(a.matrix, next.values);
    PetscScalar* right = nullptr;
    ok(VecSheafGetDeviceArray(b, &right));
    ok(SheafMemcpy(right, all_b.data() + first, bytes));
    ok(VecSheafRestoreDeviceArray(b, &right));
    ok(KSPSolve(solver, b, x));

    const PetscScalar* solution = nullptr;
    Values own(end - first);
    ok(VecSheafGetDeviceArrayRead(x, &solution));
    ok(SheafMemcpy(own.data(), solution, bytes));
    ok(VecSheafRestoreDeviceArrayRead(x, &solution));
    const Values expected = direct_solution(next.entries, all_b);
    EXPECT_TRUE(close(own, Values(expected.begin() + first, expected.begin() + end), 1e-8));
    ok(KSPSheafGetDeviceBytes(solver, &held.emplace_back()));
  }
  EXPECT_EQ(vector_transfers() + matrix_transfers(), transfers);
  EXPECT_EQ(held.front(), held.back());
  EXPECT_TRUE(close(values_of(b), all_b, 0));
}

TEST(SheafBatchSolves, NameBadMembersAndLeaveTheOthersAlone) {
  const int transfers = matrix_transfers();
  Described a = filled_batch(1);
  const Held<KSP> solver = make_solver(a.matrix, "-ksp_type sheafbcgs -pc_type jacobi -ksp_max_it 40");
  const Values b = random_values(a.entries.rows, 2);
  const Solved before = solve(solver, b);
  if (rank() == 0) {
    a.values[3] = NAN;
    for (int column = 0; column < 5; ++column) a.values[25 + 2 + 5 * column] = 0;
  }
  fill_on_device(a.matrix, a.values);
  const Solved after = solve(solver, b);
  EXPECT_TRUE(solves(after, a.entries, b, {0, 1}));
  EXPECT_TRUE(contains(after.failure, "member 0 (5 rows from row 0)"));
  EXPECT_TRUE(contains(after.failure, "row 7 has no nonzero"));
  EXPECT_TRUE(std::equal(before.x.begin() + 10, before.x.end(), after.x.begin() + 10));
  EXPECT_EQ(matrix_transfers(), transfers);
}

TEST(SheafBatchSolves, RejectVectorsOfAnotherSplit) {
  const Described a = filled_batch(1);
  const Values longer(a.entries.rows + 1, 1);
  const Held<Vec> b = make_vector(VECSHEAF, longer);
  const Held<Vec> x = make_vector(VECSHEAF, longer);
  const Held<KSP> solver = make_solver(a.matrix, "-ksp_type sheafbcgs -pc_type jacobi");
  EXPECT_TRUE(contains(error_of([&] { return KSPSolve(solver, b, x); }).message, "not split as"));
}

TEST(SheafBatchSolves, AreRejectedWhileTheValuesAreLent) {
  const Described a = filled_batch(1);
  const Held<KSP> solver = make_solver(a.matrix, "-ksp_type sheafbcgs");
  Held<Vec> x;
  Held<Vec> b;
  PetscScalar* values = nullptr;
  ok(MatCreateVecs(a.matrix, x.address(), b.address()));
  ok(MatSheafBatchGetDeviceValues(a.matrix, &values));
  EXPECT_TRUE(contains(error_of([&] { return KSPSolve(solver, b, x); }).message, "not restored"));
}

}  // namespace
}  // namespace sheaf::test
