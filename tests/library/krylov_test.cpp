// Solves that should succeed, for every method, preconditioner and size of member.
#include <algorithm>
#include <numeric>

#include "solvers/krylov/scheme.hpp"
#include "tests/library/krylov_support.hpp"
#include "tests/library/repeats.hpp"

namespace sheaf::test {
namespace {

using problems::block_diagonal;

class Solves : public CaseTest {
 protected:
  using CaseTest::expect_solved;
  Solved expect_solved(const std::vector<Csr>& members) const {
    const Csr matrix = joined(members);
    return expect_solved(matrix, random_vector(matrix.rows(), 1));
  }
};

TEST_P(Solves, MembersOfEverySizeAndDensity) {
  std::vector<Csr> members;
  for (const Index rows : {1, 2, 4, 5, 8, 9, 12, 13, 16, 17, 24, 25, 31, 32, 33, 44, 45, 56, 57, 64, 65, 144, 300}) {
    for (const Index per_row : {3, 14, 28, 100}) {
      const int copies = rows <= 16 && per_row == 3 ? 9 : 1;
      for (int copy = 0; copy < copies; ++copy) members.push_back(member(rows, per_row, rows, copy));
    }
  }
  for (const Index rows : {1025, 2100, 4200}) members.push_back(member(rows, 6, rows, 0));
  for (const int side : {3, 4, 7, 10}) members.push_back(problems::grid(side, 7));
  const Solved solved = expect_solved(members);
  if (attempt.preconditioner != Preconditioner::external && world().size() == 1) {
    EXPECT_GE(solved.counts.batched, solved.counts.all - 2);
  }
}

TEST_P(Solves, MembersWithAFewFullRows) {
  std::vector<Csr> members;
  for (const Index rows : {40, 144, 700}) {
    std::vector<Values> dense(rows, Values(rows));
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < i; ++j) dense[i][j] = dense[j][i] = j % 30 == 0 ? -problems::uniform(i * rows + j) : 0;
      dense[i][i] = i % 30 == 0 ? rows : 30;
    }
    members.push_back(from_dense(dense));
  }
  expect_solved(members);
}

TEST_P(Solves, InterleavedMembersUnderAnySplit) {
  std::mt19937 random(11);
  attempt.declared = false;
  for (attempt.split_seed = 0; attempt.split_seed < 6; ++attempt.split_seed) {
    std::vector<Csr> members;
    for (int k = 0; k < 12; ++k) members.push_back(member(Index(1 + random() % 20), 4, random() % 3, k));
    const Csr matrix = block_diagonal(members, Index(members.size()));
    std::vector<Index> order(matrix.rows());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin() + attempt.split_seed % 2 * matrix.rows() / 2, order.end(), random);
    attempt.guess = attempt.split_seed % 3 == 0 ? random_vector(matrix.rows(), 9) : Values{};
    expect_solved(permuted(matrix, order), random_vector(matrix.rows(), 2));
  }
}

TEST_P(Solves, ShuffledAndRepeatedColumnsTakeTheStepsOfTheSummedMatrix) {
  attempt.declared = false;
  const Csr matrix = joined({member(12, 4, 1, 1), member(20, 5, 2, 2)});
  const Values b = random_vector(matrix.rows(), 1);
  const Solved solved = expect_solved(with_repeats(matrix), b);
  EXPECT_NEAR(solved.summary.most_iterations, expect_solved(matrix, b).summary.most_iterations, 1);
}

TEST_P(Solves, OneConnectedSystemRepeatsToTheBit) {
  const Csr matrix = problems::grid(is_slow() ? 9 : 21, 7);
  const Values b = random_vector(matrix.rows(), 3);
  const Solved solved = expect_solved(matrix, b);
  EXPECT_GT(solved.summary.most_iterations, attempt.preconditioner == Preconditioner::jacobi ? 16 : 4);
  EXPECT_EQ(solve(matrix, b, attempt).x, solved.x);
}

TEST_P(Solves, AnObserverSeesEachIterationOfALargeMemberAmongSmallOnes) {
  const std::vector<Csr> members{member(1, 1, 0, 0), member(4200, 4, 1, 1), member(3, 3, 2, 2)};
  const Csr matrix = block_diagonal(members, 3);
  const Values b = random_vector(matrix.rows(), 1);
  const Solved unobserved = solve(matrix, b, attempt);
  Values history;
  attempt.observer = [&](int iteration, Scalar residual_norm) {
    EXPECT_EQ(iteration, std::ssize(history));
    history.push_back(residual_norm);
  };
  EXPECT_EQ(solve(matrix, b, attempt).x, unobserved.x);
  ASSERT_EQ(std::ssize(history), unobserved.members[1].iterations + 1);
  EXPECT_LE(history.back(), 1e-8 * history.front());
}

TEST_P(Solves, ThreeRowsOnAnyNumberOfRanks) {
  attempt.declared = false;
  for (attempt.split_seed = 0; attempt.split_seed < 8; ++attempt.split_seed) {
    EXPECT_TRUE(are_close(expect_solved(from_dense({{4, 0, 1}, {0, 4, 0}, {1, 0, 4}}), {7, 8, 13}).x, {1, 2, 3}, 1e-8));
    expect_solved(member(3, 3, 0, 0), {1, 2, 3});
  }
}

TEST_P(Solves, RightHandSidesOfAnyMagnitude) {
  const Values scales{1, 1e-3, 1e-6, 1e-9, 1e-12, 1e-170, 1e170, 1e-300, 1e300};
  const std::vector<Csr> kinds{member(20, 5, 1, 1)};
  const Csr matrix = block_diagonal(kinds, Index(scales.size()));
  Values b = random_vector(matrix.rows(), 4);
  for (Index row = 0; row < matrix.rows(); ++row) b[row] *= scales[row / 20];
  expect_solved(matrix, b);
}

TEST_P(Solves, ScalingAMemberLeavesItsSolution) {
  std::vector<Csr> members(2, member(10, 5, 1, 1));
  for (Scalar& value : members[1].values) value *= 1e-20;
  Values b = random_vector(10, 5);
  for (Index row = 0; row < 10; ++row) b.push_back(b[row] * 1e-20);
  const Values x = expect_solved(block_diagonal(members, 2), b).x;
  EXPECT_TRUE(are_close({x.begin() + 10, x.end()}, {x.begin(), x.begin() + 10}, 1e-7));
}

TEST_P(Solves, AZeroRightHandSideOrAnExactGuessTakesNoIteration) {
  const Csr matrix = block_diagonal(std::vector<Csr>{member(7, 4, 1, 1)}, 2);
  attempt.guess = random_vector(14, 6);
  Values b = reference_product(matrix, attempt.guess);
  std::fill_n(b.begin(), 7, 0);
  const Solved solved = expect_solved(matrix, b);
  EXPECT_EQ(solved.summary.most_iterations, 0);
  Values expected = attempt.guess;
  std::fill_n(expected.begin(), 7, 0);
  EXPECT_EQ(solved.x, expected);
}

TEST_P(Solves, TheIdentityTakesOneStep) {
  Csr identity;
  identity.columns = 40;
  for (Index row = 0; row < 40; ++row) {
    identity.add(row, 1);
    // A stored zero still couples, so the second half is one member.
    if (row > 20) identity.add(row - 1, 0);
    identity.end_row();
  }
  const Values b = random_vector(40, 7);
  const Solved solved = expect_solved(identity, b);
  EXPECT_EQ(solved.summary.most_iterations, 1);
  EXPECT_TRUE(are_close(solved.x, b));
}

TEST_P(Solves, AnAbsoluteToleranceStopsSmallMembersSooner) {
  attempt.settings.absolute_tolerance = 1e-6;
  const Csr matrix = block_diagonal(std::vector<Csr>{member(30, 5, 1, 1)}, 2);
  Values b = random_vector(60, 8);
  for (Index row = 0; row < 60; ++row) b[row] *= row < 30 ? 1e-5 : 1e5;
  const Solved solved = expect_solved(matrix, b);
  EXPECT_EQ(solved.members[0].outcome, Outcome::converged_absolute);
  EXPECT_EQ(solved.members[1].outcome, Outcome::converged_relative);
  EXPECT_LT(solved.members[0].iterations, solved.members[1].iterations);
}

INSTANTIATE_TEST_SUITE_P(Krylov, Solves, testing::ValuesIn(all_cases()), testing::PrintToStringParamName());

using Batches = CaseTest;

TEST_P(Batches, OfAnyCountAreSolvedToTheLast) {
  const std::vector<Csr> kinds{from_dense({{3, 1}, {1, 2}}), from_dense({{2, -1}, {-1, 5}})};
  // Members that iterate in step cost the emulator a team each.
  const bool in_step = attempt.preconditioner == Preconditioner::external;
  const Index edge = !is_slow() ? 65536 : in_step ? 4 : 128;
  for (const Index count : {0, 1, edge - 1, edge + 1}) {
    SCOPED_TRACE(count);
    const Csr matrix = block_diagonal(kinds, count);
    expect_solved(matrix, random_vector(matrix.rows(), 1));
  }
}

TEST_P(Batches, NeedNoWorkspaceForMembersThatAreNotInFlight) {
  if (attempt.preconditioner == Preconditioner::external || world().size() > 1) GTEST_SKIP();
  constexpr Index rows = 40;
  attempt.declared = true;
  attempt.options = {.restart = 100, .shadows = 8, .block_size = 2};
  const std::vector<Csr> kinds{member(rows, 3, 1, 1)};
  // More than the device has in flight.
  const Index many = is_slow() ? 24 : device().is_gpu() ? 20000 : 500;
  const auto scalars_per_member = [&](bool solving) {
    const auto bytes_for = [&](Index count) {
      Posed posed(block_diagonal(kinds, count), attempt);
      if (solving) {
        EXPECT_TRUE(is_converged(posed.solve(Values(count * rows, 1)).summary.outcome));
      }
      return double(posed.solver.device_bytes());
    };
    return (bytes_for(2 * many) - bytes_for(many)) / many / sizeof(Scalar);
  };
  const double in_all = scalars_per_member(true);
  // What CG stores before any solve is the matrix and its preconditioner.
  attempt.method = Method::cg;
  EXPECT_LT(in_all, scalars_per_member(false) + rows);
}

INSTANTIATE_TEST_SUITE_P(Krylov, Batches, testing::ValuesIn(essential_cases()), testing::PrintToStringParamName());

TEST(Coupling, IsFoundAndALargeMemberWithASmallShareOfBStillGainsFromThePreconditioner) {
  const Csr matrix = block_diagonal(std::vector<Csr>{from_dense({{1}}), problems::grid(7, 7)}, 2);
  const Index rows = matrix.rows();
  // The inverse of the grid's part, and a little of the loose row mixed in.
  KrylovSolver solver(device(), {}, Method::cg);
  const auto host_device = open_device({DeviceKind::cpu});
  KrylovSolver exact(*host_device, {}, Method::cg);
  exact.set_matrix({matrix}, Preconditioner::jacobi);
  const auto preconditioner = [&](Scalar mixing) -> LinearMap {
    return [&, mixing](const Scalar* from, Scalar* to) {
      Values r(rows);
      Values z(rows);
      device().transfer(r.data(), from, rows * sizeof(Scalar));
      exact.solve({.relative_tolerance = 1e-13}, r.data(), z.data());
      z[0] += mixing * r[1];
      z[1] += mixing * r[0];
      device().transfer(to, z.data(), rows * sizeof(Scalar));
    };
  };
  solver.set_matrix({matrix}, Preconditioner::external);
  EXPECT_FALSE(solver.couples_members(preconditioner(0)));
  EXPECT_TRUE(solver.couples_members(preconditioner(0.1)));

  solver.set_matrix({matrix}, Preconditioner::external_coupling);
  Values b = random_vector(rows, 1);
  b[0] = 1e6;
  const Array<Scalar> x = on_device(Values(rows, NAN));
  const SolveSummary summary = solver.solve({}, on_device(b).data(), x.data(), preconditioner(0.1));
  EXPECT_EQ(check_reports(matrix, b, {summary, solver.counts(), x.to_host(), solver.reports()}), std::vector<Index>{});
  EXPECT_LT(summary.most_iterations, exact.solve({}, b.data(), Values(rows).data()).most_iterations / 2);
}

TEST(Scheme, ChangesOnlyWithOptionsThatApply) {
  const KrylovOptions unusual{.restart = 7, .shadows = 2, .block_size = 5, .omega = 1.5, .fallback_rows = 9};
  const auto changes = [&](Method method, Preconditioner preconditioner) {
    return make_scheme(unusual, method, preconditioner) != make_scheme({}, method, preconditioner);
  };
  EXPECT_FALSE(changes(Method::cg, Preconditioner::ilu));
  EXPECT_TRUE(changes(Method::gmres, Preconditioner::ilu));
  EXPECT_TRUE(changes(Method::idr, Preconditioner::ilu));
  EXPECT_TRUE(changes(Method::cg, Preconditioner::sor));
  EXPECT_TRUE(changes(Method::cg, Preconditioner::block_jacobi));
}

/// The textbook method, in long double.
int reference_cg_iterations(const Csr& matrix, const Values& b) {
  const Values d = diagonal(matrix);
  const auto dot = [](const Values& u, const Values& v) {
    return std::inner_product(u.begin(), u.end(), v.begin(), 0.0L);
  };
  Values r = b;
  Values p(b.size());
  Values z(b.size());
  int iterations = 0;
  for (long double rho = 1; dot(r, r) > 1e-16 * dot(b, b); ++iterations) {
    std::ranges::transform(r, d, z.begin(), std::divides());
    const long double previous = std::exchange(rho, dot(r, z));
    for (std::size_t i = 0; i < p.size(); ++i) p[i] = Scalar(z[i] + rho / previous * p[i]);
    const Values q = reference_product(matrix, p);
    const long double alpha = rho / dot(p, q);
    for (std::size_t i = 0; i < p.size(); ++i) r[i] -= Scalar(alpha * q[i]);
  }
  return iterations;
}

TEST(Cg, TakesTheTextbookIterationsInEverySpace) {
  const std::vector<Csr> kinds{problems::grid(6, 7)};
  const Values one = random_vector(kinds[0].rows(), 1);
  const int expected = reference_cg_iterations(kinds[0], one);
  for (const Index count : {1, 2, 9}) {
    Values b;
    for (Index k = 0; k < count; ++k) b.insert(b.end(), one.begin(), one.end());
    for (const MemberReport& member : solve(block_diagonal(kinds, count), b, {Method::cg}).members) {
      EXPECT_EQ(member.iterations, expected);
    }
  }
}

}  // namespace
}  // namespace sheaf::test
