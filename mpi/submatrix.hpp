// Some rows of a distributed square matrix, with the same columns, renumbered in a chosen order.
#pragma once

#include "mpi/communicator.hpp"
#include "mpi/row_block.hpp"

namespace sheaf {

class Submatrix {
 public:
  /// Collective. `rows` are local, and must be coupled only to rows that some rank lists.
  Submatrix(const Communicator& ranks, const RowBlockView& block, std::vector<Index> rows);

  const std::vector<Index>& rows() const { return rows_; }
  /// `block` must have the pattern given at construction.
  RowBlock extract(const RowBlockView& block) const;

 private:
  std::vector<Index> rows_;
  std::vector<Index> new_column_;
  std::vector<Index> new_ghost_;
  std::vector<Offset> ghosts_;
};

}  // namespace sheaf
