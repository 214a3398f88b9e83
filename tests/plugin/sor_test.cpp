// PC sheafsor against PETSc's SOR, and what it shares with sheafilu: matrices, changes, failures and multigrid.
#include <petscdmda.h>

#include <array>
#include <cmath>

#include "tests/plugin/colour_support.hpp"

namespace sheaf::test {
namespace {

constexpr double tolerance = 1e-12;

/// Sweeps by PETSc's sor, on each rank's block with the l1 term on its diagonal. `entries` must not repeat off it.
Values serial_sweeps(KSP solver, const Sparse& entries, const std::string& options, int sweeps, const Values& b,
                     Values x) {
  Mat matrix = nullptr;
  ok(KSPGetOperators(solver, &matrix, nullptr));
  const std::vector<int> owners = owners_of(matrix);
  Sparse hybrid = entries;
  for (Entry& entry : hybrid.entries) {
    if (owners[entry.row] != owners[entry.column]) entry = {entry.row, entry.row, std::abs(entry.value)};
  }
  const ByColour reference(hybrid, colours_of(solver));
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    Values residual = entries.times(x);
    for (std::size_t k = 0; k < b.size(); ++k) residual[k] = b[k] - residual[k];
    const Values step = reference.apply("-pc_type sor " + options, residual);
    for (std::size_t k = 0; k < b.size(); ++k) x[k] += step[k];
  }
  return x;
}

void expect_serial_sweeps(KSP solver, const Sparse& entries, const std::string& options, int sweeps = 1) {
  const Values b = random_values(entries.rows, 1);
  const Values x = solve(solver, b).x;
  EXPECT_TRUE(close(x, serial_sweeps(solver, entries, options, sweeps, b, Values(b.size())), tolerance)) << options;
  EXPECT_TRUE(has_its_transpose(solver, entries.rows)) << options;
}

TEST(PcSor, EqualsPetscsOnTheRenumberedMatrix) {
  const Sparse entries = dominant(30, 1, false);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  for (const std::string sweep : {"forward", "backward", "symmetric"}) {
    const Held<KSP> solver = make_solver(matrix, sor + "-pc_sheafsor_sweep " + sweep);
    expect_serial_sweeps(solver, entries, "-pc_sor_" + sweep);
    ok(PCSheafSORSetOmega(pc_of(solver), 1.5));
    ok(PCSheafSORSetSweeps(pc_of(solver), 2));
    expect_serial_sweeps(solver, entries, "-pc_sor_omega 1.5 -pc_sor_" + sweep, 2);
  }
}

TEST(PcSor, RelaxesBlocksUnlessToldNotTo) {
  const Sparse entries = uneven_grid(3, 4, 3);
  for (const MatType type : {MATAIJ, MATBAIJ}) {
    const Held<KSP> solver = make_solver(make_matrix(type, entries, {.block_size = 3}), sor);
    EXPECT_EQ(colours_of(solver).size(), 12);
    expect_serial_sweeps(solver, entries, "-pc_sor_symmetric");
    ok(PCSheafSORSetPoint(pc_of(solver), PETSC_TRUE));
    ok(PCSheafSORSetSweep(pc_of(solver), PC_SHEAFSOR_BACKWARD));
    EXPECT_EQ(colours_of(solver).size(), 36);
    expect_serial_sweeps(solver, entries, "-pc_sor_backward");
  }
}

TEST(PcSor, OneWayCouplingsSeparateColours) {
  Sparse upwind = grid(5, 4, 1);
  std::erase_if(upwind.entries, [](const Entry& entry) { return entry.column > entry.row; });
  for (const Sparse& entries : {upwind, upwind.transposed()}) {
    const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries), sor + "-pc_sheafsor_sweep forward");
    expect_serial_sweeps(solver, entries, "-pc_sor_forward");
  }
}

TEST(PcSor, TheSymmetricSweepIsSymmetricAndConverges) {
  // Not diagonally dominant: with a row on each of four ranks, sweeps without the l1 term would diverge.
  const Sparse strong = dense({{1, .9, .9, .9}, {.9, 1, .9, .9}, {.9, .9, 1, .9}, {.9, .9, .9, 1}});
  for (const Sparse& entries : {strong, dominant(20, 2, true)}) {
    const Values b = random_values(entries.rows, 1);
    const Held<Mat> matrix = make_matrix(MATAIJ, entries);
    const Held<KSP> solver = make_solver(matrix, sor + "-pc_sheafsor_omega 1.5");
    EXPECT_TRUE(close(solve(solver, b).x, solve(solver, b, {.transposed = true}).x, tolerance));
    const Values exact = direct_solution(entries, b);
    const auto energy_of_error = [&](int sweeps) {
      ok(PCSheafSORSetSweeps(pc_of(solver), sweeps));
      Values error = solve(solver, b).x;
      for (std::size_t k = 0; k < b.size(); ++k) error[k] -= exact[k];
      return std::inner_product(error.begin(), error.end(), entries.times(error).begin(), 0.0);
    };
    EXPECT_LT(energy_of_error(8), energy_of_error(2));
  }
}

TEST(PcSor, RichardsonNeedsNoProductUnlessTheValuesAreOld) {
  const Sparse entries = uneven_grid(4, 4, 1);
  const Values b = random_values(16, 1);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const std::string options =
      sor + "-ksp_type richardson -ksp_norm_type none -ksp_max_it 2 -pc_sheafsor_sweeps 2 -pc_sheafsor_omega 0.8";
  const Held<KSP> solver = make_solver(matrix, options);
  for (const Values& guess : {Values(), random_values(16, 2)}) {
    const int products = count_of("MatMult");
    const Solved solved = solve(solver, b, {.guess = guess});
    EXPECT_EQ(count_of("MatMult"), products);
    const Values start = guess.empty() ? Values(16) : guess;
    EXPECT_TRUE(close(solved.x, serial_sweeps(solver, entries, "-pc_sor_omega 0.8", 4, b, start), tolerance));
    EXPECT_EQ(solved.reason, KSP_CONVERGED_ITS);
    EXPECT_EQ(solved.iterations, 2);
  }
  ok(KSPSetReusePreconditioner(solver, PETSC_TRUE));
  ok(MatShift(matrix, 1));
  const Held<KSP> with_old_values = make_solver(matrix, options, make_matrix(MATAIJ, entries));
  EXPECT_TRUE(close(solve(solver, b).x, solve(with_old_values, b).x, tolerance));
}

TEST(PcSor, GivesTheProductOnTheRightUnlessTheValuesAreOld) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, uneven_grid(4, 3, 2), {.block_size = 2});
  const Held<KSP> solver = make_solver(matrix, sor + "-ksp_reuse_preconditioner");
  const Values b = random_values(24, 1);
  std::array<Held<Vec>, 3> vectors;
  for (Held<Vec>& vector : vectors) ok(MatCreateVecs(matrix, vector.address(), nullptr));
  const auto& [right, result, work] = vectors;
  assign(right, b);
  for (const int products : {0, 1}) {
    const Sparse entries = entries_of(matrix);
    const int before = count_of("MatMult");
    ok(PCApplyBAorAB(pc_of(solver), PC_RIGHT, right, result, work));
    EXPECT_EQ(count_of("MatMult") - before, products);
    EXPECT_TRUE(close(values_of(result), entries.times(solve(solver, b).x), tolerance));
    ok(PCApplyBAorAB(pc_of(solver), PC_LEFT, right, result, work));
    EXPECT_TRUE(close(values_of(result), solve(solver, entries.times(b)).x, tolerance));
    ok(MatShift(matrix, 1));
  }
}

TEST(PcSor, ViewShowsTheColours) {
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, blocked(identity(4), 3), {.block_size = 3}),
                                       sor + "-pc_sheafsor_point -pc_sheafsor_omega 1.25");
  const std::string view = view_of(solver);
  for (const char* part : {"sweep symmetric, sweeps 1, omega 1.25, point form", "colours: 3, block size: 1",
                           "device: ", "device bytes: "}) {
    EXPECT_TRUE(contains(view, part));
  }
}

TEST(PcSor, BadOptionsAreRejected) {
  const Held<Mat> matrix = make_matrix(MATAIJ, grid(4, 2));
  for (const std::string bad : {"omega 0", "omega 2", "omega -1", "sweeps 0", "sweep sideways"}) {
    const std::string option = "-pc_sheafsor_" + bad;
    EXPECT_TRUE(contains(line_set_up_error(matrix, sor + option).message, option.substr(0, option.find(' '))));
  }
  const Held<KSP> solver = make_solver(matrix, sor);
  EXPECT_TRUE(contains(error_of([&] { return PCSheafSORSetOmega(pc_of(solver), NAN); }).message, "omega"));
  ok(PCSheafILUSetLevels(pc_of(solver), -1));
  EXPECT_TRUE(contains(error_of([&] { return PCSheafILUGetColours(pc_of(solver), nullptr); }).message, "sheafsor"));
}

// The rest are for both PCs. Two sweeps bring in the entries between ranks.
const std::array both{sor + "-pc_sheafsor_sweeps 2 ", ilu + "-pc_sheafilu_levels 1 "};

/// Whether the solver acts, either way round, as a new one would on a new plain matrix.
testing::AssertionResult acts_afresh(KSP solver, const std::string& options, const Sparse& entries,
                                     Layout layout = {}) {
  const Values b = random_values(entries.rows, 1);
  const Held<KSP> fresh = make_solver(make_matrix(MATAIJ, entries, layout), options);
  const Solved expected = solve(fresh, b);
  EXPECT_GT(expected.reason, 0);
  if (auto result = close(solve(solver, b).x, expected.x, tolerance); !result) return result;
  return close(solve(solver, b, {.transposed = true}).x, solve(fresh, b, {.transposed = true}).x, tolerance);
}

TEST(PcSmoothers, EveryChangeOfValuesIsSeen) {
  for (const std::string& options : both) {
    for (const MatType type : {MATAIJSHEAF, MATBAIJ}) {
      SCOPED_TRACE(options + type);
      const Layout layout{.block_size = 2};
      const Held<Mat> matrix = make_matrix(type, uneven_grid(3, 3, 2), layout);
      ok(MatSetOption(matrix, MAT_KEEP_NONZERO_PATTERN, PETSC_TRUE));
      const Held<KSP> solver = make_solver(matrix, options);
      const auto is_current = [&] { return acts_afresh(solver, options, entries_of(matrix), layout); };
      const PetscInt row = 7;
      ok(MatScale(matrix, 2));
      ok(MatShift(matrix, 1));
      ok(MatZeroRows(matrix, 1, &row, 3, nullptr, nullptr));
      EXPECT_TRUE(is_current());
      ok(MatAXPY(matrix, 0.5, make_matrix(type, blocked(grid(3, 3), 2), layout), SAME_NONZERO_PATTERN));
      EXPECT_TRUE(is_current());
      Mat own = nullptr;
      ok(MatGetDiagonalBlock(matrix, &own));
      if (rank() == 0) ok(MatScale(own, 2));
      EXPECT_TRUE(is_current());
      EXPECT_TRUE(contains(view_of(solver), "analyses: 1"));
      const int set_ups = count_of("SheafPCSetUp");
      const Values b = random_values(18, 1);
      EXPECT_EQ(solve(solver, b).x, solve(solver, b).x);
      EXPECT_EQ(count_of("SheafPCSetUp"), set_ups);
    }
  }
}

TEST(PcSmoothers, ANewPatternWithAsManyEntriesIsInspected) {
  const Sparse first = uneven_grid(4, 4, 1);
  const Sparse second = first.interleaved(3);
  for (const std::string& options : both) {
    const Held<KSP> solver = make_solver(make_matrix(MATAIJ, first), options + "-ksp_reuse_preconditioner");
    const Held<Mat> matrix = make_matrix(MATAIJ, second);
    ok(KSPSetOperators(solver, matrix, matrix));
    EXPECT_TRUE(acts_afresh(solver, options, first));
    ok(KSPSetReusePreconditioner(solver, PETSC_FALSE));
    EXPECT_TRUE(acts_afresh(solver, options, second));

    expect_reset_to_free_the_pc(solver);
    const Held<Mat> smaller = make_matrix(MATAIJ, grid(3, 1, 1));
    ok(KSPSetOperators(solver, smaller, smaller));
    EXPECT_TRUE(acts_afresh(solver, options, grid(3, 1, 1)));
  }
}

TEST(PcSmoothers, OtherMatricesGoThroughACopy) {
  for (const std::string& options : both) {
    const Sparse entries = blocked(grid(4, 3), 2);
    const Layout layout{.block_size = 2};
    EXPECT_TRUE(acts_afresh(make_solver(make_matrix(MATSBAIJ, entries, layout), options), options, entries, layout));
    const Held<Mat> part = make_matrix(MATAIJ, grid(4, 3, 1));
    Mat parts[] = {part};
    Held<Mat> nest;
    ok(MatCreateNest(PETSC_COMM_WORLD, 1, nullptr, 1, nullptr, parts, nest.address()));
    const Held<KSP> solver = make_solver(nest, options);
    ok(MatShift(part, 2));
    EXPECT_TRUE(acts_afresh(solver, options, entries_of(part)));
  }
}

TEST(PcSmoothers, ApplyToManyColumnsAtOnce) {
  const Held<Mat> matrix = make_matrix(MATAIJ, uneven_grid(4, 3, 1));
  const std::vector<Values> right{random_values(12, 1), random_values(12, 2), random_values(12, 3)};
  for (const std::string& options : both) {
    const Held<KSP> solver = make_solver(matrix, options);
    const Held<Mat> x = make_columns(matrix, right);
    const int applications = count_of("SheafPCApply");
    ok(KSPMatSolve(solver, make_columns(matrix, right), x));
    EXPECT_EQ(count_of("SheafPCApply"), applications + 1);
    for (const int k : {0, 1, 2}) EXPECT_TRUE(close(columns_of(x)[k], solve(solver, right[k]).x, tolerance));
  }
}

TEST(PcSmoothers, AMissingOrZeroDiagonalIsNamedAndGoesWithTheValues) {
  // Row 5 has no diagonal, and no entry to the left that elimination could make one from.
  const Sparse entries = grid(5, 1).append(dense({{0, 1}, {1, 4}})).append(identity(1));
  const Values b = random_values(8, 1);
  for (const std::string& options : both) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
    for (const std::string method :
         {"preonly", "gmres -ksp_pc_side right", "richardson -ksp_norm_type none -ksp_max_it 2", "cg"}) {
      const Held<KSP> solver = make_solver(matrix, options + "-ksp_type " + method);
      EXPECT_EQ(solve(solver, b).reason, KSP_DIVERGED_PC_FAILED) << options << method;
      EXPECT_TRUE(contains(factor_failure(solver), "row 5"));
    }
    const Held<KSP> solver = make_solver(matrix, options);
    add_entries(matrix, {0, 0, {{5, 5, 0}}});
    EXPECT_EQ(solve(solver, b).reason, KSP_DIVERGED_PC_FAILED);
    EXPECT_TRUE(contains(view_of(solver), "row 5"));
    add_entries(matrix, {0, 0, {{5, 5, 2}}});
    EXPECT_TRUE(acts_afresh(solver, options, entries_of(matrix)));
    EXPECT_EQ(factor_failure(solver), "");
  }
}

TEST(PcSmoothers, AFailureIsAnErrorOnAllRanksWhenAsked) {
  const Held<Mat> matrix = make_matrix(MATBAIJ, identity(4).append(dense({{1, 1}, {1, 1}})), {.block_size = 2});
  std::array<Held<Vec>, 2> vectors;
  ok(MatCreateVecs(matrix, vectors[0].address(), vectors[1].address()));
  ok(VecSet(vectors[0], 1));
  for (const std::string& options : both) {
    const Held<KSP> solver = make_solver(matrix, options + "-ksp_type gmres -ksp_error_if_not_converged");
    const Raised raised = error_of([&] { return KSPSolve(solver, vectors[0], vectors[1]); });
    EXPECT_EQ(raised.code, PETSC_ERR_NOT_CONVERGED);
    EXPECT_TRUE(contains(raised.message, "row 4"));
  }
}

const std::array smoothers{"sheafsor -mg_levels_ksp_type richardson", "sheafsor -mg_levels_ksp_type chebyshev",
                           "sheafilu -mg_levels_ksp_type richardson -mg_levels_pc_sheafilu_diagonal"};

TEST(PcSmoothers, ServeGeometricMultigrid) {
  Sparse entries = grid(33, 1);
  for (Entry& entry : entries.entries) entry.value = entry.row == entry.column ? 2 : -1;
  const Values b = random_values(33, 1);
  const Held<Mat> matrix = make_matrix(MATAIJ, entries);
  Held<DM> line;
  ok(DMDACreate1d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, 33, 1, 1, nullptr, line.address()));
  ok(DMSetUp(line));
  for (const std::string smoother : smoothers) {
    const Options scope(
        "-ksp_type cg -ksp_max_it 5 -ksp_rtol 1e-6 -pc_type mg -pc_mg_levels 3 -pc_mg_galerkin "
        "-mg_levels_pc_type " +
        smoother);
    Held<KSP> solver;
    ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
    ok(PCSetDM(pc_of(solver), line));
    ok(KSPSetOperators(solver, matrix, matrix));
    ok(KSPSetFromOptions(solver));
    EXPECT_LT(relative_residual(entries, solve(solver, b).x, b), 1e-3) << smoother;
  }
}

TEST(PcSmoothers, ServeGamgWithBlocksAndIdleRanks) {
  const Sparse entries = blocked(grid(8, 8), 2);
  const Values b = random_values(entries.rows, 1);
  const Held<Mat> matrix = make_matrix(MATAIJ, entries, {.block_size = 2});
  for (const std::string smoother : smoothers) {
    const Held<KSP> solver = make_solver(
        matrix, "-ksp_type cg -ksp_max_it 4 -pc_type gamg -pc_gamg_coarse_eq_limit 6 -mg_levels_pc_type " + smoother);
    EXPECT_LT(relative_residual(entries, solve(solver, b).x, b), 1e-2) << smoother;
    PetscInt levels = 0;
    KSP coarser = nullptr;
    Mat coarse = nullptr;
    ok(PCMGGetLevels(pc_of(solver), &levels));
    ok(PCMGGetSmoother(pc_of(solver), 1, &coarser));
    ok(KSPGetOperators(coarser, &coarse, nullptr));
    EXPECT_GT(levels, 2);
    const std::vector<int> owners = owners_of(coarse);
    EXPECT_EQ(owners.front(), owners.back());
    EXPECT_TRUE(contains(view_of(coarser), "block size: 2"));
  }
}

}  // namespace
}  // namespace sheaf::test
