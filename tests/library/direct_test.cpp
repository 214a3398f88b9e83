// DirectSolver on matrices that it must solve.
#include <numeric>

#include "tests/library/direct_support.hpp"

namespace sheaf::test {
namespace {

const std::vector<Index> none;

class DirectMethod : public testing::TestWithParam<DirectSettings> {
 protected:
  static bool is_cholesky() { return GetParam().factorization == Factorization::cholesky; }
  static Csr sparse_member(Index rows, std::uint32_t pattern, std::uint32_t values) {
    return dominant_matrix(rows, 4, is_cholesky(), pattern, values);
  }
  /// Full, banded or scattered, by `kind`.
  static Csr member(Index rows, int kind, std::uint32_t seed) {
    if (kind % 3 == 2) return sparse_member(rows, rows, seed);
    if (is_cholesky()) return dominant_matrix(rows, kind % 3 == 0 ? 3 * rows : 2, true, rows, seed);
    return kind % 3 == 0 ? full_matrix(rows, seed) : band_matrix(rows, 2 + rows % 3, 3, seed);
  }
  static Csr small_batch(std::uint32_t seed) {
    std::vector<Csr> members;
    for (int k = 0; k < 11; ++k) members.push_back(member(k % 2 == 0 ? 9 : 1 + k, k % 4, seed + k));
    return joined(members);
  }
};

TEST_P(DirectMethod, EverySizeInOneBatch) {
  std::vector<Csr> members;
  for (Index rows = 1; rows <= 70; ++rows) {
    if (is_slow() && rows > 5 && rows != 17 && rows != 33) continue;
    for (int kind = 0; kind < (is_slow() ? 3 : 9); ++kind) members.push_back(member(rows, kind, 100 * rows + kind));
  }
  std::shuffle(members.begin(), members.end(), std::mt19937(1));
  EXPECT_EQ(Direct(GetParam()).check(joined(members)), none);
}

TEST_P(DirectMethod, LargeMembersWithDifferingPatterns) {
  std::vector<Csr> members;
  for (const Index rows : {1, 31, 32, 33, is_slow() ? 66 : 1025}) members.push_back(sparse_member(rows, rows, 1));
  for (const Index rows : {96, 127, 128, 129, 257, 513}) {
    if (!is_slow()) members.push_back(member(rows, rows / 2, 2));
  }
  EXPECT_EQ(Direct(GetParam(), on_last_rank).check(joined(members)), none);
}

TEST_P(DirectMethod, InterleavedMembersSplitInManyWays) {
  const Csr batch = small_batch(1);
  std::vector<Index> order(batch.rows());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(2));
  for (std::uint32_t split = 0; split < (world().size() == 1 ? 1 : is_slow() ? 2 : 6); ++split) {
    EXPECT_EQ(Direct(GetParam(), split).check(permuted(batch, order)), none) << split;
    EXPECT_EQ(Direct(GetParam(), split).check(batch), none) << split;
  }
}

TEST_P(DirectMethod, NoMembersOneMemberAndThreeRows) {
  for (const Csr& matrix : {Csr{}, from_dense({{2}}), member(3, 0, 1)})
    EXPECT_EQ(Direct(GetParam()).check(matrix), none);
}

TEST_P(DirectMethod, MemberCountsAroundSixteenBits) {
  const std::vector<Csr> kinds{member(2, 0, 1), member(2, 0, 2), member(2, 0, 3)};
  for (const Index count : is_slow() ? std::array{63, 65} : std::array{65535, 65537}) {
    EXPECT_EQ(Direct(GetParam()).check(problems::block_diagonal(kinds, count)), none);
  }
}

TEST_P(DirectMethod, ShuffledColumnsAreTakenAndRepeatedOnesRefused) {
  Csr matrix = small_batch(1);
  for (Index row = 0; row < matrix.rows(); ++row) {
    const auto [first, end] = std::pair(matrix.row_starts[row], matrix.row_starts[row + 1]);
    std::reverse(matrix.column_indices.begin() + first, matrix.column_indices.begin() + end);
    std::reverse(matrix.values.begin() + first, matrix.values.begin() + end);
  }
  Direct direct(GetParam());
  EXPECT_EQ(direct.check(matrix), none);
  matrix.column_indices[1] = matrix.column_indices[0];
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "twice", error_of([&] { direct.factor(matrix); }));
}

TEST_P(DirectMethod, MembersAndRightHandSidesOfAnyScale) {
  const Csr one = member(6, 0, 1);
  const Values b = random_vector(6, 1);
  const std::vector<std::pair<Scalar, Scalar>> scales{{1, 1},     {1e-20, 1e-20},   {1, 1e-12},     {1, 1e-170},
                                                      {1, 1e170}, {1e-170, 1e-170}, {1e170, 1e170}, {1, 0}};
  std::vector<Csr> members;
  Values right;
  for (const auto& [of_matrix, of_right] : scales) {
    members.push_back(scaled(one, of_matrix));
    for (const Scalar value : b) right.push_back(value * of_right);
  }
  Direct direct(GetParam());
  EXPECT_EQ(direct.check(joined(members)), none);
  const Values x = direct.solve(right);
  for (std::size_t row = 0; row < x.size(); ++row) {
    const Scalar expected = x[row % 6] * (scales[row / 6].second / scales[row / 6].first);
    EXPECT_NEAR(x[row], expected, 1e-11 * std::fabs(expected)) << row;
  }
}

TEST_P(DirectMethod, ManyRightHandSidesShareTheFactors) {
  const Csr matrix = joined({member(7, 0, 1), member(12, 2, 1), member(9, 1, 1)});
  const int columns = is_slow() ? 3 : 2000;
  const Values b = random_vector(matrix.rows() * columns, 3);
  const Csr repeated = problems::block_diagonal(std::span(&matrix, 1), columns);
  Direct direct(GetParam());
  direct.factor(matrix);
  const std::size_t bytes = direct.solver.factor_bytes();
  for (const bool transposed : {false, true}) {
    const Values ratios = residual_ratios(transposed ? transpose(repeated) : repeated,
                                          direct.solve(b, transposed, columns), b, search_members(repeated));
    EXPECT_TRUE(std::ranges::all_of(ratios, [](Scalar ratio) { return ratio < threshold_for(GetParam().storage); }));
  }
  EXPECT_EQ(direct.solver.factor_bytes(), bytes);
}

TEST_P(DirectMethod, NewValuesKeepTheAnalysisAndTheMemory) {
  Direct direct(GetParam());
  const Csr first = small_batch(1);
  const Csr second = small_batch(50);
  const auto cycle = [&] {
    EXPECT_EQ(direct.check(first), none);
    EXPECT_EQ(direct.check(second), none);
  };
  cycle();
  const std::size_t bytes = device().allocated_bytes();
  for (int step = 0; step < (is_slow() || world().size() > 1 ? 1 : 100); ++step) cycle();
  EXPECT_EQ(device().allocated_bytes(), bytes);
  EXPECT_EQ(direct.solver.analyses(), 1);

  std::vector<Index> reversed(first.rows());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  EXPECT_EQ(direct.check(permuted(first, reversed)), none) << "a new pattern with as many entries";
  EXPECT_EQ(direct.solver.analyses(), 2);
}

TEST_P(DirectMethod, RepeatsToTheBit) {
  const Csr matrix = small_batch(1);
  const Values b = random_vector(matrix.rows(), 1);
  Direct fresh(GetParam());
  Direct used(GetParam());
  fresh.factor(matrix);
  used.factor(scaled(matrix, NAN));
  used.factor(matrix);
  EXPECT_EQ(fresh.solve(b), used.solve(b));
}

TEST_P(DirectMethod, BlocksIgnoreWhatLiesOutsideThem) {
  const std::vector<Index> sizes{3, 1, 8, 8, 5, 3};
  const Csr matrix = dominant_matrix(28, 12, is_cholesky(), 1, world().rank());
  std::vector<std::vector<Index>> blocks;
  Csr kept;
  kept.columns = matrix.columns;
  for (const Index size : sizes) {
    const Index first = kept.rows();
    std::vector<Index>& rows = blocks.emplace_back(size);
    std::iota(rows.begin(), rows.end(), first);
    for (const Index row : rows) {
      for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
        const Index column = matrix.column_indices[k];
        if (column >= first && column < first + size) kept.add(column, matrix.values[k]);
      }
      kept.end_row();
    }
  }
  DirectSolver solver(device(), world(), GetParam());
  solver.factor({matrix}, std::vector<Index>(7, 4));
  EXPECT_EQ(solver.factor({matrix}, sizes).members, std::ssize(sizes) * world().size());
  const Values b = random_vector(28, 1);
  const Array<Scalar> x = on_device(Values(28, NAN));
  const Array<Scalar> device_b = on_device(b);
  solver.solve(device_b.data(), x.data());
  for (const Scalar ratio : residual_ratios(kept, x.to_host(), b, blocks)) EXPECT_LT(ratio, lapack_threshold);
}

/// A group whose members have the pattern of `shape`, or the form's own.
BatchGroup group_of(BatchGroup::Form form, Index count, const Csr& shape, Index lower = 0, Index upper = 0) {
  if (form != BatchGroup::Form::csr) return {form, count, shape.rows(), lower, upper};
  return {form, count, shape.rows(), 0, 0, shape.row_starts, shape.column_indices};
}

TEST_P(DirectMethod, ValuesOnTheDevice) {
  using enum BatchGroup::Form;
  const auto square = [](Index rows) { return band_matrix(rows, 0, 0, 1); };
  const std::vector<BatchGroup> all{group_of(dense, 11, square(5)),
                                    group_of(band, 9, square(14), 2, is_cholesky() ? 2 : 3),
                                    group_of(csr, 10, sparse_member(17, 1, 1)),
                                    group_of(dense, 0, square(4)),
                                    group_of(dense, 3, square(1)),
                                    group_of(band, 2, square(3), 0, 0),
                                    group_of(dense, 2, square(5)),
                                    group_of(dense, 2, square(is_slow() ? 9 : 67))};
  for (const auto& own : {std::vector{all[0]}, std::vector{all[1]}, std::vector{all[2]}, all}) {
    // One rank of several has nothing.
    const auto groups =
        std::make_shared<const std::vector<BatchGroup>>(world().rank() == 1 ? std::vector<BatchGroup>{} : own);
    DirectSolver solver(device(), world(), GetParam());
    for (const std::uint64_t seed : {1, 2}) {
      Csr matrix;
      Values values;
      std::vector<std::vector<Index>> members;
      for (const BatchGroup& group : *groups) {
        for (Index member = 0; member < group.count; ++member) {
          const Index first = matrix.rows();
          const std::size_t start = values.size();
          values.resize(start + group.values_per_member(), NAN);
          group.for_each_entry([&](Index i, Index j, Offset place) {
            if (first + i > matrix.rows()) matrix.end_row();
            const auto [a, b] = is_cholesky() ? std::pair{std::min(i, j), std::max(i, j)} : std::pair{i, j};
            const Scalar random = problems::uniform((seed << 40) + (first + a) * 1000 + b) - 0.5;
            values[start + place] = random + (is_cholesky() && i == j ? group.rows : 0);
            matrix.add(first + j, values[start + place]);
          });
          matrix.end_row();
          std::vector<Index>& rows = members.emplace_back(group.rows);
          std::iota(rows.begin(), rows.end(), first);
        }
      }
      matrix.columns = matrix.rows();
      const Array<Scalar> device_values = on_device(values);
      EXPECT_EQ(solver.factor(BatchValues{groups, device_values.data()}).failed, 0);
      EXPECT_EQ(solver.reports().size(), members.size());
      const Values b = random_vector(matrix.rows(), seed);
      const Array<Scalar> device_b = on_device(b);
      for (const bool transposed : {false, true}) {
        const Array<Scalar> x = on_device(Values(b.size(), NAN));
        solver.solve(device_b.data(), x.data(), transposed);
        for (const Scalar ratio : residual_ratios(transposed ? transpose(matrix) : matrix, x.to_host(), b, members)) {
          EXPECT_LT(ratio, lapack_threshold) << own.size() << " groups, the first of form " << int(own[0].form);
        }
      }
    }
    EXPECT_EQ(solver.analyses(), 1);
  }
}

TEST_P(DirectMethod, WorkspaceIsUnderAQuarterOfTheFactors) {
  if (is_slow()) GTEST_SKIP() << "needs a large batch";
  for (const Csr& kind : {member(16, 0, 1), member(54, 0, 1), member(100, 1, 1), member(60, 2, 1)}) {
    const std::size_t before = device().allocated_bytes();
    Direct direct(GetParam(), on_last_rank);
    const Csr matrix = problems::block_diagonal(std::span(&kind, 1), 40000 / kind.rows());
    const Offset redone = direct.factor(matrix).redone;
    direct.solve(Values(matrix.rows(), 1));
    if (world().rank() != world().size() - 1) continue;
    const std::size_t factors = direct.solver.factor_bytes();
    EXPECT_LT(direct.solver.device_bytes() - factors, factors / 4) << kind.rows() << " rows, redone: " << redone;
    EXPECT_LE(direct.solver.device_bytes(), device().allocated_bytes() - before);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, DirectMethod, testing::ValuesIn(every_method()), testing::PrintToStringParamName());

TEST(DirectChoice, FollowsThePatternUnlessForced) {
  if (is_slow()) GTEST_SKIP() << "needs a large batch";
  Csr arrow;
  arrow.columns = 100;
  for (Index row = 0; row < 100; ++row) {
    for (Index column = 0; column < 100; ++column) {
      if (row == 0 || column == 0 || row == column) arrow.add(column, row == column ? 200 : 1);
    }
    arrow.end_row();
  }
  const Csr matrix = problems::block_diagonal(std::vector{full_matrix(20, 1), band_matrix(100, 3, 3, 1), arrow}, 600);
  for (const Storage storage : all_storages) {
    const DirectSummary summary = Direct({storage}, on_last_rank).factor(matrix);
    const auto expected = [&](Storage one) {
      return storage == Storage::automatic ? summary.members / 3 : storage == one ? summary.members : 0;
    };
    EXPECT_EQ(summary.dense, expected(Storage::dense));
    EXPECT_EQ(summary.band, expected(Storage::band));
    EXPECT_EQ(summary.sparse, expected(Storage::sparse));
  }
}

TEST(DirectChoice, OneFullMemberOfOverAThousandRows) {
  if (is_slow()) GTEST_SKIP() << "needs a large member";
  EXPECT_EQ(Direct().check(full_matrix(1025, 1)), none);
}

TEST(DirectChoice, UnstoredZerosKeepBothCorners) {
  const Csr block = from_dense({{4, 0, 1}, {0, 4, 0}, {1, 0, 4}});
  for (const Storage storage : all_storages) {
    DirectSolver solver(device(), world(), {storage});
    solver.factor({block}, std::array<Index, 1>{3});
    const Array<Scalar> b = on_device({7, 8, 13});
    const Array<Scalar> x = on_device(Values(3, NAN));
    solver.solve(b.data(), x.data());
    EXPECT_TRUE(are_close(x.to_host(), {1, 2, 3}));
  }
}

}  // namespace
}  // namespace sheaf::test
