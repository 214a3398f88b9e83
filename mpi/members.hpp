// The members of a matrix: its connected components, wherever their rows lie.
#pragma once

#include "mpi/communicator.hpp"
#include "mpi/row_block.hpp"

namespace sheaf {

class SpanningSums;

struct Member {
  /// Its lowest global row.
  Offset first_row;
  /// On all ranks together.
  Offset rows;
};

/// The members that have rows on one rank. Those that span ranks come first, and the rank's own follow. Each group is
/// in order of first row. If only one member spans ranks, every rank lists it, even without rows of it.
struct Members {
  std::vector<Member> list;
  Index spanning = 0;
  /// Member m has the local rows rows[starts[m]] to rows[starts[m + 1] - 1], ascending.
  std::vector<Index> starts{0};
  std::vector<Index> rows;
  /// The global number of local row 0.
  Offset first_row = 0;
  /// If they were found in a matrix: as Components::models there, among the rank's own members. Otherwise empty.
  std::vector<Index> models = {};
  /// On all ranks or on none: it is set if several members span ranks.
  std::shared_ptr<SpanningSums> sums = {};

  /// On all ranks together.
  Offset all_spanning() const;
  /// Collective, as Communicator::sum(). Adds up a value for each spanning member over the ranks that list it.
  void sum_spanning(const Communicator& ranks, std::span<Scalar> values) const;

  Index count() const { return static_cast<Index>(list.size()); }
  std::span<const Index> rows_of(Index member) const {
    return {rows.data() + starts[member], rows.data() + starts[member + 1]};
  }
  bool is_contiguous(Index member) const {
    const auto own = rows_of(member);
    return own.empty() || own.back() - own.front() + 1 == std::ssize(own);
  }
  /// Whether this rank reports the member, as the holder of its first row.
  bool leads(Index member) const {
    return !rows_of(member).empty() && first_row + rows_of(member).front() == list[member].first_row;
  }
};

/// Consecutive members of the given sizes.
Members consecutive_members(std::span<const Index> sizes, Offset first_row);

/// Collective. The block must be valid, and its owned part square.
Members find_members(const Communicator& ranks, const RowBlockView& block);

}  // namespace sheaf
