// PC sheafilu against PETSc's ILU and against formulas. What it shares with sheafsor is in sor_test.cpp.
#include "tests/plugin/colour_support.hpp"

namespace sheaf::test {
namespace {

constexpr double tolerance = 1e-12;

TEST(PcIlu, InNaturalOrderEqualsPetscs) {
  for (const int size : {1, 3}) {
    const Sparse entries = size == 1 ? dominant(48, 1, false) : uneven_grid(3, 2 * ranks() + 1, size);
    const Values b = random_values(entries.rows, 1);
    const Held<Mat> stock = make_matrix(size == 1 ? MATAIJ : MATBAIJ, entries, {.block_size = size});
    const Held<Mat> sheaf = make_matrix(MATAIJSHEAF, entries, {.block_size = size});
    for (const std::string levels : {"0", "1", "2"}) {
      SCOPED_TRACE("block size " + std::to_string(size) + ", levels " + levels);
      const Held<KSP> petscs =
          make_solver(stock, "-ksp_type preonly -pc_type bjacobi -sub_pc_type ilu -sub_pc_factor_levels " + levels);
      const Held<KSP> solver = make_solver(stock, ilu + "-pc_sheafilu_levels " + levels);
      for (const bool transposed : {false, true}) {
        EXPECT_TRUE(close(solve(solver, b, {transposed}).x, solve(petscs, b, {transposed}).x, tolerance));
      }
      ok(KSPSetOperators(solver, sheaf, sheaf));
      EXPECT_TRUE(close(solve(solver, b).x, solve(petscs, b).x, tolerance));
    }
  }
}

TEST(PcIlu, InMulticolourOrderEqualsPetscsOnTheRenumberedMatrix) {
  for (const int size : {1, 2}) {
    const Sparse entries = blocked(dominant(32, 2, false), size);
    const Values b = random_values(entries.rows, 1);
    const Held<Mat> matrix = make_matrix(MATAIJ, entries, {.block_size = size});
    const Held<KSP> solver =
        make_solver(matrix, ilu + "-pc_sheafilu_ordering " + (size == 1 ? "multicolour" : "multicolor"));
    for (const int levels : {0, 1}) {
      ok(PCSheafILUSetLevels(pc_of(solver), levels));
      const ByColour reference(within_ranks(entries, matrix), colours_of(solver));
      const Values expected = reference.apply("-pc_type ilu -pc_factor_levels " + std::to_string(levels), b);
      EXPECT_TRUE(close(solve(solver, b).x, expected, tolerance)) << size << " " << levels;
    }
    EXPECT_TRUE(has_its_transpose(solver, entries.rows));
    ok(PCSheafILUSetOrdering(pc_of(solver), PC_SHEAFILU_ORDERING_NATURAL));
    EXPECT_TRUE(colours_of(solver).empty());
  }
}

TEST(PcIlu, TheDiagonalFormKeepsTheTriangles) {
  const Sparse entries = dominant(24, 3, false);
  const Values b = random_values(24, 1);
  const Held<Mat> matrix = make_matrix(MATAIJ, entries);
  std::vector<Values> a(24, Values(24));
  for (const Entry& entry : within_ranks(entries, matrix).entries) a[entry.row][entry.column] += entry.value;
  std::vector<Values> lower = a;
  std::vector<Values> upper = a;
  for (int i = 0; i < 24; ++i) {
    for (int j = 0; j < i; ++j) {
      a[i][i] -= a[i][j] * a[j][i] / a[j][j];
      lower[j][i] = upper[i][j] = 0;
    }
    lower[i][i] = upper[i][i] = a[i][i];
  }
  Values between = direct_solution(dense(lower), b);
  for (int i = 0; i < 24; ++i) between[i] *= a[i][i];
  const Held<KSP> solver = make_solver(matrix, ilu + "-pc_sheafilu_diagonal");
  EXPECT_TRUE(close(solve(solver, b).x, direct_solution(dense(upper), between), tolerance));
  EXPECT_TRUE(has_its_transpose(solver, 24));
}

// No three points of a five-point stencil are neighbours, so its ILU(0) changes only the pivots.
TEST(PcIlu, TheDiagonalFormOnBlocksOfAGridEqualsPetscs) {
  const Sparse entries = uneven_grid(3, 2 * ranks(), 2);
  const Values b = random_values(entries.rows, 1);
  const Held<Mat> matrix = make_matrix(MATBAIJ, entries, {.block_size = 2});
  const Held<KSP> solver = make_solver(matrix, ilu);
  ok(PCSheafILUSetDiagonal(pc_of(solver), PETSC_TRUE));
  EXPECT_TRUE(close(solve(solver, b).x, solve(make_solver(matrix, ilu + "-pc_type bjacobi"), b).x, tolerance));
  EXPECT_TRUE(contains(view_of(solver), "diagonal only, ordering natural"));
}

TEST(PcIlu, OnlyTheBlockFormExchangesRows) {
  Sparse entries;
  for (int part = 0; part < ranks(); ++part) entries.append(dense({{0, 1}, {1, 0}}));
  const Values b = random_values(entries.rows, 1);
  const Held<KSP> solver = make_solver(make_matrix(MATBAIJ, entries, {.block_size = 2}), ilu);
  EXPECT_TRUE(close(solve(solver, b).x, direct_solution(entries, b)));
  ok(PCSheafILUSetPoint(pc_of(solver), PETSC_TRUE));
  EXPECT_EQ(solve(solver, b).reason, KSP_DIVERGED_PC_FAILED);
  EXPECT_TRUE(contains(factor_failure(solver), "row 0"));
}

TEST(PcIlu, APivotThatCancelsIsNamed) {
  const Sparse entries = identity(2 * ranks() - 2).append(dense({{1, 1}, {1, 1}}));
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries), ilu + "-ksp_type gmres");
  EXPECT_EQ(solve(solver, random_values(entries.rows, 1)).reason, KSP_DIVERGED_PC_FAILED);
  EXPECT_TRUE(contains(factor_failure(solver), "row " + std::to_string(entries.rows - 1)));
}

TEST(PcIlu, ViewShowsTheFill) {
  // One level adds two entries to each rank's twelve.
  const Held<Mat> matrix = make_matrix(MATAIJ, grid(2, 2 * ranks()));
  const std::string view = view_of(make_solver(matrix, ilu + "-pc_sheafilu_levels 1"));
  EXPECT_TRUE(contains(view, "entries: " + std::to_string(14 * ranks()) + " in the factors"));
  for (const char* part : {"levels 1, ordering natural", "block size: 1", "fill 1.17", "device: ", "device bytes: "}) {
    EXPECT_TRUE(contains(view, part));
  }
}

TEST(PcIlu, BadOptionsAreRejected) {
  const Held<Mat> matrix = make_matrix(MATAIJ, grid(4, 2));
  for (const std::string bad : {"levels -1", "ordering rcm", "diagonal -pc_sheafilu_levels 1"}) {
    const std::string option = "-pc_sheafilu_" + bad;
    EXPECT_TRUE(contains(line_set_up_error(matrix, ilu + option).message, option.substr(0, option.find(' '))));
  }
}

}  // namespace
}  // namespace sheaf::test
