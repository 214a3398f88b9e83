// Mat aijsheaf and MatColoring sheaf against PETSc's own types.
#include <sys/mman.h>

#include <array>
#include <cmath>
#include <set>

#include "tests/scalars/support.hpp"

namespace sheaf::test {
namespace {

/// An aijsheaf and the same aij.
struct Twins {
  Twins(const Pattern& pattern, PetscInt columns, unsigned seed = 1, PetscScalar shift = 0)
      : ours(random_matrix(MATAIJSHEAF, pattern, columns, seed, shift)),
        theirs(random_matrix(MATAIJ, pattern, columns, seed, shift)) {}

  testing::AssertionResult agree() const { return acts_as(ours, theirs); }
  testing::AssertionResult agree_after(const std::function<PetscErrorCode(Mat)>& change) const {
    ok(change(ours));
    ok(change(theirs));
    return agree();
  }

  Held<Mat> ours;
  Held<Mat> theirs;
};

PetscErrorCode assemble(Mat matrix) {
  ok(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  return MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
}

TEST(ScalarMatrix, MultipliesInEveryLayout) {
  EXPECT_TRUE(Twins(grid_pattern(70, 9), 630).agree());
  EXPECT_TRUE(Twins(random_pattern(300, 300, 12, 1), 300).agree());
  EXPECT_TRUE(Twins(random_pattern(90, 41, 30, 2), 41).agree());
  EXPECT_TRUE(Twins(random_pattern(2, 2, 2, 3), 2).agree());
  EXPECT_TRUE(Twins(Pattern(5), 7).agree());
  // Rows that lie across lanes, whole or in pieces.
  Pattern arrow = random_pattern(3500, 3500, 2, 4);
  for (PetscInt column = 0; column < 3500; ++column) {
    arrow[1].push_back(column);
    if (column % 9 == 0) arrow[3400].push_back(column);
  }
  EXPECT_TRUE(Twins(arrow, 3500).agree());
}

TEST(ScalarMatrix, MultipliesWithColumnsFarApart) {
  if (ranks() > 1) GTEST_SKIP() << "each rank's columns would be close";
  EXPECT_TRUE(Twins(random_pattern(200, 70'000, 9, 5), 70'000).agree());
  // Most entries are in few columns, so x is copied into another order.
  Pattern skewed = random_pattern(30'000, 70'000, 30, 6);
  for (auto& row : skewed) {
    for (PetscInt& column : row) column -= column % 4 == 0 ? 0 : column % 61;
  }
  EXPECT_TRUE(Twins(skewed, 70'000).agree());
}

TEST(ScalarMatrix, NanReachesOnlyRowsThatUseIt) {
  const Twins twins(random_pattern(100, 100, 5, 1), 100);
  Values spoiled = random_values(100 * scalar_parts, 1);
  std::fill_n(spoiled.begin(), scalar_parts, NAN);
  const auto product = [&](Mat matrix, VecType type) {
    const Held<Vec> y = random_vector(type, 100, 2);
    ok(MatMult(matrix, make_vector(type, spoiled), y));
    return values_of(y);
  };
  EXPECT_TRUE(close(product(twins.ours, VECSHEAF), product(twins.theirs, VECSTANDARD)));
}

TEST(ScalarMatrix, FollowsNewValuesAndPatterns) {
  const Twins twins(grid_pattern(8, 6), 48);
  const Held<Mat> other = random_matrix(MATAIJ, random_pattern(48, 48, 4, 2), 48, 2);
  const PetscScalar a = number(0.5, -2);
  const auto set = [&](PetscInt row, PetscInt column) {
    return [=](Mat matrix) {
      if (rank() == 0) ok(MatSetValue(matrix, row, column, a, ADD_VALUES));
      return assemble(matrix);
    };
  };
  EXPECT_TRUE(twins.agree());
  EXPECT_TRUE(twins.agree_after([&](Mat matrix) { return MatScale(matrix, a); }));
  EXPECT_TRUE(twins.agree_after([&](Mat matrix) { return MatShift(matrix, a); }));
  EXPECT_TRUE(twins.agree_after(MatConjugate));
  EXPECT_TRUE(twins.agree_after(MatRealPart));
  EXPECT_TRUE(twins.agree_after(set(47, 46)));
  EXPECT_TRUE(twins.agree_after(set(0, 3)));
  EXPECT_TRUE(twins.agree_after(set(1, 45)));
  EXPECT_TRUE(twins.agree_after([&](Mat matrix) { return MatAXPY(matrix, a, other, DIFFERENT_NONZERO_PATTERN); }));
  EXPECT_TRUE(twins.agree_after([&](Mat matrix) { return MatAXPY(matrix, a, other, SUBSET_NONZERO_PATTERN); }));
  EXPECT_TRUE(twins.agree_after([](Mat matrix) { return MatHermitianTranspose(matrix, MAT_INPLACE_MATRIX, &matrix); }));
  EXPECT_TRUE(twins.agree_after(MatImaginaryPart));
  const PetscInt row = 20;
  EXPECT_TRUE(twins.agree_after([&](Mat matrix) { return MatZeroRows(matrix, 1, &row, a, nullptr, nullptr); }));
  EXPECT_TRUE(twins.agree_after([](Mat matrix) { return MatConvert(matrix, MATAIJ, MAT_INPLACE_MATRIX, &matrix); }));
}

TEST(ScalarMatrix, ProductsOfMatrices) {
  const Twins a(grid_pattern(8, 5), 40);
  const Twins b(random_pattern(40, 40, 3, 2), 40, 2);
  Held<Mat> dense;
  ok(MatConvert(b.theirs, MATDENSE, MAT_INITIAL_MATRIX, dense.address()));
  using Multiply = PetscErrorCode (*)(Mat, Mat, MatReuse, PetscReal, Mat*);
  const auto compare = [&](Multiply multiply, Mat left, Mat right, Mat plain_right) {
    Held<Mat> actual;
    Held<Mat> expected;
    for (const MatReuse reuse : {MAT_INITIAL_MATRIX, MAT_REUSE_MATRIX}) {
      ok(multiply(left, right, reuse, PETSC_DEFAULT, actual.address()));
      ok(multiply(a.theirs, plain_right, reuse, PETSC_DEFAULT, expected.address()));
      EXPECT_TRUE(acts_as(actual, expected));
      for (Mat matrix : {Mat(a.ours), Mat(a.theirs)}) ok(MatScale(matrix, number(0.5, 1)));
    }
  };
  for (const Multiply multiply : {MatMatMult, MatTransposeMatMult, MatPtAP}) {
    compare(multiply, a.ours, b.ours, b.theirs);
    compare(multiply, a.ours, b.theirs, b.theirs);
  }
  compare(MatMatMult, a.theirs, b.ours, b.theirs);
  compare(MatMatMult, a.ours, dense, dense);
  compare(MatTransposeMatMult, a.ours, dense, dense);
  if (ranks() == 1) compare(MatMatTransposeMult, a.ours, b.ours, b.theirs);

  Held<Mat> actual;
  Held<Mat> expected;
  ok(MatTranspose(b.ours, MAT_INITIAL_MATRIX, actual.address()));
  ok(MatTranspose(b.theirs, MAT_INITIAL_MATRIX, expected.address()));
  EXPECT_TRUE(acts_as(actual, expected));
}

TEST(ScalarMatrix, ServesPetscsOwnSolvers) {
  const Twins twins(grid_pattern(14, 14), 196, 1, number(6, 1));
  for (const std::string pc : {"sor", "jacobi", "bjacobi", "gamg"}) {
    const Options options("-ksp_type gmres -ksp_max_it 3 -pc_type " + pc);
    const auto solution = [](Mat matrix, VecType type) {
      Held<KSP> solver;
      const Held<Vec> x = random_vector(type, 196, 1);
      ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
      ok(KSPSetOperators(solver, matrix, matrix));
      ok(KSPSetFromOptions(solver));
      ok(KSPSolve(solver, random_vector(type, 196, 2), x));
      return values_of(x);
    };
    EXPECT_TRUE(close(solution(twins.ours, VECSHEAF), solution(twins.theirs, VECSTANDARD), 1e-10)) << pc;
  }
}

TEST(ScalarMatrix, ColoursColumnsThatShareARowApart) {
  const Pattern pattern = random_pattern(60, 60, 4, 1);
  const Held<Mat> matrix = random_matrix(MATAIJ, pattern, 60, 1);
  MatColoring method = nullptr;
  ISColoring colouring = nullptr;
  PetscInt size = 0;
  const ISColoringValue* own = nullptr;
  ok(MatColoringCreate(matrix, &method));
  ok(MatColoringSetType(method, MATCOLORINGSHEAF));
  ok(MatColoringApply(method, &colouring));
  ok(ISColoringGetColors(colouring, &size, nullptr, &own));
  const std::vector<ISColoringValue> colours = from_all_ranks(own, int(size));
  ok(ISColoringDestroy(&colouring));
  ok(MatColoringDestroy(&method));
  ASSERT_EQ(colours.size(), 60U);
  for (const auto& row : pattern) {
    std::set<int> seen;
    for (const PetscInt column : row) seen.insert(colours[column]);
    EXPECT_EQ(seen.size(), std::set(row.begin(), row.end()).size());
  }
}

/// One row on each rank, with entries in the first and the last column of every rank's.
Held<Mat> wide_matrix(PetscInt64 own_columns) {
  const std::vector<PetscInt64> counts = from_all_ranks(&own_columns, 1);
  Held<Mat> matrix;
  ok(MatCreate(PETSC_COMM_WORLD, matrix.address()));
  ok(MatSetSizes(matrix, 1, PetscInt(own_columns), PETSC_DECIDE, PETSC_DECIDE));
  ok(MatSetType(matrix, MATAIJSHEAF));
  ok(MatSetUp(matrix));
  PetscInt64 first = 0;
  for (int owner = 0; owner < ranks(); first += counts[owner++]) {
    ok(MatSetValue(matrix, rank(), PetscInt(first), number(1, owner), INSERT_VALUES));
    ok(MatSetValue(matrix, rank(), PetscInt(first + counts[owner] - 1), number(owner, 2), INSERT_VALUES));
  }
  ok(assemble(matrix));
  return matrix;
}

/// y = matrix x, where x takes memory only for the ends of each rank's part: its rank, and i.
PetscErrorCode multiply_wide(Mat matrix, Vec y) {
  PetscInt size = 0;
  ok(MatGetLocalSize(matrix, nullptr, &size));
  const std::size_t bytes = size * sizeof(PetscScalar);
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  auto* values = static_cast<PetscScalar*>(pages);
  values[0] = rank();
  values[size - 1] = number(0, 1);
  Held<Vec> x;
  ok(VecCreateMPIWithArray(PETSC_COMM_WORLD, 1, size, PETSC_DECIDE, values, x.address()));
  const PetscErrorCode code = MatMult(matrix, x, y);
  munmap(pages, bytes);
  return code;
}

TEST(ScalarWideMatrix, TakesGlobalColumnsBeyond32Bits) {
  if (!has_64_bit_indices || ranks() < 3) GTEST_SKIP() << "needs 64-bit indices and three ranks";
  const Held<Vec> y = random_vector(VECSHEAF, ranks(), 1);
  ok(multiply_wide(wide_matrix((PetscInt64{1} << 30) - 1), y));
  PetscScalar sum = 0;
  for (int owner = 0; owner < ranks(); ++owner)
    sum += number(1, owner) * double(owner) + number(owner, 2) * number(0, 1);
  EXPECT_EQ(values_of(y), parts_of(std::vector(ranks(), sum)));
}

TEST(ScalarMatrix, TooManyColumnsOnOneRankAreRefusedOnAll) {
  if (!has_64_bit_indices) GTEST_SKIP() << "needs 64-bit indices";
  const Held<Mat> matrix = wide_matrix(rank() == 0 ? PetscInt64{1} << 31 : 2);
  const Held<Vec> y = random_vector(VECSHEAF, ranks(), 1);
  EXPECT_TRUE(contains(error_of([&] { return multiply_wide(matrix, y); }).message, "exceed 32-bit indices"));
}

}  // namespace
}  // namespace sheaf::test
