#include "tests/library/stretched_grids.hpp"

#include <map>
#include <numeric>

namespace sheaf::test {
namespace {

/// Lengths are in units of the spacing along the wall.
constexpr Scalar first_width = 1e-4;
constexpr Scalar growth = 1.5;
/// How many widths are below 1.
constexpr Index layers = 23;
constexpr Index outside = -1;

/// `count` cell widths that grow from the wall up to `largest`.
Values widths(Index count, Scalar largest) {
  Values result(count);
  for (Index k = 0; k < count; ++k) result[k] = std::min(first_width * std::pow(growth, k), largest);
  return result;
}

/// A scalar operator, from the faces between nodes.
class Faces {
 public:
  explicit Faces(Index nodes) : rows_(nodes), volumes_(nodes) {}

  /// `flow` goes from a to b. Either may be outside, where the solution is 0.
  void add(Index a, Index b, Scalar conductance, Scalar flow) {
    add_half(a, b, conductance, flow);
    add_half(b, a, conductance, -flow);
  }
  void add_volume(Index node, Scalar volume) { volumes_[node] += volume; }

  /// Components diffuse into each other, and react.
  Csr matrix(int components) const {
    Csr result;
    result.columns = static_cast<Index>(rows_.size()) * components;
    for (Index row = 0; row < result.columns; ++row) {
      const int i = row % components;
      for (const auto& [node, terms] : rows_[row / components]) {
        for (int j = 0; j < components; ++j) {
          const Scalar diffusivity = i == j ? 1 + 0.5 * i : (i < j ? 0.2 : -0.1) / std::abs(i - j);
          const Scalar reaction = node == row / components ? 0.01 * volumes_[node] * (j - i) : 0;
          result.add(node * components + j, diffusivity * terms.diffusion + (i == j ? terms.convection : reaction));
        }
      }
      result.end_row();
    }
    return result;
  }

 private:
  struct Terms {
    Scalar diffusion = 0;
    Scalar convection = 0;
  };

  void add_half(Index from, Index to, Scalar conductance, Scalar outflow) {
    if (from == outside) return;
    rows_[from][from].diffusion += conductance;
    rows_[from][from].convection += std::max(-outflow, Scalar{0});
    if (to == outside) return;
    rows_[from][to].diffusion -= conductance;
    rows_[from][to].convection -= std::max(-outflow, Scalar{0});
  }

  std::vector<std::map<Index, Terms>> rows_;
  Values volumes_;
};

/// The wind blows along x, and dies away towards the wall.
Scalar wind_at(Scalar height, Scalar wind) { return wind * std::tanh(height); }

/// Cells numbered along x, then y, then z. One cell along z makes it two-dimensional.
Faces cells(const std::array<Values, 3>& width, Scalar wind) {
  const auto size = [&](int axis) { return static_cast<Index>(width[axis].size()); };
  const std::array<Index, 3> stride{1, size(0), size(0) * size(1)};
  Faces faces(stride[2] * size(2));
  for (Index cell = 0; cell < stride[2] * size(2); ++cell) {
    const std::array<Index, 3> at{cell % size(0), cell / size(0) % size(1), cell / stride[2]};
    const Scalar volume = width[0][at[0]] * width[1][at[1]] * width[2][at[2]];
    const Scalar speed = wind_at(std::reduce(width[1].begin(), width[1].begin() + at[1]), wind);
    faces.add_volume(cell, volume);
    for (int axis = 0; axis < (size(2) == 1 ? 2 : 3); ++axis) {
      const Scalar own = width[axis][at[axis]];
      const Scalar area = volume / own;
      const Scalar flow = axis == 0 ? speed * area : 0;
      const bool is_last = at[axis] == size(axis) - 1;
      if (at[axis] == 0) faces.add(outside, cell, 2 * area / own, flow);
      faces.add(cell, is_last ? outside : cell + stride[axis],
                2 * area / (own + (is_last ? 0 : width[axis][at[axis] + 1])), flow);
    }
  }
  return faces;
}

/// Linear elements on nodes numbered along x, then y. Above the layers, nodes are moved and diagonals drawn at random.
Faces triangles(Index nx, Index ny, Scalar wind) {
  std::mt19937 random(1);
  Values heights = widths(ny + 2, 1);
  std::exclusive_scan(heights.begin(), heights.end(), heights.begin(), Scalar{0});
  struct Point {
    Scalar x;
    Scalar y;
    Index node;
  };
  std::vector<Point> points;
  for (Index y = 0; y < ny + 2; ++y) {
    for (Index x = 0; x < nx + 2; ++x) {
      const bool is_inside = x > 0 && x <= nx && y > 0 && y <= ny;
      const auto shift = [&] { return is_inside && y > layers ? 0.5 * (problems::uniform(random()) - 0.5) : 0; };
      points.push_back({x + shift(), heights[y] + shift(), is_inside ? (y - 1) * nx + x - 1 : outside});
    }
  }
  Faces faces(nx * ny);
  for (Index y = 0; y <= ny; ++y) {
    for (Index x = 0; x <= nx; ++x) {
      const Index low = y * (nx + 2) + x;
      std::array<Index, 4> quad{low, low + 1, low + nx + 3, low + nx + 2};
      if (y >= layers && random() % 2 == 0) std::rotate(quad.begin(), quad.begin() + 1, quad.end());
      for (int k = 0; k < 6; ++k) {
        const auto vertex = [&](int step) { return points[quad[(k / 3 * 2 + (k + step) % 3) % 4]]; };
        const Point a = vertex(0);
        const Point b = vertex(1);
        const Point c = vertex(2);
        const Scalar twice_area = (a.x - c.x) * (b.y - c.y) - (a.y - c.y) * (b.x - c.x);
        const Scalar conductance = ((a.x - c.x) * (b.x - c.x) + (a.y - c.y) * (b.y - c.y)) / (2 * twice_area);
        faces.add(a.node, b.node, conductance, conductance * (b.x - a.x) * wind_at(a.y, wind));
        if (a.node != outside) faces.add_volume(a.node, twice_area / 6);
      }
    }
  }
  return faces;
}

}  // namespace

LinedMatrix stretched_problem(Mesh mesh, Index side, int components, Scalar wind) {
  const Index ny = layers + side / 2;
  const Index nx = mesh == Mesh::corner ? ny : side;
  const Index nz = mesh == Mesh::plate_3d ? side : 1;
  const Faces faces = mesh == Mesh::hybrid ? triangles(nx, ny, wind)
                                           : cells({mesh == Mesh::corner ? widths(nx, 10) : Values(nx, 1),
                                                    widths(ny, mesh == Mesh::far_field ? 100
                                                               : mesh == Mesh::corner  ? 10
                                                                                       : 1),
                                                    Values(nz, 1)},
                                                   wind);
  LinedMatrix problem{faces.matrix(components), components, {}};
  const auto add_line = [&](Index first, Index stride, Index length) {
    for (Index k = 0; k < length; ++k) problem.lines.rows.push_back(first + k * stride);
    problem.lines.end_line();
  };
  const bool stop_at_layers = mesh == Mesh::far_field || mesh == Mesh::hybrid;
  for (Index k = 0; k < nx * nz; ++k)
    add_line(k / nx * nx * ny + k % nx, nx, mesh == Mesh::corner ? k + 1 : stop_at_layers ? layers : ny);
  for (Index y = 1; y < ny; ++y) {
    if (mesh == Mesh::corner) add_line(y * nx, 1, y);
    if (mesh == Mesh::far_field && y >= layers) add_line(y * nx, 1, nx);
  }
  return problem;
}

LinedMatrix shuffled(LinedMatrix problem, std::uint32_t seed) {
  const int size = problem.block_size;
  std::vector<Index> order(problem.matrix.rows() / size);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(seed));
  std::vector<Index> scalar_order(problem.matrix.rows());
  for (Index row = 0; row < problem.matrix.rows(); ++row) scalar_order[row] = order[row / size] * size + row % size;
  problem.matrix = permuted(problem.matrix, scalar_order);
  for (Offset& row : problem.lines.rows) row = order[row];
  return problem;
}

OwnRows::OwnRows(const Csr& matrix, int block_size, int tile, std::pair<Index, Index> block_rows)
    : block_size_(block_size), tile_(tile) {
  const Index first = block_rows.first * block_size / tile;
  const Index end = block_rows.second * block_size / tile;
  // The pattern's values number the tiles.
  Csr pattern;
  pattern.columns = matrix.columns / tile;
  Values tiles;
  const Index area = tile * tile;
  for (Index row = first; row < end; ++row) {
    std::map<Index, Index> tile_in_column;
    for (int i = 0; i < tile; ++i) {
      for (Index k = matrix.row_starts[row * tile + i]; k < matrix.row_starts[row * tile + i + 1]; ++k) {
        const Index column = matrix.column_indices[k];
        const auto [at, is_new] = tile_in_column.emplace(column / tile, pattern.values.size());
        if (is_new) pattern.add(column / tile, at->second);
        tiles.resize(pattern.values.size() * area);
        tiles[at->second * area + column % tile * tile + i] += matrix.values[k];
      }
    }
    pattern.end_row();
  }
  stored_ = split_rows(pattern, first, end - first);
  for (Csr* part : {&stored_.owned, &stored_.remote}) {
    Values values;
    for (const Scalar number : part->values)
      std::copy_n(tiles.begin() + static_cast<Offset>(number) * area, area, std::back_inserter(values));
    part->values = std::move(values);
  }
}

}  // namespace sheaf::test
