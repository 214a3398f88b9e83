#include "mpi/submatrix.hpp"

#include <algorithm>

#include "mpi/halo_pattern.hpp"

namespace sheaf {

Submatrix::Submatrix(const Communicator& ranks, const RowBlockView& block, std::vector<Index> rows)
    : rows_(std::move(rows)), new_column_(block.owned.rows, -1) {
  const Offset count = std::ssize(rows_);
  for (Index k = 0; k < count; ++k) new_column_[rows_[k]] = k;
  const Offset first = ranks.sum_before(count);

  HaloPattern halo(ranks, block.owned.rows, block.ghosts);
  const std::vector<Offset> renumbered =
      halo.labels_of_ghosts([&](Index row) { return new_column_[row] < 0 ? -1 : first + new_column_[row]; });

  std::ranges::remove_copy(renumbered, std::back_inserter(ghosts_), -1);
  std::ranges::sort(ghosts_);
  for (const Offset ghost : renumbered) {
    new_ghost_.push_back(static_cast<Index>(std::ranges::lower_bound(ghosts_, ghost) - ghosts_.begin()));
  }
}

RowBlock Submatrix::extract(const RowBlockView& block) const {
  const auto copy_rows = [&](const CsrView& from, const std::vector<Index>& new_index, std::size_t columns) {
    Csr to;
    to.columns = static_cast<Index>(columns);
    for (const Index row : rows_) {
      if (from.rows > 0) {
        for (Index k = from.row_starts[row]; k < from.row_starts[row + 1]; ++k) {
          to.add(new_index[from.column_indices[k]], from.values[k]);
        }
      }
      to.end_row();
    }
    return to;
  };
  return {copy_rows(block.owned, new_column_, rows_.size()), copy_rows(block.remote, new_ghost_, ghosts_.size()),
          ghosts_};
}

}  // namespace sheaf
