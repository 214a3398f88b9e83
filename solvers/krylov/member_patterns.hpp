// Sorts a rank's small members by pattern, so that those alike share one description.
#pragma once

#include "mpi/members.hpp"
#include "solvers/krylov/settings.hpp"

namespace sheaf {

/// In a member's own numbering, with entries in the matrix's order.
struct MemberPattern {
  std::vector<Index> row_starts;
  std::vector<Index> columns;

  Index rows() const { return static_cast<Index>(row_starts.size()) - 1; }
  Index entries() const { return row_starts.back(); }
  bool operator==(const MemberPattern&) const = default;
};

struct PatternGroup {
  MemberPattern pattern;
  std::vector<Index> members;
};

/// Covers the members that lie on this rank alone and have at most `max_rows` rows.
std::vector<PatternGroup> group_by_pattern(const Members& members, const CsrView& matrix, Index max_rows);

/// Calls entry(k, value) for each of a member's entries, numbered as in its pattern, and weight(i, value) with the
/// preconditioner's diagonal at each of its rows.
template <class Entry, class Weight>
void read_member(std::span<const Index> rows, const CsrView& matrix, bool jacobi, Entry entry, Weight weight) {
  Index count = 0;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    const Index row = rows[i];
    Scalar diagonal = 0;
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      entry(count++, matrix.values[k]);
      if (matrix.column_indices[k] == row) diagonal += matrix.values[k];
    }
    weight(i, jacobi ? jacobi_weight(diagonal) : 1);
  }
}

}  // namespace sheaf
