// One rank's rows of a square matrix of blocks, as PETSc's AIJ or BAIJ stores them.
#pragma once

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

}  // namespace sheaf
