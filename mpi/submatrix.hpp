// Some rows of a distributed square matrix, with the same columns, renumbered in a chosen order.
#pragma once

#include "mpi/communicator.hpp"
#include "mpi/row_block.hpp"

namespace sheaf {

class Submatrix {
 public:
  /// Collective. `rows` are local, and must be coupled only to rows that some rank lists.
  Submatrix(const Communicator& ranks, const RowBlockView& block, std::vector<Index> rows);
  /// Part k has rows[starts[k]] to rows[starts[k + 1] - 1], which must be coupled to no others. Each is a matrix for
  /// this rank alone.
  static std::vector<Submatrix> cut(Index all_rows, std::span<const Index> rows, std::span<const Index> starts);

  const std::vector<Index>& rows() const { return rows_; }
  /// `block` must have the pattern given at construction.
  RowBlock extract(const RowBlockView& block) const;

 private:
  Submatrix() = default;

  std::vector<Index> rows_;
  /// Parts that were cut together share it.
  std::shared_ptr<std::vector<Index>> new_column_;
  std::vector<Index> new_ghost_;
  std::vector<Offset> ghosts_;
};

}  // namespace sheaf
