// Sheaf's KSPs with sheafsor, sheafilu and sheafline: on the device for large systems, and in the kernels for batches.
#include <array>
#include <cmath>

#include "tests/plugin/batch_matrix_support.hpp"
#include "tests/plugin/krylov_support.hpp"

namespace sheaf::test {
namespace {

const std::string sor = " -pc_type sheafsor ";
const std::string ilu = " -pc_type sheafilu ";
const std::string lines = " -pc_type sheafline -pc_sheafline_relaxation symmetric ";

int set_ups() { return count_of("SheafPCSetUp"); }

Held<KSP> solver_of(Mat matrix, const std::string& type, const std::string& options) {
  return make_solver(matrix, "-ksp_type " + type + without_fallback + options);
}

/// With rows long enough for CG to take its products from the sweeps.
Sparse long_rows() { return blocked(grid(4, 3), 8); }

TEST(KrylovOwnPc, TakesTheIterationsOfPetscsMethod) {
  for (const std::string method : {"cg", "bcgs", "gmres"}) {
    const Sparse entries = grid(8, 6, method == "cg" ? 0 : 0.5);
    const Held<Mat> matrix = make_matrix(MATAIJ, entries);
    const Values b = random_values(entries.rows, 1);
    const std::string alike = method == "cg" ? "-ksp_norm_type unpreconditioned" : "-ksp_pc_side right";
    for (const std::string& pc : {sor, ilu, lines}) {
      SCOPED_TRACE(method + pc);
      const Held<KSP> solver = solver_of(matrix, "sheaf" + method, pc);
      const Solved solved = solve(solver, b);
      EXPECT_TRUE(solves(solved, entries, b));
      EXPECT_TRUE(contains(view_of(solver), "the solver's device arrays"));
      EXPECT_NEAR(solved.iterations, solve(make_solver(matrix, "-ksp_type " + method + pc + alike), b).iterations, 1);
      if (method == "bcgs") {
        EXPECT_TRUE(solves(solve(solver, b, {.transposed = true}), entries.transposed(), b));
      }
    }
  }
}

TEST(KrylovOwnPc, CopiesNothingInEachIteration) {
  const Held<Mat> matrix = make_matrix(MATAIJ, grid(8, 6));
  for (const std::string& pc : {sor, ilu + "-pc_sheafilu_ordering multicolour", lines}) {
    std::vector<int> transfers;
    for (const int iterations : {2, 6}) {
      const int before = vector_transfers() + count_of("PCApply");
      const Held<KSP> solver = solver_of(matrix, KSPSHEAFCG, pc + " -ksp_max_it " + std::to_string(iterations));
      EXPECT_EQ(solve(solver, random_values(48, 1)).iterations, iterations);
      transfers.push_back(vector_transfers() + count_of("PCApply") - before);
    }
    EXPECT_EQ(transfers[0], transfers[1]) << pc;
  }
}

TEST(KrylovOwnPc, FollowsNewValuesAndPatternsUnlessReused) {
  for (const std::string& pc : {sor, ilu}) {
    Sparse entries = long_rows();
    const Held<Mat> matrix = make_matrix(MATAIJ, entries);
    const Values b = random_values(entries.rows, 1);
    const Held<KSP> solver = solver_of(matrix, KSPSHEAFCG, pc);
    const Held<KSP> stock = make_solver(matrix, "-ksp_type cg -ksp_norm_type unpreconditioned" + pc);
    const auto expect_alike = [&](const Sparse& change, int expected_set_ups) {
      if (!change.entries.empty()) add_entries(matrix, change);
      entries.entries.insert(entries.entries.end(), change.entries.begin(), change.entries.end());
      const int before = set_ups();
      const Solved solved = solve(solver, b);
      EXPECT_EQ(set_ups() - before, expected_set_ups) << pc;
      EXPECT_TRUE(solves(solved, entries, b)) << pc;
      EXPECT_NEAR(solved.iterations, solve(stock, b).iterations, 1) << pc;
    };
    const Sparse shift = Sparse{}.append(identity(entries.rows), 3);
    expect_alike({}, 0);
    expect_alike(shift, 1);
    ok(MatSetOption(matrix, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
    expect_alike({entries.rows, entries.rows, {{0, 90, 0.1}, {90, 0, 0.1}}}, 1);
    for (KSP each : {KSP(solver), KSP(stock)}) ok(KSPSetReusePreconditioner(each, PETSC_TRUE));
    expect_alike(shift, 0);
  }
}

TEST(KrylovOwnPc, FollowsTheDiagonalScalingOfEachSolve) {
  const Sparse entries = long_rows();
  const Values b = random_values(entries.rows, 1);
  for (const std::string& pc : {sor, ilu}) {
    const Held<KSP> solver =
        solver_of(make_matrix(MATAIJ, entries), KSPSHEAFCG, pc + "-ksp_diagonal_scale -ksp_diagonal_scale_fix");
    std::array<PetscInt, 2> iterations{};
    for (PetscInt& count : iterations) {
      const Held<Vec> x = make_vector(VECSTANDARD, b);
      ok(KSPSolve(solver, make_vector(VECSTANDARD, b), x));
      ok(KSPGetIterationNumber(solver, &count));
      EXPECT_TRUE(close(entries.times(values_of(x)), b, 1e-4)) << pc;
    }
    EXPECT_EQ(iterations[1], iterations[0]) << pc;
  }
}

TEST(KrylovOwnPc, TakesMembersThatAreInterleavedOnOneRankOnly) {
  // The first rank has two small members that alternate, and the start of one that spans all ranks.
  const Sparse entries = batch({2, 2}, true).interleaved(3).append(long_rows());
  const Held<Mat> matrix = make_matrix(MATAIJ, entries);
  const Values b = random_values(entries.rows, 1);
  EXPECT_TRUE(solves(solve(solver_of(matrix, KSPSHEAFCG, sor + "-pc_sheafsor_sweeps 2"), b), entries, b));
}

TEST(KrylovOwnPc, NamesTheRowOnWhichItFailsForOneSystem) {
  const Sparse entries = dense({{2, 1, 0}, {1, 2, 1}, {0, 1, NAN}});
  for (const std::string& pc : {sor, ilu}) {
    const Solved solved = solve(solver_of(make_matrix(MATAIJ, entries), KSPSHEAFGMRES, pc), {1, 2, 3});
    EXPECT_EQ(solved.reason, KSP_DIVERGED_PC_FAILED);
    EXPECT_TRUE(contains(solved.failure, "row 2"));
  }
}

class KrylovOwnPcOnBatches : public testing::Test {
 protected:
  Values applied(KSP solver) const {
    const Held<Vec> z = make_vector(VECSTANDARD, b);
    ok(PCApply(pc_of(solver), make_vector(VECSTANDARD, b), z));
    return values_of(z);
  }

  const Sparse entries = Sparse{}.append(grid(4, 3, 1)).append(grid(3, 4, 2));
  const Held<Mat> matrix = make_matrix(MATAIJ, entries);
  const Values b = random_values(24, 1);
};

TEST_F(KrylovOwnPcOnBatches, IsTheKernelsOwnAndIsNeverSetUp) {
  const std::vector<std::pair<std::string, std::string>> equals{
      {sor, "-pc_type sor"},
      {sor + "-pc_sheafsor_sweep backward -pc_sheafsor_omega 1.2",
       "-pc_type sor -pc_sor_local_backward -pc_sor_omega 1.2"},
      {ilu, "-pc_type bjacobi"}};
  for (const auto& [own, petscs] : equals) {
    const int before = set_ups();
    const Solved expected = solve(solver_of(matrix, KSPSHEAFBCGS, petscs), b);
    for (MatType type : {MATAIJ, MATBAIJ}) {
      const Held<KSP> solver = solver_of(make_matrix(type, entries), KSPSHEAFBCGS, own);
      const Solved solved = solve(solver, b);
      EXPECT_TRUE(solves(solved, entries, b)) << own;
      EXPECT_EQ(solved.x, expected.x) << own;
      EXPECT_TRUE(is_in_kernel(solver)) << own;
    }
    EXPECT_EQ(set_ups(), before) << own;
  }
}

TEST_F(KrylovOwnPcOnBatches, LeavesASheafbatchOnTheDevice) {
  for (const std::string& pc : {sor, ilu}) {
    const Described a = filled_batch(1);
    const int before = matrix_transfers() + set_ups();
    const Held<KSP> solver = solver_of(a.matrix, KSPSHEAFBCGS, pc);
    const Values right = random_values(a.entries.rows, 2);
    EXPECT_TRUE(solves(solve(solver, right), a.entries, right));
    const Described next = describe_batch(2);
    fill_on_device(a.matrix, next.values);
    EXPECT_TRUE(solves(solve(solver, right, {.transposed = true}), next.entries.transposed(), right));
    EXPECT_EQ(matrix_transfers() + set_ups(), before);
  }
}

TEST_F(KrylovOwnPcOnBatches, RunsItselfWithOtherSettingsOrALargeMember) {
  const auto expect_own = [&](const Sparse& system, const std::string& options, Layout layout = {}) {
    const int before = set_ups();
    const Held<KSP> solver = solver_of(make_matrix(MATAIJ, system, layout), KSPSHEAFBCGS, options + " -ksp_rtol 1e-2");
    EXPECT_EQ(set_ups(), before + 1) << options;
    const Values right = random_values(system.rows, 1);
    EXPECT_TRUE(solves(solve(solver, right), system, right, {}, 1e-2)) << options;
    EXPECT_FALSE(is_in_kernel(solver)) << options;
  };
  expect_own(entries, sor + "-pc_sheafsor_sweeps 2");
  expect_own(entries, ilu + "-pc_sheafilu_levels 1");
  expect_own(entries, ilu + "-pc_sheafilu_ordering multicolour");
  expect_own(entries, ilu + "-pc_sheafilu_diagonal");
  expect_own(entries, sor, {.block_size = 2});
  expect_own(identity(1).append(grid(2049, 1)), sor);
  const Held<KSP> by_points =
      solver_of(make_matrix(MATAIJ, entries, {.block_size = 2}), KSPSHEAFBCGS, sor + "-pc_sheafsor_point");
  EXPECT_TRUE(is_in_kernel(by_points));
}

TEST_F(KrylovOwnPcOnBatches, CountsAZeroPivotAsOne) {
  const Sparse hard = dense({{0, 1}, {1, 0}}).append(grid(4, 3, 1));
  const Values right = random_values(hard.rows, 1);
  for (const std::string& pc : {sor, ilu}) {
    EXPECT_TRUE(solves(solve(solver_of(make_matrix(MATAIJ, hard), KSPSHEAFGMRES, pc), right), hard, right)) << pc;
  }
}

TEST_F(KrylovOwnPcOnBatches, IsSetUpWhenSomethingElseNeedsIt) {
  const std::string stock = "-ksp_type richardson -ksp_max_it 2" + sor;
  const Held<KSP> solver = solver_of(matrix, KSPSHEAFBCGS, sor);
  for (const double scale : {1.0, 2.0}) {
    ok(MatScale(matrix, scale));
    solve(solver, b);
    EXPECT_TRUE(is_in_kernel(solver));
    EXPECT_EQ(applied(solver), applied(make_solver(matrix, stock)));
  }
  ok(MatScale(matrix, 0.5));
  solve(solver, b);
  const Held<KSP> sharing = make_solver(matrix, stock);
  ok(KSPSetPC(sharing, pc_of(solver)));
  EXPECT_EQ(solve(sharing, b).x, solve(make_solver(matrix, stock), b).x);

  ok(MatScale(matrix, 2));
  solve(solver, b);
  ok(PCSheafSORSetSweeps(pc_of(solver), 2));
  EXPECT_EQ(solve(solver, b).x, solve(solver_of(matrix, KSPSHEAFBCGS, sor + "-pc_sheafsor_sweeps 2"), b).x);
}

TEST_F(KrylovOwnPcOnBatches, GivesWayWhenTheMembersJoin) {
  const Held<KSP> solver = solver_of(matrix, KSPSHEAFBCGS, sor);
  solve(solver, b);
  ok(MatSetOption(matrix, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
  add_entries(matrix, {24, 24, {{0, 23, 0.5}}});
  EXPECT_EQ(solve(solver, b).x, solve(solver_of(matrix, KSPSHEAFBCGS, sor), b).x);
  EXPECT_FALSE(is_in_kernel(solver));
}

TEST_F(KrylovOwnPcOnBatches, KeepsOldFactorsOnlyIfReuseComesFirst) {
  for (const bool comes_first : {true, false}) {
    const Held<KSP> solver = solver_of(matrix, KSPSHEAFBCGS, ilu + (comes_first ? "-ksp_reuse_preconditioner" : ""));
    solve(solver, b);
    ok(KSPSetReusePreconditioner(solver, PETSC_TRUE));
    const int before = set_ups();
    ok(MatScale(matrix, 2));
    EXPECT_TRUE(solves(solve(solver, b), Sparse{}.append(entries, 2), b));
    EXPECT_EQ(is_in_kernel(solver), !comes_first);
    EXPECT_EQ(set_ups(), before);
    ok(MatScale(matrix, 0.5));
  }
}

}  // namespace
}  // namespace sheaf::test
