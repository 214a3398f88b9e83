// The kernels' preconditioners are the operators that PETSc's are, and any other still gives a right answer.
#include <algorithm>

#include "tests/plugin/batch_matrix_support.hpp"
#include "tests/plugin/krylov_support.hpp"

namespace sheaf::test {
namespace {

const std::string blocks_with = "-pc_type bjacobi -sub_pc_type ";

struct Case {
  Sparse entries;
  /// For each member, its rows.
  std::vector<std::vector<int>> members = {};
};

/// Row k of the members, one after another, becomes row `stride` k modulo the size.
Case joined(const std::vector<Sparse>& members, int stride = 1) {
  Case result;
  for (const Sparse& member : members) {
    std::vector<int>& rows = result.members.emplace_back(member.rows);
    std::iota(rows.begin(), rows.end(), result.entries.rows);
    result.entries.append(member);
  }
  for (std::vector<int>& rows : result.members) {
    for (int& row : rows) row = row * stride % result.entries.rows;
    std::ranges::sort(rows);
  }
  std::ranges::sort(result.members);
  result.entries = result.entries.interleaved(stride);
  return result;
}

/// With this right-hand side, PETSc's method on the whole matrix is its method on the member alone.
Values only_in(const std::vector<int>& rows, const Values& values) {
  Values result(values.size());
  for (const int row : rows) result[row] = values[row];
  return result;
}

struct Peers {
  const char* sheaf;
  const char* petsc;
};

class PreconditionedKrylov : public testing::TestWithParam<Peers> {
 protected:
  static bool symmetric() { return GetParam().sheaf == std::string(KSPSHEAFCG); }
  static Sparse field(int width, int height) { return grid(width, height, symmetric() ? 0 : 1.5); }

  static std::vector<std::string> preconditioners() {
    std::vector<std::string> all{
        "-pc_type none", "-pc_type jacobi", "-pc_type pbjacobi", "-pc_type sor", "-pc_type sor -pc_sor_omega 1.3", ""};
    if (symmetric()) return all;
    all.insert(all.end(),
               {"-pc_type sor -pc_sor_local_forward", "-pc_type sor -pc_sor_local_backward -pc_sor_omega 0.8"});
    return all;
  }

  /// Compares each member's iteration count, and its iterate after two steps, which only the same operator gives.
  static void compare(const Case& tested, const std::string& preconditioner, bool transposed = false,
                      MatType type = MATAIJ) {
    SCOPED_TRACE(preconditioner);
    const Options no_inodes("-mat_no_inode");
    const Sparse applied = transposed ? tested.entries.transposed() : tested.entries;
    const Held<Mat> matrix = make_matrix(type, tested.entries, {.block_size = 3});
    const Held<Mat> reference = make_matrix(type, applied, {.block_size = 3});
    std::string stock = std::string(GetParam().petsc) + " -ksp_norm_type unpreconditioned " + preconditioner;
    if (const std::size_t at = stock.find("local_forward"); transposed && at != std::string::npos) {
      stock.replace(at, 13, "local_backward");
    }
    const std::string own = std::string("-ksp_type ") + GetParam().sheaf + without_fallback + preconditioner;
    const Values b = random_values(applied.rows, 1);
    const Held<KSP> solver = make_solver(matrix, own + " -ksp_rtol 1e-8");
    const Solved solved = solve(solver, b, {.transposed = transposed});
    ASSERT_TRUE(solves(solved, applied, b, {}, 1e-8));
    EXPECT_TRUE(is_in_kernel(solver));
    const Values early = solve(make_solver(matrix, own + " -ksp_max_it 2"), b, {.transposed = transposed}).x;
    const Held<KSP> whole = make_solver(reference, stock + " -ksp_rtol 1e-8");
    const Held<KSP> stopped = make_solver(reference, stock + " -ksp_max_it 2");
    for (std::size_t k = 0; k < tested.members.size(); ++k) {
      const std::vector<int>& rows = tested.members[k];
      EXPECT_NEAR(solved.members[k].iterations, solve(whole, only_in(rows, b)).iterations, 2) << "member " << k;
      EXPECT_TRUE(close(only_in(rows, early), solve(stopped, only_in(rows, b)).x, 1e-9)) << "member " << k;
    }
  }
};

TEST_P(PreconditionedKrylov, SmallMembersOfMixedPatterns) {
  const Case tested = joined(
      {field(4, 3), dominant(15, 1, symmetric()), field(4, 3), field(6, 5), identity(1), dominant(8, 2, symmetric())});
  for (const std::string& preconditioner : preconditioners()) compare(tested, preconditioner);
}

TEST_P(PreconditionedKrylov, InterleavedMembers) {
  const Case tested = joined({field(5, 4), dominant(14, 1, symmetric()), field(4, 5)}, 5);
  for (const std::string& preconditioner : preconditioners()) compare(tested, preconditioner);
}

TEST_P(PreconditionedKrylov, OneSystem) {
  for (const std::string& preconditioner : preconditioners()) compare(joined({field(9, 6)}), preconditioner);
}

TEST_P(PreconditionedKrylov, SizesAroundTheLimitOfBatching) {
  const Case tested = joined({field(3, 3), dominant(large_member_rows, 1, symmetric()), field(4, 3)});
  for (const char* preconditioner : {"-pc_type pbjacobi", "-pc_type sor", ""}) compare(tested, preconditioner);
}

TEST_P(PreconditionedKrylov, Transposed) {
  for (const Case& tested : {joined({field(4, 3), dominant(15, 1, symmetric())}), joined({field(6, 5)})}) {
    for (const char* preconditioner : {"-pc_type pbjacobi", "-pc_type sor", ""}) compare(tested, preconditioner, true);
    if (!symmetric()) compare(tested, "-pc_type sor -pc_sor_local_forward", true);
  }
}

TEST_P(PreconditionedKrylov, BlockMatrices) {
  const Case tested = joined({blocked(field(3, 3), 3), blocked(dominant(7, 1, symmetric()), 3)});
  for (const char* preconditioner : {"-pc_type pbjacobi", ""}) compare(tested, preconditioner, false, MATBAIJ);
  if (symmetric()) compare(tested, "", false, MATSBAIJ);
}

TEST_P(PreconditionedKrylov, OtherSpellings) {
  const Case tested = joined({field(4, 3), field(6, 4)});
  for (const char* block : {"ilu", "sor -sub_pc_sor_symmetric", "pbjacobi"}) compare(tested, blocks_with + block);
  if (symmetric()) compare(tested, blocks_with + "icc");
  if (ranks() > 1) return;
  compare(tested, "-pc_type ilu -pc_factor_mat_ordering_type natural -pc_factor_mat_solver_type petsc");
  compare(tested, symmetric() ? "-pc_type sor -pc_sor_symmetric" : "-pc_type sor -pc_sor_backward");
}

INSTANTIATE_TEST_SUITE_P(Each, PreconditionedKrylov,
                         testing::Values(Peers{KSPSHEAFCG, "-ksp_type cg"},
                                         Peers{KSPSHEAFBCGS, "-ksp_type bcgs -ksp_pc_side right"},
                                         Peers{KSPSHEAFGMRES, "-ksp_type gmres -ksp_pc_side right"}),
                         [](const auto& tested) { return tested.param.sheaf; });

class GeneralKrylov : public testing::TestWithParam<const char*> {
 protected:
  static std::string method() { return std::string("-ksp_type ") + GetParam() + without_fallback; }
};

TEST_P(GeneralKrylov, OtherSettingsGoThroughPCApply) {
  const std::vector<std::string> preconditioners{
      "-pc_type asm",
      "-pc_type gamg",
      "-pc_type sheaflu",
      "-pc_type sor -pc_sor_its 2",
      "-pc_type sor -pc_sor_lits 2",
      "-pc_type sor -pc_sor_diagonal_shift 0.5 -mat_no_inode",
      "-pc_type bjacobi -pc_bjacobi_local_blocks 2",
      "-pc_type bjacobi -sub_ksp_type richardson -sub_ksp_max_it 2 -sub_ksp_norm_type none",
      blocks_with + "lu",
      blocks_with + "icc",
      blocks_with + "ilu -sub_pc_factor_levels 1",
      blocks_with + "ilu -sub_pc_factor_mat_ordering_type rcm",
      blocks_with + "ilu -sub_pc_factor_shift_type nonzero",
      blocks_with + "ilu -sub_pc_factor_nonzeros_along_diagonal",
      "-ksp_reuse_preconditioner"};
  for (const Sparse& entries : {grid(8, 6, 1), Sparse{}.append(grid(5, 4, 1)).append(grid(7, 4, 2)).interleaved(5)}) {
    const Options no_inodes("-mat_no_inode");
    const Held<Mat> matrix = make_matrix(MATAIJ, entries);
    const Values b = random_values(entries.rows, 1);
    for (const std::string& preconditioner : preconditioners) {
      const Held<KSP> solver = make_solver(matrix, method() + preconditioner);
      EXPECT_TRUE(solves(solve(solver, b), entries, b)) << preconditioner;
      EXPECT_FALSE(is_in_kernel(solver)) << preconditioner;
    }
  }
}

TEST_P(GeneralKrylov, OtherMatricesGoThroughPCApply) {
  const auto expect_outside = [&](const Sparse& entries, Mat matrix, const std::string& options, Mat other = nullptr) {
    const Values b = random_values(entries.rows, 1);
    const Held<KSP> solver = make_solver(matrix, method() + options, other);
    EXPECT_TRUE(solves(solve(solver, b), entries, b)) << options;
    EXPECT_FALSE(is_in_kernel(solver)) << options;
  };
  const Sparse entries = grid(13, 10, 1);
  expect_outside(entries, make_matrix(MATAIJ, entries), "", make_matrix(MATAIJ, grid(13, 10)));
  expect_outside(entries, make_matrix(MATAIJ, entries, {.block_size = 65}), "-pc_type pbjacobi");
  const Sparse blocks = blocked(grid(4, 3, 1), 2);
  expect_outside(blocks, make_matrix(MATBAIJ, blocks, {.block_size = 2}), "-pc_type sor");
}

TEST_P(GeneralKrylov, ShellPreconditioner) {
  const Sparse entries = batch({9, 14, 20}, false);
  const Values b = random_values(entries.rows, 1);
  const Held<KSP> solver = make_solver(make_matrix(MATAIJ, entries), method() + "-pc_type shell");
  ok(PCShellSetApply(pc_of(solver), [](PC, Vec r, Vec z) { return VecAXPBY(z, 0.25, 0, r); }));
  EXPECT_TRUE(solves(solve(solver, b), entries, b));
}

TEST_P(GeneralKrylov, DeclaredBatchesStayOnTheDevice) {
  const Described a = filled_batch(1);
  const Values b = random_values(a.entries.rows, 1);
  const int transfers = matrix_transfers();
  for (const bool transposed : {false, true}) {
    const Sparse applied = transposed ? a.entries.transposed() : a.entries;
    const auto iterations = [&](const std::string& preconditioner) {
      const Held<KSP> solver = make_solver(a.matrix, method() + preconditioner);
      const Solved solved = solve(solver, b, {.transposed = transposed});
      EXPECT_TRUE(solves(solved, applied, b)) << preconditioner;
      EXPECT_TRUE(is_in_kernel(solver)) << preconditioner;
      return solved.iterations;
    };
    const int plain = iterations("");
    EXPECT_EQ(plain, iterations("-pc_type none"));
    EXPECT_EQ(iterations("-pc_type pbjacobi"), iterations("-pc_type jacobi"));
    EXPECT_EQ(iterations("-pc_type bjacobi"), iterations("-pc_type ilu"));
    EXPECT_EQ(iterations(blocks_with + "sor"), iterations("-pc_type sor -pc_sor_symmetric"));
    EXPECT_LT(iterations("-pc_type ilu"), plain);
    EXPECT_LT(iterations("-pc_type sor"), plain);
  }
  EXPECT_EQ(matrix_transfers(), transfers);
}

TEST_P(GeneralKrylov, SizesAroundTheLimitInADeclaredBatch) {
  const Sparse entries = grid(4, 3, 1).append(dominant(large_member_rows, 1, false));
  Layout layout = all_on(ranks() - 1, entries);
  layout.block_size = 3;
  const Held<Mat> plain = make_matrix(MATAIJ, entries, layout);
  Held<Mat> declared;
  ok(MatConvert(plain, MATSHEAFBATCH, MAT_INITIAL_MATRIX, declared.address()));
  const Values b = random_values(entries.rows, 1);
  for (const char* preconditioner : {"ilu", "pbjacobi", "sor -pc_sor_local_forward"}) {
    const std::string options = method() + "-ksp_max_it 2 -pc_type " + preconditioner;
    const Held<KSP> solver = make_solver(declared, options);
    const Held<KSP> reference = make_solver(plain, options);
    for (const bool transposed : {false, true}) {
      EXPECT_TRUE(close(solve(solver, b, {transposed}).x, solve(reference, b, {transposed}).x, 1e-9)) << preconditioner;
    }
  }
}

TEST_P(GeneralKrylov, NewValuesPatternsAndSettingsGiveWhatANewSolverWould) {
  for (const Sparse& entries : {grid(6, 4, 1), grid(4, 3, 1).append(grid(3, 4, 2))}) {
    for (const std::string preconditioner : {"bjacobi", "pbjacobi", "sor"}) {
      const Held<Mat> matrix = make_matrix(MATAIJ, entries, {.block_size = 2});
      const Values b = random_values(entries.rows, 1);
      std::string options = method() + "-pc_type " + preconditioner;
      const Held<KSP> solver = make_solver(matrix, options);
      const auto expect_fresh = [&](const char* change) {
        for (const bool transposed : {false, true}) {
          EXPECT_TRUE(
              close(solve(solver, b, {transposed}).x, solve(make_solver(matrix, options), b, {transposed}).x, 0))
              << preconditioner << " after " << change;
        }
      };
      expect_fresh("nothing");
      ok(MatShift(matrix, 1.5));
      expect_fresh("new values");
      add_entries(matrix, {24, 24, {{0, 23, 0.5}}});
      expect_fresh("a new pattern");
      ok(PCSORSetOmega(pc_of(solver), 1.4));
      options += " -pc_sor_omega 1.4";
      expect_fresh("a new omega");
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, GeneralKrylov, testing::Values(KSPSHEAFGMRES, KSPSHEAFIDR),
                         [](const auto& tested) { return tested.param; });

}  // namespace
}  // namespace sheaf::test
