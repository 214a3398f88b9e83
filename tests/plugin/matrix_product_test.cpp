// Products of aijsheaf matrices with other matrices, against aij's.
#include "tests/plugin/matrix_comparison.hpp"

namespace sheaf::test {
namespace {

using Multiply = PetscErrorCode (*)(Mat, Mat, MatReuse, PetscReal, Mat*);

struct Factor {
  std::string type;
  Sparse entries;
  Layout layout = {};

  Held<Mat> make() const { return make_matrix(type.c_str(), entries, layout); }
  Held<Mat> make_stock() const { return make_matrix(type == MATAIJSHEAF ? MATAIJ : type.c_str(), entries, layout); }
};

Held<Mat> product(Multiply multiply, Mat a, Mat b) {
  Held<Mat> result;
  ok(multiply(a, b, MAT_INITIAL_MATRIX, PETSC_DEFAULT, result.address()));
  return result;
}

Held<Mat> stock_product(Multiply multiply, const Sparse& a, const Sparse& b) {
  return product(multiply, make_matrix(MATAIJ, a), make_matrix(MATAIJ, b));
}

/// At first, and after new values in each factor. Returns how often the event happened.
int expect_same_product(Multiply multiply, const Factor& left, const Factor& right,
                        const char* event = "SheafMatProdNum") {
  SCOPED_TRACE(left.type + " and " + right.type);
  const int before = count_of(event);
  const Held<Mat> ours[] = {left.make(), right.make()};
  const Held<Mat> stock[] = {left.make_stock(), right.make_stock()};
  Held<Mat> actual = product(multiply, ours[0], ours[1]);
  Held<Mat> expected = product(multiply, stock[0], stock[1]);
  expect_same_matrix(actual, expected);
  EXPECT_EQ(is_sheaf(actual), type_of(expected).ends_with("aij"));
  const PetscObjectState state = pattern_state(actual);
  for (const int changed : {0, 1}) {
    ok(MatScale(ours[changed], 1.5));
    ok(MatScale(stock[changed], 1.5));
    ok(multiply(ours[0], ours[1], MAT_REUSE_MATRIX, PETSC_DEFAULT, actual.address()));
    expect_same_matrix(actual, product(multiply, stock[0], stock[1]));
  }
  EXPECT_EQ(pattern_state(actual), state);
  return count_of(event) - before;
}

const Sparse square = grid(5, 4, 0.5);
const Sparse tall = random_sparse(20, 7, 2, 1);

void expect_sparse_products(Multiply multiply, const Sparse& right) {
  EXPECT_EQ(expect_same_product(multiply, {MATAIJSHEAF, square}, {MATAIJSHEAF, right}), 3);
  EXPECT_EQ(expect_same_product(multiply, {MATAIJSHEAF, square}, {MATAIJ, right}), 3);
  EXPECT_EQ(expect_same_product(multiply, {MATAIJ, square}, {MATAIJSHEAF, right}), 3);
}

PetscErrorCode multiply_aba(Mat a, Mat b, MatReuse reuse, PetscReal fill, Mat* result) {
  return MatMatMatMult(a, b, a, reuse, fill, result);
}

TEST(MatrixProduct, AB) { expect_sparse_products(MatMatMult, tall); }
TEST(MatrixProduct, AtB) { expect_sparse_products(MatTransposeMatMult, tall); }
TEST(MatrixProduct, ABt) { expect_sparse_products(MatMatTransposeMult, tall.transposed()); }
TEST(MatrixProduct, PtAP) { expect_sparse_products(MatPtAP, tall); }
TEST(MatrixProduct, RARt) { expect_sparse_products(MatRARt, tall.transposed()); }
TEST(MatrixProduct, ABC) { expect_sparse_products(multiply_aba, grid(4, 5, 1)); }

TEST(MatrixProduct, KeepsBlockSizes) {
  const Factor a{MATAIJSHEAF, blocked(grid(4, 2, 0.5), 3), {.block_size = 3}};
  const Factor p{MATAIJSHEAF, blocked(random_sparse(8, 4, 2, 2), 3), {.block_size = 3}};
  for (const Multiply multiply : {MatMatMult, MatPtAP}) expect_same_product(multiply, a, p);
  // Here the blocks are not full.
  expect_same_product(MatPtAP, {MATAIJSHEAF, grid(6, 4), {.block_size = 3}}, p);
}

TEST(MatrixProduct, EmptyRanksAndEmptyRows) {
  const int last = ranks() - 1;
  const Sparse sparse_p{20, 2, {{3, 1, 2}, {19, 0, -1}}};
  expect_same_product(MatPtAP, {MATAIJSHEAF, square}, {MATAIJSHEAF, sparse_p});
  expect_same_product(MatPtAP, {MATAIJSHEAF, square, all_on(last, square)},
                      {MATAIJSHEAF, tall, {all_on(last, tall).local_rows, all_on(0, tall).local_columns}});
  expect_same_product(MatMatMult, {MATAIJSHEAF, square}, {MATAIJSHEAF, {20, 7}});
}

TEST(MatrixProduct, WithDenseMatrices) {
  const Factor sparse{MATAIJSHEAF, square};
  const Factor dense_tall{MATDENSE, tall};
  const int calls = is_poisoned() ? 3 : 0;
  EXPECT_EQ(expect_same_product(MatMatMult, {MATAIJSHEAF, tall.transposed()}, dense_tall, "SheafMatDense"), calls);
  EXPECT_EQ(expect_same_product(MatTransposeMatMult, {MATAIJSHEAF, tall}, dense_tall, "SheafMatDense"), calls);
  EXPECT_EQ(expect_same_product(MatMatMult, {MATDENSE, square}, {MATAIJSHEAF, tall}, "SheafMatDense"), calls);
  expect_same_product(MatPtAP, sparse, dense_tall);
  if (ranks() == 1) expect_same_product(MatMatTransposeMult, sparse, {MATDENSE, tall.transposed()});
}

TEST(MatrixProduct, ColumnsOfADenseResultAreUsable) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, square);
  const Held<Mat> b = make_matrix(MATDENSE, tall);
  Held<Mat> product;
  ok(MatMatMult(a, b, MAT_INITIAL_MATRIX, PETSC_DEFAULT, product.address()));
  Values unit(tall.columns);
  unit[2] = 1;
  Vec column = nullptr;
  ok(MatDenseGetColumnVecRead(product, 2, &column));
  EXPECT_TRUE(close(values_of(column), square.times(tall.times(unit))));
  ok(MatDenseRestoreColumnVecRead(product, 2, &column));
}

TEST(MatrixProduct, IntoTheProgramsDenseMatrixWithGaps) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, square);
  const Held<Mat> x = make_matrix(MATDENSE, tall);
  PetscInt rows = 0;
  ok(MatGetLocalSize(a, &rows, nullptr));
  Values storage(std::size_t(rows + 1) * tall.columns, 77);
  Held<Mat> y;
  ok(MatCreateDense(PETSC_COMM_WORLD, rows, PETSC_DECIDE, tall.rows, tall.columns, storage.data(), y.address()));
  ok(MatDenseSetLDA(y, rows + 1));
  for (const double scale : {1, 2}) {
    ok(MatScale(a, scale));
    ok(MatMatMult(a, x, MAT_REUSE_MATRIX, PETSC_DEFAULT, y.address()));
    EXPECT_TRUE(acts_as(y, entries_of(stock_product(MatMatMult, Sparse{}.append(square, scale), tall))));
  }
  EXPECT_EQ(storage[rows], 77);
}

TEST(MatrixProduct, WithImplicitTransposes) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, square);
  const Held<Mat> b = make_matrix(MATAIJSHEAF, tall);
  Held<Mat> transposes[2];
  ok(MatCreateTranspose(a, transposes[0].address()));
  ok(MatCreateTranspose(b, transposes[1].address()));
  expect_same_matrix(product(MatMatMult, transposes[1], a), stock_product(MatMatMult, tall.transposed(), square));
  expect_same_matrix(product(MatMatMult, a, transposes[0]), stock_product(MatMatMult, square, square.transposed()));
}

TEST(MatrixProduct, OfThreeWithAnImplicitTranspose) {
  const Held<Mat> p = make_matrix(MATAIJSHEAF, tall);
  Held<Mat> r;
  ok(MatCreateTranspose(p, r.address()));
  for (const MatType type : {MATAIJSHEAF, MATAIJ}) {
    const Held<Mat> a = make_matrix(type, square);
    Held<Mat> result;
    ok(MatMatMatMult(r, a, p, MAT_INITIAL_MATRIX, PETSC_DEFAULT, result.address()));
    ok(MatScale(a, 2));
    ok(MatMatMatMult(r, a, p, MAT_REUSE_MATRIX, PETSC_DEFAULT, result.address()));
    expect_same_matrix(result, stock_product(MatPtAP, Sparse{}.append(square, 2), tall));
  }
}

TEST(MatrixProduct, ReuseOfADenseTripleProductWithAnImplicitTransposeIsRightOrAnError) {
  if (ranks() > 1) GTEST_SKIP() << "PETSc has this product on one rank only";
  const Held<Mat> r = make_matrix(MATAIJSHEAF, square);
  Held<Mat> a;
  Held<Mat> p;
  Held<Mat> first;
  ok(MatConvert(r, MATDENSE, MAT_INITIAL_MATRIX, a.address()));
  ok(MatCreateTranspose(r, p.address()));
  Held<Mat> result = product(MatPtAP, a, p);
  ok(MatDuplicate(result, MAT_COPY_VALUES, first.address()));
  if (error_of([&] { return MatPtAP(a, p, MAT_REUSE_MATRIX, PETSC_DEFAULT, result.address()); }).code != 0) return;
  PetscBool is_equal = PETSC_FALSE;
  ok(MatEqual(result, first, &is_equal));
  EXPECT_TRUE(is_equal);
}

TEST(MatrixProduct, ReuseWithAnImplicitTransposeIsRightOrAnError) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, square);
  Held<Mat> transpose;
  ok(MatCreateTranspose(a, transpose.address()));
  Held<Mat> result = product(MatMatMult, transpose, a);
  ok(MatScale(a, 2));
  ok(MatProductNumeric(result));
  const Held<Mat> expected = stock_product(MatTransposeMatMult, Sparse{}.append(square, 4), square);
  expect_same_matrix(result, expected);
  const Raised raised =
      error_of([&] { return MatMatMult(transpose, a, MAT_REUSE_MATRIX, PETSC_DEFAULT, result.address()); });
  EXPECT_TRUE(raised.code == 0 || contains(raised.message, "virtual transpose"));
  expect_same_matrix(result, expected);
}

TEST(MatrixProduct, WithMaij) {
  const Sparse fine = blocked(square, 2);
  const Held<Mat> a[] = {make_matrix(MATAIJSHEAF, fine, {.block_size = 2}),
                         make_matrix(MATAIJ, fine, {.block_size = 2})};
  const Held<Mat> nodes[] = {make_matrix(MATAIJSHEAF, tall), make_matrix(MATAIJ, tall)};
  Held<Mat> p[2];
  Held<Mat> coarse[2];
  for (const int k : {0, 1}) ok(MatCreateMAIJ(nodes[k], 2, p[k].address()));
  for (const MatReuse reuse : {MAT_INITIAL_MATRIX, MAT_REUSE_MATRIX}) {
    for (const int k : {0, 1}) ok(MatPtAP(a[k], p[k], reuse, PETSC_DEFAULT, coarse[k].address()));
    EXPECT_TRUE(is_sheaf(coarse[0]));
    expect_same_matrix(coarse[0], coarse[1]);
    for (const int k : {0, 1}) ok(MatScale(nodes[k], 3));
    Held<Mat> expanded;
    ok(MatConvert(p[1], MATAIJ, MAT_INITIAL_MATRIX, expanded.address()));
    EXPECT_TRUE(acts_as(p[0], entries_of(expanded)));
  }
}

Held<Mat> symbolic(MatProductType type, Mat a, Mat b, bool force_diagonal = false) {
  Held<Mat> result;
  ok(MatProductCreate(a, b, nullptr, result.address()));
  ok(MatProductSetType(result, type));
  ok(MatProductSetFromOptions(result));
  if (force_diagonal) ok(MatSetOption(result, MAT_FORCE_DIAGONAL_ENTRIES, PETSC_TRUE));
  ok(MatProductSymbolic(result));
  return result;
}

TEST(MatrixProduct, InPhases) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, square);
  const Held<Mat> p = make_matrix(MATAIJSHEAF, tall);
  const Held<Mat> first = symbolic(MATPRODUCT_AB, a, p);
  const Held<Mat> second = symbolic(MATPRODUCT_AtB, p, first);
  const Held<Mat> zeros = stock_product(MatMatMult, square, tall);
  ok(MatZeroEntries(zeros));
  expect_same_matrix(first, zeros);
  ok(MatScale(a, 2));
  ok(MatProductNumeric(first));
  ok(MatProductNumeric(second));
  ok(MatProductClear(second));
  expect_same_matrix(second, stock_product(MatPtAP, Sparse{}.append(square, 2), tall));
}

TEST(MatrixProduct, ForcedDiagonal) {
  const Sparse shift{6, 6, {{0, 1, 2}, {1, 2, 3}, {2, 5, 4}}};
  Held<Mat> results[2];
  for (const int k : {0, 1}) {
    const Held<Mat> a = make_matrix(k == 0 ? MATAIJSHEAF : MATAIJ, shift);
    results[k] = symbolic(MATPRODUCT_AB, a, a, true);
    ok(MatProductNumeric(results[k]));
  }
  expect_same_matrix(results[0], results[1]);
}

TEST(MatrixProduct, ReplacedFactorsOfOnePatternAreInspectedOnceMore) {
  const Held<Mat> p = make_matrix(MATAIJSHEAF, tall);
  const Held<Mat> result = product(MatPtAP, make_matrix(MATAIJSHEAF, square), p);
  const PetscObjectState state = pattern_state(result);
  const int before = count_of("SheafMatProdSym");
  for (const double scale : {2, 3, 4}) {
    const Sparse scaled = Sparse{}.append(square, scale);
    ok(MatProductReplaceMats(make_matrix(MATAIJSHEAF, scaled), nullptr, nullptr, result));
    ok(MatProductNumeric(result));
    expect_same_matrix(result, stock_product(MatPtAP, scaled, tall));
  }
  EXPECT_EQ(count_of("SheafMatProdSym") - before, 1);
  EXPECT_EQ(pattern_state(result), state);
}

TEST(MatrixProduct, ReplacedFactorsOfOtherPatternsAndTypes) {
  const Held<Mat> b = make_matrix(MATAIJSHEAF, square);
  Held<Mat> result = product(MatMatMult, make_matrix(MATAIJSHEAF, square), b);
  int stride = 1;
  for (const MatType type : {MATAIJSHEAF, MATAIJSHEAF, MATAIJ}) {
    const Sparse other = square.interleaved(stride += stride == 3 ? 4 : 2);
    const PetscObjectState state = pattern_state(result);
    ok(MatMatMult(make_matrix(type, other), b, MAT_REUSE_MATRIX, PETSC_DEFAULT, result.address()));
    expect_same_matrix(result, stock_product(MatMatMult, other, square));
    EXPECT_GT(pattern_state(result), state);
  }
}

TEST(MatrixProduct, ResultKeepsEntriesThatTheProgramAdds) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, square);
  Held<Mat> result = product(MatMatMult, a, a);
  add_entries(result, {20, 20, {{0, 19, NAN}}});
  for (int time = 0; time < 2; ++time) {
    ok(MatMatMult(a, a, MAT_REUSE_MATRIX, PETSC_DEFAULT, result.address()));
    Sparse expected = entries_of(stock_product(MatMatMult, square, square));
    expected.entries.push_back({0, 19, 0});
    expect_same_matrix(result, make_matrix(MATAIJ, expected));
  }
}

TEST(MatrixProduct, ResultRegainsEntriesThatTheProgramDrops) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, square);
  Held<Mat> result = product(MatMatMult, a, a);
  const PetscInt row = 7;
  ok(MatZeroRows(result, 1, &row, 1, nullptr, nullptr));
  ok(MatMatMult(a, a, MAT_REUSE_MATRIX, PETSC_DEFAULT, result.address()));
  expect_same_matrix(result, stock_product(MatMatMult, square, square));
}

TEST(MatrixProduct, CancelledEntriesStay) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, dense({{1, 1}, {1, -1}}));
  Held<Mat> result = product(MatMatMult, a, a);
  EXPECT_EQ(entries_of(result).entries.size(), 4);
  ok(MatShift(a, 1));
  ok(MatMatMult(a, a, MAT_REUSE_MATRIX, PETSC_DEFAULT, result.address()));
  EXPECT_TRUE(acts_as(result, dense({{5, 2}, {2, 1}})));
}

TEST(MatrixProduct, UploadsOnlyWhatHasChanged) {
  if (!is_poisoned()) GTEST_SKIP() << "small products then need no copies";
  const Held<Mat> a = make_matrix(MATAIJSHEAF, square);
  const Held<Mat> t = make_matrix(MATAIJSHEAF, tall);
  const int before = count_of("SheafMatToDevice");
  const Held<Mat> p = product(MatMatMult, a, t);
  Held<Mat> coarse = product(MatPtAP, a, p);
  product(MatMatMult, coarse, coarse);
  EXPECT_EQ(count_of("SheafMatToDevice") - before, 2);
  ok(MatScale(a, 2));
  ok(MatPtAP(a, p, MAT_REUSE_MATRIX, PETSC_DEFAULT, coarse.address()));
  EXPECT_EQ(count_of("SheafMatToDevice") - before, 3);
  // This raises the state by as little as anything can.
  Mat part = coarse;
  if (ranks() > 1) ok(MatMPIAIJGetSeqAIJ(coarse, &part, nullptr, nullptr));
  PetscScalar* values = nullptr;
  ok(MatSeqAIJGetArray(part, &values));
  if (rank() == 0) values[0] += 1;
  ok(MatSeqAIJRestoreArray(part, &values));
  EXPECT_TRUE(acts_as(coarse, entries_of(coarse)));
}

TEST(MatrixProduct, ErrorsLeaveTheResultUsable) {
  const Held<Mat> a = make_matrix(MATAIJSHEAF, square);
  const Held<Mat> p = make_matrix(MATAIJSHEAF, tall);
  Held<Mat> result = product(MatMatMult, a, p);
  const auto reuse_with = [&](Mat right) {
    return error_of([&] { return MatMatMult(a, right, MAT_REUSE_MATRIX, PETSC_DEFAULT, result.address()); });
  };
  EXPECT_TRUE(
      contains(reuse_with(make_matrix(MATAIJSHEAF, identity(3))).message, "20 columns, and the next one has 3 rows"));
  EXPECT_TRUE(contains(reuse_with(a).message, "the result's rows or columns differ"));
  if (ranks() > 1) {
    EXPECT_TRUE(contains(reuse_with(make_matrix(MATAIJSHEAF, tall, all_on(0, tall))).message, "split differently"));
  }
  if (rank() == 0) ok(MatSetValue(p, 0, 0, 0, ADD_VALUES));
  EXPECT_TRUE(contains(reuse_with(p).message, "not assembled"));
  add_entries(p, {});
  EXPECT_EQ(reuse_with(p).code, 0);
  EXPECT_TRUE(acts_as(result, entries_of(stock_product(MatMatMult, square, tall))));
}

TEST(MatrixProduct, ErrorOfTooManyEntriesOnOneRank) {
  if (ranks() > 1) GTEST_SKIP() << "several ranks could hold them";
  Sparse column{50'000, 1};
  for (int row = 0; row < column.rows; ++row) column.entries.push_back({row, 0, 1});
  const Held<Mat> a = make_matrix(MATAIJSHEAF, column);
  Held<Mat> result;
  const Raised raised =
      error_of([&] { return MatMatTransposeMult(a, a, MAT_INITIAL_MATRIX, PETSC_DEFAULT, result.address()); });
  EXPECT_TRUE(contains(raised.message, "2500000000"));
}

}  // namespace
}  // namespace sheaf::test
