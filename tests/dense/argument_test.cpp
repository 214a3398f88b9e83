// Jobs whose arguments do not agree are refused before anything runs.
#include "tests/dense/held.hpp"
#include "tests/library/support.hpp"

namespace sheaf::dense {
namespace {

#define SHEAF_EXPECT_REFUSED(job, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, test::error_of([&] { job; }))

/// Describing a job reads no entry, so all batches may lie in one small array.
class Arguments : public testing::Test {
 protected:
  /// Each call gives another address.
  Batch<double> batch(int rows, int columns, Offset count = 2) {
    return strided(&numbers.at(used++), count, rows, columns);
  }
  Batch<Index> pivots(int rows, Offset count = 2) { return strided(indices.data(), count, rows); }

  std::array<double, 64> numbers{};
  std::array<Index, 1> indices{};
  std::size_t used = 0;
};

TEST_F(Arguments, OfBatches) {
  SHEAF_EXPECT_REFUSED(batch(-1, 2), "negative size");
  SHEAF_EXPECT_REFUSED(batch(2, -1), "negative size");
  SHEAF_EXPECT_REFUSED(strided(numbers.data(), 2, 3, 3, 2, 9), "leading dimension");
  SHEAF_EXPECT_REFUSED(listed<double>(nullptr, 2, 3, 3, 2), "leading dimension");
  SHEAF_EXPECT_REFUSED(batch(50000, 50000), "32-bit");
  SHEAF_EXPECT_REFUSED(compact(test::device(), numbers.data(), 1, 40000, 40000), "32-bit");
  SHEAF_EXPECT_REFUSED(copy(batch(2, 2, -1), batch(2, 2, -1)), "negative count");
}

TEST_F(Arguments, OfResults) {
  const Batch<double> a = batch(3, 3);
  SHEAF_EXPECT_REFUSED(copy(a, batch(3, 2)), "differ in size");
  SHEAF_EXPECT_REFUSED(copy(a, batch(3, 3, 5)), "differ in size");
  SHEAF_EXPECT_REFUSED(copy(a.with(Op::transpose), a), "another layout");
  SHEAF_EXPECT_REFUSED(copy(a, compact(test::device(), a.shape.data, 2, 3, 3)), "another layout");

  std::array<std::complex<float>, 2> values{};
  const auto from = strided(&values[0], 1, 1, 1);
  const auto to = strided(&values[1], 1, 1, 1);
  SHEAF_EXPECT_REFUSED(copy(from, to.with(Op::adjoint)), "conjugated");
  SHEAF_EXPECT_REFUSED(copy(from.with(Op::adjoint), to), "conjugated");
}

TEST_F(Arguments, OfProductsAndTriangles) {
  SHEAF_EXPECT_REFUSED(gemm(1.0, batch(2, 3), batch(4, 5), 0.0, batch(2, 5)), "do not agree");
  SHEAF_EXPECT_REFUSED(gemm(1.0, batch(2, 3), batch(3, 5), 0.0, batch(3, 5)), "do not agree");
  SHEAF_EXPECT_REFUSED(gemm(1.0, batch(2, 3), batch(3, 5), 0.0, batch(2, 4)), "do not agree");
  SHEAF_EXPECT_REFUSED(gemm(1.0, batch(2, 3), batch(3, 5, 1), 0.0, batch(2, 5)), "differ in count");
  SHEAF_EXPECT_REFUSED(gemv(1.0, batch(2, 3), batch(3, 2), 0.0, batch(2, 2)), "one column");
  SHEAF_EXPECT_REFUSED(syrk(1.0, batch(2, 3), 0.0, batch(3, 3), Triangle::lower), "do not agree");
  const auto solve = [&](Side side, Triangle part, const Batch<double>& a) {
    return trsm(side, part, Op::none, Diagonal::unit, 1.0, a, batch(3, 2), batch(3, 2));
  };
  SHEAF_EXPECT_REFUSED(solve(Side::left, Triangle::both, batch(3, 3)), "lower or an upper");
  SHEAF_EXPECT_REFUSED(solve(Side::left, Triangle::lower, batch(3, 2)), "square");
  SHEAF_EXPECT_REFUSED(solve(Side::right, Triangle::lower, batch(3, 3)), "fits");
}

TEST_F(Arguments, OfFactorisations) {
  const Batch<double> a = batch(3, 3);
  const Batch<double> x = batch(3, 1);
  SHEAF_EXPECT_REFUSED(lu_factor(a, a, pivots(2), nullptr), "pivot for each step");
  SHEAF_EXPECT_REFUSED(lu_factor(a, a, pivots(3, 1), nullptr), "one list for each member");
  SHEAF_EXPECT_REFUSED(lu_factor(a, a, compact(test::device(), indices.data(), 2, 3), nullptr), "strided");
  SHEAF_EXPECT_REFUSED(lu_solve(a, pivots(2), x, x), "pivot for each row");
  SHEAF_EXPECT_REFUSED(lu_solve(batch(4, 4), pivots(4), x, x), "fits");
  SHEAF_EXPECT_REFUSED(lu_invert(a, pivots(3), a), "overwrite");
  SHEAF_EXPECT_REFUSED(lu_invert(a, pivots(3), x), "square");
  SHEAF_EXPECT_REFUSED(cholesky_factor(x, x, nullptr), "square");
  SHEAF_EXPECT_REFUSED(qr_factor(a, a, batch(2, 1), nullptr), "tau for each step");
  SHEAF_EXPECT_REFUSED(qr_solve(batch(3, 4), x, x, x), "factor the transpose");
  SHEAF_EXPECT_REFUSED(qr_solve(batch(4, 3), x, x, x), "do not agree");
}

TEST_F(Arguments, OfBands) {
  const Batch<double> a = batch(4, 6);
  const Batch<double> x = batch(6, 1);
  SHEAF_EXPECT_REFUSED(band_factor({1, 2}, a, a, pivots(6), nullptr), "band storage");
  SHEAF_EXPECT_REFUSED(band_factor({2, -1}, a, a, pivots(6), nullptr), "band storage");
  SHEAF_EXPECT_REFUSED(band_factor({1, 1}, a, a, pivots(4), nullptr), "pivot");
  SHEAF_EXPECT_REFUSED(band_solve({1, 1}, a, pivots(6), batch(4, 1), batch(4, 1)), "right-hand sides");
  SHEAF_EXPECT_REFUSED(band_factor_and_solve({1, 1}, a, a, pivots(6), x, batch(6, 2), nullptr), "differ in size");
}

}  // namespace
}  // namespace sheaf::dense
