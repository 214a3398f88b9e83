// Sheaf's KSPs with any scalars and indices.
#include <cmath>
#include <limits>

#include "tests/scalars/solver_support.hpp"

namespace sheaf::test {
namespace {

const std::string general_methods[] = {"-ksp_type sheafbcgs", "-ksp_type sheafgmres", "-ksp_type sheafidr"};

System small_members() {
  System batch;
  for (unsigned member = 0; member < 20; ++member)
    batch.append(dense_system(member < 16 ? 6 : 2 * member - 30, member));
  return batch;
}

/// With a diagonal of every phase, with one that has no real part, and a batch.
std::vector<System> general_systems() {
  return {grid_system(8, 1, 0.3 * phase(1)).with_turned_rows(), grid_system(8, 0).times(quarter_turn()),
          small_members()};
}

std::string failure_of(KSP ksp) {
  const char* text = nullptr;
  ok(KSPSheafGetFailure(ksp, &text));
  return text;
}

TEST(Krylov, SolvesWithTheMatrixAndItsTranspose) {
  for (const System& system : general_systems()) {
    const Held<Mat> matrix = assemble_system(system, MATAIJ, 2);
    int turn = 0;
    for (const char* pc : {"none", "jacobi", "pbjacobi", "sor", "bjacobi", "asm", "jacobi -ksp_sheaf_equilibrate",
                           "sheaflu", "sheafline", "sheafsor", "sheafsor -pc_sheafsor_point", "sheafilu",
                           "sheafilu -pc_sheafilu_point", "sheafamg -pc_sheafamg_point -pc_sheafamg_coarse_rows 10"}) {
      Solver solver(matrix, general_methods[turn++ % 3] + " -pc_type " + pc);
      EXPECT_TRUE(solver.solves());
      EXPECT_TRUE(solver.solves(true));
    }
  }
}

TEST(Krylov, TakesEachTypeOfMatrixAndFollowsItsValues) {
  for (const MatType type : {MATAIJSHEAF, MATBAIJ, MATDENSE}) {
    const Held<Mat> matrix = assemble_system(grid_system(6, 1, 1), type, 2);
    for (const char* pc : {"jacobi", "sheaflu"}) {
      Solver solver(matrix, std::string("-ksp_type sheafgmres -pc_type ") + pc);
      for (const PetscScalar factor : {phase(2), phase(-2)}) {
        EXPECT_TRUE(solver.solves()) << type;
        EXPECT_TRUE(solver.solves(true)) << type;
        ok(MatScale(matrix, factor));
      }
    }
  }
}

TEST(Krylov, SolvesADeclaredBatch) {
  const Held<Mat> batch = mixed_batch();
  int turn = 0;
  for (const char* pc : {"none", "jacobi", "sor", "ilu", "sheaflu", "sheaflu -pc_sheaflu_pivot 0", "sheafsor"}) {
    Solver solver(batch, general_methods[turn++ % 3] + " -pc_type " + pc);
    EXPECT_TRUE(solver.solves(true));
    EXPECT_TRUE(solver.solves());
    EXPECT_EQ(std::ssize(solver.members()), 16 * ranks());
    ok(MatScale(batch, phase(1)));
    EXPECT_TRUE(solver.solves());
  }
}

TEST(Krylov, SolvesAKroneckerProductAndANest) {
  const Held<Mat> part = assemble_system(grid_system(5, 1));
  const PetscScalar s[] = {phase(1), 0.1 * phase(2), 0, phase(-1)};
  const PetscScalar t[] = {phase(0.5), 0, 0.2 * phase(3), 1};
  Mat blocks[] = {part, nullptr, part, part};
  Held<Mat> composites[2];
  ok(MatCreateKAIJ(part, 2, 2, s, t, composites[0].address()));
  ok(MatCreateNest(PETSC_COMM_WORLD, 2, nullptr, 2, nullptr, blocks, composites[1].address()));
  for (Mat matrix : composites) EXPECT_TRUE(Solver(matrix, "-ksp_type sheafbcgs -pc_type sheafilu").solves());
}

// The first iterate of GMRES is a multiple of what the preconditioner makes of b.
TEST(Krylov, KernelsApplyPetscsPreconditioners) {
  const Held<Mat> matrix = assemble_system(general_systems()[0], MATAIJ, 2);
  const Held<Vec> b = noise_for(matrix, 2);
  for (const std::string pc : {"jacobi", "pbjacobi", "sor -pc_sor_omega 1.3", "sor -pc_sor_local_forward", "bjacobi"}) {
    Solver own(matrix, "-ksp_type sheafgmres -ksp_max_it 1 -pc_type " + pc);
    own.solve(b);
    const Held<Vec> expected = Solver(matrix, "-pc_type " + pc).apply(b);
    PetscScalar along = 0;
    PetscReal length = 0;
    ok(VecDot(own.solution(), expected, &along));
    ok(VecNorm(expected, NORM_2, &length));
    ok(VecScale(expected, PetscRealPart(along) / (length * length)));
    EXPECT_LT(gap(own.solution(), expected), 1e-12) << pc;
  }
}

TEST(Krylov, CgTakesPetscsStepsOnAHermitianMatrix) {
  const Held<Mat> matrix = assemble_system(grid_system(12, 1), MATAIJSHEAF);
  for (const std::string pc :
       {"none", "jacobi", "sor", "bjacobi", "sheafsor", "sheafamg -pc_sheafamg_coarse_rows 20"}) {
    Solver own(matrix, "-ksp_type sheafcg -pc_type " + pc);
    Solver stock(matrix, "-ksp_type cg -ksp_norm_type unpreconditioned -pc_type " + pc);
    EXPECT_TRUE(own.solves());
    EXPECT_TRUE(stock.solves());
    EXPECT_NEAR(double(own.iterations()), double(stock.iterations()), 1) << pc;
    EXPECT_TRUE(own.solves(true));
  }
}

TEST(Krylov, ReadsEitherSymmetryFromATriangle) {
  for (const bool is_hermitian : {true, false}) {
    const Held<Mat> matrix = assemble_system(grid_system(6, 1, 1), MATSBAIJ);
    if (is_hermitian) ok(MatSetOption(matrix, MAT_HERMITIAN, PETSC_TRUE));
    for (const std::string pc : {"jacobi", "sheafilu", "sheaflu"}) {
      EXPECT_TRUE(Solver(matrix, "-ksp_type sheafgmres -pc_type " + pc).solves()) << is_hermitian;
    }
  }
}

TEST(Krylov, CgIsNeverWrongOnAComplexSymmetricMatrix) {
  const Held<Mat> matrix = assemble_system(grid_system(8, 0, 3.0 * phase(1.5)));
  EXPECT_TRUE(Solver(matrix, "-ksp_type sheafcg -ksp_cg_type symmetric -pc_type jacobi").solves());
  Solver untold(matrix, "-ksp_type sheafcg -pc_type jacobi -ksp_max_it 100");
  const double residual = untold.solve(noise_for(matrix, 1));
  EXPECT_EQ(untold.reason() > 0, residual < 1e-10);
  ok(KSPCGSetType(untold, KSP_CG_SYMMETRIC));
  EXPECT_TRUE(untold.solves());
}

TEST(Krylov, ReportsMembersInPetscsRows) {
  System system = grid_system(3, 0);
  system.append({1});
  system.append(dense_system(4, 1));
  system.append({1, {{{0, 0}, 2}}});
  const Held<Mat> matrix = assemble_system(system);
  Solver solver(matrix, "-ksp_type sheafbcgs -pc_type jacobi");
  solver.solve(noise_for(matrix, 1));
  std::vector<std::tuple<PetscInt, PetscInt, bool>> found;
  for (const KSPSheafMember& member : solver.members()) {
    found.emplace_back(member.first_row, member.rows, member.reason > 0);
  }
  EXPECT_EQ(found, (decltype(found){{0, 9, true}, {9, 1, false}, {10, 4, true}, {14, 1, true}}));
  EXPECT_TRUE(contains(failure_of(solver), "1 of 4 members failed; the first is member 1 (1 rows from row 9)"));
  EXPECT_TRUE(contains(failure_of(solver), "row 9 has no nonzero entry"));
}

TEST(Krylov, KeepsAMemberThatIsNotFiniteApart) {
  System system = small_members();
  const Held<Mat> sound = assemble_system(system);
  system.entries[{7, 7}] = quarter_turn() * std::numeric_limits<double>::quiet_NaN();
  const Held<Mat> spoilt = assemble_system(system);
  std::vector<KSPSheafMember> members[2];
  for (const int k : {0, 1}) {
    Solver solver(k == 0 ? sound : spoilt, "-ksp_type sheafbcgs -pc_type jacobi -ksp_sheaf_fallback");
    solver.solve(noise_for(sound, 1));
    members[k] = solver.members();
  }
  for (std::size_t k = 0; k < members[1].size(); ++k) {
    EXPECT_EQ(members[1][k].reason > 0, k != 1);
    EXPECT_EQ(members[1][k].residual_norm == members[0][k].residual_norm, k != 1);
  }
}

TEST(Krylov, SolvesHardSmallSystems) {
  const PetscScalar i = quarter_turn();
  const System swap{2, {{{0, 1}, i}, {{1, 0}, 1}}};
  const System tiny_pivot{2, {{{0, 0}, 1e-13 * i}, {{0, 1}, i}, {{1, 0}, 1}, {{1, 1}, phase(1)}}};
  for (const System& system : {swap, tiny_pivot, dense_system(5, 1).times(1e-170), dense_system(5, 1).times(1e170)}) {
    const Held<Mat> matrix = assemble_system(system);
    EXPECT_TRUE(Solver(matrix, "-ksp_type sheafbcgs -pc_type jacobi -ksp_sheaf_fallback").solves());
    EXPECT_TRUE(Solver(matrix, "-ksp_type preonly -pc_type sheaflu").solves());
  }
  const Held<Mat> turned_identity = assemble_system({1, {{{0, 0}, i}}});
  for (const std::string& method : general_methods) {
    Solver solver(turned_identity, method + " -pc_type none");
    EXPECT_TRUE(solver.solves());
    EXPECT_EQ(solver.iterations(), 1);
  }
}

TEST(Krylov, ShowsMonitorsTheTrueResidualAndTakesAGuess) {
  const Held<Mat> matrix = assemble_system(general_systems()[0], MATAIJSHEAF);
  Solver solver(matrix, "-ksp_type sheafgmres -pc_type jacobi");
  const auto compare = [](KSP ksp, PetscInt /*iteration*/, PetscReal shown, void* calls) -> PetscErrorCode {
    Held<Vec> residual;
    PetscReal norm = 0;
    ok(KSPBuildResidual(ksp, nullptr, nullptr, residual.address()));
    ok(VecNorm(residual, NORM_2, &norm));
    EXPECT_NEAR(norm, shown, 1e-11);
    ++*static_cast<int*>(calls);
    return PetscErrorCode{};
  };
  int calls = 0;
  ok(KSPMonitorSet(solver, compare, &calls, nullptr));
  EXPECT_TRUE(solver.solves());
  EXPECT_GT(calls, 10);
  ok(KSPSetInitialGuessNonzero(solver, PETSC_TRUE));
  EXPECT_TRUE(solver.solves());
  EXPECT_EQ(solver.iterations(), 0);
}

TEST(Krylov, SolvesManyColumns) {
  for (const System& system : general_systems()) {
    const Held<Mat> matrix = assemble_system(system);
    Held<Mat> b;
    Held<Mat> x;
    ok(MatCreateDense(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, system.rows, 3, nullptr, b.address()));
    ok(MatSetRandom(b, nullptr));
    ok(MatDuplicate(b, MAT_DO_NOT_COPY_VALUES, x.address()));
    for (const char* options : {"-ksp_type sheafbcgs -pc_type jacobi", "-ksp_type sheafidr -pc_type sheafilu",
                                "-ksp_type preonly -pc_type sheaflu", "-ksp_type preonly -pc_type sheafamg"}) {
      Held<Mat> residual;
      PetscReal norm = 0;
      ok(MatZeroEntries(x));
      ok(KSPMatSolve(Solver(matrix, options), b, x));
      ok(MatMatMult(matrix, x, MAT_INITIAL_MATRIX, PETSC_DEFAULT, residual.address()));
      ok(MatAXPY(residual, -1, b, SAME_NONZERO_PATTERN));
      ok(MatNorm(residual, NORM_FROBENIUS, &norm));
      EXPECT_LT(norm, 1e-8) << options;
    }
  }
}

TEST(Krylov, TakesAnyIterationLimitAndRefusesOtherWideOptions) {
  const Held<Mat> matrix = assemble_system(grid_system(4, 1));
  constexpr PetscInt most = std::numeric_limits<PetscInt>::max();
  Solver solver(matrix, "-ksp_type sheafgmres -pc_type sheafsor");
  ok(KSPSetTolerances(solver, 1e-10, 0, PETSC_DEFAULT, most));
  ok(KSPGMRESSetRestart(solver, most));
  ok(KSPSheafSetFallbackRows(solver, most));
  EXPECT_TRUE(solver.solves());
  if (!has_64_bit_indices) return;
  EXPECT_TRUE(contains(error_of([&] { return PCSheafSORSetSweeps(solver.pc(), most / 2 + 2); }).message, "32 bits"));
}

}  // namespace
}  // namespace sheaf::test
