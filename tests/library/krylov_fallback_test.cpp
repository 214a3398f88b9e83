// Members that a method fails on are solved again by LU. A guess of NaN makes any method fail on any member.
#include <numeric>

#include "tests/library/krylov_support.hpp"

namespace sheaf::test {
namespace {

using problems::block_diagonal;

/// Unsymmetric, and in need of pivoting: a dominant matrix with each row moved up by one.
Csr rotated(Index rows, Index per_row, std::uint32_t pattern, std::uint32_t values) {
  const Csr dominant = dominant_matrix(rows, per_row, false, pattern, values);
  Csr matrix;
  matrix.columns = rows;
  for (Index row = 0; row < rows; ++row) {
    const Index source = (row + 1) % rows;
    for (Index k = dominant.row_starts[source]; k < dominant.row_starts[source + 1]; ++k) {
      matrix.add(dominant.column_indices[k], dominant.values[k]);
    }
    matrix.end_row();
  }
  return matrix;
}

/// Positive definite and connected, with eigenvalues spread so widely that no method gets far without a preconditioner.
Csr graded(Index rows) {
  Csr matrix;
  matrix.columns = rows;
  for (Index row = 0; row < rows; ++row) {
    matrix.add(row, std::pow(1e14, Scalar(row) / (rows - 1)));
    if (row > 0) matrix.add(row - 1, 0);
    matrix.end_row();
  }
  return matrix;
}

/// The same matrix with each entry stored as two parts.
Csr with_repeats(const Csr& matrix) {
  Csr result;
  result.columns = matrix.columns;
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (const Scalar share : {0.25, 0.75}) {
      for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
        result.add(matrix.column_indices[k], share * matrix.values[k]);
      }
    }
    result.end_row();
  }
  return result;
}

using Fallbacks = CaseTest;

TEST_P(Fallbacks, SolveOnlyTheFailedMembersAndLeaveTheOthersBitwiseUnchanged) {
  std::vector<Csr> members;
  for (const Index rows : {1, 2, 7, 7, 7, 7, 7, 7, 7, 33, is_slow() ? 70 : 700}) {
    for (const bool fails : {false, true}) {
      const auto seed = std::uint32_t(members.size());
      members.push_back(fails ? rotated(rows, 5, rows, seed) : member(std::min(rows, 20), 4, rows, seed));
      attempt.guess.insert(attempt.guess.end(), members.back().rows(), fails ? NAN : 1);
    }
  }
  const Csr matrix = joined(members);
  const Values b = random_vector(matrix.rows(), 1);
  const Solved solved = solve(matrix, b, attempt);
  EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{});
  attempt.options.fallback_rows = 0;
  const Solved without = solve(matrix, b, attempt);
  EXPECT_EQ(without.summary.failed_members, std::ssize(members) / 2);
  for (std::size_t k = 0; k < members.size(); ++k) {
    const MemberReport& report = solved.members[k];
    EXPECT_EQ(report.fell_back_from, k % 2 == 1 ? std::optional(Outcome::not_finite) : std::nullopt) << k;
    EXPECT_EQ(report.iterations, without.members[k].iterations);
    if (k % 2 == 1) continue;
    EXPECT_EQ(part_of(solved.x, report.first_row, report.rows), part_of(without.x, report.first_row, report.rows));
  }
}

TEST_P(Fallbacks, TakeInterleavedMembersWithRepeatedColumnsAndFollowNewValues) {
  std::vector<Csr> members;
  for (const Index rows : {3, 3, 3, 3, 3, 12, 70}) members.push_back(rotated(rows, 4, rows, members.size()));
  std::vector<Index> order(joined(members).rows());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin() + 6, order.end(), std::mt19937(3));
  Csr matrix = with_repeats(permuted(joined(members), order));
  const Values b = random_vector(matrix.rows(), 2);
  attempt.declared = false;
  attempt.guess = Values(matrix.rows(), NAN);
  Posed posed(matrix, attempt);
  for (int round = 0; round < 2; ++round) {
    const Solved solved = posed.solve(b);
    EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{});
    EXPECT_EQ(solved.summary.fell_back, std::ssize(members));
    EXPECT_EQ(posed.solve(b).x, solved.x);
    for (Scalar& value : matrix.values) value *= value > 0 ? 3 : 2;
    posed.set_matrix(matrix);
  }
}

TEST_P(Fallbacks, TakeOverAMemberThatStallsIfTheyMay) {
  constexpr Index rows = 50;
  constexpr int limit = 4 * rows + 120;
  attempt.preconditioner = Preconditioner::none;
  attempt.settings.max_iterations = limit;
  attempt.settings.divergence_tolerance = INFINITY;
  const Csr matrix = joined({member(4, 3, 1, 1), graded(rows)});
  const Values b = random_vector(matrix.rows(), 3);
  Posed posed(matrix, attempt);
  const Solved solved = posed.solve(b);
  EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{});
  EXPECT_EQ(solved.members[1].fell_back_from, Outcome::stagnated);
  EXPECT_LT(solved.members[1].iterations, limit);
  if (is_slow()) return;

  const auto expect_no_fallback = [&] {
    const Solved alone = posed.solve(b);
    EXPECT_EQ(alone.summary.outcome, Outcome::iteration_limit);
    EXPECT_EQ(alone.members[1].iterations, limit);
  };
  posed.attempt.settings.fall_back = false;
  expect_no_fallback();
  posed.attempt.settings.fall_back = true;
  posed.attempt.options.fallback_rows = rows - 1;
  posed.set_matrix(matrix);
  expect_no_fallback();
}

INSTANTIATE_TEST_SUITE_P(Krylov, Fallbacks, testing::ValuesIn(essential_cases()), testing::PrintToStringParamName());

TEST(KrylovFallback, LeavesTheMethodsAnswerIfLuDoesNoBetter) {
  Csr singular = graded(20);
  singular.values[0] = 0;
  const Csr matrix = joined({singular, graded(2)});
  const Values b = random_vector(matrix.rows(), 1);
  Attempt attempt{.method = Method::gmres,
                  .preconditioner = Preconditioner::none,
                  .settings = {.max_iterations = 200},
                  .options = {.restart = 2}};
  const Solved solved = solve(matrix, b, attempt);
  EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{0});
  EXPECT_EQ(solved.summary.outcome, Outcome::iteration_limit);
  EXPECT_EQ(solved.members[0].iterations, 200);
  attempt.settings.fall_back = false;
  const Solved alone = solve(matrix, b, attempt);
  EXPECT_NEAR(solved.members[0].residual_norm / alone.members[0].residual_norm, 1, 1e-6);
}

TEST(KrylovFallback, GivesASlowSingularMemberBackToTheMethod) {
  if (is_slow()) GTEST_SKIP();
  // A Neumann Laplacian, whose last pivot is exactly zero, and a right-hand side in its range.
  constexpr Index rows = 16;
  std::vector<Values> chain(rows, Values(rows));
  for (Index row = 1; row < rows; ++row) {
    chain[row][row - 1] = chain[row - 1][row] = -1;
    ++chain[row][row];
    ++chain[row - 1][row - 1];
  }
  const Csr matrix = joined({dominant_matrix(5, 3, false, 1, 1), from_dense(chain), graded(20)});
  Values b = random_vector(matrix.rows(), 1);
  b[5] -= std::accumulate(b.begin() + 5, b.begin() + 5 + rows, 0.0);
  const Attempt plain{.method = Method::gmres, .preconditioner = Preconditioner::none, .options = {.restart = 2}};
  std::vector attempts(5, plain);
  attempts[1].declared = true;
  attempts[2].preconditioner = Preconditioner::external;
  attempts[3].guess = Values(b.size(), 1e-12);
  attempts[3].settings.reference = Reference::smaller;
  attempts[4].rule = [](const Member& /*member*/, const MemberProgress& at) {
    return at.residual_norm <= 1e-8 * at.right_hand_side_norm ? Verdict::converged : Verdict::proceed;
  };
  for (Attempt& attempt : attempts) {
    const Solved solved = solve(matrix, b, attempt);
    EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{});
    EXPECT_GT(solved.members[1].iterations, 4 * rows + 100);
    EXPECT_EQ(solved.members[1].fell_back_from, std::nullopt);
    Values others = b;
    std::fill_n(others.begin() + 5, rows, 0);
    const Values x = solve(matrix, others, attempt).x;
    EXPECT_EQ(part_of(solved.x, 0, 5), part_of(x, 0, 5));
    EXPECT_EQ(part_of(solved.x, 5 + rows, 20), part_of(x, 5 + rows, 20));
  }
}

TEST(KrylovFallback, NeverSolvesAnInconsistentMember) {
  // With small integers, the rounded residual of a huge x is often exactly zero.
  const Index count = is_slow() ? 4 : 300;
  std::vector<Csr> members;
  Values b;
  for (Index member = 0; member < count; ++member) {
    Values numbers = random_vector(8, member + 1);
    for (Scalar& number : numbers) number = std::floor(9 * std::abs(number)) + 1;
    const Values first = part_of(numbers, 0, 3);
    const Values second = part_of(numbers, 3, 3);
    members.push_back(from_dense({first, second, {first[0] + second[0], first[1] + second[1], first[2] + second[2]}}));
    b.insert(b.end(), {numbers[6], numbers[7], numbers[6] + numbers[7] + 1});
  }
  const Csr matrix = joined(members);
  EXPECT_EQ(
      solve(matrix, b, {.settings = {.max_iterations = 20}, .guess = Values(b.size(), NAN)}).summary.failed_members,
      count);
  for (const Method method : {Method::bicgstab, Method::gmres, Method::idr}) {
    for (const Preconditioner preconditioner : {Preconditioner::jacobi, Preconditioner::ilu}) {
      const Solved solved = solve(matrix, b, {method, preconditioner, {.max_iterations = is_slow() ? 20 : 200}});
      EXPECT_EQ(solved.summary.failed_members, count);
    }
  }
}

TEST(KrylovFallback, MeetsEachMembersOwnToleranceFromItsFirstResidual) {
  const Csr matrix = joined({graded(50), graded(50)});
  const Values b = random_vector(100, 1);
  // The first residuals are near 1e20, so only the second tolerance is below rounding.
  const Attempt attempt{.method = Method::cg,
                        .preconditioner = Preconditioner::none,
                        .settings = {.max_iterations = 310, .reference = Reference::first_residual},
                        .guess = Values(100, 1e6),
                        .tolerances = {1e-25, 1e-60}};
  const Solved solved = solve(matrix, b, attempt);
  EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{1});
  EXPECT_EQ(solved.summary.fell_back, 1);
}

TEST(KrylovFallback, AnswersToTheRuleAndIsSeenByTheLogger) {
  const Csr matrix = block_diagonal(std::vector<Csr>{from_dense({{0, 1}, {-1, 0}})}, 3);
  const Values b{1, 0, 1, 0, 1, 0};
  Values last_logged(3, NAN);
  Attempt attempt{.logger = [&](const Member& member, const MemberProgress& progress) {
    last_logged[member.first_row / 2] = progress.residual_norm;
  }};
  attempt.rule = [](const Member& member, const MemberProgress& progress) {
    if (member.first_row == 2) return Verdict::diverged;
    return progress.residual_norm < 1e-9 ? Verdict::converged : Verdict::proceed;
  };
  Posed posed(matrix, attempt);
  const Solved solved = posed.solve(b);
  EXPECT_EQ(check_reports(matrix, b, solved), std::vector<Index>{1});
  EXPECT_EQ(solved.summary.outcome, Outcome::diverged);
  EXPECT_EQ(solved.summary.fell_back, 2);
  for (const MemberReport& report : posed.solver.reports()) {
    EXPECT_EQ(last_logged[report.first_row / 2], report.residual_norm);
  }
}

TEST(KrylovFallback, FollowsAPreconditionerThatCouplesMembers) {
  const Csr matrix = joined({from_dense({{2, 1}, {1, 3}}), graded(9), from_dense({{0, 1}, {-1, 0}})});
  Values b = random_vector(11, 1);
  b.insert(b.end(), {1, 0});
  const Solved solved = solve(matrix, b, {.preconditioner = Preconditioner::external_coupling});
  EXPECT_EQ(check_reports(matrix, b, solved), std::vector<Index>{});
  EXPECT_EQ(solved.summary.fell_back, 1);
}

TEST(KrylovFallback, ReadsEveryFormOfBatchAndItsTranspose) {
  using Form = BatchGroup::Form;
  // The last two are not connected.
  BatchMatrix batch(device(), {{Form::dense, 3, 5},
                               {Form::band, 2, 40, 2, 1},
                               {Form::band, 2, 4},
                               {Form::csr, 2, 3, 0, 0, {0, 1, 2, 3}, {1, 0, 2}}});
  Values values = random_vector(Index(batch.value_count()), 1);
  device().transfer(batch.data(), values.data(), values.size() * sizeof(Scalar));
  const Values b = random_vector(batch.rows(), 2);
  KrylovSolver solver(device(), world(), Method::idr);
  for (const bool transposed : {false, true}) {
    solver.set_matrix(batch.values(), Preconditioner::jacobi, transposed);
    const Array<Scalar> x = on_device(Values(batch.rows(), NAN));
    const SolveSummary summary = solver.solve({.use_guess = true}, on_device(b).data(), x.data());
    EXPECT_EQ(summary.fell_back, batch.members() * world().size());
    const Array<Scalar> image = on_device(Values(batch.rows()));
    const Product product{.x = x.data(), .y = image.data()};
    transposed ? batch.multiply_transposed(product) : batch.multiply(product);
    EXPECT_TRUE(are_close(image.to_host(), b, 1e-7));
  }
}

TEST(KrylovFallback, PassesOverAMemberTooLargeForLu) {
  const Csr matrix = joined({rotated(5, 3, 1, 1), rotated(5000, 4, 1, 1), rotated(6, 3, 1, 1)});
  const Values b = random_vector(matrix.rows(), 1);
  const Attempt attempt{.guess = Values(matrix.rows(), NAN), .options = {.fallback_rows = 8192}};
  const Solved solved = solve(matrix, b, attempt);
  EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{1});
  EXPECT_EQ(solved.summary.outcome, Outcome::not_finite);
}

TEST(KrylovFallback, TakesMoreMembersThanAreFactoredAtOnce) {
  if (is_slow()) GTEST_SKIP();
  const Csr matrix = block_diagonal(std::vector<Csr>{problems::band(3000, 1, 1), problems::band(2000, 2, 2)}, 12);
  const Values b = random_vector(matrix.rows(), 1);
  const Attempt attempt{.guess = Values(matrix.rows(), NAN)};
  const Solved solved = solve(matrix, b, attempt);
  EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{});
  EXPECT_EQ(solved.summary.fell_back, 12);
}

TEST(KrylovFallback, NeedsMemoryOnlyForTheFailedMembersHoweverMany) {
  const Index count = is_slow() ? 60 : 100000;
  const Csr matrix = block_diagonal(std::vector<Csr>{dominant_matrix(3, 3, false, 1, 1)}, count);
  const Values b = random_vector(matrix.rows(), 1);
  Posed posed(matrix, {.guess = Values(matrix.rows())});
  EXPECT_EQ(posed.solve(b).summary.fell_back, 0);
  const std::size_t healthy = posed.solver.device_bytes();
  posed.attempt.guess[4] = NAN;
  EXPECT_EQ(posed.solve(b).summary.fell_back, 1);
  EXPECT_LT(posed.solver.device_bytes(), healthy + (256 << 10));

  std::ranges::fill(posed.attempt.guess, NAN);
  const Solved solved = posed.solve(b);
  EXPECT_EQ(check_reports(matrix, b, solved), std::vector<Index>{});
  EXPECT_EQ(solved.summary.fell_back, count);
  EXPECT_TRUE(world().any(posed.solver.device_bytes() > healthy));
  posed.set_matrix(matrix);
  EXPECT_EQ(posed.solver.device_bytes(), healthy);
}

}  // namespace
}  // namespace sheaf::test
