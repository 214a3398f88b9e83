// A program's own tolerances, stopping rule and logger for the members of a Krylov solve.
#include <cmath>
#include <map>

#include "tests/plugin/krylov_fixture.hpp"

namespace sheaf::test {
namespace {

class KrylovMembers : public KrylovFixture {
 protected:
  /// Of one of several members, in their own order.
  double residual_of(const Sparse& entries, const Solved& solved, int index) const {
    const Values product = entries.times(solved.x);
    const KSPSheafMember& member = solved.members.at(index);
    double residual = 0;
    double right = 0;
    for (int row = member.first_row; row < member.first_row + member.rows; ++row) {
      residual = std::hypot(residual, b[row] - product[row]);
      right = std::hypot(right, b[row]);
    }
    return residual / right;
  }
  /// The first member is solved roughly, and the last closely.
  void expect_own_tolerances(const Sparse& entries, const Solved& solved) const {
    EXPECT_GT(solved.reason, 0);
    EXPECT_LE(residual_of(entries, solved, 0), 1e-2);
    EXPECT_GT(residual_of(entries, solved, 0), 1e-6);
    EXPECT_LE(residual_of(entries, solved, 2), 1.1e-12);
  }
};

double tolerance_of(PetscInt first_row) { return first_row == 0 ? 1e-2 : 1e-12; }

std::vector<KSPSheafMember> listed_by(KSP solver) {
  PetscInt count = 0;
  const KSPSheafMember* members = nullptr;
  ok(KSPSheafListMembers(solver, &count, &members));
  return {members, members + count};
}

void set_tolerances(KSP solver) {
  Values tolerances;
  for (const KSPSheafMember& member : listed_by(solver)) tolerances.push_back(tolerance_of(member.first_row));
  ok(KSPSheafSetMemberTolerances(solver, PetscInt(tolerances.size()), tolerances.data()));
}

PetscErrorCode own_rule(KSP, const KSPSheafProgress* at, KSPSheafVerdict* verdict, void*) {
  if (at->residual_norm <= tolerance_of(at->first_row) * at->rhs_norm) *verdict = KSP_SHEAF_CONVERGED;
  return 0;
}

TEST_P(KrylovMembers, AreListedBeforeAnySolve) {
  const Sparse entries = blocked(batch({10, 3, 11}, true), 2);
  for (const MatType type : {MATAIJSHEAF, MATBAIJ}) {
    const Held<Mat> matrix = make_matrix(type, entries, {.block_size = 2});
    Held<KSP> solver;
    ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
    ok(KSPSetType(solver, GetParam()));
    ok(KSPSetOperators(solver, matrix, matrix));
    const std::vector<KSPSheafMember> own = listed_by(solver);
    std::vector<PetscInt> found;
    for (const auto& member : from_all_ranks(own.data(), int(own.size()))) {
      found.insert(found.end(), {member.first_row, member.rows});
    }
    EXPECT_EQ(found, (std::vector<PetscInt>{0, 20, 20, 6, 26, 22})) << type;
  }
}

TEST_P(KrylovMembers, TolerancesLastUntilTheMembersChange) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, several);
  const Held<KSP> solver = solver_for(matrix, "-pc_type jacobi");
  set_tolerances(solver);
  expect_own_tolerances(several, solve(solver, b));
  expect_own_tolerances(several.transposed(), solve(solver, b, {.transposed = true}));
  ok(MatShift(matrix, 0.25));
  ok(KSPSheafSetFallback(solver, PETSC_FALSE));
  const Sparse shifted = entries_of(matrix);
  expect_own_tolerances(shifted, solve(solver, b));

  ok(KSPSheafSetMemberTolerances(solver, 0, nullptr));
  EXPECT_TRUE(solves(solve(solver, b), shifted, b));
  EXPECT_TRUE(solves(solve(solver, b, {.transposed = true}), shifted.transposed(), b));
  set_tolerances(solver);
  const Sparse other = batch({19, 8, 21}, symmetric());
  const Held<Mat> next = make_matrix(MATAIJSHEAF, other);
  ok(KSPSetOperators(solver, next, next));
  EXPECT_TRUE(solves(solve(solver, b), other, b));
  EXPECT_TRUE(solves(solve(solver, b, {.transposed = true}), other.transposed(), b));
}

TEST_P(KrylovMembers, BadTolerancesOnOneRankAreRejectedOnAll) {
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), "-pc_type jacobi");
  const auto rejects = [&](const Values& given) {
    const auto set = [&] { return KSPSheafSetMemberTolerances(solver, PetscInt(given.size()), given.data()); };
    return contains(error_of(set).message, "tolerance");
  };
  const std::size_t count = listed_by(solver).size();
  EXPECT_TRUE(rejects(Values(count + (rank() == 0 ? 1 : 0), 0.1)));
  EXPECT_TRUE(rejects(Values(count, rank() == 0 ? -1 : 0.1)));
  EXPECT_NE(error_of([&] { return KSPSheafSetMemberTolerances(solver, rank() == 0 ? 1 : 0, nullptr); }).code, 0);
  EXPECT_TRUE(solves(solve(solver, b), several, b));
}

TEST_P(KrylovMembers, RuleTakesThePlaceOfTheTolerances) {
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), "-pc_type jacobi -ksp_sheaf_fallback 0");
  ok(KSPSheafSetStoppingRule(solver, own_rule, nullptr, nullptr));
  expect_own_tolerances(several, solve(solver, b));
  expect_own_tolerances(several.transposed(), solve(solver, b, {.transposed = true}));
  const auto impatient = [](KSP, const KSPSheafProgress* at, KSPSheafVerdict* verdict, void*) -> PetscErrorCode {
    if (at->first_row == 20 && at->iterations == 2) *verdict = KSP_SHEAF_DIVERGED;
    return 0;
  };
  ok(KSPSheafSetStoppingRule(solver, impatient, nullptr, nullptr));
  ok(KSPSetTolerances(solver, 0.9, 0, 1e5, 4));
  const Solved stopped = solve(solver, b);
  EXPECT_EQ(stopped.members.at(0).reason, KSP_DIVERGED_ITS);
  EXPECT_EQ(stopped.members.at(0).iterations, 4);
  EXPECT_EQ(stopped.members.at(1).reason, KSP_DIVERGED_DTOL);
  EXPECT_EQ(stopped.members.at(1).iterations, 2);
  ok(KSPSheafSetStoppingRule(solver, nullptr, nullptr, nullptr));
  ok(KSPSetTolerances(solver, 1e-10, 0, 1e5, 100));
  EXPECT_TRUE(solves(solve(solver, b), several, b));
}

TEST_P(KrylovMembers, LoggerSeesEachMemberFromStartToEnd) {
  using Log = std::map<PetscInt, std::vector<KSPSheafProgress>>;
  Log log;
  const Sparse entries = several.interleaved(5);
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, entries), "-pc_type jacobi");
  const auto keep = [](KSP, const KSPSheafProgress* at, void* kept) -> PetscErrorCode {
    (*static_cast<Log*>(kept))[at->first_row].push_back(*at);
    return 0;
  };
  ok(KSPSheafSetLogger(solver, keep, &log, nullptr));
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
  PetscInt count = 0;
  const KSPSheafMember* members = nullptr;
  ok(KSPSheafGetMembers(solver, &count, &members));
  EXPECT_EQ(std::ssize(log), count);
  for (const KSPSheafMember& member : std::vector(members, members + count)) {
    const std::vector<KSPSheafProgress>& seen = log.at(member.first_row);
    EXPECT_EQ(seen.front().iterations, 0);
    EXPECT_DOUBLE_EQ(seen.front().residual_norm, seen.front().rhs_norm);
    for (std::size_t k = 1; k < seen.size(); ++k) EXPECT_LE(seen[k].iterations - seen[k - 1].iterations, 1);
    EXPECT_EQ(seen.back().rows, member.rows);
    EXPECT_EQ(seen.back().iterations, member.iterations);
    EXPECT_DOUBLE_EQ(seen.back().residual_norm, member.residual_norm);
    EXPECT_TRUE(seen.back().verified);
  }
}

TEST_P(KrylovMembers, ContextsAreDestroyedOnce) {
  int destroyed[3] = {};
  const auto count = [](void* times) -> PetscErrorCode {
    ++*static_cast<int*>(times);
    return 0;
  };
  Held<KSP> solver = solver_for(make_matrix(MATAIJ, several), "-pc_type jacobi");
  ok(KSPSheafSetStoppingRule(solver, own_rule, &destroyed[0], count));
  ok(KSPSheafSetStoppingRule(solver, own_rule, &destroyed[0], count));
  EXPECT_EQ(destroyed[0], 0);
  ok(KSPSheafSetStoppingRule(solver, own_rule, &destroyed[1], count));
  ok(KSPSheafSetLogger(solver, nullptr, &destroyed[2], count));
  ok(KSPReset(solver));
  EXPECT_EQ(std::vector(destroyed, destroyed + 3), (std::vector{1, 0, 0}));
  ok(KSPSetType(solver, KSPCG));
  EXPECT_TRUE(
      contains(error_of([&] { return KSPSheafSetLogger(solver, nullptr, nullptr, nullptr); }).message, "Sheaf"));
  solver = {};
  EXPECT_EQ(std::vector(destroyed, destroyed + 3), (std::vector{1, 1, 1}));
}

TEST_P(KrylovMembers, ErrorInACallbackIsRaisedOnAllRanks) {
  const auto logger = [](KSP, const KSPSheafProgress* at, void*) -> PetscErrorCode {
    PetscCheck(at->first_row != 27 || at->iterations < 2, PETSC_COMM_SELF, PETSC_ERR_USER, "the logger failed here");
    return 0;
  };
  const auto rule = [](KSP, const KSPSheafProgress* at, KSPSheafVerdict*, void*) -> PetscErrorCode {
    PetscCheck(at->first_row != 27 || at->iterations < 2, PETSC_COMM_SELF, PETSC_ERR_USER, "the stopping rule failed");
    return 0;
  };
  for (const bool is_rule : {false, true}) {
    const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), "-pc_type jacobi -ksp_max_it 40");
    ok(is_rule ? KSPSheafSetStoppingRule(solver, rule, nullptr, nullptr)
               : KSPSheafSetLogger(solver, logger, nullptr, nullptr));
    const Raised raised =
        error_of([&] { return KSPSolve(solver, make_vector(VECSHEAF, b), make_vector(VECSHEAF, b)); });
    EXPECT_EQ(raised.code, PETSC_ERR_USER);
    EXPECT_TRUE(contains(raised.message, is_rule ? "the stopping rule" : "the logger failed"));
    ok(KSPSheafSetLogger(solver, nullptr, nullptr, nullptr));
    ok(KSPSheafSetStoppingRule(solver, own_rule, nullptr, nullptr));
    expect_own_tolerances(several, solve(solver, b));
  }
}

TEST_P(KrylovMembers, OneRankMayLogButARuleThereIsAnError) {
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), "-pc_type jacobi");
  const auto logger = [](KSP, const KSPSheafProgress*, void* calls) -> PetscErrorCode {
    ++*static_cast<int*>(calls);
    return 0;
  };
  int calls = 0;
  if (rank() == 0) ok(KSPSheafSetLogger(solver, logger, &calls, nullptr));
  EXPECT_TRUE(solves(solve(solver, b), several, b));
  EXPECT_EQ(calls > 0, rank() == 0);
  if (rank() == ranks() - 1) ok(KSPSheafSetMonitorMembers(solver, PETSC_TRUE));
  EXPECT_TRUE(contains(output_of([&] { solve(solver, b); }), "0 KSP Members 3"));
  if (ranks() == 1) return;
  if (rank() == 0) ok(KSPSheafSetStoppingRule(solver, own_rule, nullptr, nullptr));
  const Raised raised = error_of([&] { return KSPSolve(solver, make_vector(VECSHEAF, b), make_vector(VECSHEAF, b)); });
  EXPECT_TRUE(contains(raised.message, "on every rank"));
}

INSTANTIATE_TEST_SUITE_P(Each, KrylovMembers, krylov_types(), name_of_type);

}  // namespace
}  // namespace sheaf::test
