#include "benchmarks/multigrid_problems.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "benchmarks/problems.hpp"

namespace sheaf::problems {
namespace {

using Place = std::array<int, 3>;

Place place_of(Index node, int side) { return {node % side, node / side % side, node / side / side}; }

/// Finite volumes. `conductance(cell, axis)` is from a cell's centre to either of its faces across that axis.
Csr diffusion(int side, const auto& conductance) {
  Csr matrix = grid(side, 7);
  for (Index row = 0; row < matrix.rows(); ++row) {
    const Place cell = place_of(row, side);
    Scalar sum = 0;
    for (int axis = 0; axis < 3; ++axis)
      sum += (int{cell[axis] == 0} + int{cell[axis] == side - 1}) * conductance(cell, axis);
    Index diagonal = 0;
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      const Index distance = matrix.column_indices[k] - row;
      if (distance == 0) {
        diagonal = k;
        continue;
      }
      const int axis = int{std::abs(distance) > 1} + int{std::abs(distance) > side};
      Place other = cell;
      other[axis] += distance > 0 ? 1 : -1;
      matrix.values[k] /= 1 / conductance(cell, axis) + 1 / conductance(other, axis);
      sum -= matrix.values[k];
    }
    matrix.values[diagonal] = sum;
  }
  return matrix;
}

/// [corner][corner][3 * i + j], where bit d of a corner is its place along axis d.
using Stiffness = std::array<std::array<std::array<Scalar, 9>, 8>, 8>;

/// Over a unit cube, the integral of corner a's slope along axis i times corner b's along axis j.
Scalar slope_product(int a, int i, int b, int j) {
  Scalar integral = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const int first = 2 * (a >> axis & 1) - 1;
    const int second = 2 * (b >> axis & 1) - 1;
    if (axis != i && axis != j) {
      integral /= first == second ? 3 : 6;
    } else {
      integral *= (axis == i ? first : 0.5) * (axis == j ? second : 0.5);
    }
  }
  return integral;
}

Stiffness element_stiffness() {
  // For a Young's modulus of 1. The change of volume is taken at the centre alone.
  constexpr Scalar shear = 0.4;
  constexpr Scalar bulk = 2.0 / 3;
  const auto central_slope = [](int corner, int axis) { return (corner >> axis & 1) * 0.5 - 0.25; };
  Stiffness stiffness{};
  for (int a = 0; a < 8; ++a) {
    for (int b = 0; b < 8; ++b) {
      const Scalar laplacian = slope_product(a, 0, b, 0) + slope_product(a, 1, b, 1) + slope_product(a, 2, b, 2);
      for (int k = 0; k < 9; ++k) {
        const int i = k / 3;
        const int j = k % 3;
        const Scalar distortion =
            slope_product(a, j, b, i) + (i == j ? laplacian : 0) - 2 * slope_product(a, i, b, j) / 3;
        stiffness[a][b][k] = shear * distortion + bulk * central_slope(a, i) * central_slope(b, j);
      }
    }
  }
  return stiffness;
}

/// A node's blocks with the 27 around it, x fastest.
using NodeBlocks = std::array<std::array<Scalar, 9>, 27>;

NodeBlocks assemble_node(const Place& node, int side, Scalar softness, const Stiffness& stiffness) {
  NodeBlocks blocks{};
  for (int a = 0; a < 8; ++a) {
    Scalar radius_squared = 0;
    bool exists = true;
    for (int axis = 0; axis < 3; ++axis) {
      const int element = node[axis] - (a >> axis & 1);
      exists = exists && element >= 0 && element < side - 1;
      radius_squared += std::pow((element + 0.5) / (side - 1) - 0.5, 2);
    }
    if (!exists) continue;
    const Scalar modulus = radius_squared < 0.25 * 0.25 ? softness : 1;
    for (int b = 0; b < 8; ++b) {
      const auto step = [&](int axis) { return (b >> axis & 1) - (a >> axis & 1); };
      const bool is_clamped = node[2] == 0 || node[2] + step(2) == 0;
      for (int k = 0; k < 9; ++k) {
        const Scalar kept = !is_clamped ? 1 : a == b && k % 4 == 0 ? 0.1 : 0;
        blocks[13 + step(0) + 3 * step(1) + 9 * step(2)][k] += kept * modulus * stiffness[a][b][k];
      }
    }
  }
  return blocks;
}

}  // namespace

Csr coefficient_jumps(int side, Scalar contrast) {
  std::array<Scalar, 512> coefficients{};
  for (std::size_t box = 0; box < coefficients.size(); ++box) coefficients[box] = 3 * uniform(box) < 1 ? contrast : 1;
  return diffusion(side, [&](const Place& cell, int /*axis*/) {
    return 2 * coefficients[8 * cell[0] / side + 8 * (8 * cell[1] / side) + 64 * (8 * cell[2] / side)];
  });
}

Csr stretched_cube(int side, Scalar aspect) {
  std::vector<Scalar> widths(side, 1);
  for (int i = 1; i < side; ++i) widths[i] = std::pow(aspect, Scalar(i) / (side - 1));
  return diffusion(side, [&](const Place& cell, int axis) {
    return 2 * widths[cell[(axis + 1) % 3]] * widths[cell[(axis + 2) % 3]] / widths[cell[axis]];
  });
}

Csr elasticity(int side, Scalar softness) {
  const Stiffness stiffness = element_stiffness();
  Csr matrix = grid(side, 27, 3);
  auto value = matrix.values.begin();
  for (Index node = 0; node < matrix.rows() / 3; ++node) {
    const Place place = place_of(node, side);
    const NodeBlocks blocks = assemble_node(place, side, softness, stiffness);
    const auto is_inside = [&](int axis, int digit) { return place[axis] + digit >= 1 && place[axis] + digit <= side; };
    for (Offset i = 0; i < 3; ++i) {
      for (int k = 0; k < 27; ++k) {
        if (is_inside(0, k % 3) && is_inside(1, k / 3 % 3) && is_inside(2, k / 9))
          value = std::copy_n(blocks[k].begin() + 3 * i, 3, value);
      }
    }
  }
  return matrix;
}

std::vector<Scalar> cube_coordinates(int side) {
  std::vector<Scalar> coordinates;
  for (Index node = 0; node < side * side * side; ++node) {
    for (const int step : place_of(node, side)) coordinates.push_back(Scalar(step) / (side - 1));
  }
  return coordinates;
}

Csr aggregates(Index nodes, int height, int width, int side) {
  const int across = divide_up(side, 3);
  Csr matrix;
  matrix.columns = width * (side > 0 ? across * across * across : divide_up(nodes, 27));
  for (Index row = 0; row < nodes * height; ++row) {
    Index aggregate = row / height / 27;
    if (side > 0) {
      const Place at = place_of(row / height, side);
      aggregate = at[0] / 3 + across * (at[1] / 3 + across * (at[2] / 3));
    }
    for (int j = 0; j < width; ++j) matrix.add(aggregate * width + j, width == 1 ? 1 : uniform(matrix.values.size()));
    matrix.end_row();
  }
  return matrix;
}

}  // namespace sheaf::problems
