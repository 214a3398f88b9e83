#include "mpi/submatrix.hpp"

#include <algorithm>

#include "kernels/backend/host_threads.hpp"
#include "mpi/halo_pattern.hpp"

namespace sheaf {

Submatrix::Submatrix(const Communicator& ranks, const RowBlockView& block, std::vector<Index> rows)
    : rows_(std::move(rows)), new_column_(std::make_shared<std::vector<Index>>(block.owned.rows, -1)) {
  std::vector<Index>& new_column = *new_column_;
  const Offset count = std::ssize(rows_);
  for (Index k = 0; k < count; ++k) new_column[rows_[k]] = k;
  const Offset first = ranks.sum_before(count);

  HaloPattern halo(ranks, block.owned.rows, block.ghosts);
  const std::vector<Offset> renumbered =
      halo.labels_of_ghosts([&](Index row) { return new_column[row] < 0 ? -1 : first + new_column[row]; });

  std::ranges::remove_copy(renumbered, std::back_inserter(ghosts_), -1);
  std::ranges::sort(ghosts_);
  for (const Offset ghost : renumbered) {
    new_ghost_.push_back(static_cast<Index>(std::ranges::lower_bound(ghosts_, ghost) - ghosts_.begin()));
  }
}

std::vector<Submatrix> Submatrix::cut(Index all_rows, std::span<const Index> rows, std::span<const Index> starts) {
  const auto new_column = std::make_shared<std::vector<Index>>(all_rows, -1);
  std::vector<Submatrix> parts;
  for (std::size_t k = 1; k < starts.size(); ++k) {
    Submatrix part;
    part.rows_.assign(rows.begin() + starts[k - 1], rows.begin() + starts[k]);
    part.new_column_ = new_column;
    for (Index i = 0; i < std::ssize(part.rows_); ++i) (*new_column)[part.rows_[i]] = i;
    parts.push_back(std::move(part));
  }
  return parts;
}

RowBlock Submatrix::extract(const RowBlockView& block) const {
  const auto copy_rows = [&](const CsrView& from, const std::vector<Index>& new_index, std::size_t columns) {
    Csr to;
    to.columns = static_cast<Index>(columns);
    to.row_starts.resize(rows_.size() + 1);
    if (from.rows == 0 || columns == 0) return to;
    for (std::size_t i = 0; i < rows_.size(); ++i) to.row_starts[i + 1] = to.row_starts[i] + from.length(rows_[i]);
    to.column_indices.resize(to.row_starts.back());
    to.values.resize(to.row_starts.back());
    for_each_range("sheaf::submatrix::extract", std::ssize(rows_), 4096, [&](Offset begin, Offset end) {
      Index next = to.row_starts[begin];
      for (const Index row : std::span(rows_).subspan(begin, end - begin)) {
        for (Index k = from.row_starts[row], last = from.row_starts[row + 1]; k < last; ++k, ++next) {
          to.column_indices[next] = new_index[from.column_indices[k]];
          to.values[next] = from.values[k];
        }
      }
    });
    return to;
  };
  return {copy_rows(block.owned, *new_column_, rows_.size()), copy_rows(block.remote, new_ghost_, ghosts_.size()),
          ghosts_};
}

}  // namespace sheaf
