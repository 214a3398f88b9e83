// Many right-hand sides for one matrix.
#include "tests/library/krylov_support.hpp"

namespace sheaf::test {
namespace {

using ManyColumns = CaseTest;

TEST_P(ManyColumns, EachMemberFailsAloneInEachColumn) {
  constexpr Index columns = 3;
  constexpr Index count = 8;
  std::vector<Csr> members;
  for (const Index rows : {5, 5, 5, 5, 5, 1, 40}) members.push_back(member(rows, 4, rows, members.size()));
  members.push_back(member(is_slow() ? 70 : 4200, 3, 1, 1));
  const Csr matrix = joined(members);
  const Index rows = matrix.rows();
  Values b = random_vector(columns * rows, 1);
  attempt.guess = random_vector(columns * rows, 2);
  Posed posed(matrix, attempt);
  const Solved healthy = posed.solve(b);
  EXPECT_EQ(check_reports(matrix, b, healthy, attempt), std::vector<Index>{});

  // Member 4 fails in the first column and member 1 in the others. Members 6 and 2 each fall back in one.
  b[22] = b[rows + 7] = b[2 * rows + 7] = NAN;
  posed.attempt.guess[30] = posed.attempt.guess[2 * rows + 11] = NAN;
  const Solved solved = posed.solve(b);
  EXPECT_EQ(check_reports(matrix, b, solved, attempt), (std::vector<Index>{4, count + 1, 2 * count + 1}));
  EXPECT_EQ(solved.summary.fell_back, 2);
  for (Index place = 0; place < columns * count; ++place) {
    const MemberReport& report = solved.members[place];
    EXPECT_EQ(report.fell_back_from.has_value(), place == 6 || place == 2 * count + 2);
    if (!is_converged(report.outcome) || report.fell_back_from) continue;
    const Offset first = place / count * rows + report.first_row;
    EXPECT_EQ(part_of(solved.x, first, report.rows), part_of(healthy.x, first, report.rows)) << place;
  }

  posed.attempt.guess = part_of(attempt.guess, 0, rows);
  const Values one = random_vector(rows, 3);
  EXPECT_EQ(check_reports(matrix, one, posed.solve(one), posed.attempt), std::vector<Index>{});
}

TEST_P(ManyColumns, ShareOneCopyOfTheMatrix) {
  // Members that iterate in step take the columns one by one.
  const bool in_step = attempt.preconditioner == Preconditioner::external || world().size() > 1;
  const Index columns = is_slow() ? 5 : in_step ? 20 : 2000;
  attempt.options.many_columns = true;
  const Csr matrix = member(30, 10, 1, 1);
  const Values b = random_vector(columns * matrix.rows(), 1);
  Posed posed(matrix, attempt);
  const auto solve_all = [&](const Values& sides) {
    const Solved solved = posed.solve(sides);
    EXPECT_EQ(check_reports(matrix, sides, solved, attempt), std::vector<Index>{});
    EXPECT_EQ(solved.summary.fell_back, 0);
    return posed.solver.device_bytes();
  };
  const std::size_t for_one = solve_all(part_of(b, 0, matrix.rows()));
  // On a GPU, more columns are more members in flight, which may need workspace.
  if (device().is_gpu() && attempt.method == Method::gmres) {
    const std::size_t for_many = solve_all(b);
    EXPECT_EQ(solve_all(b), for_many);
  } else {
    EXPECT_LE(solve_all(b), for_one + columns * sizeof(MemberResult));
  }
  if (!in_step) {
    EXPECT_EQ(posed.solver.counts().batched, 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Krylov, ManyColumns, testing::ValuesIn(all_cases()), testing::PrintToStringParamName());

TEST(KrylovColumns, MayBeCoupledByThePreconditionerOrBeNone) {
  const Csr matrix = joined({from_dense({{3}}), problems::grid(3, 7)});
  Values b = random_vector(3 * matrix.rows(), 1);
  b[0] = 1e6;
  Posed posed(matrix, {.method = Method::gmres, .preconditioner = Preconditioner::external_coupling});
  const Solved solved = posed.solve(b);
  EXPECT_EQ(check_reports(matrix, b, solved), std::vector<Index>{});
  EXPECT_EQ(solved.members[5].iterations, posed.solve(part_of(b, 56, 28)).members[1].iterations);

  const LinearMap unused = [](const Scalar* /*from*/, Scalar* /*to*/) { ADD_FAILURE(); };
  EXPECT_TRUE(is_converged(posed.solver.solve_columns({}, {nullptr, nullptr, 0}, unused).outcome));
  EXPECT_TRUE(posed.solver.reports().empty());
}

}  // namespace
}  // namespace sheaf::test
