// Sheaf's Krylov types behave as a KSP should, with any operator, preconditioner and nesting.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/plugin/krylov_fixture.hpp"

namespace sheaf::test {
namespace {

class Krylov : public KrylovFixture {};

TEST_P(Krylov, AnyPreconditioner) {
  std::vector<std::string> choices{"", "-pc_type jacobi -pc_jacobi_type rowmax", "-pc_type sor", "-pc_type redundant",
                                   "-pc_type gamg -pc_gamg_coarse_eq_limit 10 -mg_levels_ksp_max_it 1"};
  if (ranks() == 1) choices.emplace_back("-pc_type ilu");
  for (const Sparse& entries : {connected, several}) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
    for (const std::string& options : choices) {
      EXPECT_TRUE(solves(solve(solver_for(matrix, options), b), entries, b)) << options;
    }
  }
}

TEST_P(Krylov, TakesAsManyIterationsAsPetsc) {
  const Held<Mat> matrix = make_matrix(MATAIJ, connected);
  if (is(KSPSHEAFIDR)) GTEST_SKIP() << "PETSc has no IDR(s)";
  const std::string stock = petsc_method() + (symmetric() ? " -ksp_norm_type unpreconditioned" : " -ksp_pc_side right");
  for (const std::string options : {" -pc_type jacobi", " -pc_type bjacobi"}) {
    EXPECT_NEAR(solve(solver_for(matrix, options), b).iterations,
                solve(make_solver(matrix, stock + options), b).iterations, 1);
  }
}

TEST_P(Krylov, PreconditionerThatTransformsTheSystem) {
  if (ranks() > 1) GTEST_SKIP() << "older PETScs have this preconditioner for aij on one rank only";
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, connected);
  const Solved solved = solve(solver_for(matrix, "-pc_type eisenstat"), b);
  EXPECT_GT(solved.reason, 0);
  EXPECT_LT(relative_residual(connected, solved.x, b), 1e-8);
}

TEST_P(Krylov, SeparatePreconditioningMatrix) {
  for (const Sparse& entries : {connected, several}) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
    const Held<Mat> shifted = make_matrix(MATAIJ, entries);
    ok(MatShift(shifted, 1));
    for (const char* options : {"-pc_type jacobi", "-pc_type bjacobi"}) {
      EXPECT_TRUE(solves(solve(solver_for(matrix, options, shifted), b), entries, b)) << options;
    }
  }
}

TEST_P(Krylov, PreconditionerThatCouplesMembers) {
  // The grid, with its first six rows cut loose as boundary conditions do.
  Sparse entries = connected;
  std::erase_if(entries.entries,
                [](const Entry& at) { return at.row != at.column && std::min(at.row, at.column) < 6; });
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const Held<Mat> coupled = make_matrix(MATAIJ, connected);
  const Held<KSP> solver = solver_for(matrix, "-pc_type bjacobi -sub_pc_type lu", coupled);
  const std::string stock = petsc_method();
  const Solved solved = solve(solver, b);
  EXPECT_TRUE(solves(solved, entries, b));
  const PetscInt theirs =
      solve(make_solver(matrix, stock + " -pc_type bjacobi -sub_pc_type lu", coupled), b).iterations;
  // IDR(s) takes more products than GMRES.
  EXPECT_LE(solved.iterations, (is(KSPSHEAFIDR) ? 2 * theirs : theirs) + 3);
  EXPECT_TRUE(solves(solve(solver, b, {.transposed = true}), entries.transposed(), b));
  Values uneven = b;
  uneven[1] = 0;
  uneven[2] = 1e-15;
  EXPECT_TRUE(solves(solve(solver, uneven), entries, uneven));
  uneven[3] = NAN;
  EXPECT_TRUE(solves(solve(solver, uneven), entries, uneven, {3}));

  ok(KSPSetOperators(solver, matrix, matrix));
  const Solved apart = solve(solver, b);
  EXPECT_TRUE(solves(apart, entries, b));
  EXPECT_EQ(apart.members.at(0).iterations, 1);
  EXPECT_TRUE(solves(solve(solver_for(make_matrix(MATAIJ, several), "-pc_type redundant", coupled), b), several, b));
}

TEST_P(Krylov, SolvingLeavesTheMatrixAndItsPreconditionerAlone) {
  for (const MatType type : {MATAIJ, MATBAIJ, MATSBAIJ}) {
    const Held<KSP> solver =
        solver_for(make_matrix(type, blocked(grid(6, 4), 2), {.block_size = 2}), "-pc_type bjacobi");
    solve(solver, b);
    const int before = count_of("PCSetUp");
    solve(solver, b);
    EXPECT_EQ(count_of("PCSetUp"), before) << type;
  }
}

TEST_P(Krylov, PlainAndBlockMatrices) {
  for (const Sparse& entries : {blocked(grid(6, 4), 2), blocked(batch({10, 3, 11}, true), 2)}) {
    for (const MatType type : {MATAIJ, MATBAIJ, MATSBAIJ}) {
      const Held<Mat> matrix = make_matrix(type, entries, {.block_size = 2});
      for (const char* options : {"-pc_type jacobi", "-pc_type bjacobi"}) {
        EXPECT_TRUE(solves(solve(solver_for(matrix, options), b), entries, b)) << type << " " << options;
      }
    }
  }
}

TEST_P(Krylov, OperatorsKnownOnlyByTheirProduct) {
  const Held<Mat> inner = make_matrix(MATAIJSHEAF, connected.transposed());
  const Held<Mat> stored = make_matrix(MATAIJSHEAF, connected);
  std::vector<Held<Mat>> operators(3);
  ok(MatCreateTranspose(inner, operators[0].address()));
  ok(MatConvert(stored, MATSHELL, MAT_INITIAL_MATRIX, operators[1].address()));
  operators[2] = make_matrix(MATDENSE, connected);
  for (const Held<Mat>& matrix : operators) {
    SCOPED_TRACE(type_of(matrix));
    const Held<KSP> plain = solver_for(matrix, "-pc_type none");
    EXPECT_TRUE(solves(solve(plain, b), connected, b));
    EXPECT_TRUE(solves(solve(plain, b, {.transposed = true}), connected.transposed(), b));
    EXPECT_TRUE(solves(solve(solver_for(matrix, "-pc_type jacobi", stored), b), connected, b));
  }
}

TEST_P(Krylov, NullSpaceIsLeftOutOfTheSolution) {
  Sparse neumann = grid(8, 6);
  const Values row_sums = neumann.times(Values(48, 1));
  for (int row = 0; row < 48; ++row) neumann.entries.push_back({row, row, -row_sums[row]});
  const Values consistent = neumann.times(b);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, neumann);
  Held<MatNullSpace> constants;
  ok(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, nullptr, constants.address()));
  ok(MatSetNullSpace(matrix, constants));
  ok(MatSetTransposeNullSpace(matrix, constants));
  for (const bool transposed : {false, true}) {
    const Solved solved = solve(solver_for(matrix, "-pc_type jacobi"), consistent, {.transposed = transposed});
    EXPECT_TRUE(solves(solved, neumann, consistent));
    EXPECT_NEAR(std::accumulate(solved.x.begin(), solved.x.end(), 0.0), 0, 1e-10);
  }
}

TEST_P(Krylov, TransposedSolvesAndGuesses) {
  for (const Sparse& entries : {connected, several}) {
    for (const char* options : {"-pc_type jacobi", "-pc_type bjacobi"}) {
      const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, entries), options);
      const Solved cold = solve(solver, b);
      EXPECT_TRUE(solves(solve(solver, b, {.transposed = true}), entries.transposed(), b)) << options;
      Values guess = cold.x;
      for (double& value : guess) value *= 1 + 1e-7;
      const Solved warm = solve(solver, b, {.guess = guess});
      EXPECT_TRUE(solves(warm, entries, b)) << options;
      EXPECT_LE(warm.iterations, cold.iterations);
    }
  }
}

TEST_P(Krylov, AnyVectorTypeAndInPlace) {
  const Values expected = direct_solution(several, b);
  for (const MatType type : {MATAIJSHEAF, MATAIJ}) {
    const Held<KSP> solver = solver_for(make_matrix(type, several), "-pc_type jacobi");
    for (const VecType first : {VECSHEAF, VECSTANDARD}) {
      const Held<Vec> right = make_vector(first, b);
      const Held<Vec> x = make_vector(first == std::string(VECSHEAF) ? VECSTANDARD : VECSHEAF, b);
      ok(KSPSolve(solver, right, x));
      EXPECT_TRUE(close(values_of(x), expected, 1e-8));
      ok(KSPSolve(solver, right, right));
      EXPECT_TRUE(close(values_of(right), expected, 1e-8));
    }
  }
}

struct Watched {
  std::vector<PetscInt> iterations;
  Values reported;
  Values computed;
};

PetscErrorCode watch(KSP solver, PetscInt iteration, PetscReal norm, void* context) {
  auto& watched = *static_cast<Watched*>(context);
  watched.iterations.push_back(iteration);
  Held<Vec> residual;
  Vec right = nullptr;
  Vec part = nullptr;
  Held<IS> nothing;
  PetscFunctionBegin;
  PetscCall(KSPBuildResidual(solver, nullptr, nullptr, residual.address()));
  watched.reported.push_back(norm);
  PetscCall(VecNorm(residual, NORM_2, &watched.computed.emplace_back()));
  // Monitors of single fields do this.
  PetscCall(KSPGetRhs(solver, &right));
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, 0, 0, 1, nothing.address()));
  PetscCall(VecGetSubVector(right, nothing, &part));
  PetscFunctionReturn(VecRestoreSubVector(right, nothing, &part));
}

TEST_P(Krylov, MonitorsAndHistorySeeEachIterateOfOneMember) {
  for (const MatType type : {MATAIJSHEAF, MATAIJ}) {
    for (const char* options : {"-pc_type jacobi", "-pc_type bjacobi"}) {
      const Held<KSP> solver = solver_for(make_matrix(type, connected), options);
      const Solved unwatched = solve(solver, b);
      Watched watched;
      ok(KSPMonitorSet(solver, watch, &watched, nullptr));
      ok(KSPSetResidualHistory(solver, nullptr, PETSC_DECIDE, PETSC_TRUE));
      const Solved solved = solve(solver, b);
      EXPECT_TRUE(solves(solved, connected, b));
      EXPECT_TRUE(close(solved.x, unwatched.x, 0));
      EXPECT_EQ(std::ssize(watched.reported), solved.iterations + 1);
      for (int k = 0; k < std::ssize(watched.iterations); ++k) EXPECT_EQ(watched.iterations[k], k);
      EXPECT_TRUE(close(watched.reported, watched.computed, 1e-12));
      const PetscReal* history = nullptr;
      PetscInt count = 0;
      ok(KSPGetResidualHistory(solver, &history, &count));
      EXPECT_TRUE(close(Values(history, history + count), watched.reported, 0));
    }
  }
}

TEST_P(Krylov, MonitorsSeeTheEndOfABatch) {
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), "-pc_type jacobi");
  Watched watched;
  ok(KSPMonitorSet(solver, watch, &watched, nullptr));
  const Solved solved = solve(solver, b);
  EXPECT_TRUE(solves(solved, several, b));
  double largest = 0;
  for (const KSPSheafMember& member : solved.members) largest = std::max(largest, member.residual_norm);
  ASSERT_FALSE(watched.reported.empty());
  EXPECT_EQ(watched.reported.back(), largest);
  EXPECT_GE(watched.computed.back(), largest - 1e-14);
  EXPECT_LT(watched.computed.back(), 1e-9);
}

TEST_P(Krylov, Tolerances) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, connected);
  const Solved absolute = solve(solver_for(matrix, "-pc_type jacobi -ksp_atol 1e-3"), b);
  EXPECT_EQ(absolute.reason, KSP_CONVERGED_ATOL);
  EXPECT_TRUE(solves(absolute, connected, b, {}, 1e-3));
  const Solved none = solve(solver_for(matrix, "-pc_type jacobi -ksp_max_it 0"), b);
  EXPECT_EQ(none.reason, KSP_DIVERGED_ITS);
  EXPECT_TRUE(close(none.x, Values(48)));
  EXPECT_LT(solve(solver_for(matrix, "-pc_type jacobi -ksp_rtol 1e-30"), b).reason, 0);
}

TEST_P(Krylov, FixedNumberOfIterations) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, connected);
  for (const std::string options :
       {"-ksp_norm_type none -ksp_rtol 0.9", "-ksp_convergence_test skip -ksp_rtol 0.9", "-ksp_converged_maxits"}) {
    const Solved solved = solve(solver_for(matrix, "-pc_type jacobi -ksp_max_it 4 " + options), b);
    EXPECT_EQ(solved.reason, KSP_CONVERGED_ITS) << options;
    EXPECT_EQ(solved.iterations, 4) << options;
  }
}

TEST_P(Krylov, InsideOtherSolvers) {
  const std::string type = GetParam();
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, blocked(grid(6, 4), 2), {.block_size = 2});
  for (const std::string& options :
       {"ksp -ksp_ksp_max_it 3 -ksp_pc_type jacobi -ksp_ksp_type " + type,
        "bjacobi -sub_pc_type jacobi -sub_ksp_type " + type,
        "bjacobi -pc_bjacobi_local_blocks 2 -sub_pc_type none -sub_ksp_type " + type,
        "asm -sub_pc_type jacobi -sub_ksp_type " + type,
        "gamg -pc_gamg_coarse_eq_limit 10 -mg_levels_pc_type jacobi -mg_levels_ksp_type " + type,
        "fieldsplit -pc_fieldsplit_type schur -fieldsplit_0_pc_type jacobi -fieldsplit_1_pc_type jacobi "
        "-fieldsplit_0_ksp_max_it 2 -fieldsplit_1_ksp_max_it 2 -fieldsplit_0_ksp_type " +
            type + " -fieldsplit_1_ksp_type " + type}) {
    const Options scope("-ksp_type fgmres -ksp_rtol 1e-4 -pc_type " + options);
    Held<KSP> solver;
    ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
    ok(KSPSetOperators(solver, matrix, matrix));
    ok(KSPSetFromOptions(solver));
    const int before = count_of("SheafKSPSolve");
    const Solved solved = solve(solver, b);
    EXPECT_GT(count_of("SheafKSPSolve"), before) << options;
    EXPECT_GT(solved.reason, 0) << options;
    EXPECT_LT(relative_residual(entries_of(matrix), solved.x, b), 1.1e-4) << options;
  }
}

TEST_P(Krylov, TypeMayChangeBetweenSolves) {
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, grid(8, 6)), "-pc_type jacobi");
  for (const KSPType type : {KSPSHEAFCG, KSPGMRES, KSPSHEAFGMRES, KSPSHEAFBCGS, KSPSHEAFIDR, KSPSHEAFCG}) {
    ok(KSPSetType(solver, type));
    EXPECT_LT(relative_residual(grid(8, 6), solve(solver, b).x, b), 1e-9) << type;
  }
  ok(KSPSetType(solver, KSPCG));
  EXPECT_TRUE(contains(error_of([&] { return KSPSheafGetMembers(solver, nullptr, nullptr); }).message, "Sheaf"));
}

TEST_P(Krylov, FailureOnOneRankIsAnErrorOnAllWhenAsked) {
  const Sparse entries = identity(48);
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, entries), "-pc_type jacobi -ksp_error_if_not_converged");
  Values bad = b;
  bad.back() = NAN;
  const Held<Vec> right = make_vector(VECSHEAF, bad);
  const Held<Vec> x = make_vector(VECSHEAF, b);
  const Raised raised = error_of([&] { return KSPSolve(solver, right, x); });
  EXPECT_EQ(raised.code, PETSC_ERR_NOT_CONVERGED);
  EXPECT_TRUE(contains(raised.message, "member 47"));
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
}

TEST_P(Krylov, FailedFactorisationIsReported) {
  Sparse entries = grid(8, 6);
  entries.entries.push_back({0, 0, -4});
  const Held<Mat> matrix = make_matrix(MATAIJ, entries);
  // With fill, the factors are PETSc's.
  const std::string options = "-pc_type bjacobi -sub_pc_type ilu -sub_pc_factor_levels 1";
  const Solved solved = solve(solver_for(matrix, options + " -ksp_sheaf_fallback 0"), b);
  EXPECT_EQ(solved.reason, KSP_DIVERGED_PC_FAILED);
  EXPECT_TRUE(contains(solved.failure, "preconditioner failed"));
}

TEST_P(Krylov, ErrorInAShellPreconditionerPassesThrough) {
  for (const Sparse& entries : {connected, several}) {
    const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, entries), "-pc_type shell");
    PC shell = nullptr;
    int calls_left = 6;
    ok(KSPGetPC(solver, &shell));
    ok(PCShellSetContext(shell, &calls_left));
    ok(PCShellSetApply(shell, [](PC self, Vec residual, Vec result) {
      int* left = nullptr;
      PetscCall(PCShellGetContext(self, &left));
      PetscCheck(--*left != 0, PETSC_COMM_WORLD, PETSC_ERR_USER, "out of patience");
      return VecCopy(residual, result);
    }));
    const Raised raised =
        error_of([&] { return KSPSolve(solver, make_vector(VECSHEAF, b), make_vector(VECSTANDARD, b)); });
    EXPECT_EQ(raised.code, PETSC_ERR_USER);
    EXPECT_TRUE(contains(raised.message, "out of patience"));
    ok(KSPReset(solver));
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
    ok(KSPSetOperators(solver, matrix, matrix));
    EXPECT_TRUE(solves(solve(solver, b), entries, b));
  }
}

Raised error_of_solving(Mat matrix, KSPType type) {
  Held<KSP> solver;
  Held<Vec> x;
  Held<Vec> right;
  const Options options("-pc_type none -ksp_type " + std::string(type));
  ok(MatCreateVecs(matrix, x.address(), right.address()));
  ok(VecSet(right, 1));
  ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
  ok(KSPSetOperators(solver, matrix, matrix));
  ok(KSPSetFromOptions(solver));
  return error_of([&] { return KSPSolve(solver, right, x); });
}

TEST_P(Krylov, RectangularOperatorsAreRejectedOnAllRanks) {
  for (const MatType type : {MATAIJSHEAF, MATDENSE}) {
    const Held<Mat> matrix = make_matrix(type, random_sparse(4 * ranks() + 1, 4 * ranks(), 2, 1));
    EXPECT_TRUE(contains(error_of_solving(matrix, GetParam()).message, "square")) << type;
  }
}

TEST_P(Krylov, MatrixUnassembledOnOneRankIsRejectedOnAll) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, connected);
  const Held<KSP> solver = solver_for(matrix, "-pc_type jacobi");
  solve(solver, b);
  if (rank() == 0) ok(MatSetValue(matrix, 0, 0, 1, ADD_VALUES));
  const Held<Vec> x = make_vector(VECSHEAF, b);
  EXPECT_TRUE(contains(error_of([&] { return KSPSolve(solver, make_vector(VECSHEAF, b), x); }).message, "assembled"));
  add_entries(matrix, {});
  EXPECT_TRUE(solves(solve(solver, b), entries_of(matrix), b));
}

INSTANTIATE_TEST_SUITE_P(Each, Krylov, krylov_types(), name_of_type);

}  // namespace
}  // namespace sheaf::test
