// PC sheaflu on members that cannot be factored, and on misuse.
#include <cmath>

#include "tests/plugin/direct_support.hpp"

namespace sheaf::test {
namespace {

/// Member 2, in rows 7 and 8, is [1 1; 1 corner].
Sparse with_corner(double corner) {
  return batch({4, 3}, true).append(dense({{1, 1}, {1, corner}})).append(batch({5, 1, 6}, true));
}

const Sparse singular = with_corner(1);
const Sparse regular = with_corner(2);
const Values b = random_values(regular.rows, 1);
const std::string named = "1 of 6 members failed; the first is member 2 (2 rows from row 7)";

/// What every member but that one must give.
Values others_solved(const Values& right) {
  Values x = direct_solution(regular, right);
  x[7] = x[8] = NAN;
  return x;
}

PCFailedReason failed_reason(KSP solver) {
  PCFailedReason reason = PC_NOERROR;
  ok(PCGetFailedReason(pc_of(solver), &reason));
  return reason;
}

TEST(DirectFailure, ASingularMemberIsNamedAndHarmsNoOther) {
  for (const std::string options : {"", "-pc_sheaflu_storage band", "-pc_sheaflu_storage sparse"}) {
    for (const MatType type : {MATAIJSHEAF, MATAIJ}) {
      const Held<KSP> solver = make_solver(make_matrix(type, singular), direct + options);
      for (const bool transposed : {false, true}) {
        const Solved solved = solve(solver, b, {.transposed = transposed});
        EXPECT_EQ(solved.reason, KSP_DIVERGED_PC_FAILED);
        EXPECT_TRUE(close(solved.x, others_solved(b)));
      }
      EXPECT_EQ(failed_reason(solver), PC_FACTOR_NUMERIC_ZEROPIVOT);
      EXPECT_TRUE(contains(factor_failure(solver), named + ", which is singular"));
      EXPECT_TRUE(contains(view_of(solver), named));
      for (const PCSheafLUMember& member : factored_members(solver)) {
        EXPECT_EQ(member.status, member.first_row == 7 ? PC_SHEAFLU_SINGULAR : PC_SHEAFLU_FACTORED);
        EXPECT_EQ(member.failed_step, member.first_row == 7 ? 1 : -1);
      }
    }
  }
}

TEST(DirectFailure, SeveralRightHandSidesKeepTheOtherMembers) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, singular);
  const Held<KSP> solver = make_solver(matrix, direct);
  const Held<Mat> x = make_columns(matrix, {b, b});
  ok(KSPMatSolve(solver, make_columns(matrix, {b, b}), x));
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  ok(KSPGetConvergedReason(solver, &reason));
  EXPECT_EQ(reason, KSP_DIVERGED_PC_FAILED);
  for (const Values& column : columns_of(x)) EXPECT_TRUE(close(column, others_solved(b)));
}

TEST(DirectFailure, ComesAndGoesWithTheValues) {
  for (const std::string method : {"preonly", "gmres", "cg", "sheafcg", "sheafbcgs"}) {
    SCOPED_TRACE(method);
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, regular);
    const Held<KSP> solver = make_solver(matrix, "-pc_type sheaflu -ksp_type " + method);
    add_entries(matrix, {0, 0, {{8, 8, -1}}});
    const Solved failed = solve(solver, b);
    EXPECT_EQ(failed.reason, KSP_DIVERGED_PC_FAILED);
    if (method.starts_with("sheaf")) {
      EXPECT_TRUE(solves(failed, singular, b, {2}));
    }
    add_entries(matrix, {0, 0, {{8, 8, 1}}});
    const Solved solved = solve(solver, b);
    EXPECT_GT(solved.reason, 0);
    EXPECT_TRUE(close(solved.x, direct_solution(regular, b)));
    EXPECT_EQ(failed_reason(solver), PC_NOERROR);
    EXPECT_EQ(factor_failure(solver), "");
  }
}

TEST(DirectFailure, IsAnErrorOnAllRanksWhenAsked) {
  for (const std::string method : {"preonly", "gmres", "sheafbcgs"}) {
    SCOPED_TRACE(method);
    const Held<KSP> solver = make_solver(make_matrix(MATAIJSHEAF, singular),
                                         "-ksp_error_if_not_converged -pc_type sheaflu -ksp_type " + method);
    for (int attempt = 0; attempt < (method == "sheafbcgs" ? 1 : 3); ++attempt) {
      const Held<Vec> right = make_vector(VECSHEAF, b);
      const Held<Vec> x = make_vector(VECSHEAF, b);
      const Raised raised = error_of([&] { return KSPSolve(solver, right, x); });
      EXPECT_EQ(raised.code, PETSC_ERR_NOT_CONVERGED);
      EXPECT_TRUE(contains(raised.message, named));
      if (method == "gmres") continue;
      Values found = values_of(x);
      found[7] = found[8] = NAN;
      EXPECT_TRUE(close(found, others_solved(b)));
    }
  }
}

TEST(DirectFailure, ApplyAloneRaisesTheErrorWhenAsked) {
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, singular), direct);
  const Held<Vec> right = make_vector(VECSHEAF, b);
  const Held<Vec> x = make_vector(VECSHEAF, b);
  ok(PCApply(pc_of(solver), right, x));
  EXPECT_TRUE(close(values_of(x), others_solved(b)));
  ok(PCSetErrorIfFailure(pc_of(solver), PETSC_TRUE));
  EXPECT_TRUE(contains(error_of([&] { return PCApply(pc_of(solver), right, x); }).message, named));
}

TEST(DirectFailure, ReachesTheOuterSolverFromASubdomain) {
  const Sparse matrix = Sparse(singular).append(batch({4, 4}, true), 0);
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, matrix), "-pc_type bjacobi -sub_pc_type sheaflu");
  EXPECT_EQ(solve(solver, Values(matrix.rows, 1)).reason, KSP_DIVERGED_PC_FAILED);
}

TEST(DirectFailure, EachCauseHasItsWords) {
  const auto failure_of = [](const Sparse& member, const std::string& options) {
    const Held<KSP> solver = make_solver(make_matrix(MATAIJ, identity(1).append(member)), direct + options);
    return factor_failure(solver) + " " + std::to_string(factored_members(solver).at(1).status) + " " +
           PCFailedReasons[failed_reason(solver)];
  };
  EXPECT_TRUE(contains(failure_of(dense({{1e-13, 1}, {1, 1}}), "-pc_sheaflu_pivot 0"),
                       "pivoting is off 2 FACTOR_NUMERIC_ZEROPIVOT"));
  EXPECT_TRUE(contains(failure_of(dense({{4, 1}, {2, 3}}), "-pc_sheaflu_factorization cholesky"),
                       "not symmetric positive definite 3 FACTOR_OTHER"));
  EXPECT_TRUE(contains(failure_of(dense({{1, 1, 1}, {0, 0, 0}, {1, 2, 3}}), ""), "row 2 has no nonzero entry 1"));
}

Raised set_up_error(Mat matrix, const std::string& options = "") {
  const Options scope(direct + options);
  Held<KSP> solver;
  ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
  ok(KSPSetOperators(solver, matrix, matrix));
  return error_of([&] {
    const PetscErrorCode code = KSPSetFromOptions(solver);
    return code != 0 ? code : KSPSetUp(solver);
  });
}

TEST(DirectMisuse, BadOperatorsAreRejectedOnAllRanks) {
  EXPECT_TRUE(contains(set_up_error(make_matrix(MATAIJ, random_sparse(6, 7, 2, 1))).message, "square"));
  EXPECT_TRUE(contains(set_up_error(make_matrix(MATAIJ, grid(40000, 1))).message, "40000"));

  Held<Mat> shell;
  ok(MatCreateShell(PETSC_COMM_WORLD, 2, 2, PETSC_DETERMINE, PETSC_DETERMINE, nullptr, shell.address()));
  EXPECT_TRUE(contains(set_up_error(shell).message, "type shell"));

  const Held<Mat> matrix = make_matrix(MATAIJ, identity(2 * ranks()));
  if (ranks() > 1) {
    PetscInt size = 2;
    if (rank() == 0) ok(MatSetVariableBlockSizes(matrix, 1, &size));
    EXPECT_TRUE(contains(set_up_error(matrix).message, "not for the 2 rows from row 2"));
  }
  if (rank() == 0) ok(MatSetValue(matrix, 0, 0, 1, ADD_VALUES));
  EXPECT_TRUE(contains(set_up_error(matrix).message, "not assembled"));
}

TEST(DirectMisuse, BadSettingsAndCallsAreRejected) {
  const Held<Mat> matrix = make_matrix(MATAIJ, regular);
  EXPECT_TRUE(contains(set_up_error(matrix, "-pc_sheaflu_storage attic").message, "attic"));
  const Held<KSP> solver = make_solver(matrix, direct);
  EXPECT_NE(error_of([&] { return PCSheafLUSetFactorization(pc_of(solver), PCSheafLUFactorization(3)); }).code, 0);
  ok(KSPReset(solver));
  IS order = nullptr;
  EXPECT_TRUE(contains(error_of([&] { return PCSheafLUGetPermutations(pc_of(solver), &order, nullptr); }).message,
                       "not been set up"));
  ok(PCSetType(pc_of(solver), PCJACOBI));
  EXPECT_NE(error_of([&] { return PCSheafLUGetMembers(pc_of(solver), nullptr, nullptr); }).code, 0);
}

}  // namespace
}  // namespace sheaf::test
