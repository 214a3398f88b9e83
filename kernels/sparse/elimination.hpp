// The analysis of a small sparse matrix for elimination in a fixed order.
#pragma once

#include <span>
#include <vector>

#include "kernels/backend/types.hpp"

namespace sheaf {

/// Where one of a member's values belongs.
struct alignas(4) Place {
  static constexpr std::uint16_t unused = 0xffff;
  std::uint16_t row = unused;
  std::uint16_t column = unused;
};

/// Step k pivots on rows[k] and columns[k].
struct PivotOrder {
  std::vector<Index> rows;
  std::vector<Index> columns;
};

/// The diagonal in its own order. With `match`, rows are exchanged so that it has as many entries as it can.
PivotOrder diagonal_order(Index rows, std::span<const Place> places, bool match);

/// The factors' pattern, which is made symmetric, in the numbering of `order`.
struct Elimination {
  PivotOrder order;
  /// Column k has the ascending rows from rows[starts[k]] to before rows[starts[k + 1]], and itself at diagonals[k].
  std::vector<Index> starts;
  std::vector<Index> diagonals;
  std::vector<Index> rows;
  /// The multiplications of an LU factorisation.
  Offset products = 0;
};

/// With `minimum_degree`, takes the pivots of `order` in a sequence that limits fill. Needs a bit for each pair of
/// rows.
Elimination plan_elimination(std::span<const Place> places, const PivotOrder& order, bool minimum_degree);

}  // namespace sheaf
