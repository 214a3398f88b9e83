#include "benchmarks/problems.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "kernels/backend/error.hpp"

namespace sheaf::problems {
namespace {

using Edge = std::array<Index, 2>;

/// The SplitMix64 finaliser.
std::uint64_t scramble(std::uint64_t key) {
  key += 0x9e3779b97f4a7c15;
  key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
  key = (key ^ key >> 27) * 0x94d049bb133111eb;
  return key ^ key >> 31;
}

Scalar edge_weight(Index a, Index b, std::uint64_t seed) {
  return 0.5 + uniform((std::uint64_t(std::max(a, b)) << 32 | std::min(a, b)) ^ scramble(seed));
}

/// Adds a row with the given columns, one of which is its own.
void add_laplacian_row(Csr& matrix, std::span<const Index> columns, Scalar extra_diagonal, std::uint64_t seed) {
  const Index row = matrix.rows();
  std::size_t diagonal = 0;
  for (const Index column : columns) {
    const Scalar weight = column == row ? 0 : edge_weight(row, column, seed);
    if (column == row) diagonal = matrix.values.size();
    extra_diagonal += weight;
    matrix.add(column, -weight);
  }
  matrix.values[diagonal] = extra_diagonal;
  matrix.end_row();
}

/// Calls add_row(columns) for each row in turn, with its distinct columns ascending.
void for_each_row(Index rows, const std::vector<Edge>& edges, const auto& add_row) {
  std::vector<Offset> ends(rows + 1);
  for (const Edge& edge : edges) ++ends[edge[0] + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Index> columns(edges.size());
  for (const Edge& edge : edges) columns[ends[edge[0]]++] = edge[1];
  for (Index row = 0; row < rows; ++row) {
    const auto first = columns.begin() + (row == 0 ? 0 : ends[row - 1]);
    std::sort(first, columns.begin() + ends[row]);
    add_row(std::span<const Index>(first, std::unique(first, columns.begin() + ends[row])));
  }
}

void reserve(Csr& matrix, Offset entries) {
  matrix.values.reserve(narrow(entries, "matrix entries"));
  matrix.column_indices.reserve(entries);
}

using Point = std::array<float, 3>;

std::uint32_t morton_code(const Point& point) {
  std::uint32_t code = 0;
  for (int bit = 9; bit >= 0; --bit) {
    for (const float coordinate : point) code = code << 1 | (static_cast<std::uint32_t>(coordinate * 1024) >> bit & 1);
  }
  return code;
}

/// Looks only in the cells next to a point's own, which nearly always hold its nearest.
std::vector<Edge> nearest_edges(const std::vector<Point>& points) {
  constexpr std::size_t wanted = 15;  // with the point itself
  const int side = std::max(1, static_cast<int>(std::cbrt(double(points.size()) / 4)));
  const auto cell = [&](float coordinate) { return std::min(side - 1, static_cast<int>(coordinate * float(side))); };
  std::vector<std::vector<Index>> cells(std::size_t(side) * side * side);
  for (Index i = 0; i < std::ssize(points); ++i) {
    cells[(cell(points[i][0]) * side + cell(points[i][1])) * side + cell(points[i][2])].push_back(i);
  }
  std::vector<Edge> edges;
  std::vector<std::pair<float, Index>> near;
  for (Index i = 0; i < std::ssize(points); ++i) {
    const Point& p = points[i];
    near.clear();
    for (int around = 0; around < 27; ++around) {
      const std::array at{cell(p[0]) + around / 9 - 1, cell(p[1]) + around / 3 % 3 - 1, cell(p[2]) + around % 3 - 1};
      if (std::ranges::min(at) < 0 || std::ranges::max(at) >= side) continue;
      for (const Index j : cells[(at[0] * side + at[1]) * side + at[2]]) {
        const Point gap{p[0] - points[j][0], p[1] - points[j][1], p[2] - points[j][2]};
        near.emplace_back(std::inner_product(gap.begin(), gap.end(), gap.begin(), 0.0F), j);
      }
    }
    const auto last = near.begin() + Offset(std::min(wanted, near.size()));
    std::nth_element(near.begin(), last, near.end());
    for (auto other = near.begin(); other != last; ++other) {
      edges.insert(edges.end(), {Edge{i, other->second}, Edge{other->second, i}});
    }
  }
  return edges;
}

}  // namespace

double uniform(std::uint64_t key) { return double(scramble(key) >> 11) * 0x1p-53; }

std::vector<Scalar> random_vector(Index size, std::uint64_t seed, Offset first) {
  std::vector<Scalar> values(size);
  for (Index i = 0; i < size; ++i) values[i] = 2 * uniform(scramble(seed) + first + i) - 1;
  return values;
}

Csr grid(int side, int points, int block, std::uint64_t seed) {
  Csr matrix;
  matrix.columns = narrow(Offset{side} * side * side * block, "rows");
  reserve(matrix, Offset{matrix.columns} * points * block);
  std::vector<std::array<int, 3>> stencil;
  for (int k = 0; k < 27; ++k) {
    const std::array step{k / 9 - 1, k / 3 % 3 - 1, k % 3 - 1};
    if (points == 27 || std::ranges::count(step, 0) >= 2) stencil.push_back(step);
  }
  std::vector<Index> columns;
  for (Index node = 0; node < matrix.columns / block; ++node) {
    const std::array place{node / side / side, node / side % side, node % side};
    columns.clear();
    int outside = 0;
    for (const auto& step : stencil) {
      const std::array at{place[0] + step[0], place[1] + step[1], place[2] + step[2]};
      if (std::ranges::min(at) < 0 || std::ranges::max(at) >= side) {
        ++outside;
        continue;
      }
      for (int i = 0; i < block; ++i) columns.push_back(((at[0] * side + at[1]) * side + at[2]) * block + i);
    }
    for (int i = 0; i < block; ++i) add_laplacian_row(matrix, columns, outside, seed);
  }
  return matrix;
}

Csr band(Index rows, int bands, std::uint64_t seed) {
  Csr matrix;
  matrix.columns = rows;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = std::max(0, i - bands); j < std::min(rows, i + bands + 1); ++j)
      matrix.add(j, 2 * uniform((seed * rows + i) * rows + j) - 1 + (i == j ? 2 * bands + 2 : 0));
    matrix.end_row();
  }
  return matrix;
}

Csr power_law(int scale) {
  std::vector<Edge> edges(std::size_t{16} << scale);
  for (std::size_t draw = 0; draw < edges.size(); ++draw) {
    std::uint64_t bits = 0;
    Edge edge{};
    for (int level = 0; level < scale; ++level, bits >>= 16) {
      if (level % 4 == 0) bits = scramble(draw * 8 + level / 4);
      const auto percent = (bits & 0xffff) * 100 >> 16;
      const int quadrant = int{percent >= 57} + int{percent >= 76} + int{percent >= 95};
      edge = {2 * edge[0] + quadrant / 2, 2 * edge[1] + quadrant % 2};
    }
    edges[draw] = edge;
  }
  Csr matrix;
  matrix.columns = Index{1} << scale;
  reserve(matrix, std::ssize(edges));
  for_each_row(matrix.columns, edges, [&](std::span<const Index> columns) {
    for (const Index column : columns) matrix.add(column, uniform(matrix.values.size()));
    matrix.end_row();
  });
  return matrix;
}

Csr nearest_neighbours(Index count, bool shuffled) {
  const auto point = [](std::uint64_t i) {
    constexpr double below_one = 0.9999;
    return Point{float(below_one * uniform(3 * i)), float(below_one * uniform(3 * i + 1)),
                 float(below_one * uniform(3 * i + 2))};
  };
  std::vector<std::pair<std::uint32_t, Index>> order;
  for (Index i = 0; i < count; ++i) order.emplace_back(morton_code(point(i)), i);
  std::ranges::sort(order);
  std::vector<Point> points;
  for (const auto& [code, drawn] : order) points.push_back(point(drawn));
  std::vector<Edge> edges = nearest_edges(points);
  if (shuffled) {
    for (Edge& edge : edges) edge = {order[edge[0]].second, order[edge[1]].second};
  }
  Csr matrix;
  matrix.columns = count;
  for_each_row(count, edges, [&](std::span<const Index> columns) { add_laplacian_row(matrix, columns, 0.01, 0); });
  return matrix;
}

Csr block_diagonal(std::span<const Csr> kinds, Index count, Index first) {
  std::vector<Index> order(count);
  for (Index member = 0; member < count; ++member) order[member] = Index((first + member) % kinds.size());
  return block_diagonal(kinds, order);
}

Csr block_diagonal(std::span<const Csr> kinds, std::span<const Index> order) {
  Offset entries = 0;
  for (const Index kind : order) entries += std::ssize(kinds[kind].values);
  Csr matrix;
  reserve(matrix, entries);
  for (const Index kind : order) {
    const Csr& block = kinds[kind];
    const auto start = static_cast<Index>(matrix.values.size());
    matrix.values.insert(matrix.values.end(), block.values.begin(), block.values.end());
    matrix.column_indices.insert(matrix.column_indices.end(), block.column_indices.begin(), block.column_indices.end());
    for (Index& column : std::span(matrix.column_indices).subspan(start)) column += matrix.columns;
    for (Index row = 1; row <= block.rows(); ++row) matrix.row_starts.push_back(start + block.row_starts[row]);
    matrix.columns += block.rows();
  }
  return matrix;
}

Csr rows_of(const Csr& matrix, Index first, Index end) {
  const Index from = matrix.row_starts[first];
  const Index to = matrix.row_starts[end];
  Csr part{matrix.columns,
           {matrix.row_starts.begin() + first, matrix.row_starts.begin() + end + 1},
           {matrix.column_indices.begin() + from, matrix.column_indices.begin() + to},
           {matrix.values.begin() + from, matrix.values.begin() + to}};
  for (Index& start : part.row_starts) start -= from;
  return part;
}

Scalar value_at(const CsrView& matrix, Index row, Index column) {
  const auto columns = matrix.columns_of(row);
  const auto found = std::lower_bound(columns.begin(), columns.end(), column);
  return found != columns.end() && *found == column ? matrix.values_of(row)[found - columns.begin()] : 0;
}

}  // namespace sheaf::problems
