// Convection and diffusion on grids that are stretched at walls, with the lines that their geometry suggests.
#pragma once

#include "solvers/block_rows.hpp"
#include "solvers/lines/lines.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {

/// A whole matrix, and all of its lines.
struct LinedMatrix {
  Csr matrix;
  int block_size = 1;
  Lines lines;
};

/// With its block rows in a random order.
LinedMatrix shuffled(LinedMatrix problem, std::uint32_t seed);

/// A range of block rows of a whole matrix, stored in tiles of 1 or of the block size.
class OwnRows {
 public:
  OwnRows(const Csr& matrix, int block_size, int tile, std::pair<Index, Index> block_rows);
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a string does to a string_view.
  operator BlockRows() const { return {stored_, block_size_, tile_}; }

 private:
  RowBlock stored_;
  int block_size_;
  int tile_;
};

/// In each, the cells at the wall have an aspect of at least 10,000.
enum class Mesh {
  /// Cells grow from the wall until they are square, and stay so.
  plate,
  /// The same in three dimensions.
  plate_3d,
  /// They grow on, so that far from the wall the strong direction is along it.
  far_field,
  /// Two walls, with lines from each as far as the diagonal.
  corner,
  /// Layers at the wall, and irregular triangles above them.
  hybrid,
};

/// Finite volumes, with `side` nodes along the wall. A wind of 0 and one component make the matrix symmetric.
LinedMatrix stretched_problem(Mesh mesh, Index side, int components, Scalar wind);

}  // namespace sheaf::test
