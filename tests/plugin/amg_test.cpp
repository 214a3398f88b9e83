// PC sheafamg through PETSc's interface. The solver's own tests are in tests/library.
#include <array>
#include <cmath>

#include "tests/plugin/colour_support.hpp"
#include "tests/plugin/krylov_support.hpp"

namespace sheaf::test {
namespace {

/// Small enough a last level for small matrices to have several.
const std::string amg = "-pc_type sheafamg -pc_sheafamg_coarse_rows 12 -ksp_rtol 1e-8" + without_fallback;
const std::string one_cycle = amg + "-ksp_type preonly ";
const std::string cg = amg + "-ksp_type cg -ksp_norm_type unpreconditioned ";

/// Diffusion on a square whose cells grow by `aspect` along both axes, with a Dirichlet boundary or none.
Sparse diffusion(int side, double aspect = 1, bool is_held = true) {
  Sparse matrix{side * side, side * side};
  const auto width = [&](double place) { return std::pow(aspect, place / side); };
  const auto link = [&](int row, int other, bool is_inside, double weight) {
    if (is_inside || is_held) matrix.entries.push_back({row, row, weight});
    if (is_inside) matrix.entries.push_back({row, other, -weight});
  };
  for (int row = 0; row < matrix.rows; ++row) {
    const int x = row % side;
    const int y = row / side;
    for (const int step : {-1, 1}) {
      link(row, row + step, x + step >= 0 && x + step < side, width(y) / width(x + step / 2.0));
      link(row, row + step * side, y + step >= 0 && y + step < side, width(x) / width(y + step / 2.0));
    }
  }
  return matrix;
}

/// A beam of unit springs along the sides and diagonals of squares, held at x = 0. Nodes go up each column in turn.
Sparse truss(int length, int height) {
  Sparse matrix{2 * length * height, 2 * length * height};
  for (int node = 0; node < length * height; ++node) {
    for (int place = 0; place < 9; ++place) {
      const std::array way{place / 3 - 1, place % 3 - 1};
      const int x = node / height + way[0];
      const int y = node % height + way[1];
      if (place == 4 || x >= length || y < 0 || y >= height) continue;
      for (int k = 0; k < 4; ++k) {
        const double value = way[k / 2] * way[k % 2];
        matrix.entries.push_back({2 * node + k / 2, 2 * node + k % 2, value});
        if (x >= 0) matrix.entries.push_back({2 * node + k / 2, 2 * (x * height + y) + k % 2, -value});
      }
    }
  }
  return matrix;
}

/// The iterations of a solve that has met its tolerance.
int iterations_of(KSP solver, const Sparse& entries, bool transposed = false) {
  const Sparse system = transposed ? entries.transposed() : entries;
  const Values b = system.times(random_values(entries.rows, 1));
  const Solved solved = solve(solver, b, {.transposed = transposed});
  EXPECT_GT(solved.reason, 0);
  EXPECT_LT(relative_residual(system, solved.x, b), 2e-8);
  return solved.iterations;
}

int iterations_of(const Sparse& entries, const std::string& options, MatType type = MATAIJ, Layout layout = {}) {
  return iterations_of(make_solver(make_matrix(type, entries, layout), options), entries);
}

struct Levels {
  PetscInt count = 0;
  PetscReal complexity = 0;
};
Levels levels_of(KSP solver) {
  Levels levels;
  ok(PCSheafAMGGetLevels(pc_of(solver), &levels.count, &levels.complexity, nullptr));
  return levels;
}

TEST(PcAmg, EveryTypeOfMatrixGivesTheSameCycle) {
  const Sparse entries = blocked(diffusion(8), 2);
  const Values b = random_values(entries.rows, 1);
  const Layout layout{.block_size = 2};
  const Values expected = solve(make_solver(make_matrix(MATAIJ, entries, layout), one_cycle), b).x;
  for (const MatType type : {MATAIJSHEAF, MATBAIJ, MATSBAIJ}) {
    const Held<KSP> solver = make_solver(make_matrix(type, entries, layout), one_cycle);
    EXPECT_GT(levels_of(solver).count, 1);
    EXPECT_TRUE(close(solve(solver, b).x, expected, 1e-6)) << type;
    EXPECT_LE(iterations_of(entries, amg + "-ksp_type sheafcg", type, layout), 14) << type;
  }
}

TEST(PcAmg, SheafsSolversShareOneCopyOfTheMatrix) {
  const Sparse entries = diffusion(12);
  const int expected = iterations_of(entries, cg);
  for (const std::string method : {"sheafcg", "sheafgmres", "sheafbcgs"}) {
    const int uploads = count_of("SheafMatToDevice");
    const int applications = count_of("PCApply");
    const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries), amg + "-ksp_type " + method);
    EXPECT_LE(iterations_of(solver, entries), expected + 1) << method;
    EXPECT_LE(count_of("SheafMatToDevice"), uploads + 1);
    EXPECT_EQ(count_of("PCApply"), applications);
  }
}

TEST(PcAmg, EachSettingCountsFromTheNextSolve) {
  const Sparse entries = diffusion(10);
  const Values b = random_values(entries.rows, 1);
  const Held<Mat> matrix = make_matrix(MATAIJ, entries, {.block_size = 2});
  const std::pair<std::string, std::function<PetscErrorCode(PC)>> settings[] = {
      {"point", [](PC pc) { return PCSheafAMGSetPoint(pc, PETSC_TRUE); }},
      {"precision double", [](PC pc) { return PCSheafAMGSetPrecision(pc, PC_SHEAFAMG_PRECISION_DOUBLE); }},
      {"steps 1", [](PC pc) { return PCSheafAMGSetSteps(pc, 1); }},
      {"coarse_rows 1", [](PC pc) { return PCSheafAMGSetCoarseRows(pc, 1); }},
      {"cycle w", [](PC pc) { return PCSheafAMGSetCycle(pc, PC_SHEAFAMG_CYCLE_W); }},
      {"smoother sor", [](PC pc) { return PCSheafAMGSetSmoother(pc, PC_SHEAFAMG_SOR); }},
      {"max_levels 2", [](PC pc) { return PCSheafAMGSetMaxLevels(pc, 2); }}};
  const Held<KSP> solver = make_solver(matrix, one_cycle);
  std::string options = one_cycle;
  for (const auto& [option, set] : settings) {
    const Values before = solve(solver, b).x;
    ok(set(pc_of(solver)));
    options += " -pc_sheafamg_" + option;
    EXPECT_NE(solve(solver, b).x, before) << option;
    EXPECT_EQ(solve(solver, b).x, solve(make_solver(matrix, options), b).x) << option;
  }
}

TEST(PcAmg, BadSettingsAreRejected) {
  const Held<Mat> matrix = make_matrix(MATAIJ, diffusion(4));
  for (const std::string option :
       {"threshold 1", "steps -1", "steps 99", "coarse_rows 0", "max_levels 0", "rows_per_rank -1", "stale_share -1"}) {
    const Raised raised = line_set_up_error(matrix, amg + "-pc_sheafamg_" + option);
    EXPECT_TRUE(contains(raised.message, option.substr(0, option.find(' '))));
  }
}

TEST(PcAmg, HasItsTransposeAndTakesColumns) {
  const Sparse entries = grid(10, 9, 0.5);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const Held<KSP> solver = make_solver(matrix, one_cycle + "-pc_sheafamg_precision double");
  EXPECT_TRUE(has_its_transpose(solver, entries.rows));
  const std::vector<Values> right{random_values(90, 1), random_values(90, 2)};
  const Held<Mat> x = make_columns(matrix, right);
  ok(PCMatApply(pc_of(solver), make_columns(matrix, right), x));
  for (const int k : {0, 1}) EXPECT_EQ(columns_of(x)[k], solve(solver, right[k]).x);
  const Held<KSP> gmres = make_solver(matrix, amg + "-ksp_type sheafgmres");
  for (const bool transposed : {false, true}) EXPECT_LE(iterations_of(gmres, entries, transposed), 14);
}

TEST(PcAmg, IteratesAlone) {
  const Sparse entries = diffusion(10);
  const Held<Mat> matrix = make_matrix(MATAIJ, entries);
  const Held<KSP> solver = make_solver(matrix, cg + "-ksp_type richardson");
  EXPECT_LE(iterations_of(solver, entries), 30);
  const Values b = random_values(entries.rows, 2);
  std::array<Held<Vec>, 3> vectors{make_vector(VECSHEAF, b), make_vector(VECSHEAF, b), make_vector(VECSHEAF, b)};
  PetscInt iterations = 0;
  PCRichardsonConvergedReason reason{};
  ok(PCApplyRichardson(pc_of(solver), vectors[0], vectors[1], vectors[2], 1e-4, 0, 1e5, 30, PETSC_TRUE, &iterations,
                       &reason));
  EXPECT_EQ(reason, PCRICHARDSON_CONVERGED_RTOL);
  EXPECT_LE(relative_residual(entries, values_of(vectors[1]), b), 1e-4);
}

TEST(PcAmg, RotationsComeFromANearNullSpaceOrFromCoordinates) {
  constexpr int length = 30;
  constexpr int height = 4;
  const Sparse entries = truss(length, height);
  const Held<Mat> matrix = make_matrix(MATBAIJ, entries, {.block_size = 2});
  const Held<KSP> solver = make_solver(matrix, cg);
  const int without = iterations_of(solver, entries);

  Held<Vec> nodes;
  ok(MatCreateVecs(matrix, nodes.address(), nullptr));
  Values places;
  for (int node = 0; node < length * height; ++node) {
    for (const int coordinate : {node / height, node % height}) places.push_back(coordinate);
  }
  assign(nodes, places);
  PetscInt first = 0;
  PetscInt end = 0;
  ok(VecGetOwnershipRange(nodes, &first, &end));
  ok(PCSetCoordinates(pc_of(solver), 2, (end - first) / 2 - (rank() == 0 ? 1 : 0), &places[first]));
  EXPECT_TRUE(contains(error_of([&] { return PCSetUpOnBlocks(pc_of(solver)); }).message, "PCSetCoordinates() gave"));
  ok(PCSetCoordinates(pc_of(solver), 2, (end - first) / 2, &places[first]));
  const int with_coordinates = iterations_of(solver, entries);
  EXPECT_LT(with_coordinates, 0.7 * without);
  EXPECT_TRUE(contains(view_of(solver), "PCSetCoordinates()"));

  Held<MatNullSpace> modes;
  ok(MatNullSpaceCreateRigidBody(nodes, modes.address()));
  ok(MatSetNearNullSpace(matrix, modes));
  EXPECT_NEAR(iterations_of(solver, entries), with_coordinates, 2);
  EXPECT_TRUE(contains(view_of(solver), "MatSetNearNullSpace()"));
}

TEST(PcAmg, BlocksTooLargeForItAreTakenByRows) {
  EXPECT_LE(iterations_of(diffusion(13), cg, MATBAIJ, {.block_size = 13}), 14);
}

TEST(PcAmg, ConvergesWithANullSpace) {
  for (const bool is_scaled : {false, true}) {
    Sparse entries = diffusion(12, 1, false);
    Values null = random_values(entries.rows, 3);
    for (double& entry : null) entry = is_scaled ? std::pow(3, entry) : 1;
    for (Entry& entry : entries.entries) entry.value /= null[entry.row] * null[entry.column];
    const Held<Mat> matrix = make_matrix(MATAIJ, entries);
    Held<Vec> vector = make_vector(VECSTANDARD, null);
    Held<MatNullSpace> space;
    ok(VecNormalize(vector, nullptr));
    ok(MatNullSpaceCreate(PETSC_COMM_WORLD, is_scaled ? PETSC_FALSE : PETSC_TRUE, is_scaled ? 1 : 0, vector.address(),
                          space.address()));
    ok(MatSetNullSpace(matrix, space));
    for (const std::string method : {"cg", "sheafcg"}) {
      const int transfers = vector_transfers();
      EXPECT_LE(iterations_of(make_solver(matrix, cg + "-ksp_type " + method), entries), 16) << method << is_scaled;
      if (method == "sheafcg" && !is_scaled) {
        EXPECT_LE(vector_transfers() - transfers, 2);
      }
    }
  }
}

TEST(PcAmg, StretchingCostsAtMostTwiceTheIterations) {
  const Sparse entries = diffusion(24, 2e4);
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries), cg);
  EXPECT_LE(iterations_of(solver, entries), 2 * iterations_of(diffusion(24), cg));
  EXPECT_LT(levels_of(solver).complexity, 2.5);
}

TEST(PcAmgLarge, AnIdentityIsNotCoarsened) {
  const Sparse entries = identity(100000);
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries), cg);
  EXPECT_EQ(iterations_of(solver, entries), 1);
  EXPECT_EQ(levels_of(solver).count, 1);
  EXPECT_TRUE(contains(view_of(solver), "the last level is smoothed"));
}

TEST(PcAmg, EachMemberMeetsItsOwnTolerance) {
  const Sparse entries = identity(30).append(diffusion(9)).append(diffusion(7));
  Values b = random_values(entries.rows, 1);
  for (int row = 111; row < entries.rows; ++row) b[row] *= 1e-12;
  for (const MatType type : {MATAIJ, MATBAIJ}) {
    const Solved solved = solve(make_solver(make_matrix(type, entries), amg + "-ksp_type sheafcg"), b);
    EXPECT_TRUE(solves(solved, entries, b, {}, 1e-8));
    EXPECT_LE(solved.iterations, 14);
  }
}

TEST(PcAmg, SomeRanksMayHaveNoRows) {
  for (const std::string options : {"", "-ksp_type sheafcg", "-pc_sheafamg_coarse_ksp"}) {
    EXPECT_EQ(iterations_of(grid(3, 1), cg + options), 1) << options;
    const Sparse entries = diffusion(8);
    EXPECT_LE(iterations_of(entries, cg + options, MATAIJSHEAF, all_on(ranks() - 1, entries)), 14) << options;
  }
}

TEST(PcAmg, AnyKspCanSolveTheLastLevel) {
  const Sparse entries = grid(12, 12, 0.5);
  const Values b = random_values(entries.rows, 1);
  const Held<Mat> matrix = make_matrix(MATAIJ, entries);
  const std::string two_levels = one_cycle + "-pc_sheafamg_precision double -pc_sheafamg_coarse_rows 60 ";
  const Held<KSP> plain = make_solver(matrix, two_levels);
  std::vector<Held<KSP>> solvers;
  for (const std::string coarse : {"-pc_sheafamg_coarse_ksp", "-sheafamg_coarse_pc_type svd",
                                   "-sheafamg_coarse_ksp_type sheafgmres -sheafamg_coarse_pc_type jacobi "
                                   "-sheafamg_coarse_ksp_rtol 1e-12"}) {
    solvers.push_back(make_solver(matrix, two_levels + coarse));
  }
  for (const double shift : {0.0, 0.1}) {
    ok(MatShift(matrix, shift));
    for (const bool transposed : {false, true}) {
      const Values expected = solve(plain, b, {.transposed = transposed}).x;
      for (KSP solver : solvers) EXPECT_TRUE(close(solve(solver, b, {.transposed = transposed}).x, expected, 1e-9));
    }
  }
  KSP coarse = nullptr;
  ok(PCSheafAMGGetCoarseKSP(pc_of(solvers[1]), &coarse));
  EXPECT_EQ(coarse != nullptr ? type_of(pc_of(coarse)) : "", rank() == 0 ? "svd" : "");
  EXPECT_TRUE(contains(view_of(solvers[1]), "KSP preonly, PC svd"));
}

TEST(PcAmg, TheLastLevelsKspMayHaveSeveralRanks) {
  const std::string options = "-pc_sheafamg_max_levels 2 -pc_sheafamg_rows_per_rank 10 -pc_sheafamg_coarse_ksp";
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, diffusion(16)), cg + options);
  EXPECT_LE(iterations_of(solver, diffusion(16)), 14);
  EXPECT_TRUE(contains(view_of(solver), ranks() > 1 ? "PC redundant" : "PC lu"));
}

TEST(PcAmg, AFailureOrAnErrorOfTheLastLevelsKspReachesAllRanks) {
  const Held<Mat> matrix = make_matrix(MATAIJ, diffusion(8));
  const Held<KSP> solver =
      make_solver(matrix, cg + "-sheafamg_coarse_pc_type lu -sheafamg_coarse_pc_factor_zeropivot 1e9");
  EXPECT_EQ(solve(solver, random_values(64, 1)).reason, KSP_DIVERGED_PC_FAILED);
  EXPECT_TRUE(contains(factor_failure(solver), "last level"));
  EXPECT_NE(line_set_up_error(matrix, amg + "-sheafamg_coarse_pc_type abacus").code, 0);
}

TEST(PcAmg, EveryChangeOfValuesIsSeenAndKeepsTheAggregates) {
  const Layout layout{.block_size = 2};
  const Sparse entries = blocked(diffusion(7), 2);
  const Values b = random_values(entries.rows, 1);
  for (const MatType type : {MATAIJ, MATAIJSHEAF, MATBAIJ}) {
    SCOPED_TRACE(type);
    const Held<Mat> matrix = make_matrix(type, entries, layout);
    ok(MatSetOption(matrix, MAT_KEEP_NONZERO_PATTERN, PETSC_TRUE));
    const Held<KSP> cycle = make_solver(matrix, one_cycle);
    const Held<KSP> solver = make_solver(matrix, amg + "-ksp_type sheafgmres -pc_sheafamg_stale_share 1");
    Values expected = solve(cycle, b).x;
    for (double& entry : expected) entry /= 4;
    ok(MatScale(matrix, 4));
    EXPECT_TRUE(close(solve(cycle, b).x, expected, 1e-6));
    EXPECT_TRUE(contains(view_of(cycle), "analyses: 1"));

    const PetscInt row = 7;
    ok(MatShift(matrix, 1));
    ok(MatZeroRows(matrix, 1, &row, 3, nullptr, nullptr));
    EXPECT_LE(iterations_of(solver, entries_of(matrix)), 14);
    Mat own = nullptr;
    ok(MatGetDiagonalBlock(matrix, &own));
    if (rank() == 0) ok(MatScale(own, 100));
    for (const bool transposed : {false, true}) EXPECT_LE(iterations_of(solver, entries_of(matrix), transposed), 14);
    EXPECT_TRUE(contains(view_of(solver), "analyses: 1"));
    const int set_ups = count_of("SheafPCSetUp");
    EXPECT_EQ(solve(solver, b).x, solve(solver, b).x);
    EXPECT_EQ(count_of("SheafPCSetUp"), set_ups);
  }
}

TEST(PcAmg, ANewPatternIsCoarsenedAnewUnlessThePcIsReused) {
  const Sparse first = diffusion(8);
  const Sparse second = first.interleaved(5);
  const Values b = random_values(first.rows, 1);
  const auto fresh = [&](const Sparse& entries, const std::string& options, bool transposed = false) {
    return solve(make_solver(make_matrix(MATAIJ, entries), options), b, {.transposed = transposed}).x;
  };
  for (const std::string& options : {one_cycle, amg + "-ksp_type sheafcg"}) {
    const Held<KSP> solver = make_solver(make_matrix(MATAIJ, first), options + " -ksp_reuse_preconditioner");
    const Held<Mat> matrix = make_matrix(MATAIJ, second);
    ok(KSPSetOperators(solver, matrix, matrix));
    if (options == one_cycle) {
      EXPECT_EQ(solve(solver, b).x, fresh(first, options));
      // The first matrix is gone, so there is nothing to transpose.
      EXPECT_EQ(solve(solver, b, {.transposed = true}).x, fresh(second, options, true));
    } else {
      EXPECT_GT(iterations_of(solver, second), 14);
    }
    ok(KSPSetReusePreconditioner(solver, PETSC_FALSE));
    EXPECT_EQ(solve(solver, b).x, fresh(second, options));
    add_entries(matrix, {0, 0, {{0, 0, 1}, {0, 62, -1}, {62, 0, -1}, {62, 62, 1}}});
    EXPECT_EQ(solve(solver, b).x, fresh(entries_of(matrix), options));

    expect_reset_to_free_the_pc(solver);
    const Held<Mat> smaller = make_matrix(MATAIJ, grid(3, 1));
    ok(KSPSetOperators(solver, smaller, smaller));
    EXPECT_LT(relative_residual(grid(3, 1), solve(solver, {1, 2, 3}).x, {1, 2, 3}), 1e-8);
  }
}

TEST(PcAmg, SeesANewBlockAmongARanksOwnColumns) {
  for (const std::string& options : {cg, amg + "-ksp_type sheafcg"}) {
    const Held<Mat> matrix = make_matrix(MATBAIJ, diffusion(8));
    const Held<KSP> solver = make_solver(matrix, options);
    const int before = iterations_of(solver, entries_of(matrix));
    add_entries(matrix, {0, 0, {{0, 0, 1}, {0, 2, -1}, {2, 0, -1}, {2, 2, 1}}});
    EXPECT_LE(iterations_of(solver, entries_of(matrix)), before + 1);
  }
}

TEST(PcAmg, ABadRowFailsOnAllRanksUntilItIsMended) {
  const Sparse entries = diffusion(6).append(dense({{0, 1}, {1, 4}}));
  const Values b = random_values(entries.rows, 1);
  for (const MatType type : {MATAIJ, MATBAIJ}) {
    const Held<Mat> matrix = make_matrix(type, entries);
    for (const std::string method : {"preonly", "cg", "sheafgmres"}) {
      const Held<KSP> solver = make_solver(matrix, amg + "-ksp_type " + method);
      EXPECT_EQ(solve(solver, b).reason, KSP_DIVERGED_PC_FAILED) << method;
      EXPECT_TRUE(contains(factor_failure(solver), "row 36"));
    }
    const Held<KSP> solver = make_solver(matrix, cg);
    EXPECT_TRUE(contains(view_of(solver), "row 36"));
    add_entries(matrix, {0, 0, {{36, 36, 2}}});
    EXPECT_LE(iterations_of(solver, entries_of(matrix)), 14);
    EXPECT_EQ(factor_failure(solver), "");
    add_entries(matrix, {0, 0, {{20, 21, NAN}}});
    EXPECT_EQ(solve(solver, b).reason, KSP_DIVERGED_PC_FAILED);
    EXPECT_TRUE(contains(factor_failure(solver), "row 20"));
  }
}

}  // namespace
}  // namespace sheaf::test
