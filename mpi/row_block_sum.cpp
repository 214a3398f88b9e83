#include "mpi/row_block_sum.hpp"

#include <algorithm>

namespace sheaf {

RowBlockSum::RowBlockSum(Device& device, const DeviceRowBlockView& a, const DeviceRowBlockView& b)
    : owned_(device), remote_(device) {
  std::ranges::set_union(a.ghosts, b.ghosts, std::back_inserter(ghosts_));
  a_ = renumbered(device, a);
  b_ = renumbered(device, b);
  entries_ = owned_.count(a_.owned, b_.owned);
  if (!ghosts_.empty()) entries_ += remote_.count(a_.remote, b_.remote);
}

RowBlockSum::Term RowBlockSum::renumbered(Device& device, const DeviceRowBlockView& block) const {
  Term term{block.owned, block.remote, {}};
  if (block.ghosts.size() == ghosts_.size()) return term;
  std::vector<Index> places;
  for (const Offset ghost : block.ghosts)
    places.push_back(Index(std::ranges::lower_bound(ghosts_, ghost) - ghosts_.begin()));
  term.remote.values = nullptr;
  Csr pattern = to_host(device, term.remote);
  pattern.row_starts.resize(std::size_t(block.owned.rows) + 1);
  for (Index& column : pattern.column_indices) column = places[column];
  term.remote_pattern = {Index(ghosts_.size()),
                         {device, "sheaf::sum::remote_starts", pattern.row_starts},
                         {device, "sheaf::sum::remote_columns", pattern.column_indices}};
  term.remote = term.remote_pattern;
  term.remote.values = block.remote.values;
  return term;
}

void RowBlockSum::values(Scalar* owned, Scalar* remote) {
  owned_.values(1, a_.owned, 1, b_.owned, owned);
  if (!ghosts_.empty()) remote_.values(1, a_.remote, 1, b_.remote, remote);
}

}  // namespace sheaf
