// Orders that let a product find x in cache, for matrices whose own numbering scatters it.
#pragma once

#include <vector>

#include "kernels/sparse/csr.hpp"

namespace sheaf {

/// Each lists old numbers in their new order, and is empty if the old order stands.
struct LocalityOrder {
  std::vector<Index> rows;
  /// May leave out columns that have no entries.
  std::vector<Index> columns;
};

/// False if x fits in cache, or is used too little to be worth copying.
bool may_gain_locality(Index columns, Index entries);

/// Puts much-used columns together if there are such, as in a power-law graph; or else grows compact clusters, as suits
/// a shuffled mesh. Keeps the old order unless the gain should repay copying x in each product.
LocalityOrder order_for_locality(const CsrView& matrix);

/// Where each of `size` numbers stands in `order`.
std::vector<Index> inverse_order(const std::vector<Index>& order, Index size);

/// The matrix's column indices under a new order of columns.
std::vector<Index> renumber_columns(const CsrView& matrix, const std::vector<Index>& order);

}  // namespace sheaf
