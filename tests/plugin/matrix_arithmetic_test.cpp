// Sums, transposes and residuals of aijsheaf matrices, against aij's.
#include "tests/plugin/matrix_comparison.hpp"

namespace sheaf::test {
namespace {

const Sparse tall = random_sparse(20, 7, 2, 1);

/// Otherwise PETSc takes a mixed pair row by row.
TEST(MatrixSum, SharesItsOperationWithAij) {
  const Held<Mat> matrices[] = {make_matrix(MATAIJSHEAF, tall), make_matrix(MATAIJ, tall)};
  for (const MatOperation operation : {MATOP_AXPY, MATOP_COPY, MATOP_EQUAL}) {
    void (*functions[2])() = {};
    for (const int k : {0, 1}) ok(MatGetOperation(matrices[k], operation, &functions[k]));
    EXPECT_EQ(functions[0], functions[1]);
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
