#include "benchmarks/smoothers/references.hpp"

#include <algorithm>
#include <numeric>

#include "benchmarks/problems.hpp"

namespace sheaf::bench {
namespace {

using problems::value_at;

Scalar row_times(const CsrView& matrix, Index row, std::span<const Scalar> x) {
  Scalar sum = 0;
  for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k)
    sum += matrix.values[k] * x[matrix.column_indices[k]];
  return sum;
}

/// `table` is workspace for a block with one more column.
void relax_block(const CsrView& matrix, Index first, int size, std::span<const Scalar> b, std::span<Scalar> x,
                 std::span<Scalar> table) {
  const auto at = [&](int i, int j) -> Scalar& { return table[std::size_t(i) * (size + 1) + j]; };
  std::fill_n(x.begin() + first, size, 0);
  for (int i = 0; i < size; ++i) {
    at(i, size) = b[first + i] - row_times(matrix, first + i, x);
    for (int j = 0; j < size; ++j) at(i, j) = value_at(matrix, first + i, first + j);
  }
  for (int pivot = 0; pivot < size; ++pivot) {
    for (int i = 0; i < size; ++i) {
      for (int j = pivot + 1; i != pivot && j <= size; ++j) at(i, j) -= at(i, pivot) / at(pivot, pivot) * at(pivot, j);
    }
  }
  for (int i = 0; i < size; ++i) x[first + i] = at(i, size) / at(i, i);
}

}  // namespace

Csr symmetrised(const CsrView& pattern) {
  const Csr flipped = transpose(pattern);
  Csr both{pattern.columns, {0}, {}, {}};
  for (Index row = 0; row < pattern.rows; ++row) {
    std::ranges::set_union(pattern.columns_of(row), CsrView(flipped).columns_of(row),
                           std::back_inserter(both.column_indices));
    both.end_row();
  }
  return both;
}

std::vector<Index> colour_columns_greedily(const CsrView& pattern, const CsrView& transposed) {
  std::vector<Index> colours(pattern.columns);
  std::vector<Index> seen_by(pattern.columns, -1);
  for (Index column = 0; column < pattern.columns; ++column) {
    for (const Index row : transposed.columns_of(column)) {
      for (const Index other : pattern.columns_of(row)) {
        if (other >= column) break;
        seen_by[colours[other]] = column;
      }
    }
    while (seen_by[colours[column]] == column) ++colours[column];
  }
  return colours;
}

bool is_colouring(const CsrView& pattern, std::span<const Index> colours, Index count, int distance) {
  if (std::ssize(colours) != pattern.columns) return false;
  if (std::any_of(colours.begin(), colours.end(), [&](Index colour) { return colour < 0 || colour >= count; }))
    return false;
  std::vector<Index> seen_by(count, -1);
  for (Index row = 0; row < pattern.rows; ++row) {
    for (const Index column : pattern.columns_of(row)) {
      if (distance == 1 ? column != row && colours[column] == colours[row] : seen_by[colours[column]] == row)
        return false;
      if (distance == 2) seen_by[colours[column]] = row;
    }
  }
  return true;
}

std::vector<Index> colour_order(Index rows, std::span<const Index> colours, int block_size) {
  const auto colour = [&](Index row) { return colours.empty() ? 0 : colours[row / block_size]; };
  std::vector<Index> next(rows + 1);
  for (Index row = 0; row < rows; ++row) ++next[colour(row) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Index> order(rows);
  for (Index row = 0; row < rows; ++row) order[next[colour(row)]++] = row;
  return order;
}

void sweep_both_ways(const CsrView& matrix, std::span<const Index> order, int block_size, std::span<const Scalar> b,
                     std::span<Scalar> x) {
  std::vector<Scalar> table(std::size_t(block_size) * (block_size + 1));
  for (Index k = 0; k < matrix.rows; k += block_size) relax_block(matrix, order[k], block_size, b, x, table);
  for (Index k = matrix.rows - block_size; k >= 0; k -= block_size)
    relax_block(matrix, order[k], block_size, b, x, table);
}

std::vector<Scalar> solve_diagonal_ilu(const CsrView& matrix, std::span<const Index> order, std::span<const Scalar> b) {
  // Rows that have not had their turn hold zeros, which leaves the one triangle in each sum.
  std::vector<Scalar> inverses(matrix.rows);
  std::vector<Scalar> forward(matrix.rows);
  std::vector<Scalar> x(matrix.rows);
  for (const Index row : order) {
    Scalar pivot = value_at(matrix, row, row);
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      const Index other = matrix.column_indices[k];
      if (inverses[other] != 0) pivot -= matrix.values[k] * inverses[other] * value_at(matrix, other, row);
    }
    inverses[row] = 1 / pivot;
    forward[row] = (b[row] - row_times(matrix, row, forward)) / pivot;
  }
  for (auto row = order.rbegin(); row != order.rend(); ++row)
    x[*row] = forward[*row] - inverses[*row] * row_times(matrix, *row, x);
  return x;
}

std::vector<Scalar> product_of(const CsrView& matrix, std::span<const Scalar> x) {
  std::vector<Scalar> y(matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) y[row] = row_times(matrix, row, x);
  return y;
}

}  // namespace sheaf::bench
