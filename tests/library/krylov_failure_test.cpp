// Solves that should fail, and say so for the right member only.
#include <algorithm>

#include "tests/library/krylov_support.hpp"

namespace sheaf::test {
namespace {

using problems::block_diagonal;

bool all_finite(const Values& values) {
  return std::ranges::all_of(values, [](Scalar value) { return std::isfinite(value); });
}

class Failures : public testing::TestWithParam<std::tuple<Method, Preconditioner>> {
 protected:
  Attempt attempt{std::get<0>(GetParam()), std::get<1>(GetParam())};
};

TEST_P(Failures, ABadMemberLeavesTheOthersBitwiseUnchanged) {
  constexpr Index rows = 6;
  const Index count = is_slow() ? 21 : 2000;
  const Index bad = count / 2 + 3;
  std::vector<Csr> members;
  for (Index k = 0; k < count; ++k) members.push_back(dominant_matrix(rows, 4, true, 1, k));
  const Csr healthy = block_diagonal(members, count);
  const Values b = random_vector(healthy.rows(), 1);
  attempt.settings.max_iterations = 40;
  const Solved before = solve(healthy, b, attempt);

  for (const std::string_view fault : {"NaN entry", "infinite entry", "empty row", "NaN right-hand side"}) {
    SCOPED_TRACE(fault);
    Csr matrix = healthy;
    Values side = b;
    const Index row = bad * rows + 2;
    const auto entries = std::span(matrix.values).subspan(matrix.row_starts[row], CsrView(matrix).length(row));
    if (fault == "NaN entry") entries[0] = NAN;
    if (fault == "infinite entry") entries[0] = INFINITY;
    if (fault == "empty row") std::ranges::fill(entries, 0);
    if (fault == "NaN right-hand side") side[row] = NAN;
    Solved after = solve(matrix, side, attempt);
    EXPECT_EQ(check_reports(matrix, side, after, attempt), std::vector<Index>{bad});
    EXPECT_EQ(after.summary.first_failed.first_row, bad * rows);
    if (fault != "empty row") {
      EXPECT_EQ(after.summary.outcome, Outcome::not_finite);
    }
    std::copy_n(before.x.begin() + Offset{bad} * rows, rows, after.x.begin() + Offset{bad} * rows);
    EXPECT_EQ(after.x, before.x);
  }
}

TEST_P(Failures, OnlyTheSlowMemberHitsTheIterationLimit) {
  const std::vector<Csr> members{from_dense({{2, 1}, {1, 2}}), problems::grid(6, 7), from_dense({{3}})};
  const Csr matrix = block_diagonal(members, 3);
  const Values b = random_vector(matrix.rows(), 2);
  for (const int limit : {3, 17}) {
    attempt.settings.max_iterations = limit;
    attempt.settings.relative_tolerance = 1e-13;
    const Solved solved = solve(matrix, b, attempt);
    EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{1});
    EXPECT_EQ(solved.summary.outcome, Outcome::iteration_limit);
    EXPECT_EQ(solved.members[1].iterations, limit);
  }
}

TEST_P(Failures, AToleranceBelowRoundingIsNeverCalledMet) {
  const Csr matrix = block_diagonal(std::vector<Csr>{problems::grid(4, 7)}, 2);
  attempt.settings.relative_tolerance = 1e-19;
  for (const MemberReport& member : solve(matrix, random_vector(matrix.rows(), 3), attempt).members) {
    EXPECT_EQ(member.outcome, Outcome::stagnated);
    EXPECT_LT(member.residual_norm, 1e-13);
  }
}

INSTANTIATE_TEST_SUITE_P(Krylov, Failures,
                         testing::Combine(testing::Values(Method::cg, Method::bicgstab),
                                          testing::Values(Preconditioner::jacobi, Preconditioner::external)));

TEST(Breakdown, OfBicgstabLeavesAFiniteAnswer) {
  for (const Index count : {1, 5}) {
    Values b(2 * std::size_t(count));
    for (std::size_t row = 0; row < b.size(); row += 2) b[row] = 1;
    const Solved solved = solve(block_diagonal(std::vector<Csr>{from_dense({{0, 1}, {-1, 0}})}, count), b);
    EXPECT_EQ(solved.summary.outcome, Outcome::breakdown);
    EXPECT_EQ(solved.summary.failed_members, count);
    EXPECT_TRUE(all_finite(solved.x));
  }
}

TEST(Breakdown, CgReportsIndefinitenessButSolvesNegativeDefiniteSystems) {
  const std::vector<Csr> members{Csr{2, {0, 2, 3}, {0, 1, 1}, {1, 0, -1}}, from_dense({{-2, 1}, {1, -3}})};
  for (const Index count : {1, 2}) {
    const Csr matrix = block_diagonal(members, count);
    const Values b(matrix.rows(), 1);
    for (const auto& [preconditioner, outcome] : {std::pair{Preconditioner::none, Outcome::indefinite_matrix},
                                                  {Preconditioner::jacobi, Outcome::indefinite_preconditioner}}) {
      const Solved solved = solve(matrix, b, {Method::cg, preconditioner});
      EXPECT_EQ(check_reports(matrix, b, solved), std::vector<Index>{0});
      EXPECT_EQ(solved.summary.outcome, outcome);
      EXPECT_TRUE(all_finite(solved.x));
    }
  }
}

TEST(Misuse, IsRejectedByName) {
  KrylovSolver solver(device(), world(), Method::cg);
  EXPECT_EQ(error_of([&] { solver.solve({}, nullptr, nullptr); }), "a solve needs a matrix that has been set");
  const Csr wide = from_dense({{1, 2}});
  EXPECT_NE(error_of([&] { solver.set_matrix({wide}, Preconditioner::none); }).find("square"), std::string::npos);
}

}  // namespace
}  // namespace sheaf::test
