// KSPMatSolve() with Sheaf's Krylov types.
#include <algorithm>
#include <cmath>

#include "tests/plugin/direct_support.hpp"
#include "tests/plugin/krylov_fixture.hpp"

namespace sheaf::test {
namespace {

class KrylovColumns : public KrylovFixture {
 protected:
  using MatSolve = PetscErrorCode (*)(KSP, Mat, Mat);

  /// Each column as if it had been solved alone. The KSP's own verdict is left in the members below.
  std::vector<Solved> solve_columns(KSP solver, const std::vector<Values>& right,
                                    const std::vector<Values>& guesses = {}, MatSolve call = KSPMatSolve) {
    Mat matrix = nullptr;
    ok(KSPGetOperators(solver, &matrix, nullptr));
    const Held<Mat> x = make_columns(matrix, guesses.empty() ? std::vector(right.size(), Values(48, 7)) : guesses);
    ok(KSPSetInitialGuessNonzero(solver, guesses.empty() ? PETSC_FALSE : PETSC_TRUE));
    ok(call(solver, make_columns(matrix, right), x));
    PetscInt count = 0;
    const KSPSheafMember* members = nullptr;
    const char* why = nullptr;
    ok(KSPSheafGetMembers(solver, &count, &members));
    ok(KSPSheafGetFailure(solver, &why));
    ok(KSPGetConvergedReason(solver, &reason));
    failure = why;
    const int each = count / int(right.size());
    std::vector<Solved> all;
    PetscInt most = 0;
    for (const Values& solution : columns_of(x)) {
      Solved column{solution, KSP_CONVERGED_RTOL, 0, from_all_ranks(members + all.size() * each, each), ""};
      for (const KSPSheafMember& member : column.members) {
        column.iterations = std::max(column.iterations, member.iterations);
        if (member.reason > 0) continue;
        column.reason = member.reason;
        column.failure = failure;
      }
      most = std::max(most, column.iterations);
      all.push_back(column);
    }
    PetscInt iterations = 0;
    ok(KSPGetIterationNumber(solver, &iterations));
    EXPECT_EQ(iterations, most);
    return all;
  }

  void expect_solved(const std::vector<Solved>& solved, const Sparse& entries) const {
    EXPECT_EQ(reason, KSP_CONVERGED_RTOL);
    EXPECT_EQ(failure, "");
    for (std::size_t k = 0; k < columns.size(); ++k) EXPECT_TRUE(solves(solved.at(k), entries, columns[k])) << k;
  }

  const std::vector<Values> columns{b, random_values(48, 2), Values(48)};
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  std::string failure;
};

TEST_P(KrylovColumns, AreSolvedInOneCallWithAnyPreconditioner) {
  for (const Sparse& entries : {connected, several}) {
    for (const char* options : {"-pc_type jacobi", "-pc_type jacobi -pc_jacobi_type rowmax", "-pc_type sheaflu"}) {
      SCOPED_TRACE(options);
      const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, entries), options);
      const int before = count_of("SheafKSPSolve");
      expect_solved(solve_columns(solver, columns), entries);
      EXPECT_EQ(count_of("SheafKSPSolve"), before + 1);
    }
  }
}

TEST_P(KrylovColumns, MayAllBeOnOneRank) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, several, all_on(ranks() - 1, several));
  expect_solved(solve_columns(solver_for(matrix, "-pc_type jacobi -ksp_matsolve_batch_size 2"), columns), several);
}

TEST_P(KrylovColumns, TakeGuesses) {
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), "-pc_type jacobi");
  const std::vector<Solved> solved = solve_columns(solver, columns, {b, direct_solution(several, columns[1]), b});
  expect_solved(solved, several);
  EXPECT_GT(solved[0].iterations, 0);
  EXPECT_EQ(solved[1].iterations, 0);
}

TEST_P(KrylovColumns, ShareOnePlanWithSingleSolves) {
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), "-pc_type jacobi");
  solve_columns(solver, columns);
  const int before = count_of("SheafKSPSetUp");
  EXPECT_TRUE(solves(solve(solver, b), several, b));
  expect_solved(solve_columns(solver, columns), several);
  EXPECT_EQ(count_of("SheafKSPSetUp"), before);

  EXPECT_TRUE(solves(solve(solver, b, {.transposed = true}), several.transposed(), b));
  expect_solved(solve_columns(solver, columns), several);
#if PETSC_VERSION_GE(3, 20, 0)
  expect_solved(solve_columns(solver, columns, {}, KSPMatSolveTranspose), several.transposed());
  ok(KSPSetResidualHistory(solver, nullptr, PETSC_DECIDE, PETSC_TRUE));
  expect_solved(solve_columns(solver, columns, {}, KSPMatSolveTranspose), several.transposed());
#endif
}

TEST_P(KrylovColumns, FailureInAnEarlyBatchIsNotForgotten) {
  std::vector<Values> bad = columns;
  bad[1][22] = NAN;
  std::vector<Values> guesses(3, Values(48));
  guesses[0][1] = NAN;
  for (const std::string options : {"", "-ksp_matsolve_batch_size 1", "-ksp_matsolve_batch_size 2", "-ksp_monitor"}) {
    SCOPED_TRACE(options);
    const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), "-pc_type jacobi " + options);
    std::vector<Solved> solved;
    output_of([&] { solved = solve_columns(solver, bad, guesses); });
    EXPECT_EQ(reason, KSP_DIVERGED_NANORINF);
    EXPECT_TRUE(contains(failure, "1 of 9 members failed; the first is member 1 "));
    EXPECT_TRUE(contains(failure, "column 1"));
    EXPECT_TRUE(solves(solved[0], several, bad[0]));
    EXPECT_TRUE(solves(solved[1], several, bad[1], {1}));
    EXPECT_TRUE(solves(solved[2], several, bad[2]));
    // The first rank leads the member that fell back, and lists its first column first.
    std::vector expected(9, KSP_CONVERGED_ITERATING);
    expected[0] = KSP_DIVERGED_NANORINF;
    EXPECT_EQ(fallbacks_of(solver), expected);
    output_of([&] { solved = solve_columns(solver, columns); });
    expect_solved(solved, several);
  }
}

TEST_P(KrylovColumns, AreNamedWithTheReason) {
  std::vector<Values> bad = columns;
  bad[2][22] = NAN;
  const std::string options = "-pc_type jacobi -ksp_converged_reason -ksp_matsolve_batch_size 2";
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), options);
  const Options scope(options);
  const std::string printed = output_of([&] { solve_columns(solver, bad); });
  EXPECT_TRUE(contains(printed, "Members of columns 0 to 1: 6 CONVERGED_RTOL;"));
  EXPECT_TRUE(contains(printed, "Members of column 2: 2 CONVERGED_ATOL, 1 DIVERGED_NANORINF;"));
  EXPECT_TRUE(contains(printed, "member 1 (7 rows from row 20) of column 2: DIVERGED_NANORINF"));
}

TEST_P(KrylovColumns, KeepWhatPetscDoesAroundEachSolve) {
  const Held<KSP> watched = solver_for(make_matrix(MATAIJSHEAF, connected), "-pc_type jacobi");
  solve_columns(watched, columns);
  ok(KSPSetResidualHistory(watched, nullptr, PETSC_DECIDE, PETSC_FALSE));
  const std::vector<Solved> solved = solve_columns(watched, columns);
  expect_solved(solved, connected);
  PetscInt count = 0;
  ok(KSPGetResidualHistory(watched, nullptr, &count));
  EXPECT_EQ(count, solved[0].iterations + solved[1].iterations + 3);

  if (ranks() > 1) return;
  const Held<KSP> transformed = solver_for(make_matrix(MATAIJSHEAF, connected), "-pc_type eisenstat");
  EXPECT_LT(relative_residual(connected, solve_columns(transformed, columns)[1].x, columns[1]), 1e-8);
}

TEST_P(KrylovColumns, LoseTheOperatorsNullSpaceAsOneColumnDoes) {
  Sparse singular = grid(8, 6);
  const Values sums = singular.times(Values(48, 1));
  for (int row = 0; row < 48; ++row) singular.entries.push_back({row, row, -sums[row]});
  const Held<Mat> matrix = make_matrix(MATAIJ, singular);
  Held<MatNullSpace> constants;
  ok(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, nullptr, constants.address()));
  ok(MatSetNullSpace(matrix, constants));
  ok(MatSetTransposeNullSpace(matrix, constants));
  const Held<KSP> solver = solver_for(matrix, "-pc_type jacobi -ksp_max_it 80", make_matrix(MATAIJ, identity(48)));
  const Solved alone = solve(solver, b);
  EXPECT_EQ(solve_columns(solver, {b})[0].x, alone.x);
}

TEST_P(KrylovColumns, ErrorsAreRaisedOnAllRanks) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, several);
  std::vector<Values> right = columns;
  const auto error_with = [&](const std::string& options, Mat layout) {
    const Held<KSP> solver = solver_for(matrix, "-pc_type jacobi " + options);
    return error_of([&] { return KSPMatSolve(solver, make_columns(layout, right), make_columns(layout, columns)); });
  };
  // Later PETScs judge the limit themselves, by a depth of nesting that any earlier error has spoilt.
  if (PETSC_VERSION_LT(3, 19, 0)) {
    EXPECT_EQ(error_with("-ksp_max_it 2 -ksp_error_if_not_converged", matrix).code, PETSC_ERR_NOT_CONVERGED);
  }
  right[1][22] = NAN;
  for (const std::string options : {"", " -ksp_knoll"}) {
    // A debugging PETSc's own PCApply() stops at the NaN, on the rank that has it.
    if (PetscDefined(USE_DEBUG) && !options.empty()) continue;
    EXPECT_EQ(error_with("-ksp_error_if_not_converged" + options, matrix).code, PETSC_ERR_NOT_CONVERGED);
  }
  EXPECT_TRUE(contains(error_with("", make_matrix(MATAIJ, identity(47))).message, "split"));
}

INSTANTIATE_TEST_SUITE_P(Each, KrylovColumns, krylov_types(), name_of_type);

}  // namespace
}  // namespace sheaf::test
