// Sums, transposes and residuals of aijsheaf matrices, against aij's.
#include "tests/plugin/matrix_comparison.hpp"

namespace sheaf::test {
namespace {

/// Large enough for Sheaf's own sum.
const Sparse large = grid(45, 40, 0.5);
const Sparse tall = random_sparse(20, 7, 2, 1);

void expect_same_sum(const Sparse& y, const Sparse& x, MatStructure structure, Layout layout = {}) {
  Held<Mat> sums[2];
  for (const int k : {0, 1}) {
    const MatType type = k == 0 ? MATAIJSHEAF : MATAIJ;
    sums[k] = make_matrix(type, y, layout);
    ok(MatAXPY(sums[k], -0.5, make_matrix(type, x, layout), structure));
  }
  EXPECT_TRUE(is_sheaf(sums[0]));
  expect_same_matrix(sums[0], sums[1]);
}

TEST(MatrixSum, OfOtherPatterns) {
  expect_same_sum(large, random_sparse(large.rows, large.rows, 1, 2), DIFFERENT_NONZERO_PATTERN);
  expect_same_sum(tall, random_sparse(20, 7, 3, 2), UNKNOWN_NONZERO_PATTERN);
  expect_same_sum(blocked(tall, 2), blocked(random_sparse(20, 7, 1, 2), 2), DIFFERENT_NONZERO_PATTERN,
                  {.block_size = 2});
}

TEST(MatrixSum, OfASubset) {
  expect_same_sum(large, identity(large.rows), SUBSET_NONZERO_PATTERN);
  expect_same_sum(tall, {20, 7, {tall.entries.begin(), tall.entries.begin() + 9}}, SUBSET_NONZERO_PATTERN);
  // The promise is false, and the matrix allows new entries.
  expect_same_sum(tall, random_sparse(20, 7, 3, 2), SUBSET_NONZERO_PATTERN);
}

TEST(MatrixSum, WithNoEntriesOrEmptyRanks) {
  expect_same_sum({20, 7}, tall, DIFFERENT_NONZERO_PATTERN);
  expect_same_sum(tall, {20, 7}, DIFFERENT_NONZERO_PATTERN, all_on(0, tall));
}

TEST(MatrixSum, KeepsNamesAndForgetsSymmetryAsAijDoes) {
  for (const MatType type : {MATAIJSHEAF, MATAIJ}) {
    const Held<Mat> y = make_matrix(type, identity(large.rows));
    ok(PetscObjectSetName(reinterpret_cast<PetscObject>(Mat(y)), "named"));
    ok(MatSetOptionsPrefix(y, "prefixed_"));
    ok(MatSetOption(y, MAT_SYMMETRIC, PETSC_TRUE));
    ok(MatSetOption(y, MAT_SYMMETRY_ETERNAL, PETSC_TRUE));
    ok(MatAXPY(y, 1, make_matrix(type, large), DIFFERENT_NONZERO_PATTERN));
    const char* text = nullptr;
    ok(PetscObjectGetName(reinterpret_cast<PetscObject>(Mat(y)), &text));
    EXPECT_STREQ(text, "named");
    ok(MatGetOptionsPrefix(y, &text));
    EXPECT_STREQ(text, "prefixed_");
    PetscBool is_known = PETSC_TRUE;
    PetscBool is_symmetric = PETSC_TRUE;
    ok(MatIsSymmetricKnown(y, &is_known, &is_symmetric));
    EXPECT_FALSE(is_known);
  }
}

TEST(MatrixSum, LeavesAProductReusable) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, grid(4, 5));
  Held<Mat> product;
  ok(MatMatMult(a, a, MAT_INITIAL_MATRIX, PETSC_DEFAULT, product.address()));
  const Sparse expected = entries_of(product);
  ok(MatAXPY(product, 1, make_matrix(MATAIJSHEAF, random_sparse(20, 20, 2, 1)), DIFFERENT_NONZERO_PATTERN));
  ok(MatMatMult(a, a, MAT_REUSE_MATRIX, PETSC_DEFAULT, product.address()));
  EXPECT_TRUE(acts_as(product, expected));
}

TEST(MatrixResidual, IsOneProduct) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, tall);
  const Values x = random_values(tall.columns, 1);
  const Values b = random_values(tall.rows, 2);
  Values expected = tall.times(x);
  for (int row = 0; row < tall.rows; ++row) expected[row] = b[row] - expected[row];
  for (const VecType type : {VECSHEAF, VECSTANDARD}) {
    const Held<Vec> residual = make_vector(type, Values(tall.rows, NAN));
    const int before = count_of("VecAYPX");
    ok(MatResidual(a, make_vector(type, b), make_vector(type, x), residual));
    EXPECT_TRUE(close(values_of(residual), expected));
    EXPECT_EQ(count_of("VecAYPX"), before);
  }
}

TEST(MatrixTranspose, NewReusedAndInPlace) {
  Held<Mat> matrices[] = {make_matrix(MATAIJSHEAF, blocked(tall, 2), {.block_size = 2}),
                          make_matrix(MATAIJ, blocked(tall, 2), {.block_size = 2})};
  Held<Mat> transposes[2];
  for (const MatReuse reuse : {MAT_INITIAL_MATRIX, MAT_REUSE_MATRIX, MAT_INPLACE_MATRIX}) {
    Held<Mat>* results = reuse == MAT_INPLACE_MATRIX ? matrices : transposes;
    for (const int k : {0, 1}) {
      ok(MatScale(matrices[k], 2));
      ok(MatTranspose(matrices[k], reuse, results[k].address()));
    }
    EXPECT_TRUE(is_sheaf(results[0]));
    expect_same_matrix(results[0], results[1]);
  }
}

}  // namespace
}  // namespace sheaf::test
