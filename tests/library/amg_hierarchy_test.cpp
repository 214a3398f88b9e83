// Multigrid's levels, gathered from the ranks, against naive products and what their candidates must become.
#include <numbers>

#include "benchmarks/multigrid_problems.hpp"
#include "kernels/backend/peak_memory.hpp"
#include "solvers/amg/hierarchy.hpp"
#include "tests/library/sparse_product_support.hpp"

namespace sheaf::test {
namespace {

using amg::Hierarchy;

constexpr amg::HierarchySettings small_levels{.coarsest_rows = 12, .rows_per_rank = 8};

struct Problem {
  Csr matrix;
  int block_size = 1;
  /// None stands for the default.
  std::vector<Values> candidates = {};
};

/// This rank's part, by own_range().
struct OwnPart {
  OwnPart(const Problem& problem, std::uint32_t seed) : block_size(problem.block_size) {
    const auto [first_node, end_node] = own_range(problem.matrix.rows() / block_size, seed);
    const Index first = first_node * block_size;
    const Index end = end_node * block_size;
    const RowBlock block = split_rows(problems::rows_of(problem.matrix, first, end), first, end - first);
    rows = {copy_to_device(block.owned), block.ghosts.empty() ? DeviceCsr() : copy_to_device(block.remote),
            block.ghosts};
    Values own;
    for (const Values& vector : problem.candidates) own.insert(own.end(), vector.begin() + first, vector.begin() + end);
    vectors = on_device(own);
    candidates = {vectors.data(), static_cast<int>(problem.candidates.size())};
  }

  Hierarchy build(amg::HierarchySettings settings = small_levels) const {
    Hierarchy hierarchy(device(), world(), settings);
    hierarchy.build(rows, block_size, candidates);
    return hierarchy;
  }

  int block_size;
  DeviceRowBlock rows;
  Array<Scalar> vectors;
  amg::Candidates candidates;
};

Csr whole(const DeviceRowBlockView& view) {
  struct Item {
    Offset column;
    Scalar value;
  };
  const RowBlock block = to_host(device(), view);
  const Offset first_column = world().sum_before(view.owned.columns);
  std::vector<Item> items;
  for (Index row = 0; row < view.owned.rows; ++row) {
    const auto begin = std::ssize(items);
    for (Index k = block.owned.row_starts[row]; k < block.owned.row_starts[row + 1]; ++k)
      items.push_back({first_column + block.owned.column_indices[k], block.owned.values[k]});
    if (view.remote.entries > 0) {
      for (Index k = block.remote.row_starts[row]; k < block.remote.row_starts[row + 1]; ++k)
        items.push_back({block.ghosts[block.remote.column_indices[k]], block.remote.values[k]});
    }
    std::ranges::sort(items.begin() + begin, items.end(), {}, &Item::column);
    items.push_back({-1, 0});
  }
  Offset columns = view.owned.columns;
  world().sum({&columns, 1});
  Csr result;
  result.columns = static_cast<Index>(columns);
  for (const Item& item : gather_all(items))
    item.column < 0 ? result.end_row() : result.add(static_cast<Index>(item.column), item.value);
  return result;
}

Values whole(const Scalar* own, Index size) {
  Values values(size);
  device().transfer(values.data(), own, size * sizeof(Scalar));
  return gather_all(values);
}

/// With row sums of 0.
Csr floating(Csr matrix) {
  const Values sums = reference_product(matrix, Values(matrix.rows(), 1));
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k)
      matrix.values[k] -= matrix.column_indices[k] == row ? sums[row] : 0;
  }
  return matrix;
}

/// From a function of the row and a column at most `reach` away. Zeros are not stored.
Csr banded(Index rows, Index reach, const std::function<Scalar(Index, Index)>& entry) {
  Csr matrix;
  matrix.columns = rows;
  for (Index row = 0; row < rows; ++row) {
    for (Index column = std::max(0, row - reach); column < std::min(rows, row + reach + 1); ++column) {
      if (const Scalar value = entry(row, column); value != 0) matrix.add(column, value);
    }
    matrix.end_row();
  }
  return matrix;
}

/// Bilinear elements on a square, whose couplings along x are `along_x` times those along y.
Csr bilinear(Index side, Scalar along_x) {
  return banded(side * side, side + 1, [=](Index row, Index column) {
    const Index dx = std::abs(row % side - column % side);
    const Index dy = std::abs(row / side - column / side);
    if (dx > 1 || dy > 1) return 0.0;
    return along_x * (dx == 0 ? 2 : -1) * (dy == 0 ? 4 : 1) + (dy == 0 ? 2 : -1) * (dx == 0 ? 4 : 1);
  });
}

std::vector<Values> rigid_body_modes(const Values& coordinates, int dimension) {
  const auto rows = static_cast<Index>(coordinates.size());
  const Values all =
      amg::rigid_body_modes(device(), on_device(coordinates).data(), rows / dimension, dimension).to_host();
  std::vector<Values> modes;
  for (auto at = all.begin(); at != all.end(); at += rows) modes.emplace_back(at, at + rows);
  return modes;
}

/// Bars between the neighbours of a square grid, with nothing held, so the rigid-body modes are its null space. Most of
/// its blocks are not full. Where `is_layered`, bars along y are so stiff that aggregates are lines.
Problem truss(Index side, bool is_layered = false) {
  Values coordinates;
  for (Index y = 0; y < side; ++y) {
    for (Index x = 0; x < side; ++x) coordinates.insert(coordinates.end(), {1000.0 + x, Scalar(y)});
  }
  const auto bar = [&](Index a, Index b, int i, int j) {
    const std::array<Index, 2> step{a % side - b % side, a / side - b / side};
    if (b < 0 || b >= side * side || std::abs(step[0]) > 1 || std::abs(step[1]) > 1) return 0.0;
    const Scalar stiffness = 1 + problems::uniform(a + b) + (is_layered && step[0] == 0 ? 100 : 0);
    return stiffness * step[i] * step[j];
  };
  const auto entry = [&](Index row, Index column) {
    if (row / 2 != column / 2) return -bar(row / 2, column / 2, row % 2, column % 2);
    Scalar sum = 0;
    for (Index other = row / 2 - side - 1; other <= row / 2 + side + 1; ++other)
      sum += bar(row / 2, other, row % 2, column % 2);
    return sum;
  };
  return {banded(2 * side * side, 2 * side + 3, entry), 2, rigid_body_modes(coordinates, 2)};
}

Problem elastic_cube(int side) {
  return {problems::elasticity(side), 3, rigid_body_modes(problems::cube_coordinates(side), 3)};
}

void expect_galerkin(const Hierarchy& hierarchy) {
  const std::span<const amg::Level> levels = hierarchy.levels();
  for (std::size_t i = 0; i < levels.size(); ++i) {
    SCOPED_TRACE(i);
    const Csr matrix = whole(levels[i].matrix);
    EXPECT_EQ(levels[i].global_rows, matrix.rows());
    EXPECT_EQ(levels[i].global_entries, std::ssize(matrix.values));
    Values inverses = diagonal(matrix);
    for (Scalar& value : inverses) value = 1 / value;
    EXPECT_EQ(whole(levels[i].inverse_diagonal, levels[i].matrix.owned.rows), inverses);
    if (i + 1 == levels.size()) break;

    const Csr prolongator = whole(levels[i].prolongator);
    const Csr restrictor = whole(levels[i].restrictor);
    EXPECT_TRUE(are_same_matrix(restrictor, transpose(prolongator)));
    const Csr coarse = whole(levels[i + 1].matrix);
    Csr expected = naive_product(restrictor, naive_product(matrix, prolongator));
    ASSERT_EQ(coarse.column_indices, expected.column_indices);
    // A row that vanishes is given a diagonal.
    for (Index row = 0; row < coarse.rows(); ++row) {
      for (Index k = coarse.row_starts[row]; k < coarse.row_starts[row + 1]; ++k) {
        if (coarse.column_indices[k] == row && std::abs(expected.values[k]) < 1e-12)
          expected.values[k] = coarse.values[k];
      }
    }
    EXPECT_TRUE(are_close(coarse.values, expected.values, 1e-11));
  }
}

/// For a matrix that annihilates its candidates.
void expect_reproduced(const Hierarchy& hierarchy, const std::vector<Values>& candidates) {
  const std::span<const amg::Level> levels = hierarchy.levels();
  ASSERT_GE(levels.size(), 2U);
  const amg::Candidates coarsest = hierarchy.coarsest_candidates();
  ASSERT_EQ(coarsest.count, std::ssize(candidates));
  const Index rows = levels.back().matrix.owned.rows;
  for (int c = 0; c < coarsest.count; ++c) {
    Values vector = whole(coarsest.vectors + Offset{c} * rows, rows);
    for (auto i = std::ssize(levels) - 2; i >= 0; --i) vector = reference_product(whole(levels[i].prolongator), vector);
    EXPECT_TRUE(are_close(vector, candidates[c], 1e-9)) << " in candidate " << c;
  }
}

void expect_same_bits(const Hierarchy& actual, const Hierarchy& expected) {
  ASSERT_EQ(actual.levels().size(), expected.levels().size());
  for (std::size_t i = 0; i < actual.levels().size(); ++i) {
    const amg::Level& a = actual.levels()[i];
    const amg::Level& b = expected.levels()[i];
    EXPECT_EQ(a.spectral_radius, b.spectral_radius);
    for (const auto part : {&amg::Level::matrix, &amg::Level::prolongator, &amg::Level::restrictor})
      EXPECT_EQ(whole(a.*part).values, whole(b.*part).values) << " on level " << i;
  }
}

TEST(DistributedHierarchy, CoarseLevelsAreGalerkinProducts) {
  const int side = is_slow() ? 5 : 9;
  Csr windy = problems::grid(side, 7);
  for (std::size_t k = 0; k < windy.values.size(); ++k) windy.values[k] *= 1 + 0.1 * problems::uniform(k);
  for (std::uint32_t seed = 0;
       const Problem& problem : {Problem{problems::grid(side, 27)}, Problem{windy},
                                 Problem{problems::grid(side - 1, 7, 2), 2}, elastic_cube(side - 2)}) {
    SCOPED_TRACE(++seed);
    const OwnPart own(problem, seed);
    const Hierarchy hierarchy = own.build();
    ASSERT_GE(hierarchy.levels().size(), 2U);
    expect_galerkin(hierarchy);
    EXPECT_TRUE(hierarchy.ends_small());
    const amg::Level& last = hierarchy.levels().back();
    EXPECT_EQ(last.matrix.owned.rows, world().rank() == 0 ? last.global_rows : 0);
  }
}

TEST(DistributedHierarchy, NullVectorsAreReproducedDespiteTruncation) {
  const Csr plain = floating(problems::grid(is_slow() ? 6 : 10, 27));
  expect_reproduced(OwnPart({plain}, 1).build(), {Values(plain.rows(), 1)});

  Problem scaled{floating(problems::coefficient_jumps(8, 100)), 1, {random_vector(512, 2)}};
  Values& vector = scaled.candidates[0];
  for (Scalar& value : vector) value = std::copysign(0.5 + std::abs(value), value);
  for (Index row = 0; row < scaled.matrix.rows(); ++row) {
    for (Index k = scaled.matrix.row_starts[row]; k < scaled.matrix.row_starts[row + 1]; ++k)
      scaled.matrix.values[k] /= vector[row] * vector[scaled.matrix.column_indices[k]];
  }
  for (const Problem& problem : {scaled, truss(12), truss(9, true)})
    expect_reproduced(OwnPart(problem, 3).build(), problem.candidates);
}

TEST(DistributedHierarchy, DependentCandidatesLeaveUsableLevels) {
  Problem problem = truss(10);
  problem.candidates.insert(problem.candidates.begin() + 1, problem.candidates[0]);
  problem.candidates.emplace_back(problem.matrix.rows(), 0);
  const OwnPart own(problem, 4);
  const Hierarchy hierarchy = own.build({.coarsest_rows = 40});
  expect_galerkin(hierarchy);
  expect_reproduced(hierarchy, problem.candidates);
}

TEST(DistributedHierarchy, StretchedElementsAreCoarsenedAlongTheirStrongDirection) {
  constexpr Index side = 15;
  for (const Scalar along_x : {1e-8, 1e8}) {
    const OwnPart own({bilinear(side, along_x)}, 5);
    const Hierarchy hierarchy = own.build();
    const Csr restrictor = whole(hierarchy.levels()[0].restrictor);
    EXPECT_GT(restrictor.rows(), 2 * side);
    EXPECT_LT(restrictor.rows(), side * side / 2);
    const auto line = [&](Index node) { return along_x > 1 ? node / side : node % side; };
    for (Index row = 0; row < restrictor.rows(); ++row) {
      const std::span<const Index> nodes = CsrView(restrictor).columns_of(row);
      EXPECT_TRUE(std::ranges::all_of(nodes, [&](Index node) { return line(node) == line(nodes[0]); }));
    }
  }
}

TEST(DistributedHierarchy, StiffIslandsShareNoAggregate) {
  // A chain in which every fifth link is weak.
  const Csr chain =
      floating(banded(60, 1, [](Index row, Index column) { return std::max(row, column) % 5 == 0 ? -1 : -1e6; }));
  const OwnPart own({chain}, 6);
  const Hierarchy hierarchy = own.build({.coarsest_rows = 30});
  const Csr restrictor = whole(hierarchy.levels()[0].restrictor);
  EXPECT_GE(restrictor.rows(), 12);
  for (Index row = 0; row < restrictor.rows(); ++row) {
    const std::span<const Index> nodes = CsrView(restrictor).columns_of(row);
    EXPECT_EQ(nodes.front() / 5, nodes.back() / 5);
  }
}

TEST(DistributedHierarchy, AggregatesCrossTheRanksBorders) {
  // Every connection is between ranks that each own one layer.
  constexpr Index layer = 20;
  const Index rows = layer * world().size();
  const Csr columns = banded(rows, layer, [](Index row, Index column) {
    return row == column ? 2 : std::abs(row - column) == layer ? -1 : 0;
  });
  const Index first = layer * world().rank();
  const RowBlock block = split_rows(problems::rows_of(columns, first, first + layer), first, layer);
  const DeviceRowBlock own = to_device(device(), block);
  Hierarchy hierarchy(device(), world(), small_levels);
  hierarchy.build(own);
  ASSERT_EQ(hierarchy.levels().size() > 1, world().size() > 1);
  if (world().size() > 1) {
    EXPECT_LE(hierarchy.levels()[1].global_rows, rows / 2);
  }
}

TEST(DistributedHierarchy, IsolatedAndDominantRowsAreLeftOut) {
  const Index size = is_slow() ? 1000 : 100000;
  const OwnPart identity({banded(size, 0, [](Index, Index) { return 1; })}, 7);
  const Hierarchy stopped = identity.build();
  EXPECT_EQ(stopped.levels().size(), 1U);
  EXPECT_FALSE(stopped.ends_small());
  EXPECT_EQ(stopped.levels()[0].spectral_radius, 1);

  // A chain with penalties on every tenth row, and then rows on their own.
  const auto entry = [](Index row, Index column) {
    return row != column ? (std::max(row, column) < 100 ? -1 : 0) : row % 10 == 0 ? 1e12 : 2;
  };
  const OwnPart own({banded(300, 1, entry)}, 8);
  const Hierarchy hierarchy = own.build();
  const Csr prolongator = whole(hierarchy.levels()[0].prolongator);
  for (Index row = 0; row < 300; ++row)
    EXPECT_EQ(CsrView(prolongator).length(row) == 0, row >= 100 || row % 10 == 0) << row;
  expect_galerkin(hierarchy);
}

TEST(DistributedHierarchy, FixedComponentsGetNoCorrection) {
  Problem problem = truss(10);
  Csr& matrix = problem.matrix;
  const auto is_fixed = [](Index row) { return row < 60 && row % 2 == 1; };
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      const Index column = matrix.column_indices[k];
      if (column != row && (is_fixed(row) || is_fixed(column))) matrix.values[k] = 0;
    }
  }
  const OwnPart own(problem, 16);
  const Hierarchy hierarchy = own.build();
  expect_galerkin(hierarchy);
  const Csr prolongator = whole(hierarchy.levels()[0].prolongator);
  const Values correction = reference_product(prolongator, random_vector(prolongator.columns, 1));
  for (Index row = 0; row < matrix.rows(); ++row) EXPECT_EQ(correction[row] == 0, is_fixed(row)) << row;
}

TEST(DistributedHierarchy, TinyMatricesAndOneHugeRow) {
  for (const Index rows : {0, 1, 3}) {
    const OwnPart own({banded(rows, 1, [](Index row, Index column) { return row == column ? 2 : -1; })}, 9);
    const Hierarchy hierarchy = own.build({.coarsest_rows = 1});
    EXPECT_EQ(hierarchy.levels().size(), rows == 3 ? 2U : 1U);
    expect_galerkin(hierarchy);
  }
  std::mt19937 random(1);
  Csr star = arrow_matrix(is_slow() ? 500 : 20000, random);
  std::ranges::fill(star.values, -1);
  const OwnPart own({floating(star)}, 10);
  const Hierarchy hierarchy = own.build();
  EXPECT_TRUE(hierarchy.ends_small());
  expect_reproduced(hierarchy, {Values(star.rows(), 1)});
}

TEST(DistributedHierarchy, SpectralRadiusIsEstimatedFromAbove) {
  // Bilinear elements have a radius of nearly 1.5 and Gershgorin's bound of 2, whatever their sign.
  for (const Scalar sign : {1.0, -1e-200}) {
    Csr matrix = bilinear(20, 1);
    for (Scalar& value : matrix.values) value *= sign;
    const OwnPart own({matrix}, 11);
    const Hierarchy hierarchy = own.build();
    const Scalar cosine = std::cos(std::numbers::pi / 21);
    const Scalar radius = 1 + cosine * cosine / 2;
    EXPECT_GT(hierarchy.levels()[0].spectral_radius, radius);
    EXPECT_LT(hierarchy.levels()[0].spectral_radius, 1.11 * radius);
    EXPECT_TRUE(hierarchy.ends_small());
  }
}

TEST(DistributedHierarchy, RefreshGivesTheBitsOfABuildOnTheSameAggregates) {
  for (Problem problem : {Problem{problems::grid(is_slow() ? 5 : 9, 7)}, truss(8)}) {
    auto own = std::make_unique<OwnPart>(problem, 12);
    Hierarchy hierarchy = own->build();
    const std::size_t bytes = hierarchy.device_bytes();
    // A power of two changes no choice.
    for (Scalar& value : problem.matrix.values) value *= 16;
    own = std::make_unique<OwnPart>(problem, 12);
    EXPECT_TRUE(hierarchy.refresh(own->rows));
    expect_same_bits(hierarchy, own->build());

    for (std::size_t k = 0; k < problem.matrix.values.size(); ++k)
      problem.matrix.values[k] *= 1 + 0.01 * problems::uniform(k);
    own = std::make_unique<OwnPart>(problem, 12);
    EXPECT_TRUE(hierarchy.refresh(own->rows));
    expect_galerkin(hierarchy);
    EXPECT_EQ(hierarchy.device_bytes(), bytes);
  }
}

TEST(DistributedHierarchy, OnlyOtherStrongConnectionsMakeItStale) {
  const OwnPart first({problems::grid(6, 7, 1, 1)}, 13);
  Hierarchy hierarchy = first.build();
  const OwnPart redrawn({problems::grid(6, 7, 1, 2)}, 13);
  EXPECT_TRUE(hierarchy.refresh(redrawn.rows));
  const OwnPart stretched({problems::stretched_cube(6)}, 13);
  EXPECT_FALSE(hierarchy.refresh(stretched.rows));
  expect_same_bits(hierarchy, stretched.build());
  EXPECT_TRUE(hierarchy.refresh(stretched.rows));
}

TEST(DistributedHierarchy, ComplexityIsBelowTwoAndBytesAreCounted) {
  if (is_slow()) GTEST_SKIP() << "too large for the emulator";
  for (const Problem& problem : {Problem{problems::grid(24, 7)}, Problem{problems::coefficient_jumps(24)},
                                 Problem{problems::stretched_cube(24)}, elastic_cube(12)}) {
    const OwnPart own(problem, 14);
    const std::size_t before = device().allocated_bytes();
    const Hierarchy hierarchy = own.build({});
    EXPECT_LT(hierarchy.operator_complexity(), 2);
    EXPECT_NEAR(hierarchy.device_bytes(), device().allocated_bytes() - before, 1 << 17);
  }
}

TEST(Hierarchy, APoissonProblemLeavesMemoryForTheCycle) {
  if (is_slow()) GTEST_SKIP() << "too large for the emulator";
  const Csr matrix = problems::grid(40, 7);
  const DeviceCsr own(device(), matrix);
  const PeakMemory peak(device());
  Hierarchy hierarchy(device(), {});
  hierarchy.build({own});
  EXPECT_LT(peak.bytes(), 3 * CsrView(matrix).bytes());
}

TEST(DistributedHierarchy, ErrorsNameTheirCauseOnEveryRank) {
  const Problem good{problems::grid(4, 7)};
  const OwnPart own(good, 15);
  Hierarchy hierarchy(device(), world(), small_levels);
  const auto expect_error = [&](const std::string& cause, const std::function<void()>& work) {
    const std::string message = error_of(work);
    EXPECT_NE(message.find(cause), std::string::npos) << message;
    EXPECT_TRUE(hierarchy.levels().empty());
  };
  expect_error("must follow build()", [&] { hierarchy.refresh(own.rows); });
  expect_error("threshold", [] { Hierarchy(device(), world(), {.strength_threshold = 2}); });
  expect_error("block size of 0", [&] { hierarchy.build(own.rows, 0); });
  expect_error("not 13", [&] { hierarchy.build(own.rows, 1, {nullptr, 13}); });
  Problem bad = good;
  bad.candidates = {Values(64, 1)};
  bad.candidates[0][60] = INFINITY;
  expect_error("near-null space", [&] { OwnPart(bad, 15).build(); });
  const Csr gap = banded(64, 1, [](Index row, Index column) { return row != column ? -1 : row == 50 ? 0 : 2; });
  expect_error("missing in row 50", [&] { OwnPart({gap}, 15).build(); });

  hierarchy.build(own.rows);
  expect_error("another pattern", [&] { hierarchy.refresh(OwnPart({gap}, 15).rows); });
  hierarchy.build(own.rows);
  bad.matrix.values[bad.matrix.row_starts[40]] = NAN;
  expect_error("row 40", [&] { hierarchy.refresh(OwnPart(bad, 15).rows); });
  hierarchy.build(own.rows);
  expect_galerkin(hierarchy);
}

}  // namespace
}  // namespace sheaf::test
