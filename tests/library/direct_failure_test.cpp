// DirectSolver on members that need pivoting or cannot be factored, and on misuse.
#include "tests/library/direct_support.hpp"

namespace sheaf::test {
namespace {

using Indices = std::vector<Index>;
using testing::IsSubstring;

/// Keeps the zeros.
Csr stored(const std::vector<Values>& rows) {
  Csr matrix;
  matrix.columns = Index(rows.size());
  for (const Values& row : rows) {
    for (Index column = 0; column < matrix.columns; ++column) matrix.add(column, row[column]);
    matrix.end_row();
  }
  return matrix;
}

const Csr good = from_dense({{4, 1}, {1, 3}});
const Csr needs_pivots = joined(
    {good, from_dense({{0, 1}, {1, 0}}), stored({{0, 1}, {1, 0}}), good, from_dense({{1e-13, 1}, {1, 1}}), good});

class DirectPivots : public testing::TestWithParam<Storage> {};

TEST_P(DirectPivots, ZeroAndTinyPivotsAreAccurate) {
  for (const bool equilibrate : {true, false}) {
    EXPECT_EQ(Direct({.storage = GetParam(), .equilibrate = equilibrate}).check(needs_pivots), Indices{});
  }
}

TEST_P(DirectPivots, WithoutPivotingTheyAreFlagged) {
  Direct direct({.storage = GetParam(), .pivot = false, .ordering = Ordering::natural});
  const Indices failed = direct.check(needs_pivots);
  // A sparse analysis may move a stored entry onto an empty diagonal.
  EXPECT_TRUE(failed == Indices({1, 2, 4}) || (GetParam() == Storage::sparse && failed == Indices({2, 4})))
      << testing::PrintToString(failed);
  EXPECT_EQ(direct.reports()[2].outcome, DirectOutcome::bad_pivot);
  EXPECT_EQ(direct.reports()[4].outcome, DirectOutcome::bad_pivot);
  EXPECT_EQ(direct.solver.summary().redone, 0);
}

TEST_P(DirectPivots, WithoutPivotingGrowthOverSeveralStepsIsFlagged) {
  const Csr compounding = from_dense({{1e-7, 0, 0, 1}, {1, 1e-7, 0, 1}, {0, 1, 1e-7, 1}, {0, 0, 1, 1}});
  Direct direct({.storage = GetParam(), .pivot = false, .ordering = Ordering::natural});
  EXPECT_EQ(direct.check(joined({good, compounding, good, compounding})), Indices({1, 3}));
}

TEST_P(DirectPivots, NaNInATriangularMemberFailsItWithoutARedo) {
  const Csr lower = from_dense({{4, 0, 0}, {NAN, 4, 0}, {0, 1, 4}});
  Direct direct({.storage = GetParam()});
  EXPECT_EQ(direct.check(joined({good, lower, transpose(lower), good})), Indices({1, 2}));
  EXPECT_EQ(direct.solver.summary().redone, 0);
}

TEST_P(DirectPivots, WithoutPivotingDominantMembersAreSolved) {
  const Csr matrix = joined({dominant_matrix(20, 4, false, 1, 1), scaled(dominant_matrix(7, 9, false, 1, 1), 1e-20)});
  EXPECT_EQ(Direct({.storage = GetParam(), .pivot = false}).check(matrix), Indices{});
}

TEST_P(DirectPivots, CholeskyRefusesWhatIsNotSymmetricPositiveDefinite) {
  const Csr matrix = joined({good, from_dense({{4, 1}, {2, 3}}), from_dense({{4, 1}, {0, 3}}),
                             from_dense({{4, 0}, {1, 3}}), from_dense({{1, 2}, {2, 1}}), scaled(good, -1), good});
  Direct direct({GetParam(), Factorization::cholesky});
  EXPECT_EQ(direct.check(matrix), Indices({1, 2, 3, 4, 5}));
  EXPECT_EQ(direct.solver.summary().first_failed.outcome, DirectOutcome::not_positive_definite);
}

INSTANTIATE_TEST_SUITE_P(Each, DirectPivots, testing::ValuesIn(all_storages), testing::PrintToStringParamName());

class DirectBadMember : public testing::TestWithParam<DirectSettings> {};

TEST_P(DirectBadMember, SingularInTheFirstColumnOnlyOrTheLast) {
  const Csr fine = stored({{4, 1, 1}, {1, 4, 1}, {1, 1, 4}});
  const Csr matrix = joined({fine, stored({{0, 1, 1}, {0, 4, 1}, {0, 1, 4}}), fine,
                             stored({{4, 1, 0}, {1, 4, 0}, {1, 1, 0}}), stored({{1, 1}, {1, 1}}), fine});
  Direct direct(GetParam());
  EXPECT_EQ(direct.check(matrix), Indices({1, 3, 4}));
  if (GetParam().factorization == Factorization::cholesky) return;
  const std::vector<DirectReport> reports = direct.reports();
  EXPECT_EQ(reports[0].failed_step, -1);
  EXPECT_EQ(reports[1].outcome, DirectOutcome::singular);
  if (GetParam().storage == Storage::sparse) return;
  EXPECT_EQ(reports[1].failed_step, 0);
  EXPECT_EQ(reports[3].failed_step, 2);
}

TEST_P(DirectBadMember, EmptyRows) {
  const Csr empty = from_dense({{0}});
  EXPECT_EQ(Direct(GetParam()).check(joined({empty, good, from_dense({{2, 1, 0}, {0, 0, 0}, {0, 1, 2}}), good, empty})),
            Indices({0, 2, 4}));
  EXPECT_EQ(Direct(GetParam()).check(joined({empty, empty})), Indices({0, 1}));
}

TEST_P(DirectBadMember, OneAmongManyLeavesTheOthersUnchangedToTheBit) {
  const Index count = is_slow() ? 12 : 2000;
  const Index bad = count / 2 + 1;
  constexpr Index rows = 9;
  std::vector<Csr> members;
  for (Index member = 0; member < count; ++member) members.push_back(dominant_matrix(rows, 4, true, 1, member));
  const Csr healthy = joined(members);
  const Values b = random_vector(healthy.rows(), 1);
  Direct direct(GetParam());
  direct.factor(healthy);
  const Values expected = direct.solve(b);

  const Index first = healthy.row_starts[bad * rows];
  const Index entries = Index(members[bad].values.size());
  std::vector<Csr> spoilt(1, healthy);
  std::fill_n(spoilt[0].values.begin() + first, entries, 0);
  for (const Scalar value : {NAN, INFINITY}) {
    for (const Index place : {0, 1, entries - 2, entries - 1}) {
      if (!is_slow() || place == 1) spoilt.emplace_back(healthy).values[first + place] = value;
    }
  }
  for (const Csr& matrix : spoilt) {
    SCOPED_TRACE(&matrix - spoilt.data());
    EXPECT_EQ(direct.check(matrix), Indices{bad});
    Values x = direct.solve(b);
    std::copy_n(expected.begin() + bad * rows, rows, x.begin() + bad * rows);
    EXPECT_TRUE(x == expected);
  }
  EXPECT_EQ(direct.check(healthy), Indices{});
  EXPECT_TRUE(direct.solve(b) == expected);

  Values bad_b = b;
  bad_b[bad * rows] = NAN;
  Values x = direct.solve(bad_b);
  std::copy_n(expected.begin() + bad * rows, rows, x.begin() + bad * rows);
  EXPECT_TRUE(x == expected) << "NaN spread from a right-hand side";
}

TEST_P(DirectBadMember, OneThatSpansRanks) {
  const Csr whole = dominant_matrix(24, 4, true, 1, 1);
  EXPECT_EQ(Direct(GetParam(), 2).check(joined({good, scaled(whole, 0), whole, good})), Indices{1});
}

INSTANTIATE_TEST_SUITE_P(Each, DirectBadMember, testing::ValuesIn(every_method()), testing::PrintToStringParamName());

TEST(DirectMisuse, MembersPastTheLimitsAreRefusedOnAllRanks) {
  const std::pair<DirectSettings, Index> cases[] = {{{}, max_direct_rows},
                                                    {{Storage::band}, max_direct_rows},
                                                    {{Storage::dense}, max_dense_rows},
                                                    {{Storage::sparse}, max_sparse_rows},
                                                    {{.factorization = Factorization::qr}, max_dense_rows}};
  for (const auto& [settings, limit] : cases) {
    for (const std::uint32_t split : {on_last_rank, 1U}) {
      Direct direct(settings, split);
      const Csr matrix = joined({good, band_matrix(limit + 1, 1, 1, 1)});
      const std::string message = error_of([&] { direct.factor(matrix); });
      EXPECT_PRED_FORMAT2(IsSubstring, std::to_string(limit + 1), message);
      EXPECT_EQ(direct.check(good), Indices{});
    }
  }
}

TEST(DirectMisuse, ALargeScatteredMemberIsRefusedNotFilledIn) {
  const Csr matrix = dominant_matrix(30000, 4, false, 1, 1);
  EXPECT_PRED_FORMAT2(IsSubstring, "30000", error_of([&] { Direct().factor(matrix); }));
}

TEST(DirectMisuse, BadInputOnOneRankIsAnErrorOnAll) {
  const bool is_culprit = world().rank() == world().size() - 1;
  DirectSolver solver(device(), world());
  const Array<Scalar> b = on_device({5, 4});
  const Array<Scalar> x = on_device({0, 0});
  EXPECT_NE(error_of([&] { solver.solve(b.data(), x.data()); }), "") << "nothing has been factored";

  Csr out_of_range = good;
  out_of_range.column_indices[1] = 2;
  for (const Csr& bad : {from_dense({{1, 2, 3}, {4, 5, 6}}), out_of_range}) {
    EXPECT_NE(error_of([&] { solver.factor({is_culprit ? bad : good}); }), "");
  }
  for (const Indices& sizes : {Indices{1}, Indices{2, 1}, Indices{3, -1}}) {
    EXPECT_NE(error_of([&] { solver.factor({good}, is_culprit ? sizes : Indices{2}); }), "");
  }
  solver.factor({good});
  EXPECT_NE(error_of([&] { solver.solve(b.data(), b.data()); }), "");
  solver.solve(b.data(), x.data());
  EXPECT_TRUE(are_close(x.to_host(), {1, 1}));
}

}  // namespace
}  // namespace sheaf::test
