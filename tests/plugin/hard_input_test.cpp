// Each of Sheaf's preconditioners on the inputs that are hard for any solver, under PETSc's KSPs and under Sheaf's.
#include <algorithm>
#include <cmath>

#include "tests/plugin/krylov_support.hpp"

namespace sheaf::test {
namespace {

struct Preconditioner {
  const char* name;
  const char* options;
};

void PrintTo(const Preconditioner& tested, std::ostream* stream) { *stream << tested.name; }

const Preconditioner preconditioners[] = {{"Sor", "sheafsor"},
                                          {"Ilu", "sheafilu"},
                                          {"ColouredIlu", "sheafilu -pc_sheafilu_ordering multicolour"},
                                          {"Line", "sheafline"},
                                          {"SymmetricLine", "sheafline -pc_sheafline_relaxation symmetric"},
                                          {"Amg", "sheafamg -pc_sheafamg_coarse_rows 8"},
                                          {"Lu", "sheaflu"}};

class PcHardInput : public testing::TestWithParam<Preconditioner> {
 protected:
  static bool is(const std::string& name) { return GetParam().name == name; }
  static Held<KSP> solver_for(Mat matrix, const std::string& method) {
    return make_solver(matrix, "-ksp_type " + method + without_fallback + "-pc_type " + GetParam().options);
  }
  static Solved run(const Sparse& entries, const Values& b, const std::string& method, const SolveWith& with = {}) {
    return solve(solver_for(make_matrix(MATAIJSHEAF, entries), method), b, with);
  }

  const std::vector<std::string> own_methods{"sheafcg", "sheafgmres"};
  const std::string petsc_method = "gmres -ksp_pc_side right";
};

TEST_P(PcHardInput, ShuffledAndRepeatedColumnsAreSummedOrRefused) {
  if (ranks() > 1) GTEST_SKIP() << "only a sequential matrix takes arrays unchecked";
  if (PetscDefined(USE_DEBUG)) GTEST_SKIP() << "a debugging PETSc rejects these arrays";
  for (const Sparse& entries : {grid(6, 5), batch({9, 12, 9}, true)}) {
    const Values b = random_values(entries.rows, 1);
    const Held<Mat> tidy = make_matrix(MATAIJ, entries);
    const Sparse summed = entries_of(tidy);
    std::vector<PetscInt> starts{0};
    std::vector<PetscInt> columns;
    Values values;
    for (int row = 0; row < summed.rows; ++row) {
      for (const double share : {2.0, -1.0}) {
        for (auto entry = summed.entries.rbegin(); entry != summed.entries.rend(); ++entry) {
          if (entry->row != row) continue;
          columns.push_back(entry->column);
          values.push_back(share * entry->value);
        }
      }
      starts.push_back(PetscInt(columns.size()));
    }
    Held<Mat> untidy;
    ok(MatCreateSeqAIJWithArrays(PETSC_COMM_WORLD, summed.rows, summed.rows, starts.data(), columns.data(),
                                 values.data(), untidy.address()));
    for (const std::string method : {"preonly", "sheafcg", "sheafgmres"}) {
      if (is("Lu")) {
        const Held<KSP> solver = solver_for(tidy, method);
        ok(KSPSetOperators(solver, untidy, untidy));
        EXPECT_TRUE(contains(error_of([&] { return KSPSetUp(solver); }).message, "twice"));
        continue;
      }
      const Solved expected = solve(solver_for(tidy, method), b);
      const Solved solved = solve(solver_for(untidy, method), b);
      EXPECT_TRUE(close(solved.x, expected.x, 1e-6)) << method;
      EXPECT_EQ(solved.iterations, expected.iterations) << method;
    }
  }
}

TEST_P(PcHardInput, AnEmptyRowIsNamedWhereverItIs) {
  const auto expect_named = [&](const Sparse& entries, int row) {
    for (const std::string& method : {petsc_method, std::string("preonly"), own_methods[1]}) {
      const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, entries), method);
      const Solved solved = solve(solver, Values(entries.rows, 1));
      EXPECT_LT(solved.reason, 0) << method;
      EXPECT_TRUE(contains(solved.failure + factor_failure(solver), "row " + std::to_string(row))) << method;
    }
  };
  for (const int row : {0, 11, 19}) {
    Sparse entries = grid(5, 4);
    std::erase_if(entries.entries, [&](const Entry& entry) { return entry.row == row; });
    expect_named(entries, row);
  }
  expect_named({4, 4}, 0);
}

TEST_P(PcHardInput, AnArrowWithARowOf100000Entries) {
  if (is("Lu")) GTEST_SKIP() << "over the limit for a direct solve";
  constexpr int rows = 100000;
  Sparse entries = identity(rows);
  entries.entries[0].value = 2;
  for (int row = 1; row < rows; ++row) entries.entries.push_back({0, row, -1e-3});
  for (int row = 1; row < rows; ++row) entries.entries.push_back({row, 0, -1e-3});
  const Values b = random_values(rows, 1);
  const Solved solved = run(entries, b, petsc_method);
  EXPECT_LT(relative_residual(entries, solved.x, b), 1e-9);
}

TEST_P(PcHardInput, MembersAndRightHandSidesOfVeryDifferentScales) {
  const Sparse member = grid(4, 4);
  Sparse entries;
  Values b;
  for (const auto& [of_matrix, of_b] : {std::pair{1.0, 1.0}, {1e-20, 1e-20}, {1.0, 1e-12}, {1.0, 1e-6}, {1.0, 0.0}}) {
    entries.append(member, of_matrix);
    for (const double value : random_values(member.rows, 1)) b.push_back(of_b * value);
  }
  for (const std::string& method : own_methods) EXPECT_TRUE(solves(run(entries, b, method), entries, b)) << method;
  const Values x = run(entries, b, "preonly").x;
  EXPECT_TRUE(std::ranges::all_of(x, [](double value) { return std::isfinite(value); }));
}

TEST_P(PcHardInput, ExtremeRightHandSidesAreSolved) {
  const Sparse entries = grid(6, 5);
  const Values unscaled = random_values(entries.rows, 1);
  const Values applied = run(entries, unscaled, "preonly").x;
  for (const double scale : {1e-170, 1e170}) {
    Values b = unscaled;
    for (double& value : b) value *= scale;
    for (const std::string& method : own_methods) EXPECT_TRUE(solves(run(entries, b, method), entries, b)) << method;
    Values x = run(entries, b, "preonly").x;
    for (double& value : x) value /= scale;
    EXPECT_TRUE(close(x, applied, 1e-5)) << scale;
  }
}

TEST_P(PcHardInput, ABadMemberFailsAlone) {
  constexpr int size = 6;
  constexpr int bad = 23;
  const Sparse good = batch(std::vector(40, size), true);
  const auto without_bad = [](Values x) { return std::fill_n(x.begin() + bad * size, size, 0), x; };
  const Values b = random_values(good.rows, 1);
  const Values expected = without_bad(run(good, b, "sheafgmres").x);
  for (const double fault : {double(NAN), double(INFINITY), 0.0}) {
    Sparse entries = good;
    for (Entry& entry : entries.entries) {
      if (entry.row == bad * size + 1) entry.value *= fault;
    }
    const Solved solved = run(entries, b, "sheafgmres -ksp_max_it 30");
    EXPECT_TRUE(solves(solved, entries, b, {bad})) << fault;
    // Members share multigrid's weights.
    const double tolerance = is("Amg") ? 1e-9 : 0;
    EXPECT_TRUE(close(without_bad(solved.x), expected, tolerance)) << fault;
  }
  Values bad_b = b;
  bad_b[bad * size] = NAN;
  const Solved solved = run(good, bad_b, "sheafgmres");
  EXPECT_TRUE(solves(solved, good, bad_b, {bad}));
  EXPECT_TRUE(close(without_bad(solved.x), expected, 0));
}

/// Three members, of which the second starts at row `bad_first`. They are too large for the KSPs' own kernels.
struct LargeMembers {
  static constexpr int bad_first = 300 * 7;
  static constexpr int bad_row = bad_first + 31;
  Sparse good = grid(7, 300).append(grid(6, 12)).append(grid(9, 8));
  Values b = random_values(good.rows, 1);

  /// With a row that has NaN, infinity, zeros, or no diagonal entry.
  std::vector<Sparse> faulty() const {
    std::vector<Sparse> all;
    for (const double fault : {double(NAN), double(INFINITY), 0.0}) {
      for (Entry& entry : all.emplace_back(good).entries) entry.value *= entry.row == bad_row ? fault : 1;
    }
    std::erase_if(all.emplace_back(good).entries,
                  [](const Entry& entry) { return entry.row == bad_row && entry.column == bad_row; });
    return all;
  }

  /// Expects the others to take about the iterations that they took before the second failed.
  void expect_confined(KSP solver, const Sparse& entries, const Solved& before) const {
    const Solved solved = solve(solver, b);
    ASSERT_TRUE(solves(solved, entries, b, {1}));
    EXPECT_EQ(solved.reason, KSP_DIVERGED_PC_FAILED);
    EXPECT_TRUE(contains(solved.failure, "member 1 (72 rows from row 2100)"));
    for (const int member : {0, 2})
      EXPECT_NEAR(solved.members[member].iterations, before.members[member].iterations, 2);
  }
};

TEST(PcBadMember, LargeMembersConvergeBesideIt) {
  const LargeMembers batch;
  for (const std::string type : {"sheafilu", "sheafilu -pc_sheafilu_ordering multicolour",
                                 "sheafilu -pc_sheafilu_diagonal", "sheafsor", "sheafamg"}) {
    SCOPED_TRACE(type);
    const auto solver_for = [&](const Sparse& entries, const std::string& method) {
      return make_solver(make_matrix(MATAIJSHEAF, entries),
                         "-ksp_type " + method + without_fallback + "-pc_type " + type);
    };
    const Solved before = solve(solver_for(batch.good, "sheafcg"), batch.b);
    for (const Sparse& entries : batch.faulty()) {
      const Held<KSP> solver = solver_for(entries, "sheafcg");
      batch.expect_confined(solver, entries, before);
      EXPECT_TRUE(contains(factor_failure(solver), "row " + std::to_string(batch.bad_row)));
      for (const char* method : {"cg", "gmres", "preonly"})
        EXPECT_EQ(solve(solver_for(entries, method), batch.b).reason, KSP_DIVERGED_PC_FAILED) << method;
    }
  }
}

TEST(PcBadMember, ComesAndGoesWithNewValues) {
  const LargeMembers batch;
  for (const std::string type : {"sheafilu -pc_sheafilu_ordering multicolour", "sheafamg"}) {
    for (const Layout layout : {Layout{}, Layout{.block_size = 2}}) {
      SCOPED_TRACE(type + " in blocks of " + std::to_string(layout.block_size));
      const Held<Mat> matrix = make_matrix(layout.block_size > 1 ? MATBAIJ : MATAIJ, batch.good, layout);
      const Held<KSP> solver = make_solver(matrix, "-ksp_type sheafcg" + without_fallback + "-pc_type " + type);
      const Solved before = solve(solver, batch.b);
      const auto assign = [&](const Sparse& entries) {
        ok(MatZeroEntries(matrix));
        add_entries(matrix, entries);
      };
      const Sparse entries = batch.faulty()[0];
      assign(entries);
      batch.expect_confined(solver, entries, before);
      EXPECT_TRUE(solves(solve(solver, batch.b, {.transposed = true}), entries.transposed(), batch.b, {1}));
      assign(batch.good);
      EXPECT_EQ(solve(solver, batch.b).x, before.x);
      EXPECT_EQ(factor_failure(solver), "");
    }
  }
}

// Its diagonal is sound, so only a smoother that eliminates can tell. Its right-hand side has no solution.
TEST(PcBadMember, ASingularOneLeavesMultigridToTheOthers) {
  const Sparse entries = grid(20, 20).append(dense({{1, -1}, {-1, 1}})).append(grid(9, 8));
  const Values b(entries.rows, 1);
  for (const std::string smoother : {"chebyshev", "l1jacobi", "sor", "lines", "ilu"}) {
    const Held<KSP> solver =
        make_solver(make_matrix(MATAIJSHEAF, entries), "-ksp_type sheafcg -ksp_max_it 30" + without_fallback +
                                                           "-pc_type sheafamg -pc_sheafamg_smoother " + smoother);
    EXPECT_TRUE(solves(solve(solver, b), entries, b, {1})) << smoother;
  }
}

TEST_P(PcHardInput, AZeroRightHandSideOrAnExactGuessTakesNoIteration) {
  const Sparse entries = grid(5, 4);
  const Values zero(entries.rows);
  const Values guess = random_values(entries.rows, 1);
  for (const std::string& method : {petsc_method, own_methods[0]}) {
    const Solved from_zero = run(entries, zero, method);
    const Solved from_guess = run(entries, entries.times(guess), method, {.guess = guess});
    EXPECT_TRUE(from_zero.reason > 0 && from_guess.reason > 0) << method;
    EXPECT_EQ(from_zero.iterations + from_guess.iterations, 0) << method;
    EXPECT_EQ(from_zero.x, zero);
    EXPECT_EQ(from_guess.x, guess);
  }
}

TEST_P(PcHardInput, AnIdentityOfNoRowsOrAFewTakesOneStep) {
  for (const int rows : {0, 1, 33}) {
    const Values b = random_values(rows, 1);
    for (const std::string& method : {petsc_method, own_methods[0]}) {
      const Solved solved = run(identity(rows), b, method);
      EXPECT_EQ(solved.iterations, std::min(rows, 1)) << method;
      EXPECT_TRUE(close(solved.x, b, 1e-10)) << method;
    }
  }
}

TEST_P(PcHardInput, ThreeRowsWithUnstoredZeros) {
  const Sparse entries = dense({{4, 0, 1}, {0, 4, 0}, {1, 0, 4}});
  const Values b{1, 2, 3};
  for (const Layout layout : {Layout{}, Layout{.block_size = 3}}) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries, layout);
    EXPECT_TRUE(close(solve(solver_for(matrix, petsc_method), b).x, direct_solution(entries, b), 1e-9));
    EXPECT_TRUE(solves(solve(solver_for(matrix, own_methods[0]), b), entries, b));
    if (layout.block_size == 1 || is("Amg")) continue;
    EXPECT_TRUE(close(solve(solver_for(matrix, "preonly"), b).x, direct_solution(entries, b)));
  }
}

TEST_P(PcHardInput, RowsOf250Entries) {
  const Sparse entries = blocked(dominant(3, 1, true), 84);
  const Values b = random_values(entries.rows, 1);
  EXPECT_LT(relative_residual(entries, run(entries, b, petsc_method).x, b), 1e-9);
}

TEST_P(PcHardInput, TwoThousandColumnsShareOneSetUp) {
  if (ranks() > 1) GTEST_SKIP() << "ranks that share a core would take minutes";
  const Sparse entries = grid(4, 3);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const Held<KSP> solver = solver_for(matrix, "preonly");
  std::vector<Values> columns;
  for (int column = 0; column < 2000; ++column) columns.push_back(random_values(entries.rows, column));
  const Values last = solve(solver, columns.back()).x;
  const auto preparations = [] { return count_of("SheafPCSetUp") + count_of("SheafMatToDevice"); };
  const int prepared = preparations();
  const Held<Mat> x = make_columns(matrix, columns);
  ok(KSPMatSolve(solver, make_columns(matrix, columns), x));
  EXPECT_TRUE(close(columns_of(x).back(), last));
  EXPECT_EQ(preparations(), prepared);
}

TEST(PcPivots, SmallPivotsAreExchangedAndAZeroColumnFails) {
  const Values b{1, 2};
  for (const std::string options : {"sheaflu -pc_sheaflu_storage dense", "sheaflu -pc_sheaflu_storage band",
                                    "sheaflu -pc_sheaflu_storage sparse", "sheafline"}) {
    const auto solved = [&](const Sparse& entries) {
      const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries, {.block_size = 2});
      return solve(make_solver(matrix, "-ksp_type preonly -pc_type " + options), b);
    };
    for (const Sparse& entries : {dense({{0, 1}, {1, 0}}), dense({{1e-13, 1}, {1, 1}})})
      EXPECT_TRUE(close(solved(entries).x, direct_solution(entries, b), 1e-15)) << options;
    for (const Sparse& entries : {dense({{0, 1}, {0, 2}}), dense({{1, 0}, {2, 0}})})
      EXPECT_EQ(solved(entries).reason, KSP_DIVERGED_PC_FAILED) << options;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, PcHardInput, testing::ValuesIn(preconditioners), testing::PrintToStringParamName());

}  // namespace
}  // namespace sheaf::test
