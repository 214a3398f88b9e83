// Sorts a rank's small members by pattern, so that those alike share one description.
#pragma once

#include "kernels/sparse/batch_group.hpp"
#include "mpi/members.hpp"
#include "solvers/krylov/settings.hpp"

namespace sheaf {

/// In a member's own numbering, with entries in the matrix's order.
struct MemberPattern {
  std::vector<Index> row_starts;
  std::vector<Index> columns;
  /// Ascending. They spare a refresh of the values from reading any column.
  std::vector<Index> diagonal_entries;
  /// For blocks of more than one row: the first row of each.
  std::vector<Index> block_starts = {};

  Index rows() const { return static_cast<Index>(row_starts.size()) - 1; }
  Index entries() const { return row_starts.back(); }
  bool operator==(const MemberPattern& other) const {
    return row_starts == other.row_starts && columns == other.columns && block_starts == other.block_starts;
  }
};

struct PatternGroup {
  MemberPattern pattern;
  std::vector<Index> members;
  /// Only for a batch: where each entry is among a member's values, and where each member's values start.
  std::vector<Index> value_places = {};
  std::vector<Offset> first_values = {};

  bool is_declared() const { return !first_values.empty(); }
};

/// Covers the members that lie on this rank alone and have at most `max_rows` rows. `block_size` is as in
/// KrylovOptions. If the members have models, those must hold in `matrix`.
std::vector<PatternGroup> group_by_pattern(const Members& members, const CsrView& matrix, Index max_rows,
                                           Index block_size = 1);

/// The same for the members of valid groups, or their transposes, that also have at most `max_entries` entries. Each
/// distinct shape is read once.
std::vector<PatternGroup> group_by_pattern(std::span<const BatchGroup> batch, bool transposed, Index max_rows,
                                           Index max_entries, Index block_size = 1);

/// Calls entry(i, k, value) for each entry k of a member's row i, numbered as in its pattern, and weight(i, value) with
/// the preconditioner's diagonal at each of its rows.
template <class Entry, class Weight>
void read_member(const MemberPattern& pattern, std::span<const Index> rows, const CsrView& matrix, bool jacobi,
                 Entry entry, Weight weight) {
  auto on_diagonal = pattern.diagonal_entries.begin();
  for (Index i = 0; i < std::ssize(rows); ++i) {
    const Scalar* values = matrix.values + matrix.row_starts[rows[i]];
    const Index first = pattern.row_starts[i];
    const Index end = pattern.row_starts[i + 1];
    for (Index k = first; k < end; ++k) entry(i, k, values[k - first]);
    Scalar diagonal = 0;
    for (; on_diagonal != pattern.diagonal_entries.end() && *on_diagonal < end; ++on_diagonal) {
      diagonal += values[*on_diagonal - first];
    }
    weight(i, jacobi ? jacobi_weight(diagonal) : 1);
  }
}

}  // namespace sheaf
