// MatSOR() on aijsheaf against PETSc's own on aij.
#include <algorithm>
#include <cmath>

#include "tests/plugin/systems.hpp"

namespace sheaf::test {
namespace {

constexpr int symmetric_from_zero = SOR_LOCAL_SYMMETRIC_SWEEP | SOR_ZERO_INITIAL_GUESS;

struct Call {
  int flags = symmetric_from_zero;
  double omega = 1;
  double shift = 0;
  int its = 1;
  int lits = 1;
};

std::ostream& operator<<(std::ostream& stream, const Call& call) {
  return stream << "flags " << call.flags << ", omega " << call.omega << ", shift " << call.shift << ", its "
                << call.its << ", lits " << call.lits;
}

/// Each row and column becomes 1 to 6 with one pattern, and some of the diagonal blocks need pivoting.
Sparse with_nodes(const Sparse& matrix) {
  std::vector<int> starts{0};
  for (int row = 0; row < matrix.rows; ++row) starts.push_back(starts.back() + 1 + (row + 2) % 6);
  Sparse result{starts.back(), starts.back()};
  for (const auto& [row, column, value] : matrix.entries) {
    for (int i = starts[row]; i < starts[row + 1]; ++i) {
      for (int j = starts[column]; j < starts[column + 1]; ++j) {
        const double other = row == column && i == j + 1 && j == starts[row] ? 1.25 : 0.02 * (1 + (i + 2 * j) % 5);
        result.entries.push_back({i, j, value * (i - starts[row] == j - starts[column] ? 1 : other)});
      }
    }
  }
  return result;
}

const Sparse plain = dominant(41, 1, false);
const Sparse nodal = with_nodes(dominant(14, 2, false));

Sparse with_row_scaled(Sparse matrix, int row, double scale) {
  for (Entry& entry : matrix.entries) entry.value *= entry.row == row ? scale : 1;
  return matrix;
}

Held<Vec> vector_for(Mat matrix, VecType type, unsigned seed) {
  PetscInt rows = 0;
  PetscInt own_rows = 0;
  ok(MatGetSize(matrix, &rows, nullptr));
  ok(MatGetLocalSize(matrix, &own_rows, nullptr));
  return make_vector(type, random_values(rows, seed), own_rows);
}

PetscErrorCode sweep(Mat matrix, const Call& call, Vec b, Vec x) {
  return MatSOR(matrix, b, call.omega, static_cast<MatSORType>(call.flags), call.shift, call.its, call.lits, x);
}

Values swept(Mat matrix, const Call& call, VecType type = nullptr) {
  if (type == nullptr) type = is_sheaf(matrix) ? VECSHEAF : VECSTANDARD;
  const Held<Vec> x = vector_for(matrix, type, 2);
  ok(sweep(matrix, call, vector_for(matrix, type, 1), x));
  return values_of(x);
}

Raised error_in(Mat matrix, const Call& call) {
  const Held<Vec> b = vector_for(matrix, VECSHEAF, 1);
  const Held<Vec> x = vector_for(matrix, VECSHEAF, 2);
  const Values before = values_of(x);
  Raised raised = error_of([&] { return sweep(matrix, call, b, x); });
  EXPECT_EQ(values_of(x), before);
  return raised;
}

PetscInt64 device_bytes(Mat matrix) {
  PetscInt64 bytes = 0;
  ok(MatSheafGetDeviceBytes(matrix, &bytes));
  return bytes;
}

/// Otherwise the sweeps are PETSc's own.
bool sweeps_on_device() {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, plain);
  swept(matrix, {});
  return device_bytes(matrix) > 0;
}

/// In parallel, PETSc's Eisenstat product asks for the blocks of inodes, even if it has stored none.
void use_point_diagonal(Mat matrix) { ok(MatSetOperation(matrix, MATOP_MULT_DIAGONAL_BLOCK, nullptr)); }

struct Pair {
  Held<Mat> ours;
  Held<Mat> stock;

  explicit Pair(const Sparse& entries, Layout layout = {})
      : ours(make_matrix(MATAIJSHEAF, entries, layout)), stock(make_matrix(MATAIJ, entries, layout)) {}
  void expect_same(const Call& call) const { EXPECT_TRUE(close(swept(ours, call), swept(stock, call), 1e-12)) << call; }
};

void expect_all_flags_alike(const Sparse& entries, double omega, double shift, bool has_nodes) {
  const Pair pair(entries);
  if (!has_nodes) {
    use_point_diagonal(pair.stock);
    use_point_diagonal(pair.ours);
  }
  pair.expect_same({SOR_APPLY_UPPER, omega, shift});
  for (int flags = 0; flags < SOR_APPLY_UPPER; ++flags) {
    if (ranks() > 1 && (flags & (SOR_LOCAL_SYMMETRIC_SWEEP | SOR_EISENSTAT)) == 0) continue;
    // Over the flags that only repeat a direction, each of the others meets every pair of counts.
    const int counts = flags + flags / 4;
    pair.expect_same({flags, omega, shift, 1 + counts % 2, 1 + counts / 2 % 2});
  }
}

TEST(MatrixSor, AllFlagsOnSingleRows) { expect_all_flags_alike(plain, 1.3, 0.5, false); }

TEST(MatrixSor, AllFlagsOnInodes) { expect_all_flags_alike(nodal, 1, 0, true); }

TEST(MatrixSor, FollowsOmegaAndTheShift) {
  for (const Sparse& entries : {plain, nodal}) {
    const Pair pair(entries);
    for (const auto& [omega, shift] : {std::pair(1.0, 0.0), {0.7, 0}, {1, 0.5}, {1, -0.25}, {0.7, -0.25}, {1, 0}}) {
      for (const int flags : {symmetric_from_zero, int(SOR_LOCAL_FORWARD_SWEEP), int(SOR_APPLY_UPPER)}) {
        pair.expect_same({flags, omega, shift});
      }
    }
    pair.expect_same({SOR_LOCAL_SYMMETRIC_SWEEP, 1, 0, 3, 3});
  }
}

TEST(MatrixSor, FollowsTheOptionsForInodes) {
  const Pair pair(nodal);
  const Values by_nodes = swept(pair.ours, {});
  for (const PetscBool used : {PETSC_FALSE, PETSC_TRUE}) {
    for (Mat matrix : {Mat(pair.ours), Mat(pair.stock)}) ok(MatSetOption(matrix, MAT_USE_INODES, used));
    pair.expect_same({});
    EXPECT_EQ(swept(pair.ours, {}) == by_nodes, used == PETSC_TRUE);
  }
  for (const char* text : {"-mat_no_inode", "-mat_inode_limit 2"}) {
    const Options options(text);
    Pair(nodal).expect_same({});
  }
}

TEST(MatrixSor, InodesFollowNewValuesAndPatterns) {
  if (!sweeps_on_device()) GTEST_SKIP() << "PETSc keeps the room for the blocks of its first inodes";
  const Pair pair(nodal);
  pair.expect_same({});
  for (const Sparse& more : {with_row_scaled(nodal, 4, 3), Sparse{nodal.rows, nodal.rows, {{4, 15, 0.5}}}}) {
    add_entries(pair.ours, more);
    const Held<Mat> fresh = make_matrix(MATAIJ, entries_of(pair.ours));
    EXPECT_TRUE(close(swept(pair.ours, {.its = 2}), swept(fresh, {.its = 2}), 1e-12));
  }
}

TEST(MatrixSor, InodesOnSomeRanksAndEmptyRanks) {
  const Sparse mixed = Sparse(nodal).append(dominant(120, 3, false));
  for (const Layout layout : {Layout{}, all_on(ranks() - 1, mixed)}) {
    const Pair pair(mixed, layout);
    for (const int flags : {symmetric_from_zero, int(SOR_LOCAL_BACKWARD_SWEEP), int(SOR_APPLY_UPPER)}) {
      pair.expect_same({.flags = flags, .its = 2, .lits = 1 + rank() % 2});
    }
  }
  Pair(identity(3)).expect_same({.omega = 1.5, .its = 2});
}

TEST(MatrixSor, TakesOtherVectorsAndSurvivesConversion) {
  const Pair pair(nodal);
  const Call call{.flags = SOR_LOCAL_SYMMETRIC_SWEEP};
  const Values expected = swept(pair.stock, call);
  EXPECT_TRUE(close(swept(pair.ours, call, VECSTANDARD), expected, 1e-12));
  Held<Mat> copy;
  ok(MatDuplicate(pair.ours, MAT_COPY_VALUES, copy.address()));
  for (const MatType type : {MATAIJSHEAF, MATAIJ, MATAIJSHEAF}) {
    ok(MatConvert(copy, type, MAT_INPLACE_MATRIX, copy.address()));
    EXPECT_TRUE(close(swept(copy, call), expected, 1e-12)) << type;
    EXPECT_TRUE(close(swept(copy, {SOR_EISENSTAT}), swept(pair.stock, {SOR_EISENSTAT}), 1e-12)) << type;
  }
}

TEST(MatrixSor, UnsupportedFlagsAreErrors) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, plain);
  EXPECT_EQ(error_in(matrix, {SOR_APPLY_LOWER}).code, PETSC_ERR_SUP);
  if (ranks() == 1) return;
  const Raised raised = error_in(matrix, {SOR_SYMMETRIC_SWEEP | SOR_ZERO_INITIAL_GUESS});
  EXPECT_EQ(raised.code, PETSC_ERR_SUP);
  EXPECT_TRUE(contains(raised.message, "Parallel SOR not supported"));
}

TEST(MatrixSor, BadDiagonalsAreErrorsOnAllRanks) {
  if (!sweeps_on_device()) GTEST_SKIP() << "PETSc raises them on one rank";
  const auto expect_error = [](Mat matrix, PetscErrorCode code, const std::string& text) {
    for (int repeat = 0; repeat < 2; ++repeat) {
      const Raised raised = error_in(matrix, {});
      EXPECT_EQ(raised.code, code);
      EXPECT_TRUE(contains(raised.message, text));
    }
  };
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, plain);
  const Values sound = swept(matrix, {});
  ok(MatZeroEntries(matrix));
  add_entries(matrix, with_row_scaled(plain, 37, 0));
  expect_error(matrix, PETSC_ERR_ARG_INCOMP, "Zero diagonal on row 37");
  ok(MatZeroEntries(matrix));
  add_entries(matrix, plain);
  EXPECT_EQ(swept(matrix, {}), sound);

  Sparse holed = plain;
  std::erase_if(holed.entries, [](const Entry& entry) { return entry.row == 38 && entry.column == 38; });
  expect_error(make_matrix(MATAIJSHEAF, holed), PETSC_ERR_ARG_WRONGSTATE, "Missing diagonal on row 38");

  const Held<Mat> singular = make_matrix(MATAIJSHEAF, with_row_scaled(nodal, 4, 0));
  Mat owned = nullptr;
  ok(MatGetDiagonalBlock(singular, &owned));
  ok(MatSetErrorIfFailure(owned, PETSC_TRUE));
  expect_error(singular, PETSC_ERR_MAT_LU_ZRPVT, "Zero pivot on row 3");
}

TEST(MatrixSor, ZeroPivotsAreNotedAsPetscNotesThem) {
  struct Case {
    Sparse entries;
    Call call;
  };
  for (const auto& [entries, call] :
       {Case{with_row_scaled(plain, 7, 0), {.shift = -1}}, Case{with_row_scaled(plain, 7, 0), {.shift = 1}},
        Case{with_row_scaled(plain, 7, 0), {.omega = 1.5}}, Case{with_row_scaled(nodal, 4, 0), {}},
        Case{with_row_scaled(nodal, 18, 1e-17), {}}}) {
    const Pair pair(entries);
    const auto outcome = [&call = call](Mat matrix) {
      const bool is_finite = std::ranges::all_of(swept(matrix, call), [](double x) { return std::isfinite(x); });
      MatFactorError error = MAT_FACTOR_NOERROR;
      ok(MatFactorGetError(matrix, &error));
      return std::pair(is_finite, error);
    };
    EXPECT_EQ(outcome(pair.ours), outcome(pair.stock)) << call;
  }
}

TEST(MatrixSor, ServesPetscsPreconditioners) {
  const Sparse points = grid(9, 8);
  const Sparse blocks = blocked(grid(6, 4), 3);
  for (const Sparse* entries : {&points, &blocks}) {
    for (const std::string options :
         {"cg -pc_type sor", "richardson -pc_type sor -pc_sor_local_forward -pc_sor_lits 2", "gmres -pc_type eisenstat",
          "gmres -pc_type gamg -pc_gamg_coarse_eq_limit 10 -mg_levels_ksp_type richardson -mg_levels_pc_type sor"}) {
      const auto iterate = [&](MatType type) {
        const Held<Mat> matrix = make_matrix(type, *entries);
        if (entries == &points) use_point_diagonal(matrix);
        const Held<KSP> solver = make_solver(matrix, "-ksp_max_it 3 -ksp_type " + options);
        return solve(solver, random_values(entries->rows, 1), {.guess = random_values(entries->rows, 2)}).x;
      };
      EXPECT_TRUE(close(iterate(MATAIJSHEAF), iterate(MATAIJ), 1e-9)) << options;
    }
  }
}

TEST(MatrixSor, StaysOnTheDeviceAndPlansOnlyWhatItUses) {
  if (!sweeps_on_device()) GTEST_SKIP() << "there is no separate device memory";
  for (const Sparse& entries : {plain, nodal}) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
    const Held<Vec> b = vector_for(matrix, VECSHEAF, 1);
    const Held<Vec> x = vector_for(matrix, VECSHEAF, 2);
    ok(sweep(matrix, {SOR_LOCAL_FORWARD_SWEEP | SOR_ZERO_INITIAL_GUESS}, b, x));
    const PetscInt64 one_triangle = device_bytes(matrix);
    ok(sweep(matrix, {}, b, x));
    EXPECT_GT(device_bytes(matrix), one_triangle);

    const auto sweep_all_ways = [&] {
      for (const int flags :
           {symmetric_from_zero, int(SOR_LOCAL_SYMMETRIC_SWEEP), int(SOR_EISENSTAT), int(SOR_APPLY_UPPER)}) {
        for (const int count : {1, 2}) ok(sweep(matrix, {.flags = flags, .its = count, .lits = count}, b, x));
      }
      if (ranks() > 1 || entries.rows == nodal.rows) ok(MatMultDiagonalBlock(matrix, b, x));
    };
    const int transfers = vector_transfers();
    sweep_all_ways();
    const int refreshes = count_of("SheafMatToDevice");
    const PetscInt64 bytes = device_bytes(matrix);
    sweep_all_ways();
    EXPECT_EQ(vector_transfers(), transfers);
    EXPECT_EQ(count_of("SheafMatToDevice"), refreshes);
    EXPECT_EQ(device_bytes(matrix), bytes);
  }
}

}  // namespace
}  // namespace sheaf::test
