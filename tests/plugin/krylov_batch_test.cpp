// Each member of a batch converges, or fails, on its own.
#include <algorithm>
#include <cmath>

#include "tests/plugin/systems.hpp"

namespace sheaf::test {
namespace {

class Batch : public testing::TestWithParam<const char*> {
 protected:
  static bool symmetric() { return GetParam() == std::string(KSPSHEAFCG); }

  static Solved run(const Sparse& entries, const Values& b, const std::string& options = "", const SolveWith& with = {},
                    Layout layout = {}) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries, layout);
    return solve(make_solver(matrix, "-pc_type jacobi -ksp_type " + std::string(GetParam()) + " " + options), b, with);
  }

  /// Each way that a member can be solved: among others, with PETSc's preconditioner, without one, and with triangular
  /// factors.
  static std::vector<std::string> paths() { return {"", "-pc_jacobi_abs", "-pc_type none", "-pc_type bjacobi"}; }
};

TEST_P(Batch, MatchesDenseLU) {
  const Sparse entries = batch({9, 20, 1, 14, 30}, symmetric());
  const Values b = random_values(entries.rows, 1);
  for (const std::string& path : paths()) {
    const Solved solved = run(entries, b, path);
    EXPECT_TRUE(solves(solved, entries, b)) << path;
    EXPECT_TRUE(close(solved.x, direct_solution(entries, b), 1e-8)) << path;
  }
}

TEST_P(Batch, RightHandSidesOfManyScales) {
  const Sparse entries = batch(std::vector(13, 11), symmetric());
  Values b = random_values(entries.rows, 1);
  for (int row = 0; row < entries.rows; ++row) b[row] *= std::pow(10.0, -(row / 11));
  for (const std::string& path : paths()) EXPECT_TRUE(solves(run(entries, b, path), entries, b)) << path;
}

TEST_P(Batch, TinyMemberHasTheSameSolution) {
  const Sparse member = dominant(12, 1, symmetric());
  const Sparse entries = Sparse{}.append(member).append(member, 1e-20).append(member);
  const Values own = random_values(12, 1);
  Values b;
  for (const double scale : {1.0, 1e-20, 1.0}) {
    for (const double value : own) b.push_back(scale * value);
  }
  for (const std::string& path : paths()) {
    const Solved solved = run(entries, b, path);
    EXPECT_TRUE(solves(solved, entries, b)) << path;
    EXPECT_TRUE(close(Values(solved.x.begin() + 12, solved.x.begin() + 24), direct_solution(member, own), 1e-8));
  }
}

std::vector<int> failed_members(const Solved& solved) {
  std::vector<int> failed;
  for (int k = 0; k < std::ssize(solved.members); ++k) {
    if (solved.members[k].reason < 0) failed.push_back(k);
  }
  return failed;
}

TEST_P(Batch, ExtremeRightHandSidesNeverConvergeFalsely) {
  for (const Sparse& entries : {batch({7, 8, 9}, symmetric()), batch({24}, symmetric())}) {
    for (const double scale : {1e-170, 1e170}) {
      Values b = random_values(entries.rows, 1);
      for (double& value : b) value *= scale;
      const Solved solved = run(entries, b);
      EXPECT_TRUE(solves(solved, entries, b, failed_members(solved))) << scale;
    }
  }
}

TEST_P(Batch, OneBadMemberAmong2000LeavesTheRestBitwiseUnchanged) {
  constexpr int size = 3;
  constexpr int bad = 1234;
  const Sparse good = batch(std::vector(2000, size), symmetric());
  const Values b = random_values(good.rows, 1);
  Values expected = run(good, b).x;
  std::fill_n(expected.begin() + bad * size, size, 0);
  for (const double fault : {double(NAN), double(INFINITY), 0.0}) {
    Sparse entries = good;
    for (Entry& entry : entries.entries) {
      if (entry.row == bad * size + 1) entry.value *= fault;
    }
    Solved solved = run(entries, b, "-ksp_max_it 50");
    EXPECT_TRUE(solves(solved, entries, b, {bad})) << fault;
    EXPECT_TRUE(contains(solved.failure, "member " + std::to_string(bad)));
    EXPECT_EQ(solved.reason, solved.members.at(bad).reason);
    std::fill_n(solved.x.begin() + bad * size, size, 0);
    EXPECT_TRUE(close(solved.x, expected, 0)) << fault;
  }
}

TEST_P(Batch, NaNInOneRightHandSideHarmsNoOtherMember) {
  const Sparse entries = batch({5, 6, 7, 8}, symmetric()).interleaved(3);
  Values b = random_values(entries.rows, 1);
  b[0] = NAN;
  for (const char* path : {"", "-pc_jacobi_abs", "-pc_type bjacobi"}) {
    const Solved solved = run(entries, b, path);
    EXPECT_TRUE(solves(solved, entries, b, {0})) << path;
    EXPECT_EQ(solved.reason, KSP_DIVERGED_NANORINF);
  }
}

TEST_P(Batch, ZeroRightHandSideOrExactGuessTakesNoIteration) {
  for (const Sparse& entries : {Sparse{}.append(grid(3, 2)).append(grid(4, 4)), grid(5, 4)}) {
    for (const std::string& path : paths()) {
      const Values zero(entries.rows);
      const Solved from_zero = run(entries, zero, path);
      EXPECT_TRUE(solves(from_zero, entries, zero));
      EXPECT_EQ(from_zero.iterations, 0);
      EXPECT_TRUE(close(from_zero.x, zero));
      const Values guess = random_values(entries.rows, 1);
      const Solved from_guess = run(entries, entries.times(guess), path, {.guess = guess});
      EXPECT_GT(from_guess.reason, 0);
      EXPECT_EQ(from_guess.iterations, 0);
      EXPECT_TRUE(close(from_guess.x, guess, 0));
    }
  }
}

TEST_P(Batch, ZeroRightHandSideWithAGuessGivesZero) {
  const Sparse entries = batch({6, 9}, symmetric());
  Values b = random_values(entries.rows, 1);
  std::fill_n(b.begin(), 6, 0);
  for (const std::string& path : paths()) {
    EXPECT_TRUE(solves(run(entries, b, path, {.guess = random_values(entries.rows, 2)}), entries, b)) << path;
  }
}

TEST_P(Batch, IdentityTakesOneStep) {
  const Values b = random_values(10, 1);
  for (const std::string& path : paths()) {
    const Solved solved = run(identity(10), b, path);
    EXPECT_TRUE(solves(solved, identity(10), b));
    EXPECT_EQ(solved.iterations, 1);
  }
}

TEST_P(Batch, OnlyTheSlowMemberHitsTheIterationLimit) {
  const Sparse entries = batch({2, 3}, symmetric()).append(grid(12, 12)).append(identity(1));
  const Values b = random_values(entries.rows, 1);
  for (const std::string& path : paths()) {
    const Solved solved = run(entries, b, path + " -ksp_max_it 5");
    EXPECT_TRUE(solves(solved, entries, b, {2})) << path;
    EXPECT_EQ(solved.reason, KSP_DIVERGED_ITS);
    EXPECT_EQ(solved.iterations, 5);
  }
}

TEST_P(Batch, SizesAroundTheHardwareLimits) {
  const Sparse entries = batch({1, 31, 32, 33, 1025, 1, 5000}, symmetric());
  const Values b = random_values(entries.rows, 1);
  EXPECT_TRUE(solves(run(entries, b), entries, b));
}

TEST_P(Batch, MemberCountsAroundTheHardwareLimits) {
  for (const int count : {0, 1, 65535, 65537}) {
    const Sparse entries = identity(count);
    const Values b = random_values(count, 1);
    EXPECT_TRUE(solves(run(entries, b), entries, b)) << count;
  }
}

TEST_P(Batch, InterleavedMembersThatSpanRanks) {
  const Sparse entries = batch({10, 11, 1, 12, 13}, symmetric()).interleaved(17);
  const Values b = random_values(entries.rows, 1);
  for (const std::string& path : paths()) EXPECT_TRUE(solves(run(entries, b, path), entries, b)) << path;
}

TEST_P(Batch, RanksWithoutRows) {
  const Sparse three = dense({{4, 0, 1}, {0, 4, 0}, {1, 0, 4}});
  for (const std::string& path : paths()) {
    EXPECT_TRUE(solves(run(three, {1, 2, 3}, path), three, {1, 2, 3})) << path;
    for (const Sparse& entries : {batch({4, 5}, symmetric()), batch({9}, symmetric())}) {
      const Values b = random_values(9, 1);
      EXPECT_TRUE(solves(run(entries, b, path, {}, all_on(ranks() - 1, entries)), entries, b)) << path;
    }
  }
}

TEST_P(Batch, EmptyRowIsNamed) {
  for (const int row : {0, 7, 14}) {
    Sparse entries = identity(15);
    entries.entries.erase(entries.entries.begin() + row);
    const Solved solved = run(entries, Values(15, 1));
    EXPECT_TRUE(solves(solved, entries, Values(15, 1), {row}));
    EXPECT_TRUE(contains(solved.failure, "row " + std::to_string(row) + " has no nonzero"));
  }
  EXPECT_TRUE(contains(run({4, 4}, Values(4, 1)).failure, "4 of 4 members failed"));
}

TEST_P(Batch, RepeatsBitwise) {
  const Sparse entries = batch({10, 150, 12, 13}, symmetric());
  const Values b = random_values(entries.rows, 1);
  const Held<KSP> solver =
      make_solver(make_matrix(MATAIJSHEAF, entries), "-pc_type jacobi -ksp_type " + std::string(GetParam()));
  const Values first = solve(solver, b).x;
  solve(solver, random_values(entries.rows, 2));
  EXPECT_TRUE(close(solve(solver, b).x, first, 0));
  EXPECT_TRUE(close(run(entries, b).x, first, 0));
}

INSTANTIATE_TEST_SUITE_P(Each, Batch, testing::Values(KSPSHEAFCG, KSPSHEAFBCGS, KSPSHEAFGMRES, KSPSHEAFIDR),
                         [](const auto& tested) { return tested.param; });

TEST(Breakdown, BiCGStabOnARotation) {
  for (const int extra : {0, 1}) {
    const Sparse entries = dense({{0, 1}, {-1, 0}}).append(identity(extra));
    Values b(entries.rows);
    b[0] = 1;
    const Solved solved = solve(make_solver(make_matrix(MATAIJSHEAF, entries), "-ksp_type sheafbcgs -pc_type none"), b);
    EXPECT_TRUE(solves(solved, entries, b, failed_members(solved)));
    EXPECT_TRUE(solved.reason > 0 || solved.reason == KSP_DIVERGED_BREAKDOWN) << solved.failure;
    EXPECT_TRUE(std::isfinite(solved.x[0]) && std::isfinite(solved.x[1]));
  }
}

TEST(Breakdown, CGReportsAnIndefiniteMatrix) {
  // A stored zero makes the two rows one member.
  const Sparse entries{2, 2, {{0, 0, 1}, {0, 1, 0}, {1, 0, 0}, {1, 1, -1}}};
  const Solved solved =
      solve(make_solver(make_matrix(MATAIJSHEAF, entries), "-ksp_type sheafcg -pc_type none"), {1, 1});
  EXPECT_EQ(solved.reason, KSP_DIVERGED_INDEFINITE_MAT) << solved.failure;
}

}  // namespace
}  // namespace sheaf::test
