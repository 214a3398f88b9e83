// When each member stops, and what is said of it: tolerances, rules, loggers and the census.
#include <map>
#include <stdexcept>

#include "tests/library/krylov_support.hpp"

namespace sheaf::test {
namespace {

class Stopping : public CaseTest {
 protected:
  static constexpr Index rows = 64;
  static constexpr Index count = 3;
  const Csr matrix = problems::block_diagonal(std::vector<Csr>{problems::grid(4, 7)}, count);
  /// The same for each member.
  const Values b = [] {
    Values all;
    for (Index k = 0; k < count; ++k) std::ranges::copy(random_vector(rows, 1), std::back_inserter(all));
    return all;
  }();
};

TEST_P(Stopping, EachMemberTakesItsOwnToleranceUntilThoseAreTakenAway) {
  attempt.tolerances = {1e-2, 1e-12, 1e-6};
  Posed posed(matrix, attempt);
  const Solved solved = posed.solve(b);
  EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{});
  EXPECT_GT(solved.members[0].residual_norm, 1e-6);
  EXPECT_LT(solved.members[0].iterations, solved.members[1].iterations);

  posed.attempt.preconditioner = Preconditioner::external_coupling;
  posed.set_matrix(matrix);
  EXPECT_EQ(check_reports(matrix, b, posed.solve(b), attempt), std::vector<Index>{});
  posed.solver.set_tolerances({});
  EXPECT_EQ(check_reports(matrix, b, posed.solve(b)), std::vector<Index>{});
}

TEST_P(Stopping, TheToleranceMayReferToTheFirstResidual) {
  // A good guess, a bad one, and none.
  attempt.settings.relative_tolerance = 1e-5;
  attempt.guess = solve(matrix, b, attempt).x;
  std::fill_n(attempt.guess.begin() + rows, rows, 1e6);
  std::fill_n(attempt.guess.begin() + 2 * rows, rows, 0);
  attempt.settings.relative_tolerance = 1e-3;
  EXPECT_EQ(expect_solved(matrix, b).members[0].iterations, 0);
  for (const Preconditioner kind : {attempt.preconditioner, Preconditioner::external_coupling}) {
    attempt.preconditioner = kind;
    for (const Reference reference : {Reference::first_residual, Reference::smaller}) {
      attempt.settings.reference = reference;
      const Solved solved = expect_solved(matrix, b);
      EXPECT_GT(solved.members[0].iterations, 0);
      if (kind == Preconditioner::external_coupling) continue;
      EXPECT_EQ(solved.members[1].residual_norm > 1, reference == Reference::first_residual);
    }
  }
}

TEST_P(Stopping, ALoggerSeesEveryIterationOnceOnTheLeadingRank) {
  std::map<Offset, std::vector<MemberProgress>> seen;
  attempt.logger = [&](const Member& member, const MemberProgress& progress) {
    EXPECT_EQ(member.rows, rows);
    seen[member.first_row].push_back(progress);
  };
  attempt.tolerances = {1e-2, 1e-8, 1e-5};
  Posed posed(matrix, attempt);
  EXPECT_EQ(check_reports(matrix, b, posed.solve(b), attempt), std::vector<Index>{});
  Scalar norm = 0;
  for (const Scalar value : part_of(b, 0, rows)) norm = std::hypot(norm, value);
  EXPECT_EQ(seen.size(), posed.solver.members().size());
  for (const MemberReport& report : posed.solver.reports()) {
    const std::vector<MemberProgress>& history = seen[report.first_row];
    ASSERT_FALSE(history.empty());
    int iterations = -1;
    for (const MemberProgress& progress : history) {
      EXPECT_TRUE(progress.iterations == iterations + 1 || (progress.iterations == iterations && progress.is_verified));
      iterations = progress.iterations;
      EXPECT_NEAR(progress.right_hand_side_norm, norm, 1e-13);
    }
    EXPECT_NEAR(history.front().residual_norm, norm, 1e-13);
    EXPECT_TRUE(history.back().is_verified);
    EXPECT_EQ(history.back().iterations, report.iterations);
    EXPECT_EQ(history.back().residual_norm, report.residual_norm);
  }
}

TEST_P(Stopping, ARuleTakesThePlaceOfTheTolerancesButNotOfTheLimit) {
  attempt.settings = {.relative_tolerance = 0.9, .absolute_tolerance = 100, .max_iterations = 6};
  attempt.rule = [](const Member& member, const MemberProgress& progress) {
    if (member.first_row == 0 && progress.residual_norm < 0.3 * progress.right_hand_side_norm)
      return Verdict::converged;
    return member.first_row == rows && progress.iterations == 2 ? Verdict::diverged : Verdict::proceed;
  };
  Posed posed(matrix, attempt);
  const Solved solved = posed.solve(b);
  EXPECT_EQ(check_reports(matrix, b, solved, {.settings = {.relative_tolerance = 0.3}}), (std::vector<Index>{1, 2}));
  EXPECT_EQ(solved.members[0].outcome, Outcome::converged_relative);
  EXPECT_EQ(solved.members[1].outcome, Outcome::diverged);
  EXPECT_EQ(solved.members[1].iterations, 2);
  EXPECT_EQ(solved.members[2].outcome, Outcome::iteration_limit);
  EXPECT_EQ(solved.counts.batched, 0);

  posed.solver.set_stopping_rule({});
  EXPECT_EQ(posed.solve(b).x, solved.x);
  posed.set_matrix(matrix);
  EXPECT_EQ(posed.solve(b).summary.most_iterations, 0);
}

TEST_P(Stopping, AnExceptionInARuleReachesEveryRankAndLeavesTheSolverUsable) {
  Offset throwing_row = -1;
  attempt.rule = [&](const Member& member, const MemberProgress& progress) {
    if (member.first_row == throwing_row && progress.iterations == 1) throw std::domain_error("out of patience");
    return progress.residual_norm < 1e-2 * progress.right_hand_side_norm ? Verdict::converged : Verdict::proceed;
  };
  Posed posed(matrix, attempt);
  for (throwing_row = 0; throwing_row < matrix.rows(); throwing_row += rows) {
    std::string what;
    try {
      posed.solve(b);
    } catch (const std::exception& exception) {
      what = exception.what();
      EXPECT_EQ(dynamic_cast<const std::domain_error*>(&exception) != nullptr, world().size() == 1);
    }
    EXPECT_TRUE(what.ends_with("out of patience")) << what;
    EXPECT_TRUE(posed.solver.reports().empty());
  }
  EXPECT_EQ(check_reports(matrix, b, posed.solve(b), {.settings = {.relative_tolerance = 1e-2}}), std::vector<Index>{});
}

INSTANTIATE_TEST_SUITE_P(Krylov, Stopping, testing::ValuesIn(essential_cases()), testing::PrintToStringParamName());

TEST(KrylovTolerances, LastUntilTheMembersChange) {
  const Csr grid = problems::grid(3, 7);
  KrylovSolver solver(device(), world(), Method::cg);
  const auto iterations_for = [&](const Csr& matrix) {
    solver.set_matrix({matrix}, Preconditioner::jacobi);
    const Values ones(matrix.rows(), 1);
    return solver.solve({}, on_device(ones).data(), on_device(ones).data()).most_iterations;
  };
  EXPECT_GT(iterations_for(joined({grid, grid})), 0);
  solver.set_tolerances(Values(2, 2.0));
  EXPECT_EQ(iterations_for(joined({grid, problems::grid(3, 27)})), 0);
  EXPECT_GT(iterations_for(joined({grid, problems::grid(2, 7)})), 0);
}

TEST(KrylovTolerances, AndRulesApplyToAnOperator) {
  const Csr matrix = problems::grid(4, 7);
  const auto [first, end] = own_range(matrix.rows(), 1);
  DistributedMatrix product(device(), world(), {});
  product.assign(split_rows(problems::rows_of(matrix, first, end), first, end - first));
  const Values b = random_vector(matrix.rows(), 1);
  KrylovSolver solver(device(), world(), Method::gmres);
  solver.set_options({.restart = 5, .equilibrate = true});
  const auto expect_stop_near = [&, first = first, rows = end - first](Scalar tolerance) {
    solver.set_operator(rows, [&](const Scalar* from, Scalar* to) { product.multiply(from, to); });
    const Array<Scalar> x = on_device(Values(rows, NAN));
    const SolveSummary summary = solver.solve({}, on_device(part_of(b, first, rows)).data(), x.data());
    const Solved solved{summary, solver.counts(), gather_all(x.to_host()), gather_all(solver.reports())};
    EXPECT_EQ(check_reports(matrix, b, solved, {.tolerances = {tolerance}}), std::vector<Index>{});
    EXPECT_GT(summary.largest_residual, tolerance / 10);
  };
  expect_stop_near(1e-8);
  solver.set_tolerances(Values(solver.members().size(), 1e-4));
  expect_stop_near(1e-4);
  solver.set_stopping_rule([](const Member& /*member*/, const MemberProgress& progress) {
    return progress.residual_norm < 1e-6 * progress.right_hand_side_norm ? Verdict::converged : Verdict::proceed;
  });
  expect_stop_near(1e-6);
}

TEST(KrylovCensus, CountsAllColumnsAndNamesTheWorstFirst) {
  constexpr Index count = 5;
  std::vector<Csr> members;
  for (const Index rows : {1, 30, 3, 9, 2}) members.push_back(dominant_matrix(rows, 4, false, rows, rows));
  const Csr matrix = joined(members);
  const Index rows = matrix.rows();
  Values b = random_vector(2 * rows, 1);
  Attempt attempt{.guess = Values(2 * rows)};
  // In the second column, member 3 fails and member 2 falls back.
  b[rows + 35] = NAN;
  attempt.guess[rows + 32] = NAN;
  Posed posed(matrix, attempt);
  EXPECT_TRUE(posed.solver.census(3).worst.empty());
  const Solved solved = posed.solve(b);

  const Census census = posed.solver.census(100);
  std::array<Offset, outcome_count> by_outcome{};
  int iterations = 0;
  for (const MemberReport& report : solved.members) {
    ++by_outcome[int(report.outcome)];
    iterations += report.iterations;
  }
  EXPECT_EQ(census.by_outcome, by_outcome);
  EXPECT_EQ(census.by_outcome[int(Outcome::not_finite)], 1);
  EXPECT_EQ(census.fell_back, 1);
  EXPECT_EQ(census.fewest_iterations, 0);
  EXPECT_EQ(census.most_iterations, solved.summary.most_iterations);
  EXPECT_DOUBLE_EQ(census.mean_iterations, iterations / 10.0);

  std::vector<Offset> named;
  for (const NamedMember& member : census.worst) {
    const MemberReport& report = solved.members.at(named.emplace_back(member.column * count + member.index));
    EXPECT_EQ(std::tie(member.first_row, member.rows, member.iterations, member.outcome, member.fell_back_from),
              std::tie(report.first_row, report.rows, report.iterations, report.outcome, report.fell_back_from));
    EXPECT_EQ(std::bit_cast<Offset>(member.residual_norm), std::bit_cast<Offset>(report.residual_norm));
  }
  ASSERT_EQ(std::ssize(named), 2 * count);
  EXPECT_EQ(named[0], count + 3);
  EXPECT_EQ(named[1], count + 2);
  EXPECT_TRUE(std::ranges::is_sorted(std::span(census.worst).subspan(2), std::greater(), &NamedMember::iterations));
  const Census brief = posed.solver.census(3);
  ASSERT_EQ(std::ssize(brief.worst), 3);
  EXPECT_EQ(brief.worst[2].column * count + brief.worst[2].index, named[2]);
}

}  // namespace
}  // namespace sheaf::test
