#include "mpi/colouring.hpp"

#include <numeric>
#include <set>

#include "kernels/graph/device_colouring.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

using Colours = std::vector<Index>;
using Graph = std::vector<std::vector<Index>>;

constexpr std::array methods{ColouringMethod::automatic, ColouringMethod::vertices, ColouringMethod::edges};

/// Row i has the columns that lie in the matrix among those that `columns_of(i)` gives.
Csr pattern_of(Index rows, const std::function<std::vector<Index>(Index)>& columns_of) {
  Csr pattern;
  pattern.columns = rows;
  for (Index row = 0; row < rows; ++row) {
    for (const Index column : columns_of(row)) {
      if (column >= 0 && column < rows) pattern.add(column, 1);
    }
    pattern.end_row();
  }
  return pattern;
}

Colours counting(Index count) {
  Colours all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

/// A chain, and a hub that is joined to every row.
Csr arrow(Index rows, Index hub) {
  return pattern_of(rows, [&](Index i) { return i == hub ? counting(rows) : Colours{i - 1, i, i + 1, hub}; });
}

Csr clique(Index rows) {
  return pattern_of(rows, [&](Index) { return counting(rows); });
}

Csr shuffled(const Csr& matrix) {
  std::vector<Index> order = counting(matrix.rows());
  std::shuffle(order.begin(), order.end(), std::mt19937(5));
  return permuted(matrix, order);
}

/// Each vertex's lower neighbours.
Graph graph_of(const CsrView& pattern, int distance) {
  Graph graph(distance == 1 ? pattern.rows : pattern.columns);
  const auto join = [&](Index a, Index b) {
    if (a != b && std::max(a, b) < std::ssize(graph)) graph[std::max(a, b)].push_back(std::min(a, b));
  };
  for (Index row = 0; row < pattern.rows; ++row) {
    for (const Index column : pattern.columns_of(row)) {
      if (distance == 1) join(row, column);
      for (Index k = 0; distance == 2 && k < pattern.length(row); ++k) join(column, pattern.columns_of(row)[k]);
    }
  }
  return graph;
}

Colours serial_greedy(const Graph& graph) {
  Colours colours;
  for (const std::vector<Index>& lower : graph) {
    std::vector<char> taken(lower.size() + 1);
    for (const Index neighbour : lower) taken[std::min<std::size_t>(colours[neighbour], lower.size())] = 1;
    colours.push_back(Index(std::find(taken.begin(), taken.end() - 1, 0) - taken.begin()));
  }
  return colours;
}

/// The number of colours, or -1 if neighbours are alike or a colour is left out.
Index count_if_valid(const Graph& graph, const Colours& colours) {
  if (colours.size() != graph.size()) return -1;
  for (Index vertex = 0; vertex < std::ssize(graph); ++vertex) {
    if (std::ranges::any_of(graph[vertex], [&](Index other) { return colours[other] == colours[vertex]; })) return -1;
  }
  const std::set<Index> used(colours.begin(), colours.end());
  const auto count = Index(used.size());
  return used.empty() || (*used.begin() == 0 && *used.rbegin() == count - 1) ? count : -1;
}

Colours coloured(const Csr& matrix, int distance, ColouringMethod method = ColouringMethod::automatic) {
  const DeviceCsr pattern(device(), matrix);
  const DeviceColouring found =
      distance == 1 ? colour_rows(device(), pattern, method) : colour_columns(device(), pattern, method);
  Colours colours = found.colours.to_host();
  EXPECT_EQ(found.count, colours.empty() ? 0 : std::ranges::max(colours) + 1);
  return colours;
}

/// Returns the number of colours.
Index expect_greedy(const Csr& matrix, int distance, bool every_method = true) {
  const Graph graph = graph_of(matrix, distance);
  const Colours expected = serial_greedy(graph);
  for (const ColouringMethod method : std::span(methods).first(every_method && device().is_gpu() ? 3 : 1)) {
    EXPECT_TRUE(coloured(matrix, distance, method) == expected)
        << matrix.rows() << " rows, distance " << distance << ", method " << int(method);
  }
  return count_if_valid(graph, expected);
}

TEST(Colouring, GridsGetTheKnownCounts) {
  const int side = is_slow() ? 6 : 19;
  EXPECT_EQ(expect_greedy(problems::grid(side, 7), 1), 2);
  EXPECT_EQ(expect_greedy(problems::grid(side, 27), 1), 8);
  EXPECT_EQ(expect_greedy(problems::grid(side, 27), 2), 27);
  EXPECT_EQ(expect_greedy(problems::grid(side / 2, 27, 3), 2), 81);
}

TEST(Colouring, UsesTwoColoursWheneverTwoWillDo) {
  const Index length = is_slow() ? 1000 : 100000;
  const Csr grid = problems::grid(is_slow() ? 7 : 30, 7);
  const Csr upper = pattern_of(length, [](Index i) { return Colours{i, i + 1}; });
  const Csr pieces = pattern_of(length, [](Index i) { return i % 7 < 5 ? Colours{i + 1} : Colours{}; });
  for (const Csr& matrix : {shuffled(grid), upper, shuffled(upper), shuffled(pieces)}) {
    const Colours colours = coloured(matrix, 1);
    EXPECT_EQ(count_if_valid(graph_of(matrix, 1), colours), 2);
    for (const std::vector<Index>& component : search_members(matrix)) ASSERT_EQ(colours[component[0]], 0);
  }
  // One edge spoils it.
  const Csr odd_ring = pattern_of(length + 1, [&](Index i) { return Colours{(i + 1) % (length + 1)}; });
  EXPECT_EQ(expect_greedy(odd_ring, 1, false), 3);
  EXPECT_EQ(expect_greedy(shuffled(odd_ring), 1, false), 3);
}

TEST(Colouring, EqualsSerialGreedyOnPatternsOfAnyShape) {
  std::mt19937 random(3);
  for (int trial = 0; trial < (is_slow() ? 4 : 40); ++trial) {
    const auto rows = Index(60 + random() % 200);
    const Index columns = trial % 2 == 0 ? rows : Index(60 + random() % 200);
    const Csr matrix = random_matrix(
        rows, columns, [&](Index row) { return row % 50 == 7 ? 40 * (1 + trial % 5) : Index(random() % 9); }, random);
    expect_greedy(matrix, 1);
    expect_greedy(matrix, 2);
  }
  for (const Index back : {-1, 1}) {
    EXPECT_EQ(expect_greedy(pattern_of(200, [&](Index i) { return Colours{i, i + back, i + 2 * back}; }), 1), 3);
  }
  const Csr graph = problems::power_law(is_slow() ? 7 : 10);
  expect_greedy(graph, 1);
  expect_greedy(graph, 2);
}

// A GPU guesses that colours go on repeating.
TEST(Colouring, NoticesWhereARegularPatternChanges) {
  constexpr Index rows = 600;
  for (const Index odd_row : {-1, 160, 333, rows - 1}) {
    const Csr band = pattern_of(rows, [&](Index i) { return Colours{i - 2, i - 1, i, i == odd_row ? i - 3 : i}; });
    EXPECT_EQ(expect_greedy(band, 1), odd_row < 0 ? 3 : 4);
    expect_greedy(band, 2, false);
  }
}

TEST(Colouring, CopesWithLongRowsAndManyColours) {
  const Index rows = is_slow() ? 1000 : 100000;
  for (const Index hub : {0, rows - 1}) {
    EXPECT_EQ(expect_greedy(arrow(rows, hub), 1, false), 3);
    EXPECT_TRUE(coloured(arrow(rows, hub), 2) == counting(rows));
  }
  EXPECT_EQ(expect_greedy(clique(270), 1), 270);
  EXPECT_EQ(expect_greedy(problems::band(is_slow() ? 300 : 2000, 125, 0), 1), 126);
  if (is_slow()) return;
  // More colours than lanes that share a vertex's edges note at once.
  const Csr one_row = from_dense({Values(17000, 1)});
  EXPECT_TRUE(coloured(one_row, 2, ColouringMethod::edges) == counting(17000));
}

TEST(Colouring, CopesWithEmptyPatterns) {
  for (const int distance : {1, 2}) {
    for (const Index rows : {0, 1, 70}) {
      EXPECT_EQ(coloured(pattern_of(rows, [](Index) { return Colours{}; }), distance), Colours(rows));
      EXPECT_EQ(coloured(pattern_of(rows, [](Index i) { return Colours{i}; }), distance), Colours(rows));
    }
  }
}

/// Every rank's colours, under an uneven split of the rows and, at distance 2, another of the columns.
Colours coloured_across_ranks(const Csr& whole, int distance, std::uint32_t seed) {
  const auto rows = own_range(whole.rows(), seed);
  const auto columns = own_range(whole.columns, seed + seed % 2 * (distance - 1));
  const RowBlock block =
      split_rows(problems::rows_of(whole, rows.first, rows.second), columns.first, columns.second - columns.first);
  const Colours own = distance == 1 ? colour_rows(device(), world(), block) : colour_columns(device(), world(), block);
  const std::vector<Offset> all = gather_all(std::vector<Offset>(own.begin(), own.end()));
  return {all.begin(), all.end()};
}

TEST(DistributedColouring, IsValidAndNearSerialGreedyUnderAnySplit) {
  std::mt19937 random(11);
  for (std::uint32_t trial = 0; trial < (is_slow() ? 4 : 24); ++trial) {
    for (const int distance : {1, 2}) {
      const auto rows = Index(1 + random() % 150);
      const Csr scattered = random_matrix(
          rows, distance == 1 ? rows : Index(1 + random() % 150), [&](Index) { return Index(random() % 6); }, random);
      const Csr matrix = trial % 4 == 3 ? problems::grid(6, 27) : trial % 4 == 2 ? arrow(90, 40) : scattered;
      const Graph graph = graph_of(matrix, distance);
      const Colours colours = coloured_across_ranks(matrix, distance, trial);
      const Index count = count_if_valid(graph, colours);
      EXPECT_GT(count, 0) << trial;
      EXPECT_LE(count, 2 * count_if_valid(graph, serial_greedy(graph))) << trial;
      EXPECT_EQ(colours, coloured_across_ranks(matrix, distance, trial));
    }
    const Csr grid = problems::grid(6, 7);
    EXPECT_EQ(count_if_valid(graph_of(grid, 1), coloured_across_ranks(grid, 1, trial)), 2);
  }
}

TEST(DistributedColouring, AFaultOnOneRankIsRaisedOnAll) {
  RowBlock block{from_dense({{1, 2}, {3, 4}}), {}, {}};
  if (world().rank() == world().size() - 1) block.owned.column_indices[3] = 9;
  const std::string cause = "row 1 names column 9 of a matrix with 2 columns";
  EXPECT_TRUE(error_of([&] { colour_rows(device(), world(), block); }).ends_with(cause));
  EXPECT_TRUE(error_of([&] { colour_columns(device(), world(), block); }).ends_with(cause));
}

}  // namespace
}  // namespace sheaf::test
