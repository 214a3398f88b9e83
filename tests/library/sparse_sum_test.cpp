#include "kernels/product/sparse_sum.hpp"

#include <map>

#include "tests/library/sparse_product_support.hpp"

namespace sheaf::test {
namespace {

Csr naive_sum(Scalar alpha, const Csr& a, Scalar beta, const Csr& b) {
  Csr sum;
  sum.columns = a.columns;
  for (Index row = 0; row < a.rows(); ++row) {
    std::map<Index, Scalar> sums;
    for (const auto& [weight, term] : {std::pair(alpha, &a), std::pair(beta, &b)}) {
      for (Index k = term->row_starts[row]; k < term->row_starts[row + 1]; ++k)
        sums[term->column_indices[k]] += weight * term->values[k];
    }
    for (const auto& [column, value] : sums) sum.add(column, value);
    sum.end_row();
  }
  return sum;
}

/// Also with new values in other arrays.
void expect_sum(Csr a, Csr b) {
  SparseSum sum(device());
  EXPECT_TRUE(
      are_same_matrix(to_host(device(), sum.add(2, copy_to_device(a), -3, copy_to_device(b))), naive_sum(2, a, -3, b)));
  std::mt19937 random(1);
  renew_values(a, random);
  renew_values(b, random);
  EXPECT_TRUE(are_same_matrix(to_host(device(), sum.values(1, copy_to_device(a), 0.5, copy_to_device(b))),
                              naive_sum(1, a, 0.5, b)));
}

TEST(SparseSum, MatchesANaiveSumForAnyOverlap) {
  std::mt19937 random(2);
  for (int trial = 0; trial < (is_slow() ? 12 : 48); ++trial) {
    SCOPED_TRACE(trial);
    const auto rows = static_cast<Index>(trial == 5 ? 0 : random() % 120);
    const auto columns = static_cast<Index>(trial == 6 ? 0 : random() % 90);
    const Csr a = sorted_matrix(rows, columns, trial % 4 * 25, random);
    expect_sum(a, trial % 7 == 2 ? a : sorted_matrix(rows, columns, trial % 3 * trial, random));
  }
}

TEST(SparseSum, OneLongRowAmongEmptyOnes) {
  std::mt19937 random(3);
  const Index size = is_slow() ? 1500 : 20'000;
  const Csr lone = sorted_matrix(
      size, size, [&](Index row) { return row == size / 2 ? size / 2 : 0; }, random);
  expect_sum(lone, arrow_matrix(size, random));
  expect_sum(arrow_matrix(size, random), lone);
}

TEST(SparseSum, OverwritesATermThatHasEveryEntryAndKeepsZeros) {
  std::mt19937 random(4);
  const Csr b = sorted_matrix(40, 50, 2, random);
  const Csr a = naive_sum(1, sorted_matrix(40, 50, 30, random), 1, b);
  DeviceCsr small = copy_to_device(b);
  SparseSum sum(device());
  for (const Scalar alpha : {1, 2}) {
    DeviceCsr large = copy_to_device(a);
    ASSERT_EQ(sum.count(large, small), large.view().entries);
    sum.values(alpha, large, 3, small, large.mutable_values());
    EXPECT_TRUE(are_same_matrix(to_host(device(), large), naive_sum(alpha, a, 3, b)));
    EXPECT_EQ(error_of([&] { sum.values(1, large, 1, small, small.mutable_values()); }),
              "a sum cannot overwrite a term with fewer entries");
  }
  EXPECT_EQ(to_host(device(), add(device(), 1, small, -1, small)).values, Values(b.values.size(), 0));
}

TEST(SparseSum, AddsPatternsAndNamesMisuse) {
  std::mt19937 random(5);
  const Csr host = sorted_matrix(4, 5, 3, random);
  const DeviceCsr a = copy_to_device(host);
  const DeviceCsr wider = copy_to_device(sorted_matrix(4, 6, 0, random));
  DeviceCsrView pattern = a;
  pattern.values = nullptr;
  SparseSum sum(device());
  EXPECT_EQ(error_of([&] { sum.structure(a, a); }), "a sum must start with count()");
  EXPECT_EQ(error_of([&] { sum.count(a, wider); }), "a matrix of 4 by 6 cannot be added to one of 4 by 5");
  EXPECT_EQ(to_host(device(), sum.add(1, a, 1, pattern)).column_indices, host.column_indices);
  EXPECT_EQ(sum.result().values, nullptr);
  EXPECT_EQ(error_of([&] { sum.values(1, a, 1, pattern); }), "a term of a sum has no values");
  EXPECT_EQ(error_of([&] { sum.values(1, a, 1, wider); }), "a term of a sum has another pattern than count() saw");
  EXPECT_TRUE(error_of([&] { sum.add(1, sum.result(), 1, a); }).ends_with("release() that first"));
  EXPECT_EQ(to_host(device(), sum.result()).column_indices, host.column_indices);
}

}  // namespace
}  // namespace sheaf::test
