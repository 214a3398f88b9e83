// PETSc does not factor what the kernels apply, yet its PC behaves as if it had.
#include <cmath>

#include "tests/plugin/krylov_support.hpp"

namespace sheaf::test {
namespace {

int host_factorisations() { return count_of("MatLUFactorNum") + count_of("MatCholFctrNum"); }

KSP block_solver(KSP solver) {
  KSP* solvers = nullptr;
  ok(PCBJacobiGetSubKSP(pc_of(solver), nullptr, nullptr, &solvers));
  return solvers[0];
}

/// The PC that would hold the factors of PETSc's default.
PC factor_pc(KSP solver) { return pc_of(type_of(pc_of(solver)) == PCBJACOBI ? block_solver(solver) : solver); }

Held<Mat> nest_of(Mat block) {
  Held<Mat> nest;
  ok(MatCreateNest(PETSC_COMM_WORLD, 1, nullptr, 1, nullptr, &block, nest.address()));
  return nest;
}

class DeferringKrylov : public testing::Test {
 protected:
  Values applied(KSP solver, PetscErrorCode (*apply)(PC, Vec, Vec) = PCApply) const {
    Held<Vec> r;
    Held<Vec> z;
    ok(MatCreateVecs(matrix, r.address(), z.address()));
    assign(r, b);
    ok(apply(pc_of(solver), r, z));
    return values_of(z);
  }

  void add(KSP solver, const Sparse& change) {
    add_entries(matrix, change);
    entries.entries.insert(entries.entries.end(), change.entries.begin(), change.entries.end());
    ok(KSPSetOperators(solver, matrix, matrix));
  }

  const std::string sheaf = "-ksp_type sheafgmres ";
  const std::string stock = "-ksp_type gmres -ksp_pc_side right ";
  Sparse entries = Sparse{}.append(grid(6, 4, 1)).append(grid(4, 6, 2));
  Held<Mat> matrix = make_matrix(MATAIJ, entries, {.block_size = 2});
  Values b = random_values(48, 1);
};

TEST_F(DeferringKrylov, DefaultNeverFactorsOnTheHost) {
  const Sparse symmetric = Sparse{}.append(grid(6, 4)).append(grid(4, 6));
  for (MatType type : {MATAIJ, MATAIJSHEAF, MATBAIJ, MATSBAIJ}) {
    for (const int variant : {0, 1, 2, 3}) {
      const bool flagged = variant % 2 == 1;
      const Held<Mat> a = make_matrix(type, symmetric, {.block_size = 1});
      if (flagged) ok(MatSetOption(a, MAT_SYMMETRIC, PETSC_TRUE));
      if (flagged) ok(MatSetOption(a, MAT_SYMMETRY_ETERNAL, PETSC_TRUE));
      const int before = host_factorisations();
      Held<KSP> solver;
      if (variant < 2) {
        solver = make_solver(a, sheaf);
      } else {
        // Without KSPSetFromOptions() the PC has no type until it is set up.
        ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
        ok(KSPSetType(solver, KSPSHEAFCG));
        ok(KSPSetOperators(solver, a, a));
        ok(KSPSetTolerances(solver, 1e-10, 0, 1e5, 100));
      }
      EXPECT_TRUE(solves(solve(solver, b), symmetric, b));
      ok(MatScale(a, 2));
      ok(KSPSetOperators(solver, a, a));
      EXPECT_TRUE(solves(solve(solver, b), Sparse{}.append(symmetric, 2), b));
      EXPECT_TRUE(contains(view_of(solver), "kernels: ILU(0)")) << type << variant;
      EXPECT_EQ(host_factorisations(), before) << type << variant;
      EXPECT_EQ(type_of(pc_of(solver)), type_of(pc_of(make_solver(a, "-ksp_type cg")))) << type << variant;
    }
  }
}

TEST_F(DeferringKrylov, BadPivotsHarmNoOtherMember) {
  // PETSc's ILU raises an error for the missing diagonal, and fails as a whole for the zero pivot.
  const Sparse hard = dense({{0, 1}, {1, 0}}).append(dense({{1, 1, 0}, {1, 1, 1}, {0, 1, 1}})).append(grid(4, 3, 1));
  const Values right = random_values(hard.rows + 1, 1);
  for (const char* preconditioner : {"", "-pc_type sor", "-pc_type pbjacobi"}) {
    for (const double last : {1.0, double(NAN)}) {
      const Sparse all = Sparse(hard).append(identity(1), last);
      const Held<KSP> solver = make_solver(make_matrix(MATAIJ, all, {.block_size = 2}), sheaf + preconditioner);
      EXPECT_TRUE(solves(solve(solver, right), all, right, last == 1 ? std::vector<int>{} : std::vector{3}))
          << preconditioner;
    }
  }
}

TEST_F(DeferringKrylov, PCApplyGivesWhatPetscsWouldAfterEveryChange) {
  for (const char* preconditioner : {"", "-pc_type pbjacobi", "-pc_type bjacobi"}) {
    const Held<KSP> solver = make_solver(matrix, sheaf + preconditioner);
    const int far = int(entries.entries.size()) % 16 + 7;
    for (const Sparse& change : {Sparse{}, identity(48), Sparse{48, 48, {{0, far, 0.5}, {far, 1, 0.25}}}}) {
      const int before = host_factorisations();
      add(solver, change);
      EXPECT_TRUE(solves(solve(solver, b), entries, b));
      add(solver, identity(48));
      EXPECT_TRUE(solves(solve(solver, b), entries, b));
      EXPECT_EQ(host_factorisations(), before) << preconditioner;
      const Values actual = applied(solver);
      const Held<KSP> reference = make_solver(matrix, stock + preconditioner);
      EXPECT_TRUE(close(actual, applied(reference))) << preconditioner;
      EXPECT_TRUE(close(applied(solver, PCApplyTranspose), applied(reference, PCApplyTranspose))) << preconditioner;
    }
  }
}

TEST_F(DeferringKrylov, FactorIsMadeWhenAskedForAndThenKeptCurrent) {
  const auto trace_of = [](Mat factor) {
    Held<Vec> r;
    Held<Vec> z;
    ok(MatCreateVecs(factor, r.address(), z.address()));
    ok(VecSet(r, 1));
    ok(MatSolve(factor, r, z));
    return values_of(z);
  };
  for (const int when : {0, 1, 2}) {
    // At once, after the PC has been applied, or before the KSP is one of Sheaf's.
    const Held<KSP> solver = make_solver(matrix, when == 2 ? stock : sheaf);
    if (when == 1) applied(solver);
    Mat factor = nullptr;
    ok(PCFactorGetMatrix(factor_pc(solver), &factor));
    ok(KSPSetType(solver, KSPSHEAFGMRES));
    for (int step = 0; step < 3; ++step) {
      Mat expected = nullptr;
      const Held<KSP> reference = make_solver(matrix, stock);
      ok(PCFactorGetMatrix(factor_pc(reference), &expected));
      EXPECT_TRUE(close(trace_of(factor), trace_of(expected))) << when;
      add(solver, identity(48));
      EXPECT_TRUE(solves(solve(solver, b), entries, b));
    }
  }
}

TEST_F(DeferringKrylov, BlockSolversMayChangeOnOneRank) {
  for (const int change : {0, 1, 2}) {
    const Held<KSP> solver = make_solver(matrix, sheaf + "-pc_type bjacobi");
    EXPECT_TRUE(solves(solve(solver, b), entries, b));
    const Held<KSP> reference = make_solver(matrix, stock + "-pc_type bjacobi");
    for (KSP changed : {KSP(solver), KSP(reference)}) {
      if (rank() != ranks() - 1) continue;
      if (change == 0) ok(PCSetType(factor_pc(changed), PCLU));
      if (change == 1) ok(PCFactorSetLevels(factor_pc(changed), 2));
      if (change == 2) ok(PCSetType(factor_pc(changed), PCJACOBI));
    }
    EXPECT_TRUE(solves(solve(solver, b), entries, b));
    EXPECT_EQ(is_in_kernel(solver), change == 2 && ranks() == 1);
    EXPECT_TRUE(close(applied(solver), applied(reference)));
  }
}

TEST_F(DeferringKrylov, TypesMayChange) {
  const Held<KSP> solver = make_solver(matrix, sheaf + "-ksp_pc_side right");
  const Solved expected = solve(make_solver(matrix, stock), b);
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
  ok(KSPSetType(solver, KSPGMRES));
  EXPECT_TRUE(close(solve(solver, b).x, expected.x));
  ok(KSPSetType(solver, KSPSHEAFBCGS));
  const int before = host_factorisations();
  add(solver, identity(48));
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
  EXPECT_EQ(host_factorisations(), before);
  for (PCType type : {PCPBJACOBI, PCASM, PCSOR, PCBJACOBI, PCSHEAFLU}) {
    ok(PCSetType(pc_of(solver), type));
    EXPECT_TRUE(solves(solve(solver, b), entries, b)) << type;
  }
}

TEST_F(DeferringKrylov, TypesThatPetscLacksForTheMatrixMayComeLate) {
  const Held<Mat> nest = nest_of(matrix);
  for (const char* first : {"-pc_type none", "-pc_type ilu"}) {
    const Held<KSP> solver = make_solver(nest, sheaf + first);
    for (PCType type : {PCPBJACOBI, PCILU, PCBJACOBI, PCSOR, PCILU}) {
      ok(PCSetType(pc_of(solver), type));
      EXPECT_TRUE(solves(solve(solver, b), entries, b)) << type;
      EXPECT_TRUE(is_in_kernel(solver)) << type;
    }
  }
  if (ranks() > 1) return;
  const Held<KSP> solver = make_solver(nest, sheaf + "-pc_type bjacobi");
  ok(PCSetType(factor_pc(solver), PCILU));
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
  EXPECT_TRUE(contains(view_of(solver), "kernels: ILU(0)"));
}

TEST_F(DeferringKrylov, ErrorInPetscsSetUpLeavesTheKernelsWorking) {
  const Held<KSP> solver = make_solver(nest_of(matrix), sheaf + "-pc_type ilu");
  Mat factor = nullptr;
  EXPECT_NE(error_of([&] { return PCFactorGetMatrix(pc_of(solver), &factor); }).code, 0);
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
}

TEST_F(DeferringKrylov, ResetLetsBlocksGoToAMatrixThatPetscCannotSplit) {
  const Held<KSP> solver = make_solver(matrix, sheaf + "-pc_type bjacobi");
  ok(KSPReset(solver));
  const Held<Mat> nest = nest_of(matrix);
  ok(KSPSetOperators(solver, nest, nest));
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
}

TEST_F(DeferringKrylov, OneOperatorServesAsBoth) {
  if (PETSC_VERSION_GE(3, 26, 0)) GTEST_SKIP() << "PETSc itself refuses that";
  for (const bool first : {false, true}) {
    Held<KSP> solver;
    ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
    ok(KSPSetType(solver, KSPSHEAFBCGS));
    ok(KSPSetTolerances(solver, 1e-10, 0, 1e5, 100));
    ok(KSPSetOperators(solver, first ? Mat(matrix) : nullptr, first ? nullptr : Mat(matrix)));
    ok(KSPSetUp(solver));
    EXPECT_TRUE(solves(solve(solver, b), entries, b));
  }
}

TEST_F(DeferringKrylov, ServesInsidePetscsPreconditioners) {
  for (const char* inner :
       {"-pc_type asm -sub_ksp_type sheafbcgs", "-pc_type bjacobi -sub_ksp_type sheafidr",
        "-pc_type fieldsplit -fieldsplit_ksp_type sheafgmres", "-pc_type ksp -ksp_ksp_type sheafbcgs",
        "-pc_type mg -pc_mg_levels 1 -mg_levels_ksp_type sheafgmres -mg_levels_pc_type bjacobi"}) {
    const Held<KSP> solver = make_solver(matrix, std::string("-ksp_type fgmres ") + inner);
    for (int step = 0; step < 3; ++step) {
      EXPECT_LT(relative_residual(entries, solve(solver, b).x, b), 2e-10) << inner;
      ok(KSPSetReusePreconditioner(solver, step == 0 ? PETSC_TRUE : PETSC_FALSE));
      add(solver, identity(48));
    }
  }
}

TEST_F(DeferringKrylov, ResetTakesAMatrixOfAnotherSize) {
  const Held<KSP> solver = make_solver(matrix, sheaf);
  applied(solver);
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
  ok(KSPReset(solver));
  entries = grid(5, 5, 1);
  matrix = make_matrix(MATAIJ, entries);
  b.resize(25);
  ok(KSPSetOperators(solver, matrix, matrix));
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
  EXPECT_TRUE(close(applied(solver), applied(make_solver(matrix, stock))));
}

TEST_F(DeferringKrylov, SharedPCOutlivesTheSolver) {
  Held<KSP> solver = make_solver(matrix, sheaf);
  const Held<KSP> other = make_solver(matrix, stock + "-pc_type none");
  ok(KSPSetPC(other, pc_of(solver)));
  for (const bool last : {false, true}) {
    add(solver, identity(48));
    EXPECT_TRUE(solves(solve(solver, b), entries, b));
    if (last) solver = {};
    EXPECT_TRUE(close(solve(other, b).x, solve(make_solver(matrix, stock), b).x));
  }
}

TEST_F(DeferringKrylov, ReuseKeepsFactorsOnlyIfAskedForFromTheStart) {
  const Held<KSP> reference = make_solver(matrix, stock + "-ksp_reuse_preconditioner");
  const Held<KSP> early = make_solver(matrix, sheaf + "-ksp_reuse_preconditioner");
  const Held<KSP> late = make_solver(matrix, sheaf);
  ok(KSPSetReusePreconditioner(late, PETSC_TRUE));
  add(early, identity(48));
  for (KSP other : {KSP(late), KSP(reference)}) ok(KSPSetOperators(other, matrix, matrix));
  EXPECT_GT(solve(reference, b).reason, 0);
  EXPECT_TRUE(solves(solve(early, b), entries, b));
  EXPECT_FALSE(is_in_kernel(early));
  EXPECT_TRUE(close(applied(early), applied(reference)));
  EXPECT_TRUE(close(solve(late, b).x, solve(make_solver(matrix, sheaf), b).x, 0));
}

TEST_F(DeferringKrylov, ShiftedFactorsTakeOverFromIndefiniteOnes) {
  // Kershaw's matrix is positive definite, but its last incomplete pivot is negative.
  const Sparse kershaw = dense({{3, -2, 0, 2}, {-2, 3, -2, 0}, {0, -2, 3, -2}, {2, 0, -2, 3}});
  const Held<Mat> a = make_matrix(MATSBAIJ, kershaw, all_on(0, kershaw));
  const Held<KSP> solver = make_solver(a, "-ksp_type sheafcg" + without_fallback);
  const Values right{1, 2, 3, 4};
  EXPECT_TRUE(solves(solve(solver, right), kershaw, right));
  EXPECT_FALSE(is_in_kernel(solver));
}

}  // namespace
}  // namespace sheaf::test
