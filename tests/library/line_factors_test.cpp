// LineFactors on the device under test. Right-hand sides are made from known solutions, in long double, and corners are
// compared with dense inverses.
#include "tests/library/segment_system.hpp"

namespace sheaf::test::segment_systems {
namespace {

void expect_solves(System& system, LineFactors& factors) {
  const Values solution = system.random_solution();
  for (const bool transposed : {false, true}) {
    EXPECT_TRUE(are_close(system.solve(factors, system.times(solution, transposed), transposed), solution, 1e-12))
        << "transposed: " << transposed;
  }
}

/// The rows of a segment's inverse, by Gauss-Jordan elimination that pivots among all its rows.
std::vector<std::vector<long double>> dense_inverse(System& system, Index segment) {
  const int size = system.size;
  const int n = system.segments.length(segment) * size;
  std::vector rows(n, std::vector<long double>(std::size_t{2} * n));
  for (int i = 0; i < n; ++i) rows[i][n + i] = 1;
  system.each_block(segment, [&](Band band, Index k, Index other) {
    const Block values = system.block(band, system.row(segment, k));
    for (int i = 0; i < size; ++i) {
      for (int j = 0; j < size; ++j) rows[k * size + i][other * size + j] = values(i, j);
    }
  });
  for (int k = 0; k < n; ++k) {
    std::swap(rows[k], *std::ranges::max_element(rows.begin() + k, rows.end(), {},
                                                 [&](const auto& row) { return std::abs(row[k]); }));
    for (int j = 2 * n - 1; j >= k; --j) rows[k][j] /= rows[k][k];
    for (int i = 0; i < n; ++i) {
      for (int j = 2 * n - 1; i != k && j >= k && rows[i][k] != 0; --j) rows[i][j] -= rows[i][k] * rows[k][j];
    }
  }
  for (auto& row : rows) row.erase(row.begin(), row.begin() + n);
  return rows;
}

void expect_corners(System& system, LineFactors& factors) {
  const int size = system.size;
  const Segments& segments = system.segments;
  for (Index group = 0; group < segments.groups(); ++group) {
    Values expected;
    for (Index segment = segments.group_starts[group]; segment < segments.group_starts[group + 1]; ++segment) {
      const auto inverse = dense_inverse(system, segment);
      const int last = (segments.length(segment) - 1) * size;
      for (int corner = 0; corner < 4; ++corner) {
        for (int k = 0; k < size * size; ++k)
          expected.push_back(static_cast<Scalar>(inverse[corner / 2 * last + k % size][corner % 2 * last + k / size]));
      }
    }
    expected.push_back(7);
    const Array<Scalar> corners = on_device(Values(expected.size(), 7));
    factors.corners(group, corners.data());
    EXPECT_TRUE(are_close(corners.to_host(), expected, 1e-13)) << "corners of group " << group;
  }
}

/// Entries off the lines, which couple each row to its own segment, to other groups' rows and to ghosts.
struct OffLine {
  int tile;
  std::vector<OffLineView::Range> ranges;
  std::vector<Index> columns;
  Values values;
  Values ghosts;

  OffLine(const System& system, int tile_size)
      : tile(tile_size), ranges(system.unknowns() / tile), ghosts(random_vector(3 * system.size, 2)) {
    std::mt19937 random(3);
    const Segments& segments = system.segments;
    for (Index group = 0; group < segments.groups(); ++group) {
      const std::vector<Index> others = system.unknowns_of(segments.groups() - 1 - group);
      for (Index segment = segments.group_starts[group]; segment < segments.group_starts[group + 1]; ++segment) {
        const std::vector<Index> own = system.unknowns_of(segment, segment + 1);
        const auto among = [&](const std::vector<Index>& list) { return list[random() % list.size()] / tile * tile; };
        for (std::size_t k = 0; k < own.size(); k += tile) {
          const Index first = static_cast<Index>(columns.size());
          if (random() % 2 != 0) columns.push_back(among(others));
          if (random() % 2 != 0) columns.push_back(~static_cast<Index>(random() % ghosts.size() / tile * tile));
          if (random() % 2 != 0) columns.push_back(among(own));
          ranges[own[k] / tile] = {first, static_cast<Index>(columns.size())};
        }
      }
    }
    values = random_vector(static_cast<Index>(columns.size()) * tile * tile, 4);
  }

  void add_product(const Values& x, Values& sums) const {
    for (Index i = 0; i < std::ssize(sums); ++i) {
      for (Index k = ranges[i / tile].first; k < ranges[i / tile].end; ++k) {
        for (int j = 0; j < tile; ++j) {
          sums[i] +=
              values[(k * tile + j) * tile + i % tile] * (columns[k] < 0 ? ghosts[~columns[k] + j] : x[columns[k] + j]);
        }
      }
    }
  }
};

enum class Target { apart, b, old };

struct Mode {
  Target target;
  bool has_old;
  Scalar omega;
  /// Of R: 0, 1, or 2 for the block size.
  int tile;
  bool transposed;
};

/// The system's groups must mirror each other, with an empty one in the middle.
void expect_update(System& system, LineFactors& factors, Index group, const Mode& mode) {
  const OffLine off_line(system, mode.tile == 2 ? system.size : 1);
  const Values solution = system.random_solution();
  const Values old = random_vector(system.unknowns(), 5);
  Values b = system.times(solution, mode.transposed);
  if (mode.has_old && mode.tile != 0) off_line.add_product(old, b);
  const std::array before{Values(b.size(), 7), b, old};
  const std::array vectors{on_device(before[0]), on_device(b), on_device(old)};
  const Array<OffLineView::Range> ranges(device(), "test", off_line.ranges);
  const Array<Index> columns(device(), "test", off_line.columns);
  const Array<Scalar> values = on_device(off_line.values);
  const Array<Scalar> ghosts = on_device(off_line.ghosts);
  const int target = static_cast<int>(mode.target);
  factors.solve(group,
                {vectors[1].data(),
                 vectors[target].data(),
                 mode.has_old ? vectors[2].data() : nullptr,
                 mode.omega,
                 {mode.tile == 0 ? 0 : off_line.tile, ranges.data(), columns.data(), values.data(), ghosts.data()},
                 mode.transposed});
  Values expected = before[target];
  for (const Index i : system.unknowns_of(group))
    expected[i] = (mode.has_old ? (1 - mode.omega) * old[i] : 0) + mode.omega * solution[i];
  SCOPED_TRACE(testing::Message() << "group " << group << ", target " << target << ", old " << mode.has_old
                                  << ", omega " << mode.omega << ", tile " << mode.tile << ", transposed "
                                  << mode.transposed);
  EXPECT_TRUE(are_close(vectors[target].to_host(), expected, 1e-12));
  for (int k = 0; k < 3; ++k) EXPECT_TRUE(k == target || vectors[k].to_host() == before[k]);
}

class LineBlockSizes : public testing::TestWithParam<int> {};

TEST_P(LineBlockSizes, SolvesAndFindsCorners) {
  const int size = GetParam();
  const Lengths lengths = is_slow()   ? Lengths{{size > 17 ? 3 : 5, 1}, {}, {2}}
                          : size > 17 ? Lengths{{2, 3, 1, 3, 4, 3, 3, 3, 3, 3}, {}, {3}}
                                      : Lengths{{3, 1, 9, 2, 4, 4, 1, 7, 5, 6, 2}, {}, {8, 2, 3}};
  System system(size, lengths);
  for (const LineOrder order : orders) {
    SCOPED_TRACE(order == LineOrder::listed ? "listed" : "fastest");
    if (is_slow() && order == LineOrder::listed && size % 4 != 1) continue;
    const auto factors = system.factored(order);
    expect_solves(system, *factors);
    expect_corners(system, *factors);
    for (const int tile : {1, 2}) expect_update(system, *factors, 0, {Target::old, true, 0.75, tile, false});
  }
}

INSTANTIATE_TEST_SUITE_P(Small, LineBlockSizes, testing::Range(1, 18));
INSTANTIATE_TEST_SUITE_P(Large, LineBlockSizes, testing::Values(27, 33));

TEST(LineFactors, UpdatesInEveryMode) {
  for (const int size : is_slow() ? std::vector{2} : std::vector{1, 2, 5, 19}) {
    SCOPED_TRACE(size);
    System system(size, is_slow() ? Lengths{{4, 1}, {}, {3}} : Lengths{{4, 1, 12, 5, 5, 6, 2, 7, 7}, {}, {3, 11}});
    const auto factors = system.factored();
    int count = 0;
    for (const Target target : {Target::apart, Target::b, Target::old}) {
      for (int choices = 0; choices < 24; ++choices) {
        const Mode mode{target, choices % 2 != 0, choices / 2 % 2 != 0 ? 1.25 : 1, choices / 8, choices / 4 % 2 != 0};
        expect_update(system, *factors, count++ % 5 == 0 ? 2 : 0, mode);
      }
    }
    expect_update(system, *factors, 1, {Target::apart, true, 0.5, 1, false});
  }
}

// A GPU takes a line in chunks, and scalars in runs within those.
TEST(LineFactors, SolvesLinesOfSeveralChunks) {
  for (const auto& [size, length] : {std::pair{1, 475}, {2, 101}, {5, 40}, {6, 12}}) {
    SCOPED_TRACE(size);
    System system(size, {{length, 18, 16}});
    expect_solves(system, *system.factored());
  }
}

TEST(LineFactors, SolvesManyLinesAndLongOnes) {
  if (is_slow()) GTEST_SKIP() << "too large for the emulator";
  std::vector<Index> mixed(300);
  for (Index k = 0; k < 300; ++k) mixed[k] = 1 + k * k % 23;
  for (const int size : {1, 5, 9}) {
    // For the largest blocks, the last case is more than a CPU keeps in its caches.
    for (const Lengths& lengths :
         {Lengths{{1000}, {}, {999, 3}}, Lengths{mixed, {}, {1}}, Lengths{std::vector(203, 48), {}, {17}}}) {
      SCOPED_TRACE(testing::Message() << size << ", lines " << lengths[0].size());
      System system(size, lengths, size == 5);
      const auto factors = system.factored();
      expect_solves(system, *factors);
      expect_update(system, *factors, 0, {Target::old, true, 0.75, 2, false});
    }
  }
  System system(2, {{100, 37, 64}});
  expect_corners(system, *system.factored());
}

TEST(LineFactors, SweepsTheScalarLinesOfAGridAlongAnyAxis) {
  if (is_slow()) GTEST_SKIP() << "these differ only on a CPU";
  constexpr std::array<Index, 3> extents{38, 40, 7};
  constexpr std::array<Index, 3> steps{1, extents[0], extents[0] * extents[1]};
  constexpr Index points = steps[2] * extents[2];
  for (int trial = 0; trial < 6; ++trial) {
    SCOPED_TRACE(trial);
    const int axis = trial % 3;
    // The first group has one colour of a zebra, or else all lines but one.
    const bool is_zebra = trial >= 3;
    std::vector<Index> starts;
    for (Index point = 0; point < points; ++point) {
      if (point / steps[axis] % extents[axis] == 0) starts.push_back(point);
    }
    if (is_zebra) std::stable_partition(starts.begin(), starts.end(), [](Index start) { return start % 2 == 0; });
    std::vector<Index> numbers;
    for (const Index start : starts) {
      for (Index k = 0; k < extents[axis]; ++k) numbers.push_back(start + k * steps[axis]);
    }
    if (trial % 4 == 1) std::ranges::reverse(numbers);
    const std::size_t others = is_zebra ? starts.size() / 2 : 1;
    const Lengths lengths{std::vector(starts.size() - others, extents[axis]), {}, std::vector(others, extents[axis])};
    System system(1, lengths, false, numbers);
    const auto factors = system.factored();
    expect_solves(system, *factors);
    expect_update(system, *factors, 0, {Target::old, true, 0.75, 1, trial % 2 == 0});
    expect_update(system, *factors, 0, {Target::b, true, 1, 1, false});
    std::vector<Index> order = factors->visiting_order();
    std::ranges::sort(order);
    std::ranges::sort(numbers);
    EXPECT_EQ(order, numbers);
  }
}

TEST(LineFactors, SolvesLinesThatAreAloneInTheirGroups) {
  if (is_slow()) GTEST_SKIP() << "these differ only on a CPU";
  for (const int size : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 65}) {
    SCOPED_TRACE(size);
    System system(size, {{size > 17 ? 4 : 9}, {}, {1}});
    const auto factors = system.factored();
    expect_solves(system, *factors);
    for (const bool transposed : {false, true})
      expect_update(system, *factors, 0, {Target::old, true, 0.75, 2, transposed});
  }
}

TEST(LineFactors, TakesNoSegments) {
  for (const Lengths& lengths : {Lengths{}, Lengths{{}}}) {
    System system(3, lengths);
    const auto factors = system.factored();
    expect_solves(system, *factors);
    expect_corners(system, *factors);
    EXPECT_EQ(factors->factor_bytes(), 0U);
  }
}

TEST(LineFactors, KeepsThreeBlocksARowAndVisitsEachRowOnce) {
  for (const int size : {1, 2, 5, 33}) {
    for (const Lengths& lengths :
         {Lengths{{1}}, Lengths{{200}}, Lengths{{1, 90, 2, 1, 1, 30, 1, 1, 2}, {1}, std::vector(17, 1)}}) {
      const System system(size, lengths);
      const auto factors = system.make();
      const std::size_t diagonal_bytes = system.segments.rows.size() * size * size * sizeof(Scalar);
      EXPECT_GE(factors->factor_bytes(), diagonal_bytes);
      EXPECT_LE(factors->factor_bytes(), 3 * diagonal_bytes) << size;
      EXPECT_GE(factors->device_bytes(), factors->factor_bytes());
      EXPECT_TRUE(std::ranges::is_permutation(factors->visiting_order(), system.segments.rows));
    }
  }
}

TEST(LineFactors, ReadsBlocksWhereTheyLie) {
  if (device().is_gpu()) GTEST_SKIP() << "a GPU takes only arrays";
  for (const int size : {1, 2, 5, 8, 19}) {
    System system(size, {{6, 6, 6, 6, 6, 6, 6, 6, 3, 4, 1}, {12}});
    for (const bool by_rows : {false, true}) {
      std::vector<PlacedBlocks::Place> places(system.block_rows);
      Values values;
      Values copies;
      for (Index row = system.block_rows - 1; row >= 0; --row) {
        // By rows, the three blocks lie side by side among other entries.
        const int row_step = by_rows ? 3 * size + row % 3 : 1;
        const int first = static_cast<int>(values.size());
        values.resize(first + size * (by_rows ? row_step : 3 * size), not_a_number);
        places[row].row_step = row_step;
        for (const Band band : bands) {
          const int k = static_cast<int>(band);
          const int start = first + k * size * (by_rows ? 1 : size);
          Block to{&values[start], size, size, row_step, by_rows ? 1 : size};
          places[row].at[k] = by_rows ? start : start / (size * size);
          if ((row + k) % 11 == 0) {
            places[row].at[k] = ~static_cast<Index>(copies.size() / size / size);
            to = {&*copies.insert(copies.end(), std::size_t(size) * size, 0), size, size};
          }
          for (int e = 0; e < size * size; ++e) to(e % size, e / size) = system.block(band, row).data[e];
        }
      }
      const auto factors = system.make();
      const PlacedBlocks placed{places.data(), values.data(), copies.data(), by_rows ? 1 : size * size,
                                by_rows ? 1 : size};
      EXPECT_EQ(factors->factor({{}, placed}).size(), 0U);
      expect_solves(system, *factors);
    }
  }
}

}  // namespace
}  // namespace sheaf::test::segment_systems
