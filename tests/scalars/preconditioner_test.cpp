// Sheaf's PCs with any scalars and indices.
#include <petscdmda.h>

#include "tests/scalars/solver_support.hpp"

namespace sheaf::test {
namespace {

const std::string multigrid = "sheafamg -pc_sheafamg_coarse_rows 12 -pc_sheafamg_rows_per_rank 8 ";

/// M(i x) = i M(x), and the transpose is the plain one.
void expect_linear(const Solver& solver, Mat matrix, const std::string& name) {
  const Held<Vec> x = noise_for(matrix, 3);
  const Held<Vec> y = noise_for(matrix, 4);
  const Held<Vec> image = solver.apply(x);
  PetscScalar forward = 0;
  PetscScalar backward = 0;
  ok(VecTDot(image, y, &forward));
  ok(VecTDot(x, solver.apply(y, true), &backward));
  EXPECT_LT(PetscAbsScalar(forward - backward), (has_complex_scalars ? 1e-11 : 1e-4) * PetscAbsScalar(forward)) << name;
  ok(VecScale(x, quarter_turn()));
  ok(VecScale(image, quarter_turn()));
  EXPECT_LT(gap(solver.apply(x), image), 1e-12) << name;
}

std::string failure_of(PC pc) {
  const char* text = nullptr;
  ok(PCSetUp(pc));
  ok(PCSheafGetFailure(pc, &text));
  return text;
}

/// Without a boundary, and so with the constants as its null space.
System neumann_system(PetscInt side) {
  System system = grid_system(side, 0);
  std::vector<PetscScalar> sums(system.rows);
  for (const auto& [place, value] : system.entries) sums[place.first] += value;
  for (PetscInt row = 0; row < system.rows; ++row) system.entries[{row, row}] -= sums[row];
  return system;
}

TEST(Preconditioners, AreLinearOverTheScalars) {
  const System general = grid_system(10, 0.3, 0.2 * phase(1));
  const Held<Mat> matrices[] = {assemble_system(general.with_turned_rows()),
                                assemble_system(general.times(phase(2)), MATBAIJ, 2),
                                assemble_system(grid_system(10, 0).times(quarter_turn()))};
  const std::string types[] = {"sheaflu",
                               "sheaflu -pc_sheaflu_pivot 0",
                               "sheaflu -pc_sheaflu_storage sparse",
                               "sheaflu -pc_sheaflu_factorization qr",
                               "sheafline",
                               "sheafline -pc_sheafline_length 10 -pc_sheafline_relaxation symmetric",
                               "sheafsor",
                               "sheafsor -pc_sheafsor_point -pc_sheafsor_sweeps 2 -pc_sheafsor_omega 1.2",
                               "sheafilu -pc_sheafilu_levels 1",
                               "sheafilu -pc_sheafilu_point -pc_sheafilu_diagonal -pc_sheafilu_ordering multicolour",
                               multigrid,
                               multigrid + "-pc_sheafamg_point -pc_sheafamg_cycle w -pc_sheafamg_smoother l1jacobi",
                               multigrid + "-pc_sheafamg_smoother sor",
                               multigrid + "-pc_sheafamg_smoother lines",
                               multigrid + "-pc_sheafamg_smoother ilu",
                               multigrid + "-pc_sheafamg_coarse_ksp"};
  for (Mat matrix : matrices) {
    for (const std::string& type : types) {
      Solver solver(matrix, "-ksp_type gmres -ksp_pc_side right -pc_type " + type);
      EXPECT_TRUE(solver.solves());
      expect_linear(solver, matrix, type);
    }
  }
}

TEST(Preconditioners, EqualPetscsOwn) {
  const Held<Mat> matrix = assemble_system(grid_system(6, 1, phase(1)).with_turned_rows());
  const Held<Vec> b = noise_for(matrix, 5);
  const std::pair<std::string, std::string> pairs[] = {
      {"sheaflu", "redundant"},
      {"sheafilu -pc_sheafilu_levels 1", "bjacobi -sub_pc_factor_levels 1"},
      {"sheafline -pc_sheafline_length 1", "jacobi"}};
  for (const auto& [own, stock] : pairs) {
    for (const bool transposed : {false, true}) {
      EXPECT_LT(gap(Solver(matrix, "-pc_type " + own).apply(b, transposed),
                    Solver(matrix, "-pc_type " + stock).apply(b, transposed)),
                1e-12)
          << own;
    }
  }
}

TEST(Preconditioners, SmoothUnderRichardson) {
  const Held<Mat> matrix = assemble_system(grid_system(6, 1, 2.0 * phase(1)).times(phase(1)), MATAIJSHEAF);
  for (const std::string& type : {std::string("sheafsor"), std::string("sheafline"), multigrid}) {
    EXPECT_TRUE(Solver(matrix, "-ksp_type richardson -ksp_norm_type none -ksp_max_it 80 -pc_type " + type).solves());
  }
}

TEST(Preconditioners, NameFailuresInPetscsRows) {
  System system = grid_system(5, 1);
  std::erase_if(system.entries, [](const auto& entry) { return entry.first.first == 7 || entry.first.second == 7; });
  const Held<Mat> matrix = assemble_system(system);
  const std::pair<std::string, std::string> cases[] = {
      {"sheaflu", "1 of 2 members failed; the first is member 1 (1 rows from row 7)"},
      {"sheafline", "(row 7)"},
      {"sheafsor", "the diagonal of row 7 is"},
      {"sheafilu", "in row 7:"},
      {"sheafamg", "missing in row 7"}};
  for (const auto& [type, words] : cases)
    EXPECT_TRUE(contains(failure_of(Solver(matrix, "-pc_type " + type).pc()), words));
}

TEST(Direct, FactorsAHermitianMatrixByCholesky) {
  const std::string options = "-ksp_type preonly -pc_type sheaflu -pc_sheaflu_factorization cholesky";
  const Held<Mat> hermitian = assemble_system(grid_system(5, 1));
  EXPECT_TRUE(Solver(hermitian, options).solves());
  EXPECT_TRUE(Solver(hermitian, options).solves(true));
  const Held<Mat> other = assemble_system(grid_system(5, 1).times(quarter_turn()));
  EXPECT_TRUE(contains(failure_of(Solver(other, options).pc()), "positive definite"));
}

TEST(Direct, FindsARepeatedRow) {
  System system = dense_system(4, 3);
  for (PetscInt j = 0; j < 4; ++j) system.entries[{3, j}] = system.entries[{1, j}];
  const Held<Mat> matrix = assemble_system(system);
  EXPECT_TRUE(contains(failure_of(Solver(matrix, "-pc_type sheaflu").pc()), "(4 rows from row 0), which is singular"));
}

TEST(Direct, NamesItsLimitInPetscsRows) {
  const Held<Mat> matrix = assemble_system(grid_system(65, 0));
  const Solver solver(matrix, "-pc_type sheaflu -pc_sheaflu_storage dense");
  EXPECT_TRUE(contains(
      error_of([&] { return PCSetUp(solver.pc()); }).message,
      has_complex_scalars ? "has 4225 rows, over the limit of 2048" : "has 4225 rows, over the limit of 4096"));
}

TEST(Direct, TakesBackItsPermutationsAndScalings) {
  System system;
  for (int k = 0; k < 2 * ranks(); ++k) system.append(grid_system(3, 1).times(3.0 * phase(0.5)));
  const Held<Mat> matrix = assemble_system(system);
  Solver solver(matrix, "-ksp_type preonly -pc_type sheaflu -pc_sheaflu_storage sparse");
  EXPECT_TRUE(solver.solves());
  Held<IS> orders[3];
  Held<Vec> scales[3];
  ok(PCSheafLUGetPermutations(solver.pc(), orders[0].address(), orders[1].address()));
  ok(PCSheafLUGetScalings(solver.pc(), scales[0].address(), scales[1].address()));
  ok(VecScale(scales[0], 2));
  ok(PCSheafLUSetPermutations(solver.pc(), orders[0], orders[1]));
  ok(PCSheafLUSetScalings(solver.pc(), scales[0], scales[1]));
  EXPECT_TRUE(solver.solves());
  PetscBool is_same = PETSC_FALSE;
  ok(PCSheafLUGetPermutations(solver.pc(), orders[2].address(), nullptr));
  ok(PCSheafLUGetScalings(solver.pc(), scales[2].address(), nullptr));
  ok(ISEqualUnsorted(orders[0], orders[2], &is_same));
  EXPECT_TRUE(is_same);
  EXPECT_EQ(gap(scales[2], scales[0]), 0);
}

TEST(Direct, TakesVariableBlocks) {
  System system;
  for (int k = 0; k < ranks(); ++k) system.append(dense_system(5, k));
  const Held<Mat> matrix = assemble_system(system);
  PetscInt sizes[] = {2, 3};
  ok(MatSetVariableBlockSizes(matrix, 2, sizes));
  const Held<Vec> b = noise_for(matrix, 1);
  EXPECT_LT(gap(Solver(matrix, "-pc_type sheaflu").apply(b), Solver(matrix, "-pc_type vpbjacobi").apply(b)), 1e-13);
}

TEST(Lines, FollowAGrid) {
  Held<DM> grid;
  Held<Mat> matrix;
  ok(DMDACreate1d(PETSC_COMM_WORLD, DM_BOUNDARY_PERIODIC, 12, 2, 1, nullptr, grid.address()));
  ok(DMSetUp(grid));
  ok(DMCreateMatrix(grid, matrix.address()));
  ok(MatSetRandom(matrix, nullptr));
  ok(MatShift(matrix, 8.0 * quarter_turn()));
  Solver solver(matrix, "-ksp_type preonly -pc_type sheafline -pc_sheafline_direction x");
  EXPECT_TRUE(solver.solves());
  EXPECT_TRUE(solver.solves(true));
}

TEST(Multigrid, ConvergesAtAnyPhaseAndFollowsNewValues) {
  const Held<Mat> matrix = assemble_system(grid_system(24, 0), MATAIJSHEAF);
  Solver solver(matrix, "-ksp_type gmres -ksp_pc_side right -pc_type " + multigrid);
  for (const PetscScalar factor : {quarter_turn(), phase(2), phase(1)}) {
    EXPECT_TRUE(solver.solves());
    EXPECT_LT(solver.iterations(), 16);
    ok(MatScale(matrix, factor));
  }
}

TEST(Multigrid, TakesAComplexNearNullVector) {
  System system = grid_system(24, 0);
  const auto gauge = [](PetscInt row) { return phase(2.4 * double(row)); };
  for (auto& [place, value] : system.entries) {
    if (place.first != place.second) value *= gauge(place.first) * PetscConj(gauge(place.second));
  }
  const Held<Mat> matrix = assemble_system(system);
  Held<Vec> mode = noise_for(matrix, 0);
  for (PetscInt row = 0; row < system.rows; ++row) ok(VecSetValue(mode, row, gauge(row) / 24.0, INSERT_VALUES));
  ok(VecAssemblyBegin(mode));
  ok(VecAssemblyEnd(mode));
  Held<MatNullSpace> space;
  ok(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_FALSE, 1, mode.address(), space.address()));
  ok(MatSetNearNullSpace(matrix, space));
  Solver solver(matrix, "-ksp_type sheafcg -pc_type " + multigrid);
  EXPECT_TRUE(solver.solves());
  EXPECT_LT(solver.iterations(), 16);
  expect_linear(solver, matrix, "near-null vector");
}

TEST(Multigrid, TakesCoordinates) {
  const Held<Mat> matrix = assemble_system(grid_system(12, 0.2), MATAIJ, 2);
  Solver solver(matrix, "-ksp_type sheafcg -pc_type " + multigrid);
  PetscInt first = 0;
  PetscInt end = 0;
  ok(MatGetOwnershipRange(matrix, &first, &end));
  std::vector<PetscReal> points;
  for (PetscInt node = first / 2; node < end / 2; ++node) {
    const PetscInt line = node / 6;
    points.insert(points.end(), {PetscReal(node % 6), PetscReal(line)});
  }
  ok(PCSetCoordinates(solver.pc(), 2, (end - first) / 2, points.data()));
  EXPECT_TRUE(solver.solves());
  expect_linear(solver, matrix, "coordinates");
}

TEST(Multigrid, SolvesASingularSystem) {
  Held<MatNullSpace> constants;
  ok(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, nullptr, constants.address()));
  for (const PetscInt side : {2, 4, 5, 6, 8, 16}) {
    const Held<Mat> matrix = assemble_system(neumann_system(side).times(phase(1)));
    ok(MatSetNullSpace(matrix, constants));
    const Held<Vec> b = noise_for(matrix, 1);
    ok(MatNullSpaceRemove(constants, b));
    for (const std::string method : {"sheafgmres", "gmres -ksp_pc_side right"}) {
      Solver solver(matrix, "-ksp_type " + method + " -pc_type " + multigrid);
      EXPECT_LT(solver.solve(b), 2e-10) << method;
      EXPECT_LT(solver.iterations(), 20) << method;
      expect_linear(solver, matrix, "singular");
    }
  }
}

}  // namespace
}  // namespace sheaf::test
