// One rank's rows of a square matrix of blocks, as PETSc's AIJ or BAIJ stores them.
#pragma once

#include "mpi/communicator.hpp"
#include "mpi/row_block.hpp"

namespace sheaf {

struct BlockRows {
  RowBlockView stored;
  /// Unknowns in a block row.
  int block_size = 1;
  /// Each entry of `stored` is a column-major tile of this many rows and columns, and its rows, columns and ghosts
  /// count tiles. It is 1 or the block size. With 1, blocks need not be full.
  int tile = 1;

  Index block_rows() const { return stored.owned.rows / (block_size / tile); }
};

/// What tells one pattern from another.
struct PatternKey {
  std::uint64_t fingerprint = 0;
  int block_size = 0;
  int tile = 0;

  bool operator==(const PatternKey&) const = default;
};

/// Throws Error unless the sizes agree, and the matrix is square, as `purpose` needs. It reads no arrays.
void check_shape(const BlockRows& matrix, const std::string& purpose);

/// Collective. Also checks the shape.
PatternKey check_and_identify(const Communicator& ranks, const BlockRows& matrix, const std::string& purpose);

/// Collective. Throws Error, naming `what`, unless all ranks have the same values.
void check_agreement(const Communicator& ranks, std::vector<Offset> values, const std::string& what);

/// Throws Error unless there is a sweep, and omega is strictly between 0 and 2.
void check_relaxation(int sweeps, Scalar omega, const std::string& purpose);

/// Collective. The lowest of the ranks' rows, which count from their `first_row`; -1 stands for none.
Offset lowest_row(const Communicator& ranks, Offset first_row, Index row);

}  // namespace sheaf
