// The options of Sheaf's Krylov types, and what they print.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <sstream>

#include "tests/plugin/direct_support.hpp"
#include "tests/plugin/krylov_fixture.hpp"

namespace sheaf::test {
namespace {

class KrylovOptions : public KrylovFixture {
 protected:
  /// Older PETScs read some options in the solve.
  std::string printed_by(const Sparse& entries, const std::string& options, const Values& right,
                         const SolveWith& with = {}) {
    const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, entries), "-pc_type jacobi " + options);
    const Options scope(options);
    return output_of([&] { solved = solve(solver, right, with); });
  }
  /// No method survives this in the second of several members, but LU needs no guess.
  static SolveWith spoilt_guess() {
    Values guess(48);
    guess[22] = NAN;
    return {.guess = guess};
  }

  Solved solved;
};

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

TEST(KrylovGmres, RestartsAsPetscDoes) {
  const Sparse entries = grid(8, 6, 0.5);
  const Values b = random_values(48, 1);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const auto iterations = [&](KSP solver) { return solve(solver, b).iterations; };
  const std::string own = "-pc_type jacobi -ksp_type sheafgmres ";
  const PetscInt expected = iterations(make_solver(matrix, "-pc_type jacobi -ksp_pc_side right -ksp_gmres_restart 4"));
  for (const char* options : {"-ksp_gmres_restart 4", "-ksp_gmres_restart 9 -ksp_sheafgmres_restart 4"}) {
    EXPECT_NEAR(iterations(make_solver(matrix, own + options)), expected, 1) << options;
  }
  for (const auto set : {KSPGMRESSetRestart, KSPSheafGMRESSetRestart}) {
    const Held<KSP> solver = make_solver(matrix, own);
    EXPECT_LT(iterations(solver), expected - 5);
    ok(set(solver, 4));
    EXPECT_NEAR(iterations(solver), expected, 1);
    EXPECT_TRUE(contains(error_of([&] { return set(solver, 0); }).message, "from 1 to 1000"));
    EXPECT_TRUE(contains(error_of([&] { return KSPSheafGMRESSetRestart(solver, 1001); }).message, "from 1 to 1000"));
    PetscInt restart = 0;
    ok(KSPGMRESGetRestart(solver, &restart));
    EXPECT_EQ(restart, 4);
    EXPECT_TRUE(contains(view_of(solver), "restart: 4"));
    ok(KSPSetType(solver, KSPCG));
    ok(set(solver, 0));
  }
}

TEST(KrylovGmres, TakesLimitsBeyondItsOwn) {
  const Sparse entries = grid(4, 3, 0.5);
  const Values b = random_values(12, 1);
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries),
                                       "-ksp_type sheafgmres -ksp_gmres_restart 5000 -ksp_sheaf_fallback_rows 1000000");
  ok(KSPGMRESSetRestart(solver, 100000));
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
  EXPECT_TRUE(contains(view_of(solver), "restart: 1000\n"));
  EXPECT_TRUE(contains(view_of(solver), "up to 32768 rows"));
}

TEST(KrylovIdr, TakesAnyS) {
  const Sparse entries = grid(8, 6, 0.5);
  const Values b = random_values(48, 1);
  const Held<KSP> solver =
      make_solver(make_matrix(MATAIJSHEAF, entries), "-pc_type jacobi -ksp_type sheafidr -ksp_sheafidr_s 1");
  const Solved narrow = solve(solver, b);
  EXPECT_TRUE(solves(narrow, entries, b));
  EXPECT_TRUE(contains(view_of(solver), " s: 1"));
  ok(KSPSheafIDRSetS(solver, 8));
  const Solved wide = solve(solver, b);
  EXPECT_TRUE(solves(wide, entries, b));
  EXPECT_LT(wide.iterations, narrow.iterations);
  for (const PetscInt bad : {0, 9}) {
    EXPECT_TRUE(contains(error_of([&] { return KSPSheafIDRSetS(solver, bad); }).message, "from 1 to 8"));
  }
}

TEST_P(KrylovOptions, AllAreInTheHelp) {
  // PETSc prints the help for each prefix only once.
  const std::string prefix = "help_" + std::string(GetParam()) + "_";
  const std::string help = output_of([&] {
    const Options scope("-help");
    Held<KSP> solver;
    ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
    ok(KSPSetOptionsPrefix(solver, prefix.c_str()));
    ok(KSPSetType(solver, GetParam()));
    ok(KSPSetFromOptions(solver));
  });
  for (const std::string option : {"equilibrate", "fallback", "fallback_rows", "monitor_members"}) {
    EXPECT_TRUE(contains(help, prefix + "ksp_sheaf_" + option));
  }
  EXPECT_EQ(bool(contains(help, prefix + "ksp_sheafgmres_restart")), is(KSPSHEAFGMRES));
  EXPECT_EQ(bool(contains(help, prefix + "ksp_sheafidr_s")), is(KSPSHEAFIDR));
}

TEST_P(KrylovOptions, EquilibrationUndoesBadScaling) {
  Sparse entries = connected;
  const auto scale = [](int row) { return std::ldexp(1, row % 7); };
  for (Entry& at : entries.entries) at.value *= scale(at.row) * (symmetric() ? scale(at.column) : scale(at.row));
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, entries), "-pc_type none -ksp_sheaf_equilibrate");
  const Solved scaled = solve(solver, b);
  EXPECT_TRUE(contains(view_of(solver), "equilibration: on"));
  EXPECT_GT(scaled.reason, 0);
  EXPECT_LT(relative_residual(entries, scaled.x, b), 1.1e-10);
  EXPECT_EQ(fallbacks_of(solver), std::vector{KSP_CONVERGED_ITERATING});
  ok(KSPSheafSetEquilibrate(solver, PETSC_FALSE));
  ok(KSPSetTolerances(solver, 1e-10, 0, 1e30, scaled.iterations));
  EXPECT_EQ(solve(solver, b).reason, KSP_DIVERGED_ITS);
}

TEST_P(KrylovOptions, ToleranceMayReferToTheFirstResidual) {
  for (const Sparse& entries : {connected, several}) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
    const Values exact = direct_solution(entries, b);
    // The first residual is this multiple of b, in every member.
    for (const double first : {1e-3, 1e3}) {
      Values guess = exact;
      for (double& value : guess) value *= 1 + first;
      for (const auto& [option, reference] : {std::pair{"-ksp_converged_use_initial_residual_norm", first},
                                              {"-ksp_converged_use_min_initial_residual_norm", std::min(first, 1.0)}}) {
        const Held<KSP> solver = solver_for(matrix, std::string("-pc_type jacobi -ksp_rtol 1e-2 ") + option);
        const Solved chosen = solve(solver, b, {.guess = guess});

        const double tolerance = 1e-2 * reference;
        EXPECT_GT(chosen.reason, 0) << option;
        EXPECT_LE(relative_residual(entries, chosen.x, b), tolerance) << option;
        if (tolerance >= 1) {
          EXPECT_GT(relative_residual(entries, chosen.x, b), 1e-2) << option;
          continue;
        }
        // The default test, asked for the same residual.
        const Held<KSP> plain = solver_for(matrix, "-pc_type jacobi -ksp_rtol " + std::to_string(tolerance));
        EXPECT_EQ(chosen.iterations, solve(plain, b, {.guess = guess}).iterations) << option;
      }
    }
  }
}

TEST_P(KrylovOptions, FallbackCanBeLimitedOrTurnedOff) {
  const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, several), "-pc_type jacobi");
  const auto rescues = [&](bool expected) {
    const Solved result = solve(solver, b, spoilt_guess());
    EXPECT_TRUE(solves(result, several, b, expected ? std::vector<int>{} : std::vector{1}));
    const KSPConvergedReason none = KSP_CONVERGED_ITERATING;
    EXPECT_EQ(fallbacks_of(solver), (std::vector{none, expected ? KSP_DIVERGED_NANORINF : none, none}));
  };
  rescues(true);
  EXPECT_TRUE(contains(view_of(solver), "fallback: LU for members of up to 4096 rows"));
  ok(KSPSheafSetFallbackRows(solver, 6));
  rescues(false);
  ok(KSPSheafSetFallbackRows(solver, 7));
  rescues(true);
  ok(KSPSheafSetFallback(solver, PETSC_FALSE));
  rescues(false);
  EXPECT_TRUE(contains(error_of([&] { return KSPSheafSetFallbackRows(solver, -1); }).message, "not -1"));
}

TEST_P(KrylovOptions, NoFallbackWhereItIsNotWanted) {
  const auto fails = [&](KSP solver) {
    EXPECT_EQ(solve(solver, b, spoilt_guess()).reason, KSP_DIVERGED_NANORINF);
    EXPECT_EQ(fallbacks_of(solver), std::vector(3, KSP_CONVERGED_ITERATING));
  };
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, several);
  for (const std::string options : {"-ksp_sheaf_fallback 0", "-ksp_sheaf_fallback_rows 6", "-ksp_norm_type none",
                                    "-ksp_convergence_test skip", "-ksp_converged_maxits"}) {
    SCOPED_TRACE(options);
    fails(solver_for(matrix, "-pc_type jacobi -ksp_max_it 40 " + options));
  }
  Held<MatNullSpace> empty;
  ok(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_FALSE, 0, nullptr, empty.address()));
  ok(MatSetNullSpace(matrix, empty));
  const Held<KSP> solver = solver_for(matrix, "-pc_type jacobi");
  fails(solver);
  EXPECT_TRUE(contains(view_of(solver), "fallback: off"));
}

TEST_P(KrylovOptions, ReasonsAreSummarisedBeforePetscsLine) {
  Values bad = b;
  bad[30] = INFINITY;
  const std::vector<std::string> lines = lines_of(printed_by(several, "-ksp_converged_reason", bad, spoilt_guess()));
  const std::string most = std::to_string(solved.iterations);
  ASSERT_EQ(lines.size(), 5U);
  EXPECT_TRUE(contains(lines[0], "Members: 2 CONVERGED_RTOL, 1 DIVERGED_NANORINF; 1 solved by LU; iterations min 0"));
  EXPECT_TRUE(lines[0].ends_with(", max " + most)) << lines[0];
  EXPECT_TRUE(contains(lines[1], "member 2 (21 rows from row 27): DIVERGED_NANORINF"));
  EXPECT_TRUE(contains(lines[2], "member 1 (7 rows from row 20): CONVERGED_RTOL by LU after DIVERGED_NANORINF"));
  EXPECT_TRUE(contains(lines[3], "member 0 (20 rows from row 0): CONVERGED_RTOL, iterations " + most));
  EXPECT_TRUE(lines[4].ends_with("Linear solve did not converge due to DIVERGED_NANORINF iterations " + most));

  EXPECT_EQ(lines_of(printed_by(several, "-ksp_converged_reason ::failed", bad, spoilt_guess())), lines);
  EXPECT_EQ(printed_by(several, "-ksp_converged_reason ::failed", b), "");
  EXPECT_EQ(printed_by(several, "", bad), "");
  EXPECT_EQ(lines_of(printed_by(connected, "-ksp_converged_reason", b)).size(), 1U);
  const std::string view = printed_by(several, "-ksp_view", bad, spoilt_guess());
  for (int line = 0; line < 4; ++line) EXPECT_TRUE(contains(view, lines[line]));
  EXPECT_TRUE(contains(view, solved.failure));
}

TEST_P(KrylovOptions, MonitorOfMembersCountsThoseThatTookEachIteration) {
  const std::vector<std::string> lines = lines_of(printed_by(several, "-ksp_sheaf_monitor_members", b));
  EXPECT_TRUE(solves(solved, several, b));
  EXPECT_EQ(std::ssize(lines), solved.iterations + 1);
  for (int k = 0; k < std::ssize(lines); ++k) {
    int iteration = -1;
    int members = 0;
    double worst = 0;
    std::sscanf(lines[k].c_str(), "%d KSP Members %d, worst relative residual %lf", &iteration, &members, &worst);
    EXPECT_EQ(iteration, k);
    EXPECT_EQ(members, std::ranges::count_if(solved.members, [&](const auto& one) { return one.iterations >= k; }));
    EXPECT_EQ(worst <= 1e-10, k == solved.iterations) << lines[k];
    EXPECT_TRUE(k > 0 || worst == 1) << lines[k];
  }
}

TEST_P(KrylovOptions, TrueResidualMonitorAgreesWithTheMethod) {
  const std::vector<std::string> lines =
      lines_of(printed_by(connected, "-ksp_monitor_true_residual -ksp_gmres_restart 7 -ksp_rtol 1e-6", b));
  EXPECT_EQ(std::ssize(lines), solved.iterations + 1);
  for (const std::string& line : lines) {
    double own = 0;
    double computed = -1;
    std::sscanf(line.c_str(), "%*d KSP unpreconditioned resid norm %lf true resid norm %lf", &own, &computed);
    EXPECT_NEAR(own, computed, 1e-11) << line;
  }
}

TEST_P(KrylovOptions, HistoryEndsWithTheResultOfAllMembers) {
  const auto history_of = [&](const Sparse& entries, const std::string& options, const SolveWith& with) {
    const Held<KSP> solver = solver_for(make_matrix(MATAIJSHEAF, entries), options);
    ok(KSPSetResidualHistory(solver, nullptr, PETSC_DECIDE, PETSC_TRUE));
    solved = solve(solver, b, with);
    const PetscReal* history = nullptr;
    PetscInt count = 0;
    ok(KSPGetResidualHistory(solver, &history, &count));
    EXPECT_EQ(history[count - 1], std::ranges::max(solved.members, {}, &KSPSheafMember::residual_norm).residual_norm);
    return count;
  };
  // This preconditioner is PETSc's, so no member is batched.
  const PetscInt count = history_of(several, "-pc_type jacobi -pc_jacobi_type rowmax", {});
  EXPECT_EQ(count, solved.iterations + 1);
  EXPECT_EQ(history_of(connected, "-pc_type jacobi", spoilt_guess()), 1);
  EXPECT_TRUE(solves(solved, connected, b));
}

INSTANTIATE_TEST_SUITE_P(Each, KrylovOptions, krylov_types(), name_of_type);

}  // namespace
}  // namespace sheaf::test
