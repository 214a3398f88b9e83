#include "kernels/graph/components.hpp"

namespace sheaf {

std::vector<Index> connected_components(const CsrView& matrix) {
  DisjointSets sets(matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) {
    Index set = sets.lowest(row);
    for (const Index column : matrix.columns_of(row)) {
      if (sets.lowest(column) != set) set = sets.join(set, column);
    }
  }
  std::vector<Index> lowest(matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) lowest[row] = sets.lowest(row);
  return lowest;
}

}  // namespace sheaf
