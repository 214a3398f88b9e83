// PC sheafline on a DMDA, under Richardson's method, and in multigrid.
#include <petscdmda.h>

#include <array>

#include "tests/plugin/line_support.hpp"

namespace sheaf::test {
namespace {

using Triple = std::array<PetscInt, 3>;

/// A DMDA, with a diffusion matrix and the lines of each axis in PETSc's numbering.
struct Grid {
  Held<DM> dm;
  Triple points;
  PetscInt unknowns;
  int periodic_axis;
  /// For each point, with x running fastest.
  std::vector<PetscInt> numbers;

  Grid(int dimensions, Triple sizes, PetscInt unknowns, int periodic_axis = -1,
       Triple parts = {PETSC_DECIDE, PETSC_DECIDE, PETSC_DECIDE})
      : points(sizes), unknowns(unknowns), periodic_axis(periodic_axis), numbers(sizes[0] * sizes[1] * sizes[2]) {
    const auto boundary = [&](int axis) { return axis == periodic_axis ? DM_BOUNDARY_PERIODIC : DM_BOUNDARY_NONE; };
    if (dimensions == 1) {
      ok(DMDACreate1d(PETSC_COMM_WORLD, boundary(0), sizes[0], unknowns, 1, nullptr, dm.address()));
    } else if (dimensions == 2) {
      ok(DMDACreate2d(PETSC_COMM_WORLD, boundary(0), boundary(1), DMDA_STENCIL_STAR, sizes[0], sizes[1], parts[0],
                      parts[1], unknowns, 1, nullptr, nullptr, dm.address()));
    } else {
      ok(DMDACreate3d(PETSC_COMM_WORLD, boundary(0), boundary(1), boundary(2), DMDA_STENCIL_STAR, sizes[0], sizes[1],
                      sizes[2], parts[0], parts[1], parts[2], unknowns, 1, nullptr, nullptr, nullptr, dm.address()));
    }
    ok(DMSetUp(dm));
    AO order = nullptr;
    ok(DMDAGetAO(dm, &order));
    for (std::size_t k = 0; k < numbers.size(); ++k) numbers[k] = PetscInt(k) * unknowns;
    ok(AOApplicationToPetsc(order, PetscInt(numbers.size()), numbers.data()));
    for (PetscInt& number : numbers) number /= unknowns;
  }

  Lines lines(int axis) const {
    const int step = axis == 0 ? 1 : axis == 1 ? points[0] : points[0] * points[1];
    Lines found;
    for (int first = 0; first < std::ssize(numbers); ++first) {
      if (first / step % points[axis] != 0) continue;
      found.push_back({{}, axis == periodic_axis});
      for (int k = 0; k < points[axis]; ++k) found.back().rows.push_back(numbers[first + k * step]);
    }
    return found;
  }

  Sparse entries(std::array<double, 3> strengths, double convection) const {
    Sparse matrix{int(numbers.size()), int(numbers.size())};
    for (int axis = 0; axis < 3 && points[axis] > 1; ++axis) {
      for (const auto& [rows, periodic] : lines(axis)) {
        for (std::size_t k = 0; k < rows.size(); ++k) {
          const int row = int(rows[k]);
          matrix.entries.push_back({row, row, 2 * strengths[axis] + 2 * convection});
          if (k == 0 && !periodic) continue;
          const int before = rows[(k + rows.size() - 1) % rows.size()];
          matrix.entries.push_back({row, before, -strengths[axis] - convection});
          matrix.entries.push_back({before, row, -strengths[axis]});
        }
      }
    }
    return blocked(matrix, unknowns);
  }

  Held<Mat> matrix(MatType type, const Sparse& values) const {
    Held<Mat> made;
    ok(DMSetMatType(dm, type));
    ok(DMCreateMatrix(dm, made.address()));
    add_entries(made, values);
    return made;
  }
};

void expect_lines_of_axes(const Grid& grid, MatType type, int dimensions) {
  const Sparse entries = grid.entries({1, 2, 3}, 0.5);
  const Values b = random_values(entries.rows, 1);
  const Held<KSP> solver = make_solver(grid.matrix(type, entries), line_solve + "-pc_sheafline_direction x");
  for (int axis = 0; axis < dimensions; ++axis) {
    SCOPED_TRACE(axis);
    ok(PCSheafLineSetDirection(pc_of(solver), PCSheafLineDirection(PC_SHEAFLINE_DIRECTION_X + axis)));
    const Lines expected = grid.lines(axis);
    EXPECT_TRUE(close(solve(solver, b).x, direct_solution(on_lines(entries, expected, grid.unknowns), b), 1e-12));
    const Lines own = own_lines(solver);
    for (const Line& line : own) EXPECT_EQ(std::ranges::count(expected, line), 1);
    EXPECT_LE(own.size(), 2 * (expected.size() / ranks() + 1));
  }
}

TEST(LineGrid, FollowsEachAxisOnAnyProcessGrid) {
  expect_lines_of_axes(Grid(1, {9, 1, 1}, 2, 0), MATAIJSHEAF, 1);
  expect_lines_of_axes(Grid(2, {5, 7, 1}, 2, 1), MATBAIJ, 2);
  // Four ranks cut two axes.
  const int across = ranks() == 4 ? 2 : 1;
  for (int axis = 0; axis < (ranks() > 1 ? 3 : 1); ++axis) {
    Triple parts{1, 1, 1};
    parts[axis] = ranks() / across;
    parts[(axis + 1) % 3] = across;
    expect_lines_of_axes(Grid(3, {3, 4, 5}, 1, 2, parts), MATAIJ, 3);
  }
}

TEST(LineGrid, ThePCsGridServesAMatrixWithoutBlocks) {
  const Grid grid(1, {8, 1, 1}, 2);
  const Sparse entries = grid.entries({1}, 0.5);
  PetscInt own = 0;
  ok(DMDAGetCorners(grid.dm, nullptr, nullptr, nullptr, &own, nullptr, nullptr));
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries, {2 * own, 2 * own}), line_solve);
  ok(PCSetDM(pc_of(solver), grid.dm));
  ok(PCSheafLineSetDirection(pc_of(solver), PC_SHEAFLINE_DIRECTION_X));
  const Values b = random_values(16, 1);
  EXPECT_TRUE(close(solve(solver, b).x, direct_solution(entries, b), 1e-12));
}

TEST(LineGrid, OneThatDoesNotFitIsRejected) {
  const Grid grid(2, {4, 2 * ranks(), 1}, 2, -1, {1, ranks(), 1});
  const Sparse entries = grid.entries({1, 1}, 0);
  const auto error_with = [&](Mat matrix, const std::string& axis) {
    return line_set_up_error(matrix, "-pc_sheafline_direction " + axis, grid.dm).message;
  };
  EXPECT_TRUE(contains(error_with(grid.matrix(MATAIJ, entries), "z"), "3 dimensions, but it has 2"));
  EXPECT_TRUE(contains(error_with(make_matrix(MATAIJ, identity(5)), "x"), "the matrix has 5 rows"));
  EXPECT_TRUE(contains(error_with(make_matrix(MATBAIJ, entries, {.block_size = 4}), "x"), "blocks of 4"));
  if (ranks() > 1) {
    EXPECT_TRUE(contains(error_with(make_matrix(MATAIJ, entries, all_on(0, entries)), "x"), "not split as"));
  }
}

const Sparse entries = uneven_grid(4, 4, 2);
const Sparse lines = on_lines(entries, consecutive(16, 4), 2);
const Values b = random_values(32, 1);
const Values guess = random_values(32, 2);
const std::string richardson = "-ksp_type richardson -pc_type sheafline -pc_sheafline_length 4 ";
const std::string smoother = richardson + "-ksp_norm_type none -ksp_max_it 3 ";

Held<Mat> blocks(MatType type = MATAIJ) { return make_matrix(type, entries, {.block_size = 2}); }

/// Also says whether PETSc took any product.
std::pair<Solved, bool> smooth(KSP solver, const SolveWith& with) {
  const int products = count_of("MatMult");
  const Solved solved = solve(solver, b, with);
  return {solved, count_of("MatMult") > products};
}

TEST(LineSmoother, FusedStepsAreRichardsons) {
  for (const std::string relaxation : {"jacobi", "gauss_seidel", "symmetric -pc_sheafline_sweeps 2"}) {
    SCOPED_TRACE(relaxation);
    const std::string options = smoother + "-pc_sheafline_omega 0.8 -pc_sheafline_relaxation " + relaxation;
    const Held<Mat> matrix = blocks(relaxation == "jacobi" ? MATBAIJ : MATAIJSHEAF);
    const Held<KSP> fused = make_solver(matrix, options);
    const Held<KSP> plain = make_solver(matrix, options, blocks());
    for (const Values& start : {Values(), guess}) {
      const auto [solved, multiplies] = smooth(fused, {.guess = start});
      const auto [expected, petsc_multiplies] = smooth(plain, {.guess = start});
      EXPECT_FALSE(multiplies);
      EXPECT_TRUE(petsc_multiplies);
      EXPECT_TRUE(close(solved.x, expected.x, 1e-12));
      EXPECT_EQ(solved.iterations, 3);
      EXPECT_EQ(solved.reason, KSP_CONVERGED_ITS);
    }
  }
}

TEST(LineSmoother, TheResidualIsAlwaysThatOfTheOperator) {
  const Held<Mat> matrix = blocks();
  const Held<KSP> solver = make_solver(matrix, smoother);
  const auto uses = [&](const Sparse& factored) {
    const Values x = solve(solver, b, {.guess = guess}).x;
    return close(x, swept(entries_of(matrix), factored, b, guess, 3, 1), 1e-12);
  };
  EXPECT_TRUE(uses(lines));
  EXPECT_TRUE(
      close(solve(solver, b, {true, guess}).x, swept(entries.transposed(), lines.transposed(), b, guess, 3, 1), 1e-12));
  ok(KSPSetReusePreconditioner(solver, PETSC_TRUE));
  ok(MatScale(matrix, 1.25));
  EXPECT_TRUE(uses(lines));
  ok(KSPSetReusePreconditioner(solver, PETSC_FALSE));
  EXPECT_TRUE(uses(on_lines(entries_of(matrix), consecutive(16, 4), 2)));
  ok(KSPSetOperators(solver, matrix, blocks()));
  EXPECT_TRUE(uses(lines));
}

TEST(LineSmoother, TestsAndScalingsAreHonoured) {
  const Held<Mat> matrix = blocks();
  for (const std::string options :
       {"-ksp_rtol 1e-3", "-ksp_max_it 2", "-ksp_rtol 0 -ksp_atol 1e-2 -ksp_norm_type unpreconditioned",
        "-ksp_norm_type none -ksp_max_it 2 -ksp_richardson_self_scale",
        "-ksp_norm_type none -ksp_max_it 2 -ksp_richardson_scale 0.5"}) {
    SCOPED_TRACE(options);
    const Solved solved = solve(make_solver(matrix, richardson + options), b);
    const Held<Mat> tridiagonal = make_matrix(MATAIJ, lines, {.block_size = 2});
    const Solved expected = solve(make_solver(matrix, richardson + options + " -pc_type redundant", tridiagonal), b);
    EXPECT_EQ(solved.reason, expected.reason);
    EXPECT_EQ(solved.iterations, expected.iterations);
    EXPECT_TRUE(close(solved.x, expected.x, 1e-12));
  }
}

TEST(LineSmoother, MayBeCalledDirectly) {
  const Held<Mat> matrix = blocks(MATAIJSHEAF);
  Held<PC> pc;
  ok(PCCreate(PETSC_COMM_WORLD, pc.address()));
  ok(PCSetType(pc, PCSHEAFLINE));
  ok(PCSheafLineSetLength(pc, 4));
  std::array<Held<Vec>, 3> vectors;
  for (Held<Vec>& vector : vectors) ok(MatCreateVecs(matrix, vector.address(), nullptr));
  const auto& [right, x, work] = vectors;
  assign(right, b);
  PetscInt iterations = 0;
  PCRichardsonConvergedReason reason{};
  const Held<Mat> tridiagonal = make_matrix(MATAIJ, lines, {.block_size = 2});
  for (Mat preconditioning : {Mat(matrix), Mat(tridiagonal)}) {
    ok(PCSetOperators(pc, matrix, preconditioning));
    assign(x, guess);
    ok(PCApplyRichardson(pc, right, x, work, 0, 0, 0, 2, PETSC_FALSE, &iterations, &reason));
    EXPECT_TRUE(close(values_of(x), swept(entries, lines, b, guess, 2, 1), 1e-12));
    EXPECT_EQ(iterations, 2);
    EXPECT_EQ(reason, PCRICHARDSON_CONVERGED_ITS);
  }
  ok(PCApplyRichardson(pc, right, x, work, 1e-3, 0, 1e4, 100, PETSC_TRUE, &iterations, &reason));
  EXPECT_EQ(reason, PCRICHARDSON_CONVERGED_RTOL);
  EXPECT_LE(relative_residual(entries, values_of(x), b), 1e-3);
  EXPECT_GT(relative_residual(entries, swept(entries, lines, b, Values(32), iterations - 1, 1), b), 1e-3);
}

TEST(LineMultigrid, ConvergesQuicklyOnAStretchedGrid) {
  const Grid grid(2, {9, 17, 1}, 2);
  const Sparse stretched = grid.entries({1, 100}, 0);
  const Values right = random_values(stretched.rows, 1);
  const Held<Mat> matrix = grid.matrix(MATAIJ, stretched);
  const auto residual_with = [&](const std::string& options) {
    const Options scope("-ksp_pc_side right -ksp_max_it 3 -pc_type mg -pc_mg_levels 3 -pc_mg_galerkin " + options);
    Held<KSP> solver;
    ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
    ok(PCSetDM(pc_of(solver), grid.dm));
    ok(KSPSetOperators(solver, matrix, matrix));
    ok(KSPSetFromOptions(solver));
    return relative_residual(stretched, solve(solver, right).x, right);
  };
  EXPECT_GT(residual_with("-mg_levels_pc_type pbjacobi"), 1e-2);
  const std::string along_y = "-mg_levels_pc_sheafline_direction y -mg_levels_ksp_type richardson ";
  for (const std::string& options : {std::string(), along_y + "-mg_levels_pc_sheafline_omega 0.8",
                                     along_y + "-mg_levels_pc_sheafline_relaxation gauss_seidel"}) {
    EXPECT_LT(residual_with("-mg_levels_pc_type sheafline " + options), 1e-3) << options;
  }
}

}  // namespace
}  // namespace sheaf::test
