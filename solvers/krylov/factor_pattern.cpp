#include "solvers/krylov/factor_pattern.hpp"

#include <algorithm>

namespace sheaf::krylov {

std::vector<Index> first_of_repeats(const CsrView& matrix) {
  std::vector<Index> firsts(matrix.entries());
  std::vector<Index> in_column(matrix.columns, -1);
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      Index& first = in_column[matrix.column_indices[k]];
      if (first < matrix.row_starts[row]) first = k;
      firsts[k] = first;
    }
  }
  return firsts;
}

SortedPattern sort_pattern(const CsrView& matrix) {
  const std::vector<Index> firsts = first_of_repeats(matrix);
  SortedPattern sorted;
  std::vector<FactorEntry>& entries = sorted.entries;
  entries.reserve(std::size_t(matrix.entries()) + matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) {
    bool has_diagonal = false;
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      if (firsts[k] == k) entries.push_back({matrix.column_indices[k], k, -1});
      has_diagonal = has_diagonal || matrix.column_indices[k] == row;
    }
    if (!has_diagonal) entries.push_back({row, -1, -1});
    const auto own = std::span(entries).subspan(sorted.starts.back());
    std::ranges::sort(own, {}, &FactorEntry::column);
    sorted.diagonals.push_back(sorted.starts.back() +
                               Index(std::ranges::find(own, row, &FactorEntry::column) - own.begin()));
    sorted.starts.push_back(static_cast<Index>(entries.size()));
  }
  return sorted;
}

}  // namespace sheaf::krylov
