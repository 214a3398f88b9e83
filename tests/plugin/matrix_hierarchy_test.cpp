// PETSc's multigrid builds and applies its whole hierarchy with Sheaf's types.
#include <petscdmda.h>

#include "tests/plugin/matrix_comparison.hpp"

namespace sheaf::test {
namespace {

/// Returns the number of levels.
int expect_sheaf_levels(KSP solver) {
  PC pc = nullptr;
  PetscInt levels = 0;
  ok(KSPGetPC(solver, &pc));
  ok(PCMGGetLevels(pc, &levels));
  for (PetscInt level = 0; level < levels; ++level) {
    SCOPED_TRACE(level);
    KSP smoother = nullptr;
    Mat matrix = nullptr;
    ok(PCMGGetSmoother(pc, level, &smoother));
    ok(KSPGetOperators(smoother, nullptr, &matrix));
    EXPECT_TRUE(is_sheaf(matrix)) << type_of(matrix);
    if (level == 0) continue;
    ok(PCMGGetInterpolation(pc, level, &matrix));
    if (type_of(matrix) == MATSEQMAIJ) ok(MatMAIJGetAIJ(matrix, &matrix));
    EXPECT_TRUE(is_sheaf(matrix)) << type_of(matrix);
  }
  return levels;
}

/// The iterations of a solve, and of another after new values.
std::vector<PetscInt> solve_twice(KSP solver, Mat matrix) {
  Held<Vec> x;
  Held<Vec> b;
  ok(MatCreateVecs(matrix, x.address(), b.address()));
  ok(VecSet(b, 1));
  std::vector<PetscInt> iterations(2);
  for (PetscInt& count : iterations) {
    ok(KSPSolve(solver, b, x));
    ok(KSPGetIterationNumber(solver, &count));
    KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
    ok(KSPGetConvergedReason(solver, &reason));
    EXPECT_GT(reason, 0) << type_of(matrix);
    ok(MatScale(matrix, 2));
  }
  return iterations;
}

TEST(MatrixHierarchy, Gamg) {
  const std::string text =
      "-ksp_type cg -ksp_rtol 1e-4 -pc_type gamg -pc_gamg_coarse_eq_limit 10 -pc_gamg_reuse_interpolation";
  const Held<Mat> ours = make_matrix(MATAIJSHEAF, grid(20, 18));
  const Held<Mat> stock = make_matrix(MATAIJ, grid(20, 18));
  const int before = count_of("SheafMatProdNum");
  const Held<KSP> solver = make_solver(ours, text);
  const Held<KSP> stock_solver = make_solver(stock, text);
  EXPECT_EQ(solve_twice(solver, ours), solve_twice(stock_solver, stock));
  const int levels = expect_sheaf_levels(solver);
  EXPECT_GE(levels, 3);
  // A smoothing and two Galerkin products for each coarse level.
  EXPECT_GE(count_of("SheafMatProdNum") - before, 3 * (levels - 1));
}

std::vector<PetscInt> solve_on_grid(MatType type, int unknowns) {
  const bool is_ours = type == std::string(MATAIJSHEAF);
  const Options options(
      "-ksp_type cg -ksp_rtol 1e-4 -pc_type mg -pc_mg_levels 3 -pc_mg_galerkin -mg_levels_pc_type jacobi");
  Held<DM> dm;
  ok(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DMDA_STENCIL_STAR, 9, 17, 1, ranks(), unknowns,
                  1, nullptr, nullptr, dm.address()));
  ok(DMSetMatType(dm, type));
  if (is_ours) ok(DMSetVecType(dm, VECSHEAF));
  ok(DMSetUp(dm));
  Held<Mat> matrix;
  ok(DMCreateMatrix(dm, matrix.address()));
  Sparse laplacian{9 * 17 * unknowns, 9 * 17 * unknowns};
  for (const auto& [row, column, value] : grid(9, 17).entries) {
    for (int k = 0; k < unknowns; ++k) laplacian.entries.push_back({row * unknowns + k, column * unknowns + k, value});
  }
  add_entries(matrix, laplacian);
  Held<KSP> solver;
  ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
  PC pc = nullptr;
  ok(KSPGetPC(solver, &pc));
  ok(PCSetDM(pc, dm));
  ok(KSPSetOperators(solver, matrix, matrix));
  ok(KSPSetFromOptions(solver));
  const int before = count_of("SheafMatProdNum");
  std::vector<PetscInt> iterations = solve_twice(solver, matrix);
  if (!is_ours) return iterations;
  EXPECT_EQ(expect_sheaf_levels(solver), 3);
  EXPECT_EQ(count_of("SheafMatProdNum") - before, 4);
  return iterations;
}

TEST(MatrixHierarchy, GalerkinOnAGrid) {
  for (const int unknowns : {1, 2}) EXPECT_EQ(solve_on_grid(MATAIJSHEAF, unknowns), solve_on_grid(MATAIJ, unknowns));
}

}  // namespace
}  // namespace sheaf::test
