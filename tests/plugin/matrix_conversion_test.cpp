// Matrices made from an aijsheaf matrix, or turned into one: conversions, copies, parts and factors.
#include "tests/plugin/systems.hpp"

namespace sheaf::test {
namespace {

void expect_sheaf_products(Mat matrix, const Sparse& entries) {
  EXPECT_TRUE(is_sheaf(matrix)) << type_of(matrix);
  const int before = count_of("SheafMatMult");
  EXPECT_TRUE(acts_as(matrix, entries));
  EXPECT_EQ(count_of("SheafMatMult") - before, 6);
}

const Sparse sample = blocked(grid(4, 3), 2);
constexpr Layout in_pairs{.block_size = 2};

TEST(MatrixConversion, ToSheaf) {
  for (const MatType type : {MATAIJ, MATBAIJ, MATDENSE, MATSELL, MATAIJPERM, MATAIJSHEAF}) {
    // A debugging PETSc 3.18 rejects its own conversion from mpiaij.
    if (PetscDefined(USE_DEBUG) && ranks() > 1 && type == std::string(MATSELL)) continue;
    SCOPED_TRACE(type);
    Held<Mat> source = make_matrix(MATAIJ, sample, in_pairs);
    ok(MatConvert(source, type, MAT_INPLACE_MATRIX, source.address()));
    Held<Mat> copy;
    ok(MatConvert(source, MATAIJSHEAF, MAT_INITIAL_MATRIX, copy.address()));
    expect_sheaf_products(copy, sample);
    ok(MatScale(source, 2));
    const Sparse doubled = Sparse{}.append(sample, 2);
    ok(MatConvert(source, MATAIJSHEAF, MAT_REUSE_MATRIX, copy.address()));
    expect_sheaf_products(copy, doubled);
    ok(MatConvert(source, MATAIJSHEAF, MAT_INPLACE_MATRIX, source.address()));
    expect_sheaf_products(source, doubled);
  }
}

TEST(MatrixConversion, ToSheafFromFormatsWithoutRows) {
  Held<Mat> part = make_matrix(MATAIJSHEAF, sample);
  std::vector<Held<Mat>> sources(2);
  ok(MatCreateMAIJ(part, 2, sources[0].address()));
  ok(MatCreateNest(PETSC_COMM_WORLD, 1, nullptr, 1, nullptr, part.address(), sources[1].address()));
  for (const Held<Mat>& source : sources) {
    Held<Mat> actual;
    Held<Mat> expected;
    ok(MatConvert(source, MATAIJSHEAF, MAT_INITIAL_MATRIX, actual.address()));
    ok(MatConvert(source, MATAIJ, MAT_INITIAL_MATRIX, expected.address()));
    expect_sheaf_products(actual, entries_of(expected));
  }
}

TEST(MatrixConversion, FromSheaf) {
  for (const MatType type : {MATAIJ, MATBAIJ, MATSBAIJ, MATDENSE}) {
    SCOPED_TRACE(type);
    Held<Mat> source = make_matrix(MATAIJSHEAF, sample, in_pairs);
    ok(MatSetOption(source, MAT_SYMMETRIC, PETSC_TRUE));
    expect_sheaf_products(source, sample);
    Held<Mat> copy;
    ok(MatConvert(source, type, MAT_INITIAL_MATRIX, copy.address()));
    EXPECT_TRUE(acts_as(copy, sample));
    ok(MatConvert(source, type, MAT_INPLACE_MATRIX, source.address()));
    EXPECT_EQ(type_of(source), (ranks() == 1 ? "seq" : "mpi") + std::string(type));
    EXPECT_TRUE(acts_as(source, sample));
  }
}

TEST(MatrixConversion, ThereAndBackKeepsWhatIsAttached) {
  Held<Mat> matrix = make_matrix(MATAIJ, sample);
  Held<MatNullSpace> space;
  ok(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, nullptr, space.address()));
  ok(MatSetNearNullSpace(matrix, space));
  for (const std::string type : {MATAIJSHEAF, MATAIJ, MATAIJSHEAF, MATAIJ}) {
    ok(MatConvert(matrix, type.c_str(), MAT_INPLACE_MATRIX, matrix.address()));
    MatNullSpace kept = nullptr;
    ok(MatGetNearNullSpace(matrix, &kept));
    EXPECT_EQ(kept, MatNullSpace(space));
    const int before = count_of("SheafMatMult");
    EXPECT_TRUE(acts_as(matrix, sample));
    EXPECT_EQ(count_of("SheafMatMult") - before, type == MATAIJ ? 0 : 6);
  }
}

TEST(MatrixConversion, SettingTheTypeOfAnAssembledMatrixKeepsItsEntries) {
  const Held<Mat> matrix = make_matrix(MATAIJ, sample);
  const Options options("-mat_type aijsheaf");
  for (int time = 0; time < 2; ++time) {
    ok(MatSetFromOptions(matrix));
    expect_sheaf_products(matrix, sample);
  }
}

TEST(MatrixConversion, TypeMayFollowPreallocation) {
  const Options options("-mat_type aijsheaf");
  Held<Mat> matrix;
  ok(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, sample.rows, sample.rows, 10, nullptr, 10, nullptr,
                  matrix.address()));
  ok(MatSetFromOptions(matrix));
  add_entries(matrix, sample);
  expect_sheaf_products(matrix, sample);
}

TEST(MatrixConversion, AnotherTypeMayFollow) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, identity(sample.rows));
  expect_sheaf_products(matrix, identity(sample.rows));
  for (const MatType type : {MATAIJ, MATBAIJ, MATAIJSHEAF}) {
    ok(MatSetType(matrix, type));
    ok(MatSetUp(matrix));
    add_entries(matrix, sample);
    EXPECT_EQ(is_sheaf(matrix), type == std::string(MATAIJSHEAF));
    EXPECT_TRUE(acts_as(matrix, sample)) << type;
  }
}

TEST(MatrixConversion, DuplicatesAreIndependent) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, sample, in_pairs);
  expect_sheaf_products(matrix, sample);
  for (const MatDuplicateOption option : {MAT_COPY_VALUES, MAT_DO_NOT_COPY_VALUES, MAT_SHARE_NONZERO_PATTERN}) {
    Held<Mat> copy;
    ok(MatDuplicate(matrix, option, copy.address()));
    ok(MatAXPY(copy, 2, matrix, SAME_NONZERO_PATTERN));
    expect_sheaf_products(copy, Sparse{}.append(sample, option == MAT_COPY_VALUES ? 3 : 2));
  }
  expect_sheaf_products(matrix, sample);
}

/// Compares what `derive` makes of an aijsheaf matrix with what it makes of an aij one, before and after new values.
void expect_same_derived(const std::function<void(Mat, MatReuse, Mat*)>& derive) {
  const Sparse entries = grid(6, 5, 0.5);
  const Held<Mat> ours = make_matrix(MATAIJSHEAF, entries);
  const Held<Mat> stock = make_matrix(MATAIJ, entries);
  Held<Mat> actual;
  Held<Mat> expected;
  for (const MatReuse reuse : {MAT_INITIAL_MATRIX, MAT_REUSE_MATRIX}) {
    derive(ours, reuse, actual.address());
    derive(stock, reuse, expected.address());
    expect_sheaf_products(actual, entries_of(expected));
    ok(MatShift(ours, 1));
    ok(MatShift(stock, 1));
  }
}

Held<IS> every_other_row(Mat matrix) {
  PetscInt first = 0;
  PetscInt end = 0;
  Held<IS> rows;
  ok(MatGetOwnershipRange(matrix, &first, &end));
  ok(ISCreateStride(PETSC_COMM_WORLD, (end - first) / 2, first, 2, rows.address()));
  return rows;
}

TEST(MatrixConversion, Transpose) {
  expect_same_derived([](Mat a, MatReuse reuse, Mat* result) { ok(MatTranspose(a, reuse, result)); });
}

TEST(MatrixConversion, Submatrix) {
  expect_same_derived([](Mat a, MatReuse reuse, Mat* result) {
    const Held<IS> rows = every_other_row(a);
    ok(MatCreateSubMatrix(a, rows, rows, reuse, result));
  });
}

TEST(MatrixConversion, ConvertingASequentialPartLeavesOtherMatricesAlone) {
  Held<Mat> bystander;
  ok(MatCreate(PETSC_COMM_SELF, bystander.address()));
  ok(MatSetSizes(bystander, 3, 3, 3, 3));
  ok(MatSetType(bystander, MATAIJSHEAF));
  ok(MatSetUp(bystander));
  add_entries(bystander, identity(3));
  const Held<Mat> whole = make_matrix(MATAIJ, sample);
  Held<IS> all;
  Mat* parts = nullptr;
  ok(ISCreateStride(PETSC_COMM_SELF, sample.rows, 0, 1, all.address()));
  ok(MatCreateSubMatrices(whole, 1, all.address(), all.address(), MAT_INITIAL_MATRIX, &parts));
  ok(MatConvert(parts[0], MATAIJSHEAF, MAT_INPLACE_MATRIX, parts));
  expect_sheaf_products(parts[0], sample);
  ok(MatDestroy(bystander.address()));
  ok(MatDestroySubMatrices(1, &parts));
}

TEST(MatrixConversion, LocalRows) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, sample);
  const Held<Mat> stock = make_matrix(MATAIJ, sample);
  if (ranks() == 1) GTEST_SKIP() << "only a parallel matrix has parts";
  Held<Mat> actual;
  Held<Mat> expected;
  PetscBool equal = PETSC_FALSE;
  ok(MatMPIAIJGetLocalMat(matrix, MAT_INITIAL_MATRIX, actual.address()));
  ok(MatMPIAIJGetLocalMat(stock, MAT_INITIAL_MATRIX, expected.address()));
  ok(MatEqual(actual, expected, &equal));
  EXPECT_TRUE(equal);
}

TEST(MatrixFactor, PreconditionersActAsOnAij) {
  Sparse entries = grid(8, 7, 0.5);
  const Values b = random_values(entries.rows, 1);
  const Held<Mat> ours = make_matrix(MATAIJSHEAF, entries);
  const Held<Mat> stock = make_matrix(MATAIJ, entries);
  for (const std::string preconditioner :
       {"jacobi", "jacobi -pc_jacobi_type rowmax", "pbjacobi", "sor", "bjacobi", "bjacobi -sub_pc_type icc",
        "bjacobi -pc_bjacobi_local_blocks 2", "asm", "gasm", "redundant", "kaczmarz"}) {
    const std::string options = "-ksp_type preonly -pc_type " + preconditioner;
    EXPECT_TRUE(close(solve(make_solver(ours, options), b).x, solve(make_solver(stock, options), b).x, 1e-12))
        << preconditioner;
  }
}

TEST(MatrixFactor, InPlace) {
  if (ranks() > 1) GTEST_SKIP() << "aij factors on one rank only";
  const Sparse square = grid(5, 4, 0.5);
  const Values b = random_values(square.rows, 1);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, square);
  expect_sheaf_products(matrix, square);
  const Solved solved = solve(make_solver(matrix, "-ksp_type preonly -pc_type lu -pc_factor_in_place"), b);
  EXPECT_TRUE(close(solved.x, direct_solution(square, b), 1e-12));
}

}  // namespace
}  // namespace sheaf::test
