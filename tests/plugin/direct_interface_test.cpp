// PC sheaflu as a PETSc program sees it, on matrices that it must solve.
#include <malloc.h>

#include "tests/plugin/direct_support.hpp"

namespace sheaf::test {
namespace {

const std::vector<int> sizes{5, 1, 14, 3, 5, 8};
const Sparse entries = batch(sizes, false);
const Values b = random_values(entries.rows, 1);

void expect_solves(KSP solver, const Sparse& matrix, double tolerance = 1e-13) {
  const Values right = random_values(matrix.rows, 2);
  const Solved solved = solve(solver, right);
  EXPECT_GT(solved.reason, 0);
  EXPECT_TRUE(close(solved.x, direct_solution(matrix, right), tolerance));
  EXPECT_TRUE(
      close(solve(solver, right, {.transposed = true}).x, direct_solution(matrix.transposed(), right), tolerance));
}

TEST(Direct, EveryStorageAndFactorization) {
  for (const std::string factorization : {"lu", "cholesky", "qr"}) {
    const Sparse matrix = batch(sizes, factorization == "cholesky");
    for (const std::string storage : {"auto", "dense", "band", "sparse"}) {
      const std::string options = "-pc_sheaflu_storage " + storage + " -pc_sheaflu_factorization " + factorization;
      SCOPED_TRACE(options);
      const Held<KSP> solver = make_solver(make_matrix(MATAIJSHEAF, matrix), direct + options);
      expect_solves(solver, matrix);
      EXPECT_TRUE(contains(view_of(solver), "factorization " + factorization + ", storage " + storage));
      int first_row = 0;
      std::vector<int> found;
      for (const PCSheafLUMember& member : factored_members(solver)) {
        EXPECT_EQ(member.first_row, std::exchange(first_row, first_row + member.rows));
        EXPECT_EQ(member.status, PC_SHEAFLU_FACTORED);
        found.push_back(member.rows);
      }
      EXPECT_EQ(found, sizes);
    }
  }
}

TEST(Direct, AnyMatrixType) {
  const Sparse matrix = blocked(batch({3, 1, 5}, true), 2);
  for (const MatType type : {MATAIJ, MATMPIAIJ, MATAIJSHEAF, MATBAIJ, MATMPIBAIJ, MATSBAIJ, MATDENSE}) {
    SCOPED_TRACE(type);
    const Held<Mat> held = make_matrix(type, matrix, {.block_size = 2});
    const Held<KSP> solver = make_solver(held, direct);
    const int set_ups = count_of("SheafPCSetUp");
    expect_solves(solver, matrix);
    EXPECT_EQ(count_of("SheafPCSetUp"), set_ups) << "an unchanged matrix was factored again";
    ok(MatScale(held, 2));
    expect_solves(solver, Sparse{}.append(matrix, 2));
    EXPECT_EQ(count_of("SheafPCSetUp"), set_ups + 1);
  }
}

TEST(Direct, AnyVectorTypeAndInPlace) {
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries), direct);
  const Values expected = direct_solution(entries, b);
  for (const VecType from : {VECSTANDARD, VECSHEAF}) {
    const Held<Vec> right = make_vector(from, b);
    for (const VecType to : {VECSTANDARD, VECSHEAF}) {
      const Held<Vec> x = make_vector(to, Values(b.size(), NAN));
      ok(PCApply(pc_of(solver), right, x));
      EXPECT_TRUE(close(values_of(x), expected));
    }
    ok(KSPSolve(solver, right, right));
    EXPECT_TRUE(close(values_of(right), expected));
  }
}

TEST(Direct, InterleavedMembersAndRanksWithoutRows) {
  const Sparse mixed = entries.interleaved(7);
  expect_solves(make_solver(make_matrix(MATAIJSHEAF, mixed), direct), mixed);
  expect_solves(make_solver(make_matrix(MATAIJSHEAF, mixed, all_on(ranks() - 1, mixed)), direct), mixed);
  expect_solves(make_solver(make_matrix(MATAIJ, grid(3, 1, 1)), direct), grid(3, 1, 1));
}

TEST(Direct, VariableBlocksMatchVpbjacobi) {
  // The second rank has no rows.
  const std::vector<PetscInt> blocks = rank() == 1 ? std::vector<PetscInt>{} : std::vector<PetscInt>{3, 1, 9, 2, 3};
  const PetscInt own = rank() == 1 ? 0 : 18;
  const Sparse matrix = grid(6, 3 * std::max(ranks() - 1, 1), 1);
  const Values right = random_values(matrix.rows, 1);
  const Held<Mat> held = make_matrix(MATAIJ, matrix, {own, own});
  const Held<KSP> solver = make_solver(held, direct);
  EXPECT_EQ(factored_members(solver).size(), 1);
  ok(MatSetVariableBlockSizes(held, PetscInt(blocks.size()), const_cast<PetscInt*>(blocks.data())));
  const Values expected = solve(make_solver(held, "-ksp_type preonly -pc_type vpbjacobi"), right).x;
  for (const PCSheafLUStorage storage : {PC_SHEAFLU_STORAGE_AUTO, PC_SHEAFLU_STORAGE_BAND, PC_SHEAFLU_STORAGE_SPARSE}) {
    ok(PCSheafLUSetStorage(pc_of(solver), storage));
    EXPECT_TRUE(close(solve(solver, right).x, expected));
    EXPECT_EQ(factored_members(solver).size(), matrix.rows / 18 * 5);
  }
  EXPECT_TRUE(solves(solve(make_solver(held, "-ksp_type sheafbcgs -pc_type sheaflu"), right), matrix, right));
}

TEST(Direct, SeveralRightHandSides) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const Held<KSP> solver = make_solver(matrix, direct);
  const std::vector<Values> columns{b, random_values(entries.rows, 2), random_values(entries.rows, 3)};
  const Held<Mat> right = make_columns(matrix, columns);
  const auto expect_solved_by = [&](const std::function<PetscErrorCode(Mat)>& call, const Sparse& applied) {
    const Held<Mat> x = make_columns(matrix, {3, Values(entries.rows, NAN)});
    const int applications = count_of("SheafPCApply");
    ok(call(x));
    EXPECT_EQ(count_of("SheafPCApply"), applications + 1);
    const std::vector<Values> found = columns_of(x);
    for (std::size_t k = 0; k < columns.size(); ++k) EXPECT_TRUE(close(found[k], direct_solution(applied, columns[k])));
  };
  expect_solved_by([&](Mat x) { return PCMatApply(pc_of(solver), right, x); }, entries);
  expect_solved_by([&](Mat x) { return KSPMatSolve(solver, right, x); }, entries);
#if PETSC_VERSION_GE(3, 24, 0)
  expect_solved_by([&](Mat x) { return PCMatApplyTranspose(pc_of(solver), right, x); }, entries.transposed());
#endif
}

TEST(Direct, UnderKrylovMethodsOneIterationIsEnough) {
  const Sparse matrix = batch(sizes, true);
  for (const std::string method : {"gmres", "cg", "bicg", "richardson", "sheafcg", "sheafbcgs"}) {
    SCOPED_TRACE(method);
    const Held<KSP> solver = make_solver(make_matrix(MATAIJ, matrix), "-pc_type sheaflu -ksp_type " + method);
    expect_solves(solver, matrix);
    EXPECT_EQ(solve(solver, b).iterations, 1);
  }
}

TEST(Direct, InsideOtherPreconditioners) {
  const Sparse matrix = blocked(grid(4, 4, 1), 2);
  const Values right = random_values(matrix.rows, 1);
  const Held<Mat> held = make_matrix(MATAIJSHEAF, matrix, {.block_size = 2});
  for (const std::string outer :
       {"bjacobi -sub_pc_type", "bjacobi -pc_bjacobi_local_blocks 2 -sub_pc_type", "asm -sub_pc_type",
        "fieldsplit -fieldsplit_ksp_type preonly -fieldsplit_pc_type redundant -fieldsplit_redundant_pc_type"}) {
    SCOPED_TRACE(outer);
    const Values expected = solve(make_solver(held, "-ksp_type preonly -pc_type " + outer + " lu"), right).x;
    const std::string own = outer.starts_with("field") ? outer.substr(0, outer.find(" redundant")) : outer;
    const int applications = count_of("SheafPCApply");
    EXPECT_TRUE(close(solve(make_solver(held, "-ksp_type preonly -pc_type " + own + " sheaflu"), right).x, expected));
    EXPECT_GT(count_of("SheafPCApply"), applications);
  }
}

TEST(Direct, VectorsStayOnTheDevice) {
  const Held<Vec> right = make_vector(VECSHEAF, b);
  const Held<Vec> x = make_vector(VECSHEAF, b);
  for (const MatType type : {MATAIJSHEAF, MATAIJ}) {
    for (const std::string method : {"preonly", "sheafbcgs"}) {
      const Held<KSP> solver = make_solver(make_matrix(type, entries), "-pc_type sheaflu -ksp_type " + method);
      move_to_device(right);
      const int transfers = vector_transfers();
      ok(KSPSolve(solver, right, x));
      EXPECT_EQ(vector_transfers(), transfers) << type << " " << method;
      EXPECT_TRUE(close(values_of(x), direct_solution(entries, b)));
    }
  }
}

TEST(Direct, ReuseResetAndAnotherMatrix) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const Held<KSP> solver = make_solver(matrix, direct + "-ksp_reuse_preconditioner -pc_sheaflu_storage band");
  ok(MatScale(matrix, 2));
  expect_solves(solver, entries);
  ok(KSPSetReusePreconditioner(solver, PETSC_FALSE));
  expect_solves(solver, Sparse{}.append(entries, 2));

  const Held<Mat> other = make_matrix(MATAIJ, entries.interleaved(5));
  ok(KSPSetOperators(solver, other, other));
  expect_solves(solver, entries.interleaved(5));

  ok(KSPReset(solver));
  PetscInt64 bytes = -1;
  ok(PCSheafGetDeviceBytes(pc_of(solver), &bytes));
  EXPECT_EQ(bytes, 0);
  EXPECT_TRUE(factored_members(solver).empty());
  const Held<Mat> smaller = make_matrix(MATAIJSHEAF, grid(3, 3));
  ok(KSPSetOperators(solver, smaller, smaller));
  expect_solves(solver, grid(3, 3));
  EXPECT_EQ(factored_members(solver).at(0).storage, PC_SHEAFLU_STORAGE_BAND);
}

TEST(Direct, ApplyAloneNoticesAChangeToOneBlock) {
  const Held<Mat> matrix = make_matrix(MATMPIAIJ, entries);
  const Held<KSP> solver = make_solver(matrix, direct);
  Mat block = nullptr;
  ok(MatMPIAIJGetSeqAIJ(matrix, &block, nullptr, nullptr));
  if (rank() == 0) ok(MatScale(block, 2));
  const Held<Vec> x = make_vector(VECSHEAF, b);
  ok(PCApplyTranspose(pc_of(solver), make_vector(VECSHEAF, b), x));
  EXPECT_TRUE(close(values_of(x), direct_solution(entries_of(matrix).transposed(), b)));
}

TEST(Direct, SettersAndOptionsShowInTheView) {
  const Sparse matrix = batch(sizes, true);
  const Held<Mat> held = make_matrix(MATAIJ, matrix, all_on(0, matrix));
  const Held<KSP> by_options =
      make_solver(held, direct +
                            "-pc_sheaflu_storage sparse -pc_sheaflu_factorization cholesky "
                            "-pc_sheaflu_pivot 0 -pc_sheaflu_equilibrate 0 -pc_sheaflu_ordering natural");
  const Held<KSP> by_calls = make_solver(held, direct);
  const Held<KSP> of_another_type = make_solver(held, "-pc_type jacobi");
  for (PC preconditioner : {pc_of(by_calls), pc_of(of_another_type)}) {
    ok(PCSheafLUSetStorage(preconditioner, PC_SHEAFLU_STORAGE_SPARSE));
    ok(PCSheafLUSetFactorization(preconditioner, PC_SHEAFLU_CHOLESKY));
    ok(PCSheafLUSetPivot(preconditioner, PETSC_FALSE));
    ok(PCSheafLUSetEquilibrate(preconditioner, PETSC_FALSE));
    ok(PCSheafLUSetOrdering(preconditioner, PC_SHEAFLU_ORDERING_NATURAL));
  }
  for (KSP solver : {KSP(by_options), KSP(by_calls)}) {
    expect_solves(solver, matrix);
    for (const char* part :
         {"factorization cholesky, storage sparse, pivoting off", "ordering natural, equilibration off",
          "members: 6 (0 dense, 0 band, 6 sparse; 0 across ranks)", "redone with pivoting: 0, failed: 0",
          "device bytes: "}) {
      EXPECT_TRUE(contains(view_of(solver), part));
    }
  }
}

std::vector<PetscInt> indices_of(IS list) {
  PetscInt count = 0;
  const PetscInt* indices = nullptr;
  ok(ISGetLocalSize(list, &count));
  ok(ISGetIndices(list, &indices));
  std::vector<PetscInt> result(indices, indices + count);
  ok(ISRestoreIndices(list, &indices));
  return result;
}

TEST(Direct, PermutationsAndScalingsGoInAndComeBackOrAreRejected) {
  constexpr int own = 9;
  const Sparse matrix = batch(std::vector<int>(ranks(), own), false);
  const Held<KSP> solver = make_solver(make_matrix(MATAIJSHEAF, matrix), direct + "-pc_sheaflu_storage sparse");
  Held<IS> reversed;
  ok(ISCreateStride(PETSC_COMM_WORLD, own, own * rank() + own - 1, -1, reversed.address()));
  const Held<Vec> factors = make_vector(VECSHEAF, random_values(matrix.rows, 4));
  ok(VecShift(factors, 3));
  ok(PCSheafLUSetPermutations(pc_of(solver), reversed, nullptr));
  ok(PCSheafLUSetScalings(pc_of(solver), nullptr, factors));
  expect_solves(solver, matrix);

  Held<IS> row_order;
  Held<IS> column_order;
  Held<Vec> row_factors;
  Held<Vec> column_factors;
  ok(PCSheafLUGetPermutations(pc_of(solver), row_order.address(), column_order.address()));
  ok(PCSheafLUGetScalings(pc_of(solver), row_factors.address(), column_factors.address()));
  EXPECT_EQ(indices_of(row_order), indices_of(reversed));
  EXPECT_EQ(indices_of(column_order), indices_of(reversed));
  EXPECT_EQ(values_of(row_factors), Values(matrix.rows, 1));
  EXPECT_EQ(values_of(column_factors), values_of(factors));

  Held<IS> shifted;
  ok(ISCreateStride(PETSC_COMM_WORLD, own, own * rank() + (rank() == 0 ? 1 : 0), 1, shifted.address()));
  ok(PCSheafLUSetPermutations(pc_of(solver), shifted, shifted));
  EXPECT_TRUE(contains(error_of([&] { return KSPSetUpOnBlocks(solver); }).message, "permutation"));
  ok(PCSheafLUSetPermutations(pc_of(solver), nullptr, nullptr));
  expect_solves(solver, matrix);
}

TEST(DirectCycles, NewValuesCostNoAnalysisNoCopyAndNoMemory) {
  const Sparse small = batch({2, 3, 2}, false);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, small);
  const Held<KSP> solver = make_solver(matrix, direct);
  const Held<Vec> right = make_vector(VECSHEAF, random_values(small.rows, 1));
  const Held<Vec> x = make_vector(VECSHEAF, Values(small.rows));
  const auto cycles = [&](int count) {
    for (int step = 0; step < count; ++step) {
      ok(MatShift(matrix, 0.001));
      ok(KSPSolve(solver, right, x));
    }
    PetscInt64 bytes = 0;
    ok(PCSheafGetDeviceBytes(pc_of(solver), &bytes));
    return bytes;
  };
  const auto copies = [] { return count_of("MatConvert") + count_of("MatCopy") + count_of("SheafMatToDevice"); };
  const PetscInt64 on_device = cycles(100);
  const auto on_host = double(mallinfo2().uordblks);
  const int copied = copies();
  const int set_ups = count_of("SheafPCSetUp");
  EXPECT_EQ(cycles(1000), on_device);
  // The smallest block that malloc() hands out takes 32 bytes.
  EXPECT_LT(double(mallinfo2().uordblks) - on_host, 32 * 1000);
  EXPECT_EQ(copies(), copied);
  EXPECT_EQ(count_of("SheafPCSetUp"), set_ups + 1000);
  EXPECT_TRUE(contains(view_of(solver), "analyses: 1\n"));
  EXPECT_TRUE(close(values_of(x), direct_solution(entries_of(matrix), values_of(right))));
}

}  // namespace
}  // namespace sheaf::test
