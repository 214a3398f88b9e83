#include "mpi/row_block.hpp"

#include <algorithm>

#include "kernels/backend/error.hpp"

namespace sheaf {

RowBlock split_rows(const CsrView& rows, Offset first_column, Index columns) {
  check_row_starts(rows);
  const auto owns = [&](Offset column) { return column >= first_column && column < first_column + columns; };
  RowBlock block;
  std::remove_copy_if(rows.column_indices, rows.column_indices + rows.entries(), std::back_inserter(block.ghosts),
                      owns);
  std::ranges::sort(block.ghosts);
  block.ghosts.erase(std::unique(block.ghosts.begin(), block.ghosts.end()), block.ghosts.end());
  block.owned.columns = columns;
  block.remote.columns = static_cast<Index>(block.ghosts.size());
  for (Index row = 0; row < rows.rows; ++row) {
    for (Index k = rows.row_starts[row]; k < rows.row_starts[row + 1]; ++k) {
      const Index column = rows.column_indices[k];
      if (owns(column)) {
        block.owned.add(static_cast<Index>(column - first_column), rows.values[k]);
      } else {
        block.remote.add(static_cast<Index>(std::ranges::lower_bound(block.ghosts, column) - block.ghosts.begin()),
                         rows.values[k]);
      }
    }
    block.owned.end_row();
    block.remote.end_row();
  }
  return block;
}

void check_sizes(const RowBlockView& block) {
  if (block.remote.columns != std::ssize(block.ghosts) ||
      (block.remote.rows != block.owned.rows && (block.remote.rows != 0 || !block.ghosts.empty()))) {
    reject("the remote part needs the owned part's rows and one column for each ghost");
  }
}

void check_square(const RowBlockView& block, const std::string& purpose) {
  if (block.owned.rows != block.owned.columns) {
    reject(purpose + " needs a square matrix with its columns split as its rows are, but here are " +
           std::to_string(block.owned.rows) + " rows and " + std::to_string(block.owned.columns) + " columns");
  }
  check_sizes(block);
}

std::uint64_t pattern_fingerprint(const RowBlockView& block) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  std::uint64_t hash = pattern_fingerprint(block.owned) * odd + pattern_fingerprint(block.remote);
  for (const Offset ghost : block.ghosts) hash = (hash ^ hash >> 32) * odd + ghost;
  return hash;
}

}  // namespace sheaf
