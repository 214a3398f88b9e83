// What SparseTriangle keeps, and its kernels for each back end.
#pragma once

#include "kernels/sparse/sparse_triangle.hpp"

namespace sheaf {

/// A row's entries on one side of the diagonal, from the farthest to the nearest, which is usually solved last.
struct SideEntries {
  Index first;
  Index step;
  Index count;

  SHEAF_INLINE Index operator[](Index k) const { return first + k * step; }
};

SHEAF_INLINE SideEntries side_entries(const DeviceCsrView& matrix, bool is_lower, Index row, Index count) {
  return is_lower ? SideEntries{matrix.row_starts[row], 1, count}
                  : SideEntries{matrix.row_starts[row + 1] - 1, -1, count};
}

SHEAF_INLINE Index count_on_side(const DeviceCsrView& matrix, bool is_lower, Index row) {
  return is_lower ? matrix.first_from(row, row) - matrix.row_starts[row]
                  : matrix.row_starts[row + 1] - matrix.first_from(row, row + 1);
}

/// The rows in the order in which they are solved, each divided by its diagonal. A row's place is its number in that.
struct TriangleView {
  Index rows;
  bool is_lower;
  /// For each place, its row of the matrix and that of the vectors. Null stands for the natural order.
  const Index* matrix_rows;
  const Index* vector_rows;
  const Index* starts;
  /// For each entry: on a GPU the place that it needs, and on a CPU that place's row of the vectors.
  Index* needs;
  Scalar* values;
  /// One over each place's diagonal; null for a unit one.
  Scalar* weights;

  /// The row at a place of the natural order, and likewise the place of a row.
  SHEAF_INLINE Index natural(Index place) const { return is_lower ? place : rows - 1 - place; }
  SHEAF_INLINE Index matrix_row(Index place) const {
    return matrix_rows != nullptr ? matrix_rows[place] : natural(place);
  }
  SHEAF_INLINE Index vector_row(Index place) const {
    return vector_rows != nullptr ? vector_rows[place] : natural(place);
  }
  /// A place's entries, in a matrix with the inspected pattern.
  SHEAF_INLINE SideEntries side(const DeviceCsrView& matrix, Index place) const {
    return side_entries(matrix, is_lower, matrix_row(place), starts[place + 1] - starts[place]);
  }
};

struct TrianglePlan {
  TriangleView view{};
  /// For each place; empty unless some row lacks a diagonal entry that it needs.
  Array<bool> lacks_diagonal;
  Array<Index> matrix_rows;
  Array<Index> vector_rows;
  Array<Index> starts;
  Array<Index> needs;
  Array<Scalar> values;
  Array<Scalar> weights;

  std::size_t bytes() const {
    return lacks_diagonal.bytes() + matrix_rows.bytes() + vector_rows.bytes() + starts.bytes() + needs.bytes() +
           values.bytes() + weights.bytes();
  }
};

/// `order` has the matrix's row for each place, or is empty for the natural order.
TrianglePlan plan_triangle(Cpu, Device& device, const DeviceCsrView& pattern, TriangleSettings settings,
                           Array<Index> order, const Index* vector_rows);
TrianglePlan plan_triangle(Gpu, Device& device, const DeviceCsrView& pattern, TriangleSettings settings,
                           Array<Index> order, const Index* vector_rows);

/// As SparseTriangle::set_values().
Index fill_triangle(Cpu, Device& device, const TrianglePlan& plan, const DeviceCsrView& matrix);
Index fill_triangle(Gpu, Device& device, const TrianglePlan& plan, const DeviceCsrView& matrix);

struct PlacedTranspose {
  /// An upper triangle with its diagonal, whose rows and columns are places.
  DeviceCsr matrix;
  Array<Index> vector_rows;
};
PlacedTranspose transpose_triangle(Cpu, Device& device, const TrianglePlan& plan);
PlacedTranspose transpose_triangle(Gpu, Device& device, const TrianglePlan& plan);

/// The most columns that are solved at once.
inline constexpr int columns_together = 4;

/// How a GPU's teams go through the places.
struct TriangleWalk {
  /// The lanes that share a row, the threads of a team, and the teams that run at once for each column.
  int lanes = 1;
  int threads = 0;
  Index teams = 1;
  Array<unsigned> tickets;
  /// A value for each place, for each of the columns that are solved together.
  Array<Scalar> solved;
  /// What `solved` was for one column, which a recording may still use.
  Array<Scalar> outgrown;

  std::size_t bytes() const { return tickets.bytes() + solved.bytes() + outgrown.bytes(); }
};

/// How a CPU's threads share the places: by runs if there are any, and otherwise by stretches. Both list their first
/// places, and the end.
struct TriangleTasks {
  /// Their rows need only earlier runs, as colours do.
  std::vector<Index> runs;
  /// They do not depend on each other.
  std::vector<Index> stretches;
};

TriangleTasks plan_tasks(const TriangleView& triangle, const DeviceCsrView& pattern);
void substitute(const TriangleView& triangle, const TriangleTasks& tasks, const TriangleOperands& operands);

/// For each row.
Array<Index> find_levels(Cpu, Device& device, const DeviceCsrView& pattern, bool is_lower);
Array<Index> find_levels(Gpu, Device& device, const DeviceCsrView& pattern, bool is_lower);
TriangleWalk plan_walk(Gpu, Device& device, const TrianglePlan& plan, Index levels);
void walk_triangle(Gpu, Device& device, const TriangleView& triangle, TriangleWalk& walk,
                   const TriangleOperands& operands);

}  // namespace sheaf
