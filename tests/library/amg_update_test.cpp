// What the multigrid solver keeps from one matrix to the next, what it takes from its caller, and its errors.
#include "benchmarks/multigrid_problems.hpp"
#include "kernels/backend/peak_memory.hpp"
#include "solvers/direct_solver.hpp"
#include "tests/library/amg_support.hpp"

namespace sheaf::test {
namespace {

using testing::IsSubstring;

Csr small_grid(std::uint64_t seed = 0) { return problems::grid(is_slow() ? 6 : 10, 7, 1, seed); }

Csr shifted(const Csr& matrix, Scalar factor, Scalar shift) {
  return changed(matrix, [&](Index i, Index j, Scalar value) { return factor * value + (i == j ? shift : 0); });
}

TEST(DistributedAmgUpdates, NewValuesKeepTheAggregates) {
  for (const int tile : {1, 2}) {
    const Csr matrix = problems::grid(is_slow() ? 5 : 8, 7, 2);
    const AmgCase blocks{.block_size = 2, .tile = tile};
    const Values b = random_vector(matrix.rows(), 1);
    Multigrid multigrid(matrix, blocks);
    // Enough to be recorded.
    for (int k = 0; k < (is_slow() ? 1 : 6); ++k) multigrid.apply(b);
    for (const bool is_promised : {false, true}) {
      const Csr next = shifted(matrix, is_promised ? 0.25 : 4, 0);
      multigrid.set_matrix(next, is_promised);
      EXPECT_EQ(multigrid.solver.analyses(), 1);
      EXPECT_EQ(multigrid.solver.patterns(), 1);
      EXPECT_TRUE(are_close(multigrid.apply(b), Multigrid(next, blocks).apply(b), 1e-6));
    }
    const Csr denser = problems::grid(is_slow() ? 5 : 8, 27, 2);
    EXPECT_PRED_FORMAT2(IsSubstring, "last given on the host", error_of([&] { multigrid.set_matrix(denser, true); }));
  }
}

TEST(DistributedAmgUpdates, StaleAggregatesAndNewPatternsAreNotKept) {
  const Csr matrix = small_grid();
  const Values b = random_vector(matrix.rows(), 1);
  const Csr strong_along_x =
      shifted(with_zero_row_sums(
                  changed(matrix, [](Index i, Index j, Scalar a) { return std::abs(i - j) == 1 ? 1e4 * a : a; })),
              1, 1);
  std::vector<Index> order(matrix.rows());
  for (Index row = 0; row < matrix.rows(); ++row) order[row] = row ^ 1;
  Multigrid multigrid(matrix);
  for (int count = 1; const Csr& next : {strong_along_x, permuted(strong_along_x, order)}) {
    multigrid.set_matrix(next);
    EXPECT_EQ(multigrid.solver.patterns(), count);
    EXPECT_EQ(multigrid.solver.analyses(), ++count);
    EXPECT_EQ(multigrid.apply(b), Multigrid(next).apply(b));
  }
}

TEST(DistributedAmgUpdates, ProlongatorsAreNotSmoothedWhileThatTurnsCoarseDiagonals) {
  const Csr matrix = problems::grid(is_slow() ? 8 : 14, 7);
  const Values b = random_vector(matrix.rows(), 1);
  const Csr lopsided = changed(matrix, [&](Index i, Index, Scalar value) { return i % 29 == 0 ? 1e4 * value : value; });
  const AmgCase deep{.settings = {.hierarchy = {.coarsest_rows = 12}}, .split_seed = 0};
  Multigrid multigrid(matrix, deep);
  const Values expected = multigrid.apply(b);
  multigrid.set_matrix(lopsided);
  EXPECT_EQ(multigrid.solver.analyses(), 2);
  EXPECT_LT(multigrid.iterations(Method::gmres), 60);
  EXPECT_EQ(multigrid.apply(b), Multigrid(lopsided, deep).apply(b));
  multigrid.set_matrix(matrix);
  EXPECT_EQ(multigrid.apply(b), expected);
}

TEST(DistributedAmgUpdates, TakesItsOwnMatrix) {
  const Csr matrix = problems::grid(4, 7, 2);
  const Values b = random_vector(matrix.rows(), 1);
  Multigrid multigrid(matrix, {.block_size = 2, .tile = 2});
  const Values expected = multigrid.apply(b);
  multigrid.solver.set_matrix(multigrid.solver.matrix(), 2);
  EXPECT_EQ(multigrid.apply(b), expected);
  EXPECT_PRED_FORMAT2(IsSubstring, "last given on the host", error_of([&] { multigrid.set_matrix(matrix, true); }));
}

TEST(DistributedAmgUpdates, TakesRowsInAnyOrderAndMatricesOnTheDevice) {
  const Csr matrix = small_grid();
  const Values b = random_vector(matrix.rows(), 1);
  Multigrid expected(matrix);
  const auto [first, end] = own_range(matrix.rows(), 1);
  RowBlock block = split_rows(problems::rows_of(matrix, first, end), first, end - first);
  Csr& owned = block.owned;
  for (Index row = 0; row < owned.rows(); ++row) {
    std::reverse(&owned.column_indices[owned.row_starts[row]], owned.column_indices.data() + owned.row_starts[row + 1]);
    std::reverse(&owned.values[owned.row_starts[row]], owned.values.data() + owned.row_starts[row + 1]);
  }
  Multigrid other(matrix);
  other.solver.set_matrix(BlockRows{block});
  other.solver.set_values(BlockRows{block});
  EXPECT_TRUE(are_close(other.apply(b), expected.apply(b), 1e-6));
  EXPECT_PRED_FORMAT2(IsSubstring, "last given on the device",
                      error_of([&] { other.solver.set_values(expected.solver.matrix()); }));

  other.solver.set_matrix(expected.solver.matrix());
  EXPECT_EQ(other.apply(b), expected.apply(b));
  const int analyses = other.solver.analyses();
  expected.set_matrix(shifted(matrix, 3, 0.01));
  other.solver.set_values(expected.solver.matrix());
  EXPECT_EQ(other.solver.analyses(), analyses);
  EXPECT_EQ(other.apply(b), expected.apply(b));
}

TEST(DistributedAmgUpdates, MemoryStaysFlatWithAKrylovSolver) {
  const Csr matrix = problems::grid(6, 7);
  const Values b = random_vector(matrix.rows(), 1);
  Multigrid multigrid(matrix.rows());
  KrylovSolver krylov(device(), world(), Method::cg);
  krylov.set_options({.fallback_rows = 0});
  const Array<Scalar> own_b = on_device(multigrid.own_part(b));
  const Array<Scalar> x = on_device(multigrid.own_part(b));
  std::size_t bytes = 0;
  const int updates = is_slow() ? 3 : world().size() > 1 ? 20 : 1000;
  for (int update = 0; update < updates; ++update) {
    const Csr next = shifted(matrix, 1 + update, 0.01 * update);
    multigrid.set_matrix(next);
    krylov.set_device_matrix(multigrid.solver.matrix(), update > 0);
    krylov.solve({.relative_tolerance = 1e-3}, own_b.data(), x.data(), multigrid.solver.as_preconditioner());
    ASSERT_TRUE(are_close(reference_product(next, gather_all(x.to_host())), b, 0.02));
    if (update <= 1) bytes = device().allocated_bytes();
    EXPECT_EQ(device().allocated_bytes(), bytes);
  }
  EXPECT_EQ(multigrid.solver.analyses(), 1);
}

TEST(AmgUpdates, ThePeakIsUnderFourTimesTheMatrix) {
  if (!device().is_gpu() && device().properties().processors > 1) GTEST_SKIP() << "each thread adds a workspace";
  const int side = is_slow() ? 16 : 64;
  for (const Csr& matrix :
       {problems::grid(side, 7), problems::coefficient_jumps(side), problems::stretched_cube(side)}) {
    const DeviceRowBlock rows = to_device(device(), {matrix});
    const Array<Scalar> b = on_device(random_vector(matrix.rows(), 1));
    const Array<Scalar> x = on_device(Values(matrix.rows()));
    const PeakMemory peak(device());
    // The inverse of a larger last level would count on so small a grid.
    AmgSolver multigrid(device(), {}, {.hierarchy = {.coarsest_rows = 30}});
    KrylovSolver krylov(device(), {}, Method::cg);
    krylov.set_options({.fallback_rows = 0});
    for (const bool is_known : {false, true}) {
      is_known ? multigrid.set_values(rows) : multigrid.set_matrix(rows);
      krylov.set_device_matrix(rows, is_known);
      krylov.solve({.max_iterations = 1, .fall_back = false}, b.data(), x.data(), multigrid.as_preconditioner());
    }
    EXPECT_LT(peak.bytes(), 4 * CsrView(matrix).bytes());
  }
}

TEST(DistributedAmgUpdates, WhatWasFreedIsMadeAgainToTheBit) {
  const Csr matrix = with_convection(problems::stretched_cube(is_slow() ? 7 : 14), 0.5);
  const Values b = random_vector(matrix.rows(), 1);
  const Values c = random_vector(matrix.rows(), 2);
  Multigrid multigrid(matrix, {{.hierarchy = {.coarsest_rows = 12, .rows_per_rank = 8}}});
  const Values x = multigrid.apply(b);
  const Values y = multigrid.apply(c, true);
  EXPECT_NEAR(dot(c, x), dot(y, b), 1e-5 * std::sqrt(dot(c, c) * dot(x, x)));
  EXPECT_EQ(multigrid.apply(b), x);
  multigrid.set_matrix(matrix, true);
  EXPECT_EQ(multigrid.apply(c, true), y);
  EXPECT_EQ(multigrid.apply(b), x);
  EXPECT_EQ(multigrid.solver.analyses(), 1);
}

TEST(DistributedAmgUpdates, AKrylovSolverFindsTheMembersOfAMatrixOnTheDevice) {
  const Csr grid = problems::grid(5, 7);
  const LinedMatrix mixed = shuffled({grid, 1, {}}, 1);
  KrylovSolver krylov(device(), world(), Method::cg);
  krylov.set_options({.fallback_rows = 0});
  const Csr two = problems::block_diagonal(std::span(&grid, 1), 2);
  for (const Csr& matrix : {grid, two, mixed.matrix, shuffled({two, 1, {}}, 2).matrix, grid}) {
    const Index first = matrix.rows() * world().rank() / world().size();
    const Index end = matrix.rows() * (world().rank() + 1) / world().size();
    const RowBlock block = split_rows(problems::rows_of(matrix, first, end), first, end - first);
    krylov.set_device_matrix(to_device(device(), block));
    EXPECT_EQ(krylov.counts().all, matrix.rows() / grid.rows());
  }
  EXPECT_PRED_FORMAT2(IsSubstring, "takes a preconditioner", error_of([&] { krylov.solve({}, nullptr, nullptr); }));
}

TEST(DistributedAmgUpdates, TakesTheCallersCoarsestSolve) {
  const Csr matrix = with_convection(small_grid(), 0.5);
  const Values b = random_vector(matrix.rows(), 1);
  for (const AmgSmoother smoother : {AmgSmoother::chebyshev, AmgSmoother::sor}) {
    Multigrid multigrid(matrix, {{.smoother = smoother, .precision = AmgPrecision::full}});
    const Values expected = multigrid.apply(b);
    DirectSolver direct(device(), world());
    multigrid.solver.set_coarsest_solve([&](const DeviceRowBlockView& coarsest, int /*block_size*/) {
      direct.factor(to_host(device(), coarsest));
      return CoarsestSolve{[&](const Scalar* from, Scalar* to) { direct.solve(from, to); }};
    });
    EXPECT_EQ(multigrid.set_matrix(matrix).coarsest, AmgCoarsest::callers);
    EXPECT_FALSE(multigrid.solver.is_recordable());
    EXPECT_TRUE(are_close(multigrid.apply(b), expected, 1e-11));
    EXPECT_PRED_FORMAT2(IsSubstring, "no transpose", error_of([&] { multigrid.apply(b, true); }));
    multigrid.solver.set_coarsest_solve({});
    multigrid.set_matrix(matrix);
    EXPECT_EQ(multigrid.apply(b), expected);
  }
}

TEST(DistributedAmgUpdates, TheSummaryAddsUp) {
  const Csr matrix = small_grid();
  const std::size_t before = device().allocated_bytes();
  Multigrid multigrid(matrix);
  const AmgSummary& summary = multigrid.solver.summary();
  EXPECT_EQ(summary.levels[0].rows, matrix.rows());
  EXPECT_EQ(summary.levels[0].entries, std::ssize(matrix.values));
  Offset entries = 0;
  for (const AmgLevelSummary& level : summary.levels) entries += level.entries;
  EXPECT_DOUBLE_EQ(summary.operator_complexity, Scalar(entries) / Scalar(matrix.values.size()));
  EXPECT_LE(multigrid.solver.device_bytes(), device().allocated_bytes() - before);
  EXPECT_PRED_FORMAT2(IsSubstring, "    0 " + std::string(is_slow() ? "        216" : "       1000"),
                      describe(summary));
  EXPECT_PRED_FORMAT2(IsSubstring, "single precision, " + std::to_string(summary.bytes) + " bytes", describe(summary));
}

TEST(DistributedAmgUpdates, BadMatricesAreRejectedOnAllRanks) {
  const Csr matrix = small_grid();
  const Values b = random_vector(matrix.rows(), 1);
  Multigrid multigrid(matrix.rows());
  EXPECT_PRED_FORMAT2(IsSubstring, "has no matrix", error_of([&] { multigrid.apply(b); }));
  multigrid.set_matrix(matrix);
  const Values expected = multigrid.apply(b);
  for (const Scalar bad : Values{0, NAN}) {
    const Csr spoilt =
        changed(matrix, [&](Index i, Index j, Scalar value) { return i == 177 && j == i ? bad : value; });
    EXPECT_PRED_FORMAT2(IsSubstring, "177", error_of([&] { multigrid.set_matrix(spoilt); }));
    EXPECT_PRED_FORMAT2(IsSubstring, "has no matrix", error_of([&] { multigrid.apply(b); }));
  }
  multigrid.solver.set_near_null_space(Values(world().rank() == 0 ? matrix.rows() + 1 : 0, 1), 1);
  EXPECT_PRED_FORMAT2(IsSubstring, "near-null space has", error_of([&] { multigrid.set_matrix(matrix); }));
  multigrid.solver.set_near_null_space({}, 0);
  const Csr wide = from_dense({{1, 2}});
  EXPECT_PRED_FORMAT2(IsSubstring, "square", error_of([&] { multigrid.solver.set_matrix(BlockRows{{wide}}); }));
  multigrid.set_matrix(matrix);
  EXPECT_EQ(multigrid.apply(b), expected);
}

TEST(DistributedAmgUpdates, BadSettingsAreRejected) {
  const auto error_for = [](AmgSettings settings) { return error_of([&] { AmgSolver(device(), world(), settings); }); };
  EXPECT_PRED_FORMAT2(IsSubstring, "smoothing steps, not 9", error_for({.smoothing_steps = 9}));
  EXPECT_PRED_FORMAT2(IsSubstring, "no smoother 7", error_for({.smoother = AmgSmoother{7}}));
  if (world().size() > 1) {
    EXPECT_PRED_FORMAT2(IsSubstring, "differ", error_for({.smoothing_steps = world().rank()}));
  }
  AmgSolver solver(device(), world());
  EXPECT_PRED_FORMAT2(IsSubstring, "not 13", error_of([&] { solver.set_near_null_space({}, 13); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "not 4", error_of([&] { solver.set_coordinates({}, 4); }));
}

}  // namespace
}  // namespace sheaf::test
