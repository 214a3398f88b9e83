// Solves that should fail, and say so for the right member only.
#include <algorithm>

#include "tests/library/krylov_support.hpp"

namespace sheaf::test {
namespace {

using problems::block_diagonal;

bool all_finite(const Values& values) {
  return std::ranges::all_of(values, [](Scalar value) { return std::isfinite(value); });
}

using Failures = CaseTest;

TEST_P(Failures, ABadMemberLeavesTheOthersBitwiseUnchanged) {
  constexpr Index rows = 6;
  const Index count = is_slow() ? 9 : 2000;
  const Index bad = count / 2 + 3;
  std::vector<Csr> members;
  for (Index k = 0; k < 7; ++k) members.push_back(member(rows, 4, 1, k));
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
  const std::vector<Csr> members{from_dense({{2, 0.5}, {0.5, 2}}), problems::grid(6, 7), from_dense({{3}})};
  const Csr matrix = block_diagonal(members, 3);
  const Values b = random_vector(matrix.rows(), 2);
  for (const int limit : {3, 7}) {
    attempt.settings.max_iterations = limit;
    attempt.settings.relative_tolerance = 1e-13;
    const Solved solved = solve(matrix, b, attempt);
    EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{1});
    EXPECT_EQ(solved.summary.outcome, Outcome::iteration_limit);
    EXPECT_EQ(solved.members[1].iterations, limit);
    EXPECT_EQ(solved.summary.fell_back, 0);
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

INSTANTIATE_TEST_SUITE_P(Krylov, Failures, testing::ValuesIn(all_cases()), testing::PrintToStringParamName());

TEST(Breakdown, OnARotationIsReportedOrCured) {
  for (const Method method : {Method::cg, Method::bicgstab, Method::gmres, Method::idr}) {
    for (const auto& [count, fall_back] : {std::pair{1, false}, {1, true}, {5, false}, {5, true}}) {
      SCOPED_TRACE(testing::Message() << "method " << int(method) << ", " << count << " members");
      const Csr matrix = block_diagonal(std::vector<Csr>{from_dense({{0, 1}, {-1, 0}})}, count);
      Values b(matrix.rows());
      for (std::size_t row = 0; row < b.size(); row += 2) b[row] = 1;
      const Solved solved = solve(matrix, b, {.method = method, .settings = {.fall_back = fall_back}});
      const Offset failed = std::ssize(check_reports(matrix, b, solved));
      EXPECT_TRUE(all_finite(solved.x));
      if (method == Method::cg || (method == Method::bicgstab && !fall_back)) {
        EXPECT_EQ(failed, count);
        EXPECT_EQ(solved.summary.outcome, method == Method::cg ? Outcome::indefinite_matrix : Outcome::breakdown);
      } else if (method == Method::gmres || fall_back) {
        EXPECT_EQ(failed, 0);
      }
      if (method == Method::bicgstab && fall_back) {
        EXPECT_EQ(solved.members.back().fell_back_from, Outcome::breakdown);
      }
    }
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

TEST(Misuse, OnOneRankIsRejectedOnAllAndLeavesTheSolverUsable) {
  const bool is_last = world().rank() == world().size() - 1;
  const Csr matrix = from_dense({{2, 1}, {1, 3}});
  KrylovSolver solver(device(), world(), Method::gmres);
  solver.set_matrix({matrix}, Preconditioner::jacobi);
  const auto expect_named = [](const std::string& words, const std::function<void()>& work) {
    const std::string error = error_of(work);
    EXPECT_NE(error.find(words), std::string::npos) << words << " in: " << error;
  };
  for (const auto& [options, words] :
       std::vector<std::pair<KrylovOptions, std::string>>{{{.restart = 0}, "restart length of GMRES is 0"},
                                                          {{.restart = max_restart + 1}, "restart length"},
                                                          {{.shadows = 0}, "shadow vectors"},
                                                          {{.shadows = max_shadows + 1}, "shadow vectors"},
                                                          {{.block_size = 0}, "block size"},
                                                          {{.block_size = max_jacobi_block + 1}, "block size"},
                                                          {{.omega = 0}, "omega"},
                                                          {{.omega = 2}, "omega"},
                                                          {{.omega = NAN}, "omega"},
                                                          {{.fallback_rows = -1}, "fallback"},
                                                          {{.fallback_rows = 32769}, "fallback"}}) {
    solver.set_options(is_last ? options : KrylovOptions{});
    expect_named(words, [&] { solver.set_matrix({matrix}, Preconditioner::jacobi); });
    expect_named(words, [&] { solver.set_operator(2, {}); });
  }
  expect_named("2 tolerances for 1 members", [&] { solver.set_tolerances(Values(is_last ? 2 : 1, 0.1)); });
  expect_named("negative", [&] { solver.set_tolerances(Values{is_last ? -1 : 0.1}); });

  const Array<Scalar> b = on_device({3, 4});
  const Array<Scalar> x = on_device({NAN, NAN});
  expect_named("overwrite", [&] { solver.solve({}, b.data(), is_last ? b.data() : x.data()); });
  expect_named("columns", [&] { solver.solve_columns({}, {b.data(), x.data(), 2, 2, is_last ? 1 : 2}); });
  EXPECT_TRUE(is_converged(solver.solve({}, b.data(), x.data()).outcome));
  EXPECT_TRUE(are_close(x.to_host(), {1, 1}, 1e-7));
}

}  // namespace
}  // namespace sheaf::test
