// One rank's rows of a matrix whose rows and columns are split over ranks in order.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/sparse/csr.hpp"

namespace sheaf {

struct RowBlockView {
  /// Entries in the columns that this rank owns, numbered from its first.
  CsrView owned;
  /// The other entries; column k stands for ghosts[k]. May be left empty when there are no ghosts.
  CsrView remote = {};
  /// Global columns, ascending.
  std::span<const Offset> ghosts = {};
};

struct RowBlock {
  Csr owned;
  Csr remote;
  std::vector<Offset> ghosts;
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a string does to a string_view.
  operator RowBlockView() const { return {owned, remote, ghosts}; }
};

/// Splits rows that have global columns, for a rank that owns `columns` columns from `first_column`.
RowBlock split_rows(const CsrView& rows, Offset first_column, Index columns);

/// Throws Error unless the parts agree in size.
void check_sizes(const RowBlockView& block);

/// Also unless the owned part is square, as `purpose` needs.
void check_square(const RowBlockView& block, const std::string& purpose);

/// A hash of the sizes, patterns and ghosts.
std::uint64_t pattern_fingerprint(const RowBlockView& block);

}  // namespace sheaf
