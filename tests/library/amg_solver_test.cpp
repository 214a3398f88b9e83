// The multigrid cycle as a linear map, and as a preconditioner on hard matrices.
#include "benchmarks/multigrid_problems.hpp"
#include "tests/library/amg_support.hpp"

namespace sheaf::test {
namespace {

/// Gives small grids three levels or more, of which the second is still spread over the ranks.
constexpr amg::HierarchySettings deep{.coarsest_rows = 12, .rows_per_rank = 8};

int side(int usual = 14) { return is_slow() ? 6 : usual; }

Csr identity(Index rows) {
  Csr matrix;
  matrix.columns = rows;
  for (Index row = 0; row < rows; ++row) {
    matrix.add(row, 1);
    matrix.end_row();
  }
  return matrix;
}

Csr side_by_side(const std::vector<Csr>& parts) { return problems::block_diagonal(parts, Index(parts.size())); }

Scalar energy(const Csr& matrix, const Values& x) { return dot(x, reference_product(matrix, x)); }

struct Variant {
  const char* name;
  AmgSmoother smoother;
  int steps;
  AmgCycle cycle;
  bool is_single;

  AmgCase amg_case() const { return {{deep, smoother, steps, cycle}}; }
};

class DistributedAmgCycle : public testing::TestWithParam<Variant> {};

INSTANTIATE_TEST_SUITE_P(, DistributedAmgCycle,
                         testing::Values(Variant{"Default", AmgSmoother::chebyshev, 0, AmgCycle::v, true},
                                         Variant{"OneStep", AmgSmoother::chebyshev, 1, AmgCycle::v, true},
                                         Variant{"FiveSteps", AmgSmoother::chebyshev, 5, AmgCycle::v, true},
                                         Variant{"W", AmgSmoother::chebyshev, 1, AmgCycle::w, false},
                                         Variant{"L1Jacobi", AmgSmoother::l1_jacobi, 0, AmgCycle::v, true},
                                         Variant{"Sor", AmgSmoother::sor, 2, AmgCycle::w, false},
                                         Variant{"Lines", AmgSmoother::lines, 0, AmgCycle::v, false},
                                         Variant{"Ilu", AmgSmoother::ilu, 0, AmgCycle::v, false}),
                         [](const auto& tested) { return tested.param.name; });

TEST_P(DistributedAmgCycle, IsSymmetricDefiniteAndConvergent) {
  const Csr matrix = problems::grid(side(), 7);
  Multigrid multigrid(matrix, GetParam().amg_case());
  EXPECT_GE(multigrid.solver.summary().levels.size(), 3U);
  EXPECT_EQ(multigrid.solver.summary().is_single_precision, GetParam().is_single);
  const Values u = random_vector(matrix.rows(), 1);
  const Values v = random_vector(matrix.rows(), 2);
  const Values of_u = multigrid.apply(u);
  EXPECT_GT(dot(u, of_u), 0);
  EXPECT_NEAR(dot(v, of_u), dot(u, multigrid.apply(v)), 1e-13 * dot(u, of_u));
  EXPECT_EQ(multigrid.apply(u), of_u);

  // As an iteration of its own, it shrinks even the error that it shrinks least. These cycles come to be recorded.
  Values error = u;
  for (int k = 0; k < (is_slow() ? 3 : 8); ++k) {
    const Scalar before = energy(matrix, error);
    std::ranges::transform(error, multigrid.apply(reference_product(matrix, error)), error.begin(), std::minus{});
    EXPECT_LT(energy(matrix, error), 0.6 * before);
  }
  EXPECT_EQ(multigrid.apply(u), of_u);
  if (!is_slow()) {
    EXPECT_LE(multigrid.iterations(), 22);
  }
}

TEST_P(DistributedAmgCycle, HasATranspose) {
  const Csr grid = problems::grid(side(10), 7);
  Multigrid multigrid(grid.rows(), GetParam().amg_case());
  const Values u = random_vector(grid.rows(), 1);
  const Values v = random_vector(grid.rows(), 2);
  for (const Scalar wind : is_slow() ? Values{1} : Values{1, 1.1}) {
    multigrid.set_matrix(with_convection(grid, wind));
    const Values of_u = multigrid.apply(u);
    EXPECT_NEAR(dot(v, of_u), dot(u, multigrid.apply(v, true)), 1e-13 * dot(u, of_u));
    EXPECT_GT(std::abs(dot(v, of_u) - dot(u, multigrid.apply(v))), 1e-6 * dot(u, of_u));
  }
}

TEST(DistributedAmg, SinglePrecisionChangesTheCycleLittle) {
  const Csr matrix = problems::grid(side(), 27);
  Multigrid single(matrix, {{deep}});
  Multigrid full(matrix, {{.hierarchy = deep, .precision = AmgPrecision::full}});
  EXPECT_FALSE(full.solver.summary().is_single_precision);
  EXPECT_LT(single.solver.summary().bytes, full.solver.summary().bytes);
  const Values b = random_vector(matrix.rows(), 1);
  EXPECT_TRUE(are_close(single.apply(b), full.apply(b), 1e-5));
}

TEST(DistributedAmg, IterationsHardlyGrowWithSizeOrRanks) {
  if (is_slow()) GTEST_SKIP();
  const Csr large = problems::grid(36, 7);
  const int iterations = Multigrid(large, {.split_seed = 0}).iterations();
  EXPECT_LE(iterations, 16);
  EXPECT_LE(3 * iterations, 4 * Multigrid(problems::grid(16, 7), {.is_alone = true}).iterations());
  if (world().size() > 1) {
    EXPECT_LE(3 * iterations, 4 * Multigrid(large, {.is_alone = true}).iterations());
  }
}

TEST(DistributedAmg, StretchingAndJumpsAtMostDoubleTheIterations) {
  if (is_slow()) GTEST_SKIP();
  const int uniform = Multigrid(problems::stretched_cube(20, 1)).iterations();
  for (const Csr& matrix : {problems::stretched_cube(20, 2e4), problems::coefficient_jumps(20, 1e6)}) {
    Multigrid multigrid(matrix);
    EXPECT_LE(multigrid.iterations(), 2 * uniform);
    EXPECT_LT(multigrid.solver.summary().operator_complexity, 3);
  }
}

TEST(DistributedAmg, ASmallMatrixIsSolvedExactly) {
  // The last has to exchange rows. On four ranks some have none.
  for (const Csr& matrix : {problems::grid(4, 7), from_dense({{4, -1, 0}, {-2, 5, 1}, {0, 3, -7}}),
                            from_dense({{1e-9, 1, 0}, {2, 1e-9, 1}, {0, 3, 1}})}) {
    Multigrid multigrid(matrix, {.split_seed = 0});
    EXPECT_EQ(multigrid.solver.summary().levels.size(), 1U);
    EXPECT_EQ(multigrid.solver.summary().coarsest_nullity, 0);
    const Values x = random_vector(matrix.rows(), 1);
    EXPECT_TRUE(are_close(multigrid.apply(reference_product(matrix, x)), x, 1e-10));
    EXPECT_TRUE(are_close(multigrid.apply(reference_product(matrix, x, true), true), x, 1e-10));
  }
}

TEST(DistributedAmg, IsolatedRowsMakeNoDenseSolve) {
  const Index rows = is_slow() ? 1500 : 100000;
  Multigrid alone(identity(rows), {{.hierarchy = {.coarsest_rows = rows}}});
  EXPECT_EQ(alone.solver.summary().coarsest, AmgCoarsest::smoothing);
  EXPECT_LT(alone.solver.summary().bytes, 200 * rows);
  const Values b = random_vector(rows, 1);
  EXPECT_TRUE(are_close(alone.apply(b), b, 0.05));
  if (is_slow()) return;

  Multigrid mixed(side_by_side({identity(2000), problems::grid(12, 7), identity(1000)}));
  EXPECT_LE(mixed.solver.summary().levels.back().rows, 150);
  EXPECT_LE(mixed.iterations(), 16);
}

TEST(DistributedAmg, ALastLevelThatIsLargeIsSmoothed) {
  for (const AmgSmoother smoother : {AmgSmoother::chebyshev, AmgSmoother::sor}) {
    Multigrid multigrid(problems::grid(side(), 7), {{{.coarsest_rows = 4, .max_levels = 2}, smoother, 1}});
    EXPECT_EQ(multigrid.solver.summary().coarsest, AmgCoarsest::smoothing);
    EXPECT_LE(multigrid.iterations(Method::cg, 1e-4), 15);
  }
}

TEST(DistributedAmg, PureNeumannProblemsConverge) {
  const Csr floating = with_zero_row_sums(problems::grid(side(), 7));
  // With one row, the last level is nothing but rounding.
  for (const Offset coarsest_rows : {1, 40}) {
    Multigrid multigrid(floating, {{.hierarchy = {.coarsest_rows = coarsest_rows}}});
    EXPECT_LE(multigrid.iterations(), 18);
  }
  if (is_slow()) return;
  Multigrid two(side_by_side({floating, with_zero_row_sums(problems::coefficient_jumps(12, 1e3))}));
  EXPECT_EQ(two.solver.summary().coarsest_nullity, 2);
  EXPECT_LE(two.iterations(), 25);
  EXPECT_EQ(Multigrid(with_zero_row_sums(problems::grid(4, 7))).iterations(), 1);
}

/// Bars between all neighbouring nodes of a cube, which is not held anywhere.
Csr floating_truss(int nodes_on_side) {
  const Csr neighbours = problems::grid(nodes_on_side, 27);
  const Values at = problems::cube_coordinates(nodes_on_side);
  const auto stiffness = [&](Index node, Index other, int i, int j) {
    return (at[3 * node + i] - at[3 * other + i]) * (at[3 * node + j] - at[3 * other + j]);
  };
  return changed(problems::grid(nodes_on_side, 27, 3), [&](Index row, Index column, Scalar /*value*/) {
    if (row / 3 != column / 3) return -stiffness(row / 3, column / 3, row % 3, column % 3);
    Scalar sum = 0;
    for (const Index other : CsrView(neighbours).columns_of(row / 3))
      sum += stiffness(row / 3, other, row % 3, column % 3);
    return sum;
  });
}

TEST(DistributedAmg, ElasticityTakesRigidBodyModes) {
  const int nodes = is_slow() ? 4 : 9;
  const auto posed = [&](const Csr& matrix, int tile, int dimension) {
    auto multigrid = std::make_unique<Multigrid>(matrix.rows(), AmgCase{.block_size = 3, .tile = tile});
    multigrid->solver.set_coordinates(multigrid->own_part(problems::cube_coordinates(nodes)), dimension);
    multigrid->set_matrix(matrix);
    return multigrid;
  };
  const auto floating = posed(floating_truss(nodes), 3, 3);
  EXPECT_EQ(floating->solver.summary().levels.back().block_size, 6);
  EXPECT_EQ(floating->solver.summary().coarsest_nullity, 6);
  EXPECT_LE(floating->iterations(), 25);
  if (is_slow()) return;
  const Csr clamped = problems::elasticity(nodes, 1);
  EXPECT_LT(posed(clamped, 1, 3)->iterations(), posed(clamped, 1, 2)->iterations());
}

TEST(DistributedAmg, NodesMayJoinRowsOfDifferentMembers) {
  // Rollers: on one face of the cube, each node's first unknown is cut off from all others.
  const int nodes = is_slow() ? 4 : 8;
  const Csr clamped = problems::elasticity(nodes, 1);
  const auto is_held = [&](Index row) { return row % (3 * nodes) == 0; };
  Csr matrix;
  matrix.columns = clamped.columns;
  for (Index row = 0; row < clamped.rows(); ++row) {
    for (Index k = clamped.row_starts[row]; k < clamped.row_starts[row + 1]; ++k) {
      const Index column = clamped.column_indices[k];
      if (column == row || !(is_held(row) || is_held(column))) matrix.add(column, clamped.values[k]);
    }
    matrix.end_row();
  }
  Multigrid multigrid(matrix.rows(), {.block_size = 3});
  multigrid.solver.set_coordinates(multigrid.own_part(problems::cube_coordinates(nodes)), 3);
  multigrid.set_matrix(matrix);
  EXPECT_LE(multigrid.iterations(), 25);
}

TEST(DistributedAmg, AFactorOnTheMatrixDoesNotMatter) {
  const Csr matrix = problems::grid(side(), 7);
  const Values b = random_vector(matrix.rows(), 1);
  const Values expected = Multigrid(matrix, {{deep}}).apply(b);
  for (const Scalar factor : is_slow() ? Values{-1e100} : Values{1e-30, 1e30, -1, 1e-100, -1e100}) {
    Multigrid scaled(changed(matrix, [&](Index, Index, Scalar value) { return factor * value; }), {{deep}});
    EXPECT_TRUE(scaled.solver.summary().is_single_precision);
    Values x = scaled.apply(b);
    for (Scalar& value : x) value *= factor;
    EXPECT_TRUE(are_close(x, expected, 1e-5)) << factor;
  }
}

TEST(DistributedAmg, RowsMayBeScaled) {
  if (is_slow()) GTEST_SKIP();
  const Csr matrix = problems::grid(14, 7);
  const int plain = Multigrid(matrix).iterations();

  // Unknowns in units from 1e-30 to 1e30, which the near-null space shares.
  Values units(matrix.rows());
  for (Index row = 0; row < matrix.rows(); ++row) units[row] = std::pow(1e30, 2 * problems::uniform(row) - 1);
  const Csr mixed = changed(matrix, [&](Index i, Index j, Scalar value) { return value / (units[i] * units[j]); });
  Multigrid multigrid(matrix.rows());
  multigrid.solver.set_near_null_space(multigrid.own_part(units), 1);
  EXPECT_TRUE(multigrid.set_matrix(mixed).is_single_precision);
  Values error = units;
  for (int k = 0; k < 3; ++k) {
    std::ranges::transform(error, multigrid.apply(reference_product(mixed, error)), error.begin(), std::minus{});
  }
  EXPECT_LT(energy(mixed, error), 0.1 * energy(mixed, units));

  const auto uneven = [](Index i, Index /*j*/, Scalar value) { return value * std::pow(100, problems::uniform(i)); };
  const auto graded = [](Index i, Index /*j*/, Scalar value) { return value * std::pow(1.005, i); };
  const auto half_negated = [&](Index i, Index /*j*/, Scalar value) { return i < matrix.rows() / 2 ? -value : value; };
  for (const Csr& scaled : {changed(matrix, uneven), changed(matrix, graded), changed(matrix, half_negated)}) {
    EXPECT_LE(Multigrid(scaled).iterations(Method::gmres), 2 * plain);
  }
}

TEST(DistributedAmg, FindsTheNearNullVectorOfScaledUnknowns) {
  const Csr matrix = problems::grid(side(), 7);
  const auto in_units_up_to = [&](Scalar most) {
    const auto unit = [=](Index i) { return std::pow(most, problems::uniform(i)); };
    return changed(matrix, [&](Index i, Index j, Scalar value) { return value * (unit(i) * unit(j)); });
  };
  Multigrid multigrid(matrix, {{deep}});
  const Values b = random_vector(matrix.rows(), 1);
  const Values before = multigrid.apply(b);
  const int plain = multigrid.iterations();
  for (const Scalar most : {1e2, 1e6}) {
    multigrid.set_matrix(in_units_up_to(most), true);
    EXPECT_LE(multigrid.iterations(), plain + 3) << most;
  }
  multigrid.set_matrix(matrix, true);
  EXPECT_EQ(multigrid.apply(b), before);
}

TEST(DistributedAmg, ABadMemberIsAnErrorUnlessItIsToBeConfined) {
  const Csr good = problems::grid(side(8), 7);
  const Csr bad = changed(good, [](Index i, Index /*j*/, Scalar value) { return i == 5 ? NAN : value; });
  const Csr both = side_by_side({bad, good});
  const AmgCase confining{{.hierarchy = deep, .confines_failures = true}};
  EXPECT_THROW(Multigrid{both}, Error);
  EXPECT_THROW(Multigrid(bad, confining), Error);

  Multigrid multigrid(both, confining);
  EXPECT_NE(multigrid.solver.summary().failure.find("row 5"), std::string::npos);
  const Values wanted = random_vector(both.rows(), 1);
  Values error = multigrid.apply(reference_product(both, wanted));
  for (Index row = 0; row < both.rows(); ++row) {
    EXPECT_EQ(std::isnan(error[row]), row < bad.rows());
    error[row] -= wanted[row];
  }
  const auto of_good = [&](const Values& x) { return Values(x.begin() + bad.rows(), x.end()); };
  EXPECT_LT(energy(good, of_good(error)), 0.1 * energy(good, of_good(wanted)));
}

TEST(DistributedAmg, TakesDoublePrecisionWhereSingleIsNotEnough) {
  const Csr matrix = problems::grid(side(), 7);
  // Boundary rows of the identity, whose columns stay, in a matrix that is far larger.
  const auto out_of_range = [](Index i, Index j, Scalar value) { return i % 50 != 0 ? 1e90 * value : i == j ? 1 : 0; };
  const auto nearly_singular = [&](Index i, Index j, Scalar value) { return i == j ? value * (1 + 1e-12) : value; };
  for (const Csr& hard : {changed(matrix, out_of_range), changed(with_zero_row_sums(matrix), nearly_singular)}) {
    Multigrid automatic(hard, {{deep}});
    const Values b = random_vector(matrix.rows(), 1);
    EXPECT_FALSE(automatic.solver.summary().is_single_precision);
    EXPECT_EQ(automatic.apply(b), Multigrid(hard, {{.hierarchy = deep, .precision = AmgPrecision::full}}).apply(b));
  }
}

TEST(DistributedAmg, ConvectionConvergesUnderGmres) {
  for (const Scalar wind : is_slow() ? Values{2} : Values{0.2, 2, 20}) {
    EXPECT_LE(Multigrid(with_convection(problems::grid(side(20), 7), wind)).iterations(Method::gmres), 25) << wind;
  }
}

}  // namespace
}  // namespace sheaf::test
