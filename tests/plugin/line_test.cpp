// PC sheafline as a preconditioner: its matrices, lines, changes and failures.
#include <cmath>

#include "tests/plugin/line_support.hpp"

namespace sheaf::test {
namespace {

constexpr double tolerance = 1e-12;

/// The ranks list their shares of `lines`, or the last lists them all.
void give_lines(KSP solver, const Lines& lines, bool from_last_rank = false) {
  const std::size_t first = from_last_rank ? 0 : lines.size() * rank() / ranks();
  const std::size_t end =
      from_last_rank ? lines.size() * (rank() == ranks() - 1) : lines.size() * (rank() + 1) / ranks();
  std::vector<Held<IS>> held(end - first);
  std::vector<IS> sets;
  const auto periodic = std::make_unique<PetscBool[]>(held.size());
  for (std::size_t k = 0; k < held.size(); ++k) {
    const Line& line = lines[first + k];
    ok(ISCreateGeneral(PETSC_COMM_SELF, PetscInt(line.rows.size()), line.rows.data(), PETSC_COPY_VALUES,
                       held[k].address()));
    sets.push_back(held[k]);
    periodic[k] = line.periodic ? PETSC_TRUE : PETSC_FALSE;
  }
  const bool any_periodic = std::ranges::any_of(lines, &Line::periodic);
  ok(PCSheafLineSetLines(pc_of(solver), PetscInt(sets.size()), sets.data(), any_periodic ? periodic.get() : nullptr));
}

testing::AssertionResult inverts(KSP solver, const Sparse& expected) {
  const Values b = random_values(expected.rows, 1);
  if (auto result = close(solve(solver, b).x, direct_solution(expected, b), tolerance); !result) return result;
  return close(solve(solver, b, {.transposed = true}).x, direct_solution(expected.transposed(), b), tolerance);
}

Raised solve_error(KSP solver, int rows) {
  Mat matrix = nullptr;
  Held<Vec> right;
  Held<Vec> x;
  ok(KSPGetOperators(solver, &matrix, nullptr));
  ok(MatCreateVecs(matrix, x.address(), right.address()));
  assign(right, random_values(rows, 1));
  return error_of([&] { return KSPSolve(solver, right, x); });
}

TEST(Line, ConsecutiveLinesMatchDenseLU) {
  for (const int size : {1, 3}) {
    const Sparse entries = uneven_grid(5, 3, size);
    for (const MatType type : {MATAIJ, MATAIJSHEAF, MATBAIJ}) {
      const Held<Mat> matrix = make_matrix(type, entries, {.block_size = size});
      // Lines of 6 close on the row above, and leave a shorter one.
      for (const std::string options : {"5", "6 -pc_sheafline_periodic", "99 -pc_sheafline_part_length 4"}) {
        SCOPED_TRACE(type + (" " + options));
        const Lines lines = consecutive(15, std::stoi(options), options.ends_with("periodic"));
        EXPECT_TRUE(inverts(make_solver(matrix, line_solve + "-pc_sheafline_length " + options),
                            on_lines(entries, lines, size)));
      }
    }
  }
}

TEST(Line, OtherMatricesGoThroughACopy) {
  const Sparse entries = blocked(grid(4, 3), 2);
  const Held<Mat> triangle = make_matrix(MATSBAIJ, entries, {.block_size = 2});
  const std::string options = line_solve + "-pc_sheafline_length 4";
  EXPECT_TRUE(inverts(make_solver(triangle, options), on_lines(entries, consecutive(12, 4), 2)));

  const Held<Mat> part = make_matrix(MATAIJ, grid(4, 3, 1));
  Mat parts[] = {part};
  Held<Mat> nest;
  ok(MatCreateNest(PETSC_COMM_WORLD, 1, nullptr, 1, nullptr, parts, nest.address()));
  const Held<KSP> solver = make_solver(nest, options);
  ok(MatShift(part, 2));
  EXPECT_TRUE(inverts(solver, on_lines(entries_of(part), consecutive(12, 4))));
}

TEST(Line, EqualsPetscsBlockPreconditioners) {
  const int rows = 4 * 2 * ranks() * 3;
  const Values b = random_values(rows, 1);
  const Held<Mat> matrix = make_matrix(MATBAIJ, uneven_grid(4, 2 * ranks(), 3), {.block_size = 3});
  const auto applied = [&](const std::string& options) {
    return solve(make_solver(matrix, line_solve + options), b).x;
  };
  EXPECT_TRUE(close(applied("-pc_sheafline_length 1"), applied("-pc_type pbjacobi"), tolerance));
  EXPECT_TRUE(close(applied("-pc_sheafline_length 4"),
                    applied("-pc_type bjacobi -pc_bjacobi_local_blocks 2 -sub_pc_type lu"), tolerance));
}

TEST(Line, SweepsFollowTheirFormula) {
  const Sparse entries = uneven_grid(4, 4, 2);
  const Sparse lines = on_lines(entries, consecutive(16, 4), 2);
  const Values b = random_values(32, 1);
  for (const MatType type : {MATAIJSHEAF, MATBAIJ}) {
    const Held<KSP> solver = make_solver(make_matrix(type, entries, {.block_size = 2}),
                                         line_solve + "-pc_sheafline_length 4 -pc_sheafline_sweeps 3");
    ok(PCSheafLineSetOmega(pc_of(solver), 0.75));
    EXPECT_TRUE(close(solve(solver, b).x, swept(entries, lines, b, Values(32), 3, 0.75), tolerance));
    EXPECT_TRUE(close(solve(solver, b, {.transposed = true}).x,
                      swept(entries.transposed(), lines.transposed(), b, Values(32), 3, 0.75), tolerance));
  }
}

TEST(Line, TheSymmetricFormIsSymmetric) {
  const Values b = random_values(20, 1);
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, grid(5, 4)), line_solve + "-pc_sheafline_length 5");
  ok(PCSheafLineSetOmega(pc_of(solver), 1.5));
  for (const PCSheafLineRelaxation relaxation : {PC_SHEAFLINE_GAUSS_SEIDEL, PC_SHEAFLINE_SYMMETRIC}) {
    ok(PCSheafLineSetRelaxation(pc_of(solver), relaxation));
    const bool is_symmetric = close(solve(solver, b).x, solve(solver, b, {.transposed = true}).x, tolerance);
    EXPECT_EQ(is_symmetric, relaxation == PC_SHEAFLINE_SYMMETRIC);
  }
}

TEST(Line, GivenLinesMayLieAnywhere) {
  const Sparse entries = uneven_grid(4, 4, 2);
  // Rows 7 and 11 are on no line.
  const Lines lines{{{15, 14, 13, 12}}, {{0, 1, 5, 4}, true}, {}, {{3, 2, 6, 10, 9}}, {{8}}};
  for (const bool from_last_rank : {false, true}) {
    const Held<KSP> solver =
        make_solver(make_matrix(from_last_rank ? MATBAIJ : MATAIJ, entries, {.block_size = 2}), line_solve);
    give_lines(solver, lines, from_last_rank);
    EXPECT_TRUE(inverts(solver, on_lines(entries, lines, 2)));
    EXPECT_TRUE(contains(view_of(solver), "lines given by the program"));
    if (from_last_rank) {
      EXPECT_EQ(own_lines(solver), rank() == ranks() - 1 ? lines : Lines());
    }
  }
}

TEST(Line, AreFoundInTheMatrixByDefault) {
  const auto stretched = [](int strong_step) {
    Sparse entries = grid(5, 6);
    for (Entry& entry : entries.entries) {
      if (entry.row == entry.column) entry.value += 2e4;
      if (std::abs(entry.row - entry.column) == strong_step) entry.value -= 1e4;
    }
    return entries;
  };
  Lines columns(5);
  for (int row = 0; row < 30; ++row) columns[row % 5].rows.push_back(row);
  const Held<Mat> matrix = make_matrix(MATAIJ, stretched(5));
  const Held<KSP> solver = make_solver(matrix, line_solve);
  EXPECT_TRUE(inverts(solver, on_lines(stretched(5), columns)));
  for (const Line& line : own_lines(solver)) EXPECT_EQ(line.rows.size(), 6);

  // New values keep the lines, until new ones are asked for.
  ok(MatZeroEntries(matrix));
  add_entries(matrix, stretched(1));
  EXPECT_TRUE(inverts(solver, on_lines(stretched(1), columns)));
  ok(PCSheafLineSetDirection(pc_of(solver), PC_SHEAFLINE_DIRECTION_AUTO));
  EXPECT_TRUE(inverts(solver, on_lines(stretched(1), consecutive(30, 5))));
}

TEST(Line, OnOneRankWithEmptyRanks) {
  const Sparse entries = uneven_grid(3, 1, 2);
  Layout layout = all_on(ranks() - 1, entries);
  layout.block_size = 2;
  for (const MatType type : {MATAIJSHEAF, MATBAIJ}) {
    const std::string options = "-pc_sheafline_length 3 -pc_sheafline_relaxation symmetric";
    EXPECT_TRUE(inverts(make_solver(make_matrix(type, entries, layout), line_solve + options), entries));
  }
}

TEST(Line, AppliesToManyColumns) {
  const Sparse entries = uneven_grid(4, 3, 1);
  const Held<Mat> matrix = make_matrix(MATAIJ, entries);
  const std::vector<Values> right{random_values(12, 1), random_values(12, 2)};
  for (const std::string method : {"preonly", "richardson", "sheafgmres"}) {
    const Held<Mat> x = make_columns(matrix, right);
    const Held<KSP> solver = make_solver(matrix, line_solve + "-pc_sheafline_length 4 -ksp_type " + method);
    ok(KSPMatSolve(solver, make_columns(matrix, right), x));
    const Sparse inverted = method == "preonly" ? on_lines(entries, consecutive(12, 4)) : entries;
    for (const int k : {0, 1})
      EXPECT_TRUE(close(columns_of(x)[k], direct_solution(inverted, right[k]), 1e-8)) << method;
    PetscInt iterations = 0;
    ok(KSPGetIterationNumber(solver, &iterations));
    EXPECT_LT(iterations, 50) << method;
  }
}

TEST(LineChange, EveryChangeOfValuesIsSeen) {
  for (const MatType type : {MATAIJ, MATAIJSHEAF, MATBAIJ}) {
    SCOPED_TRACE(type);
    const Held<Mat> matrix = make_matrix(type, uneven_grid(3, 3, 2), {.block_size = 2});
    const Held<Mat> other = make_matrix(type, blocked(grid(3, 3), 2), {.block_size = 2});
    ok(MatSetOption(matrix, MAT_KEEP_NONZERO_PATTERN, PETSC_TRUE));
    const Held<KSP> solver = make_solver(matrix, line_solve + "-pc_sheafline_length 3 -pc_sheafline_sweeps 2");
    const Values b = random_values(18, 1);
    const auto is_current = [&] {
      const Values x = solve(solver, b).x;
      const Sparse entries = entries_of(matrix);
      return close(x, swept(entries, on_lines(entries, consecutive(9, 3), 2), b, Values(18), 2, 1), tolerance);
    };
    ok(MatShift(matrix, 1));
    EXPECT_TRUE(is_current());
    ok(MatAXPY(matrix, 0.5, other, SAME_NONZERO_PATTERN));
    EXPECT_TRUE(is_current());
    const PetscInt row = 7;
    ok(MatZeroRows(matrix, 1, &row, 3, nullptr, nullptr));
    EXPECT_TRUE(is_current());
    Mat own = nullptr;
    ok(MatGetDiagonalBlock(matrix, &own));
    if (rank() == 0) ok(MatScale(own, 2));
    EXPECT_TRUE(is_current());
    EXPECT_TRUE(contains(view_of(solver), "analyses: 1"));
    add_entries(matrix, {0, 0, {{0, 17, 0.5}}});
    EXPECT_TRUE(is_current());

    const int set_ups = count_of("SheafPCSetUp");
    EXPECT_TRUE(is_current());
    EXPECT_EQ(count_of("SheafPCSetUp"), set_ups);
  }
}

TEST(LineChange, ReuseKeepsTheOldFactors) {
  const Sparse entries = uneven_grid(6, 1, 1);
  const Held<Mat> matrix = make_matrix(MATAIJ, entries);
  const Held<KSP> solver = make_solver(matrix, line_solve + "-pc_sheafline_length 6 -ksp_reuse_preconditioner");
  ok(MatShift(matrix, 1));
  EXPECT_TRUE(inverts(solver, entries));
  ok(KSPSetReusePreconditioner(solver, PETSC_FALSE));
  EXPECT_TRUE(inverts(solver, entries_of(matrix)));
}

TEST(LineChange, SizesAndSettingsMayChange) {
  const int points = 2 * ranks();
  const Sparse entries = uneven_grid(points, 2, 2);
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries), line_solve + "-pc_sheafline_length 2");
  EXPECT_TRUE(inverts(solver, on_lines(entries, consecutive(4 * points, 2))));
  for (const MatType type : {MATAIJ, MATBAIJ}) {
    const Held<Mat> in_blocks = make_matrix(type, entries, {.block_size = 2});
    ok(KSPSetOperators(solver, in_blocks, in_blocks));
    EXPECT_TRUE(inverts(solver, on_lines(entries, consecutive(2 * points, 2), 2)));
  }
  ok(PCSheafLineSetLength(pc_of(solver), 3));
  ok(PCSheafLineSetPeriodic(pc_of(solver), PETSC_TRUE));
  EXPECT_TRUE(inverts(solver, on_lines(entries, consecutive(2 * points, 3, true), 2)));

  expect_reset_to_free_the_pc(solver);
  const Held<Mat> smaller = make_matrix(MATAIJ, grid(2, 4));
  ok(KSPSetOperators(solver, smaller, smaller));
  EXPECT_TRUE(inverts(solver, on_lines(grid(2, 4), consecutive(8, 3, true))));
}

TEST(LineView, ShowsTheSettingsAndTheLines) {
  const Held<KSP> solver = make_solver(make_matrix(MATBAIJ, uneven_grid(4, 2 * ranks(), 2), {.block_size = 2}),
                                       line_solve + "-pc_sheafline_length 4 -pc_sheafline_relaxation gauss_seidel");
  ok(PCSheafLineSetSweeps(pc_of(solver), 2));
  ok(PCSheafLineSetPartLength(pc_of(solver), -1));
  EXPECT_EQ(own_lines(solver).size(), 2);
  const std::string view = view_of(solver);
  for (const char* part : {"lines of 4 consecutive block rows", "gauss_seidel, sweeps 2, omega 1, part length -1",
                           "longest: 4, block size: 2", "colours: ", "device: ", "of which factors: "}) {
    EXPECT_TRUE(contains(view, part));
  }
  EXPECT_TRUE(contains(view, "lines: " + std::to_string(2 * ranks()) + " (0 periodic, 0 across ranks, 0 split)"));
}

TEST(LineUnderSheaf, MembersOnOneLineStayApart) {
  const Sparse entries = grid(3, 3, 1).append(grid(4, 2)).append(identity(1)).append(grid(2, 3, 2));
  Values b = random_values(entries.rows, 1);
  for (int row = 0; row < 9; ++row) b[row] *= 1e-12;
  b[17] = 0;
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  for (const std::string method : {"sheafbcgs", "sheafgmres -pc_sheafline_relaxation symmetric"}) {
    const Held<KSP> solver =
        make_solver(matrix, line_solve + "-ksp_sheaf_fallback 0 -pc_sheafline_length 7 -ksp_type " + method);
    EXPECT_TRUE(solves(solve(solver, b), entries, b)) << method;
  }
}

TEST(LineUnderSheaf, VectorsStayOnTheDevice) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, grid(5, 6, 1));
  for (const std::string method : {"sheafgmres", "gmres", "richardson -ksp_norm_type none"}) {
    std::vector<int> transfers;
    for (const char* iterations : {"1", "1", "3"}) {
      const Held<KSP> solver =
          make_solver(matrix, line_solve + "-ksp_sheaf_fallback 0 -pc_sheafline_length 5 -ksp_type " + method +
                                  " -ksp_max_it " + iterations);
      const int before = vector_transfers();
      solve(solver, random_values(30, 1));
      transfers.push_back(vector_transfers() - before);
    }
    EXPECT_EQ(transfers[1], transfers[2]) << method;
  }
}

/// Line 1 of three is [1 1 0; 1 corner 0; 0 0 1], in rows 3 to 5.
Sparse with_corner(double corner) {
  return grid(3, 1).append(dense({{1, 1}, {1, corner}})).append(identity(1)).append(grid(3, 1));
}
const std::string by_threes = line_solve + "-pc_sheafline_length 3 -ksp_sheaf_fallback 0 -ksp_type ";
const std::string named = "line 1 has a singular or non-finite block at block row ";

TEST(LineFailure, IsNamedAndGoesWithTheValues) {
  const Values b = random_values(9, 1);
  for (const std::string method :
       {"preonly", "gmres", "sheafbcgs", "richardson", "richardson -ksp_norm_type none -ksp_max_it 2",
        "chebyshev -ksp_norm_type none -ksp_max_it 9 -ksp_chebyshev_eigenvalues 0.99,1.01"}) {
    SCOPED_TRACE(method);
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, with_corner(1));
    const Held<KSP> solver = make_solver(matrix, by_threes + method);
    const Solved failed = solve(solver, b);
    PCFailedReason reason = PC_NOERROR;
    ok(PCGetFailedReason(pc_of(solver), &reason));
    EXPECT_EQ(reason, PC_FACTOR_NUMERIC_ZEROPIVOT);
    EXPECT_EQ(failed.reason, KSP_DIVERGED_PC_FAILED);
    EXPECT_TRUE(contains(factor_failure(solver), named));
    EXPECT_TRUE(contains(view_of(solver), named));
    Values expected = direct_solution(with_corner(2), b);
    if (method == "sheafbcgs") {
      // The line's other member has one row, and so needs no preconditioner.
      EXPECT_TRUE(solves(failed, with_corner(1), b, {1}));
    } else if (method == "preonly") {
      Values others = expected;
      others[3] = others[4] = others[5] = NAN;
      EXPECT_TRUE(close(failed.x, others));
    }

    add_entries(matrix, {0, 0, {{4, 4, 1}}});
    const Solved solved = solve(solver, b);
    EXPECT_GT(solved.reason, 0);
    EXPECT_TRUE(close(solved.x, expected, 1e-10));
    EXPECT_EQ(factor_failure(solver), "");
  }
}

TEST(LineFailure, FoundLinesAreCutUnlessTheyAreTheWholeMatrix) {
  for (const double chord : {0.0, 1e-3}) {
    SCOPED_TRACE(chord);
    // The first line is regular, but needs pivoting. The second has a stored entry off the lines.
    Sparse two_lines{8, 8, {{4, 6, chord}}};
    for (int row = 0; row < 8; ++row) {
      two_lines.entries.push_back({row, row, row < 4 ? 1.0 : 3.0});
      if (row % 4 > 0) two_lines.entries.insert(two_lines.entries.end(), {{row, row - 1, -1}, {row - 1, row, -1}});
    }
    const Held<KSP> solver = make_solver(make_matrix(MATAIJ, two_lines), line_solve);
    EXPECT_EQ(solve(solver, random_values(8, 1)).reason, chord == 0 ? KSP_DIVERGED_PC_FAILED : KSP_CONVERGED_ITS);
    EXPECT_EQ(factor_failure(solver).find("block row 1") != std::string::npos, chord == 0);
    EXPECT_TRUE(contains(view_of(solver), chord == 0 ? "cut: 0" : "cut: 1"));
  }
}

TEST(LineFailure, IsAnErrorOnAllRanksWhenAsked) {
  for (const std::string method : {"preonly", "gmres", "richardson -ksp_norm_type none", "sheafbcgs"}) {
    const Held<Mat> matrix = make_matrix(MATAIJ, with_corner(1));
    const Raised raised = solve_error(make_solver(matrix, by_threes + method + " -ksp_error_if_not_converged"), 9);
    EXPECT_EQ(raised.code, PETSC_ERR_NOT_CONVERGED) << method;
    EXPECT_TRUE(contains(raised.message, named));
  }
}

TEST(LineMisuse, BadLinesAreRejectedAndOthersMayFollow) {
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, grid(4, 2)), line_solve + "-pc_sheafline_length 2");
  for (const auto& [lines, words] :
       std::vector<std::pair<Lines, std::string>>{{{{{0, 1, 2}}, {{7, 2}}}, "lines 0 and 1 overlap in block row 2"},
                                                  {{{{0}}, {{7, 8}}}, "line 1 has block row 8, which is out of range"},
                                                  {{{{-1}}}, "block row -1"}}) {
    give_lines(solver, lines);
    for (int attempt = 0; attempt < 2; ++attempt) EXPECT_TRUE(contains(solve_error(solver, 8).message, words));
    give_lines(solver, consecutive(8, 4));
    EXPECT_TRUE(inverts(solver, on_lines(grid(4, 2), consecutive(8, 4))));
  }
  const auto give_nothing = [&] { return PCSheafLineSetLines(pc_of(solver), rank() == 0 ? 1 : 0, nullptr, nullptr); };
  EXPECT_TRUE(contains(error_of(give_nothing).message, "NULL"));
  EXPECT_TRUE(inverts(solver, on_lines(grid(4, 2), consecutive(8, 4))));
}

TEST(LineMisuse, BadOptionsAndOperatorsAreRejected) {
  const Held<Mat> matrix = make_matrix(MATAIJ, grid(4, 2));
  for (const std::string bad : {"length 0", "length -3", "sweeps 0", "omega 0", "omega 2", "relaxation calm",
                                "direction up", "direction x", "length 2 -pc_sheafline_direction y"}) {
    const std::string option = "-pc_sheafline_" + bad;
    EXPECT_TRUE(contains(line_set_up_error(matrix, option).message, option.substr(0, option.find(' '))));
  }
  EXPECT_TRUE(contains(line_set_up_error(make_matrix(MATAIJ, random_sparse(6, 7, 2, 1)), "").message, "square"));
  Held<Mat> shell;
  ok(MatCreateShell(PETSC_COMM_WORLD, 2, 2, PETSC_DETERMINE, PETSC_DETERMINE, nullptr, shell.address()));
  EXPECT_TRUE(contains(line_set_up_error(shell, "").message, "type shell"));

  const Held<KSP> other = make_solver(matrix, direct);
  ok(PCSheafLineSetLength(pc_of(other), 0));
  EXPECT_TRUE(contains(error_of([&] { return PCSheafLineGetLines(pc_of(other), nullptr, nullptr, nullptr); }).message,
                       "type sheaflu"));
  if (rank() == 0) ok(MatSetValue(matrix, 0, 0, 1, ADD_VALUES));
  EXPECT_TRUE(contains(line_set_up_error(matrix, "").message, "not assembled"));
}

}  // namespace
}  // namespace sheaf::test
