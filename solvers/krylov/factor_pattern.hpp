// Prepares a square pattern for factor_triangles().
#pragma once

#include "kernels/sparse/csr.hpp"
#include "solvers/krylov/factorization.hpp"

namespace sheaf::krylov {

/// For each entry, the first in its row with the same column. Only the pattern is read.
std::vector<Index> first_of_repeats(const CsrView& matrix);

/// The arrays of a FactorPattern.
struct SortedPattern {
  std::vector<Index> starts{0};
  std::vector<Index> diagonals;
  std::vector<FactorEntry> entries;

  Index rows() const { return static_cast<Index>(diagonals.size()); }
  FactorPattern view() const { return {rows(), starts.data(), diagonals.data(), entries.data()}; }
};

/// An entry's source is its number in the matrix, that of the first if it is repeated. No entry has a target yet.
SortedPattern sort_pattern(const CsrView& matrix);

}  // namespace sheaf::krylov
