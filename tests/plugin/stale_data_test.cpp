// After any change to a matrix, products and solves match the entries that PETSc holds on the host.
#include <malloc.h>

#include "tests/plugin/systems.hpp"

namespace sheaf::test {
namespace {

/// One member that spans ranks, and several that are batched.
const Sparse start = batch({14, 3, 4, 3}, false);

struct Change {
  const char* name;
  void (*apply)(Mat);
  bool needs_aij = false;
};

void PrintTo(const Change& change, std::ostream* stream) { *stream << change.name; }

Held<Mat> like(Mat matrix, const Sparse& entries) {
  PetscInt block_size = 1;
  ok(MatGetBlockSize(matrix, &block_size));
  return make_matrix(type_of(matrix).c_str(), entries, {.block_size = block_size});
}

Held<Vec> weights(Mat matrix) {
  Held<Vec> vector;
  ok(MatCreateVecs(matrix, vector.address(), nullptr));
  assign(vector, random_values(start.rows, 3));
  ok(VecShift(vector, 3));
  return vector;
}

void set_coordinates(Mat matrix, const Sparse& entries, int fills) {
  const Values values = preallocate_coordinates(matrix, entries);
  for (int fill = 0; fill < fills; ++fill) {
    ok(MatSetValuesCOO(matrix, values.data(), fill == 0 ? INSERT_VALUES : ADD_VALUES));
    EXPECT_TRUE(acts_as(matrix, Sparse{}.append(entries, fill + 1)));
  }
}

void scale_block_on_last_rank(Mat matrix, bool remote) {
  Mat owned_block = matrix;
  Mat remote_block = matrix;
  if (ranks() > 1) ok(MatMPIAIJGetSeqAIJ(matrix, &owned_block, &remote_block, nullptr));
  if (rank() != (remote ? 0 : ranks() - 1)) return;
  if (remote) return ok(MatScale(remote_block, 0.5));
  PetscScalar* values = nullptr;
  ok(MatSeqAIJGetArray(owned_block, &values));
  values[0] *= 1.25;
  ok(MatSeqAIJRestoreArray(owned_block, &values));
}

void set_first_row(Mat matrix) {
  if (rank() != 0) return;
  PetscInt count = 0;
  const PetscScalar* old = nullptr;
  ok(MatGetRow(matrix, 0, &count, nullptr, &old));
  Values values(old, old + count);
  ok(MatRestoreRow(matrix, 0, &count, nullptr, &old));
  values[0] *= 2;
  ok(MatSetValuesRow(matrix, 0, values.data()));
}

const Sparse corner{start.rows, start.rows, {{0, start.rows - 1, 0.25}}};
constexpr PetscInt chosen_row = 5;

const Change changes[] = {
    {"Scale", [](Mat a) { ok(MatScale(a, 3)); }},
    {"Shift", [](Mat a) { ok(MatShift(a, 2)); }},
    {"DiagonalScale", [](Mat a) { ok(MatDiagonalScale(a, weights(a), weights(a))); }},
    {"DiagonalSet", [](Mat a) { ok(MatDiagonalSet(a, weights(a), ADD_VALUES)); }},
    {"ZeroRows", [](Mat a) { ok(MatZeroRows(a, 1, &chosen_row, 2, nullptr, nullptr)); }},
    {"ZeroRowsKeepingThePattern",
     [](Mat a) {
       ok(MatSetOption(a, MAT_KEEP_NONZERO_PATTERN, PETSC_TRUE));
       ok(MatZeroRows(a, 1, &chosen_row, 2, nullptr, nullptr));
     }},
    {"ZeroRowsColumns", [](Mat a) { ok(MatZeroRowsColumns(a, 1, &chosen_row, 2, nullptr, nullptr)); }},
    {"Reassemble",
     [](Mat a) {
       ok(MatZeroEntries(a));
       add_entries(a, Sparse{}.append(start, 5));
     }},
    {"NewEntryOnOneRank", [](Mat a) { add_entries(a, corner); }},
    {"AxpySamePattern", [](Mat a) { ok(MatAXPY(a, 2, like(a, start), SAME_NONZERO_PATTERN)); }},
    {"AxpySubset", [](Mat a) { ok(MatAXPY(a, 2, like(a, identity(start.rows)), SUBSET_NONZERO_PATTERN)); }},
    {"AxpyDifferentPattern", [](Mat a) { ok(MatAXPY(a, 2, like(a, corner), DIFFERENT_NONZERO_PATTERN)); }},
    {"AxpyWithPlainAij", [](Mat a) { ok(MatAXPY(a, 2, make_matrix(MATAIJ, corner), UNKNOWN_NONZERO_PATTERN)); }, true},
    {"Copy", [](Mat a) { ok(MatCopy(like(a, Sparse{}.append(start, 4)), a, SAME_NONZERO_PATTERN)); }},
    {"RetrieveValues", [](Mat a) { ok(MatRetrieveValues(a)); }},
    {"TransposeInPlace", [](Mat a) { ok(MatTranspose(a, MAT_INPLACE_MATRIX, &a)); }},
    {"HeaderReplacedWithTheSameEntryCount",
     [](Mat a) {
       Mat other = like(a, start.interleaved(5)).release();
       ok(MatHeaderReplace(a, &other));
     }},
    {"CoordinatesWithTheSameEntryCount", [](Mat a) { set_coordinates(a, start.interleaved(5), 1); }, true},
    {"CoordinatesTwice",
     [](Mat a) {
       set_coordinates(a, start.interleaved(5), 2);
       set_coordinates(a, start.interleaved(7), 1);
     },
     true},
    {"OwnedBlockOnOneRank", [](Mat a) { scale_block_on_last_rank(a, false); }, true},
    {"RemoteBlockOnOneRank", [](Mat a) { scale_block_on_last_rank(a, true); }, true},
    {"SetValuesRow",
     [](Mat a) {
       set_first_row(a);
       add_entries(a, {});
     },
     true},
#if PETSC_VERSION_GE(3, 20, 0)
    {"Filter", [](Mat a) { ok(MatFilter(a, 0.5, PETSC_TRUE, PETSC_FALSE)); }, true},
#endif
};

Held<Mat> matrix_before(const Change& change, const std::string& type) {
  Held<Mat> matrix = make_matrix(type.c_str(), Sparse{}.append(start, 2));
  if (change.name == std::string("RetrieveValues")) {
    ok(MatSetOption(matrix, MAT_NEW_NONZERO_LOCATIONS, PETSC_FALSE));
    ok(MatStoreValues(matrix));
  }
  ok(MatScale(matrix, 0.5));
  return matrix;
}

class StaleData : public testing::TestWithParam<Change> {};

TEST_P(StaleData, ProductsAndSolvesFollow) {
  const Values b = random_values(start.rows, 1);
  for (const std::string type : {MATAIJSHEAF, MATAIJ, MATBAIJ}) {
    if (type == MATBAIJ && GetParam().needs_aij) continue;
    SCOPED_TRACE(type);
    const Held<Mat> matrix = matrix_before(GetParam(), type);
    const Held<KSP> solver = make_solver(matrix, "-ksp_type sheafbcgs -pc_type jacobi");
    Values earlier;
    for (const bool changed : {false, true}) {
      if (changed) GetParam().apply(matrix);
      const Sparse now = entries_of(matrix);
      // The solver must notice without a product's help.
      const Solved solved = solve(solver, b);
      EXPECT_TRUE(solves(solved, now, b));
      EXPECT_TRUE(solves(solve(solver, b, {.transposed = true}), now.transposed(), b));
      if (is_sheaf(matrix)) {
        EXPECT_TRUE(acts_as(matrix, now));
      }
      EXPECT_FALSE(close(solved.x, earlier, 1e-6)) << "the change did nothing";
      earlier = solved.x;
    }
  }
}

TEST_P(StaleData, MatrixProductsFollow) {
  const Held<Mat> other = make_matrix(MATAIJSHEAF, start);
  const Held<Mat> stock_other = make_matrix(MATAIJ, start);
  for (const MatType type : {MATAIJSHEAF, MATAIJ}) {
    SCOPED_TRACE(type);
    const Held<Mat> matrix = matrix_before(GetParam(), type);
    Held<Mat> actual;
    Held<Mat> expected;
    ok(MatMatMult(matrix, other, MAT_INITIAL_MATRIX, PETSC_DEFAULT, actual.address()));
    GetParam().apply(matrix);
    ok(MatMatMult(matrix, other, MAT_REUSE_MATRIX, PETSC_DEFAULT, actual.address()));
    ok(MatMatMult(make_matrix(MATAIJ, entries_of(matrix)), stock_other, MAT_INITIAL_MATRIX, PETSC_DEFAULT,
                  expected.address()));
    EXPECT_TRUE(acts_as(actual, entries_of(expected)));
  }
}

TEST_P(StaleData, SweepsFollow) {
  const Values b = random_values(start.rows, 1);
  const auto swept = [&](Mat matrix) {
    const Held<Vec> x = make_vector(VECSHEAF, random_values(start.rows, 2));
    ok(MatSOR(matrix, make_vector(VECSHEAF, b), 1.25, SOR_LOCAL_SYMMETRIC_SWEEP, 0, 1, 1, x));
    return values_of(x);
  };
  const Held<Mat> matrix = matrix_before(GetParam(), MATAIJSHEAF);
  const Held<Mat> stock = matrix_before(GetParam(), MATAIJ);
  EXPECT_TRUE(close(swept(matrix), swept(stock)));
  GetParam().apply(matrix);
  EXPECT_TRUE(close(swept(matrix), swept(make_matrix(MATAIJ, entries_of(matrix)))));
}

TEST_P(StaleData, FactorsFollow) {
  const Values b = random_values(start.rows, 1);
  for (const std::string type : {MATAIJSHEAF, MATAIJ, MATBAIJ}) {
    if (type == MATBAIJ && GetParam().needs_aij) continue;
    SCOPED_TRACE(type);
    const Held<Mat> matrix = matrix_before(GetParam(), type);
    const Held<KSP> solver = make_solver(matrix, "-ksp_type preonly -pc_type sheaflu");
    const Held<KSP> incomplete = make_solver(matrix, "-ksp_type sheafgmres");
    GetParam().apply(matrix);
    const Sparse now = entries_of(matrix);
    EXPECT_TRUE(close(solve(incomplete, b).x, solve(make_solver(matrix, "-ksp_type sheafgmres"), b).x, 0));
    EXPECT_TRUE(close(solve(solver, b).x, direct_solution(now, b)));
    EXPECT_TRUE(close(solve(solver, b, {.transposed = true}).x, direct_solution(now.transposed(), b)));
  }
}

// In parallel this moves the state of the local block alone.
TEST(StaleOperator, FactorsFollowASumOfDenseMatrices) {
  const Sparse entries = grid(3, 3);
  const Values b = random_values(entries.rows, 1);
  const Held<Mat> matrix = make_matrix(MATDENSE, entries);
  const Held<KSP> solver = make_solver(matrix, "-ksp_type preonly -pc_type sheaflu");
  Values halved = solve(solver, b).x;
  for (double& value : halved) value /= 2;
  ok(MatAXPY(matrix, 1, make_matrix(MATDENSE, entries), SAME_NONZERO_PATTERN));
  EXPECT_TRUE(close(solve(solver, b).x, halved));
}

INSTANTIATE_TEST_SUITE_P(Each, StaleData, testing::ValuesIn(changes), testing::PrintToStringParamName());

TEST(StaleOperator, OneConnectedMatrixSharedBySolversAndProducts) {
  const Sparse entries = grid(6, 5);
  const Values b = random_values(entries.rows, 1);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const Held<KSP> first = make_solver(matrix, "-ksp_type sheafcg -pc_type jacobi");
  const Held<KSP> second = make_solver(matrix, "-ksp_type sheafbcgs -pc_type bjacobi");
  for (int step = 0; step < 4; ++step) {
    const Sparse now = entries_of(matrix);
    if (step % 2 == 0) {
      EXPECT_TRUE(acts_as(matrix, now));
    }
    EXPECT_TRUE(solves(solve(first, b), now, b));
    EXPECT_TRUE(solves(solve(second, b), now, b));
    add_entries(matrix, {30, 30, {{0, 29 - step / 2, 0.25}, {29 - step / 2, 0, 0.25}, {7, 7, 1}}});
  }
}

TEST(StaleOperator, AnotherMatrixOrPreconditioner) {
  const Values b = random_values(start.rows, 1);
  const Held<KSP> solver = make_solver(make_matrix(MATAIJSHEAF, start), "-ksp_type sheafbcgs -pc_type jacobi");
  PC preconditioner = nullptr;
  ok(KSPGetPC(solver, &preconditioner));
  for (const MatType type : {MATAIJSHEAF, MATAIJ, MATBAIJ}) {
    for (const Sparse& entries : {start.interleaved(5), grid(6, 4, 1)}) {
      const Held<Mat> matrix = make_matrix(type, entries);
      ok(KSPSetOperators(solver, matrix, matrix));
      for (const PCType kind : {PCNONE, PCPBJACOBI, PCJACOBI}) {
        ok(PCSetType(preconditioner, kind));
        EXPECT_TRUE(solves(solve(solver, b), entries, b)) << type << " " << kind;
      }
    }
  }
  ok(KSPReset(solver));
  const Held<Mat> smaller = make_matrix(MATAIJSHEAF, grid(3, 3));
  ok(KSPSetOperators(solver, smaller, smaller));
  EXPECT_TRUE(solves(solve(solver, Values(9, 1)), grid(3, 3), Values(9, 1)));
}

TEST(StaleOperator, ReusedPreconditionerStillSolvesTheNewMatrix) {
  const Values b = random_values(start.rows, 1);
  for (const std::string preconditioner : {"jacobi", "bjacobi"}) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, start);
    const Held<KSP> solver =
        make_solver(matrix, "-ksp_type sheafbcgs -ksp_reuse_preconditioner -pc_type " + preconditioner);
    EXPECT_TRUE(solves(solve(solver, b), start, b));
    ok(MatShift(matrix, 1));
    EXPECT_TRUE(solves(solve(solver, b), entries_of(matrix), b));
  }
}

TEST(StaleOperator, UnchangedMatrixIsNotReadAgain) {
  for (const MatType type : {MATAIJSHEAF, MATAIJ}) {
    const Held<KSP> solver = make_solver(make_matrix(type, start), "-ksp_type sheafbcgs -pc_type jacobi");
    solve(solver, Values(start.rows, 1));
    const int before = count_of("SheafKSPSetUp") + count_of("SheafMatToDevice");
    solve(solver, Values(start.rows, 2));
    EXPECT_EQ(count_of("SheafKSPSetUp") + count_of("SheafMatToDevice"), before) << type;
  }
}

void expect_flat_memory(const Sparse& entries, const std::string& preconditioner) {
  SCOPED_TRACE(preconditioner);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const Held<KSP> solver = make_solver(matrix, "-ksp_type sheafcg -pc_type " + preconditioner);
  const Held<Vec> b = make_vector(VECSHEAF, random_values(entries.rows, 1));
  const auto cycle = [&] {
    Held<Vec> x;
    Held<Vec> product;
    ok(MatCreateVecs(matrix, x.address(), product.address()));
    ok(MatShift(matrix, 0.001));
    ok(KSPSolve(solver, b, x));
    ok(MatMult(matrix, x, product));
    EXPECT_TRUE(close(product, b, 1e-9));
  };
  const auto device_bytes = [&] {
    PetscInt64 of_matrix = 0;
    PetscInt64 of_solver = 0;
    ok(MatSheafGetDeviceBytes(matrix, &of_matrix));
    ok(KSPSheafGetDeviceBytes(solver, &of_solver));
    return of_matrix + of_solver;
  };
  for (int warm_up = 0; warm_up < 100; ++warm_up) cycle();
  const PetscInt64 on_device = device_bytes();
  const auto on_host = double(mallinfo2().uordblks);
  const int copies = count_of("MatConvert") + count_of("MatCopy");
  constexpr int cycles = 1000;
  for (int step = 0; step < cycles; ++step) cycle();
  EXPECT_GT(on_device, 0);
  EXPECT_EQ(device_bytes(), on_device);
  EXPECT_EQ(count_of("MatConvert") + count_of("MatCopy"), copies);
  // The smallest block that malloc() hands out takes 32 bytes.
  EXPECT_LT(double(mallinfo2().uordblks) - on_host, 32 * cycles);
}

TEST(Cycles, AThousandUpdatesAndSolvesKeepMemoryFlat) {
  Sparse entries;
  for (int part = 0; part < ranks(); ++part) entries.append(batch({2, 2}, true));
  expect_flat_memory(entries, "jacobi");
}

TEST(PcCycles, AThousandUpdatesAndSolvesKeepMemoryFlat) {
  if (ranks() > 1) GTEST_SKIP() << "ranks that share a core would take minutes";
  for (const char* preconditioner :
       {"sheafsor -pc_sheafsor_sweeps 2", "sheafilu -pc_sheafilu_levels 1",
        "sheafline -pc_sheafline_relaxation symmetric", "sheafamg -pc_sheafamg_coarse_rows 4"})
    expect_flat_memory(grid(4, 3), preconditioner);
}

}  // namespace
}  // namespace sheaf::test
