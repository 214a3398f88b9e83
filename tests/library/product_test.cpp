#include <algorithm>
#include <numeric>

#include "kernels/sparse/sparse_matrix.hpp"
#include "mpi/row_block.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

/// Checks y = A x on top of NaN, y += A x, and the fused dots.
void expect_products(const SparseMatrix& matrix, const Csr& rows) {
  const Values x = random_vector(rows.columns, 1);
  const Values expected = reference_product(rows, x);
  const Array<Scalar> device_x = on_device(x);
  const Array<Scalar> y = on_device(Values(rows.rows(), NAN));
  matrix.multiply(device_x.data(), y.data());
  const Values first = y.to_host();
  EXPECT_TRUE(are_close(first, expected));

  const Values with = random_vector(rows.rows(), 2);
  const Array<Scalar> device_with = on_device(with);
  const Array<Scalar> dots = on_device(Values(2 * std::size_t(matrix.dot_parts()), NAN));
  matrix.multiply({device_x.data(), y.data(), y.data(), dots.size() > 0 ? device_with.data() : nullptr, dots.data()});
  Values doubled = first;
  for (Scalar& value : doubled) value *= 2;
  EXPECT_EQ(y.to_host(), doubled);
  if (dots.size() == 0) return;
  Values totals(2);
  const Values parts = dots.to_host();
  for (std::size_t k = 0; k < parts.size(); ++k) totals[k % 2] += parts[k];
  EXPECT_TRUE(are_close(totals,
                        {std::inner_product(with.begin(), with.end(), doubled.begin(), 0.0),
                         std::inner_product(doubled.begin(), doubled.end(), doubled.begin(), 0.0)},
                        1e-11));
}

double share_of(const SparseMatrix& matrix, SliceKind kind) {
  const std::vector<Slice> slices = matrix.layout().slices.to_host();
  return double(std::ranges::count(slices, kind, &Slice::kind)) / double(slices.size());
}

/// Enough rows that the device gives each a lane.
Index many_rows() { return std::max<Index>(2000, Index(slice_concurrency(device()))); }

TEST(Product, GridsNeedNoIndices) {
  for (const int points : {7, 27}) {
    const Csr rows = problems::grid(is_slow() ? 24 : 53, points);
    const SparseMatrix matrix(device(), rows);
    expect_products(matrix, rows);
    EXPECT_GT(share_of(matrix, SliceKind::diagonals), 0.8);
    EXPECT_LT(double(matrix.device_bytes()), 0.85 * double(CsrView(rows).bytes()));
  }
}

TEST(Product, DenseBlocksAreFound) {
  for (const int block : {2, 3, 4, 5, 6, 7}) {
    const Csr rows = problems::grid(static_cast<int>(std::cbrt(many_rows() / block)) + 1, 7, block);
    const SparseMatrix matrix(device(), rows);
    EXPECT_EQ(matrix.layout().view.block_size, block == 6 ? 3 : block == 7 ? 1 : block);
    expect_products(matrix, rows);
  }
}

TEST(Product, NearlyFullBlocksAreFilled) {
  const Csr full = problems::grid(static_cast<int>(std::cbrt(many_rows() / 3)) + 1, 7, 3);
  std::mt19937 random(7);
  Csr rows{.columns = full.columns, .column_indices = {}, .values = {}};
  for (Index row = 0; row < full.rows(); ++row) {
    for (Index k = full.row_starts[row]; k < full.row_starts[row + 1]; ++k) {
      if (row % 100 != 0 && random() % 20 != 0) rows.add(full.column_indices[k], full.values[k]);
    }
    if (row % 77 == 0) rows.add(row, 1);  // Out of order, and repeated.
    rows.end_row();
  }
  const SparseMatrix matrix(device(), rows);
  EXPECT_EQ(matrix.layout().view.block_size, 3);
  expect_products(matrix, rows);
}

TEST(Product, IrregularMatricesAndTheirTransposesFitTheMemoryBound) {
  for (const Csr& rows : {problems::power_law(is_slow() ? 12 : 17), problems::nearest_neighbours(many_rows(), false),
                          problems::nearest_neighbours(is_slow() ? 3000 : 70000, true)}) {
    const SparseMatrix matrix(device(), rows);
    const SparseMatrix transposed(device(), transpose(rows));
    expect_products(matrix, rows);
    expect_products(transposed, transpose(rows));
    EXPECT_LE(double(matrix.device_bytes() + transposed.device_bytes()), 2.2 * double(CsrView(rows).bytes()));
  }
}

TEST(Product, ScatteredColumnsAreRenumbered) {
  const Csr mesh = problems::nearest_neighbours(170000, true);
  const Csr off_rank = split_rows(problems::rows_of(mesh, 0, 85000), 0, 85000).remote;
  for (const Csr& rows : {problems::power_law(17), mesh, off_rank}) {
    const SparseMatrix matrix(device(), rows);
    EXPECT_TRUE(matrix.renumbers_columns());
    expect_products(matrix, rows);
  }
}

// A GPU keeps the start of x in scratch if each of its processors has over a thousand slices, and some rows are split.
TEST(Product, AHugeMatrixWithPopularColumns) {
  std::mt19937 random(8);
  const Index count = device().is_gpu() ? std::max(100'000, 33'000 * device().properties().processors) : 100'000;
  constexpr Index columns = 300'007;
  Csr rows{.columns = columns, .column_indices = {}, .values = {}};
  for (Index row = 0; row < count; ++row) {
    for (Index k = row % (count / 16) == 0 ? 100'000 : row % 9; k > 0; --k) {
      const auto popularity = Offset(random() % (random() % 4 == 0 ? columns : 5000));
      rows.add(Index(popularity * 7919 % columns), Scalar(random() % 1000) / 500 - 1);
    }
    rows.end_row();
  }
  const SparseMatrix matrix(device(), rows);
  EXPECT_TRUE(matrix.renumbers_columns());
  expect_products(matrix, rows);
}

TEST(Product, FarNeighboursKeepShortIndicesOnAGpu) {
  const Csr rows = problems::nearest_neighbours(140000, false);
  const SparseMatrix matrix(device(), rows);
  EXPECT_EQ(share_of(matrix, SliceKind::windows) > 0, device().is_gpu());
  expect_products(matrix, rows);
}

TEST(Product, RandomShapesWithShuffledAndRepeatedColumns) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 60; ++trial) {
    const auto rows = static_cast<Index>(random() % (trial % 10 == 0 ? 2 * many_rows() : 200));
    const auto columns = static_cast<Index>(1 + random() % (trial % 3 == 0 ? 200000 : 300));
    const auto longest = static_cast<Index>(1 + random() % 40);
    const Csr csr = random_matrix(
        rows, columns, [&](Index) { return Index(random() % 200 == 0 ? random() % 3000 : random() % longest); },
        random);
    SCOPED_TRACE(trial);
    expect_products(SparseMatrix(device(), csr), csr);
  }
}

TEST(Product, EmptyRowsGiveZerosAndNaNReachesOnlyItsOwnRows) {
  std::mt19937 random(6);
  Csr sparse = random_matrix(
      101, 101, [](Index row) { return row % 50 == 0 ? 0 : 1 + row % 4; }, random);
  for (const Csr& rows : {sparse,
                          random_matrix(
                              77, 77, [](Index) { return 0; }, random),
                          problems::grid(9, 7)}) {
    Values x = random_vector(rows.columns, 1);
    x[0] = x[rows.columns / 2] = NAN;
    const Array<Scalar> y = on_device(Values(rows.rows(), NAN));
    SparseMatrix(device(), rows).multiply(on_device(x).data(), y.data());
    const Values actual = y.to_host();
    const Values expected = reference_product(rows, x);
    for (Index row = 0; row < rows.rows(); ++row) {
      ASSERT_EQ(std::isnan(actual[row]), std::isnan(expected[row])) << row;
      ASSERT_TRUE(CsrView(rows).length(row) > 0 || actual[row] == 0) << row;
    }
  }
}

TEST(Product, ArrowWithARowOf100000Entries) {
  Csr arrow;
  arrow.columns = 100000;
  for (Index row = 0; row < arrow.columns; ++row) {
    for (Index column = 0; column < (row == 0 ? arrow.columns : 1); ++column)
      arrow.add(column, problems::uniform(column));
    if (row > 0) arrow.add(row, 2 + problems::uniform(row));
    arrow.end_row();
  }
  const SparseMatrix matrix(device(), arrow);
  EXPECT_EQ(matrix.layout().view.split_rows, 1);
  expect_products(matrix, arrow);
}

TEST(Product, ManyLongRows) {
  std::mt19937 random(8);
  const Csr rows = random_matrix(
      300, 5000, [](Index row) { return 1025 + row; }, random);
  const SparseMatrix matrix(device(), rows);
  EXPECT_GE(matrix.layout().piece_owners.size(), 600U);
  expect_products(matrix, rows);
}

TEST(Product, NewValuesKeepThePlanAndANewPatternOfTheSameSizeDoesNot) {
  SparseMatrix matrix(device(), problems::grid(9, 7));
  Csr rows = problems::grid(9, 7, 1, 1);
  const std::size_t bytes = device().allocated_bytes();
  matrix.assign(rows);
  EXPECT_EQ(matrix.inspections(), 1);
  EXPECT_EQ(device().allocated_bytes(), bytes);
  expect_products(matrix, rows);
  rows.column_indices[rows.row_starts[300] - 1] += 1;
  matrix.assign(rows);
  EXPECT_EQ(matrix.inspections(), 2);
  expect_products(matrix, rows);
}

TEST(Product, BadPatternsAreRejectedByRowAndLeaveTheMatrixIntact) {
  const Csr good = from_dense({{4, 0, 1}, {0, 4, 0}, {1, 0, 4}});
  SparseMatrix matrix(device(), good);
  Csr bad = good;
  bad.column_indices[2] = 3;
  EXPECT_EQ(error_of([&] { matrix.assign(bad); }), "row 1 names column 3 of a matrix with 3 columns");
  bad = good;
  bad.row_starts[2] = 1;
  EXPECT_EQ(error_of([&] { matrix.assign(bad); }), "row 1 ends before it starts");
  expect_products(matrix, good);
}

}  // namespace
}  // namespace sheaf::test
