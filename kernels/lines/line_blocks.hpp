// What the line kernels read: the three block diagonals, and the entries off the lines.
#pragma once

#include "kernels/dense/member/matrix_view.hpp"

namespace sheaf {

/// A block row's blocks: in the columns of the row before it on its line, in its own, and in those of the next.
enum class Band { lower, diagonal, upper };

/// Device arrays with a column-major block for each block row, in the order of the vectors. The lower block of an open
/// line's first row, and the upper one of its last, may hold anything.
struct LineBlocks {
  const Scalar* lower = nullptr;
  const Scalar* diagonal = nullptr;
  const Scalar* upper = nullptr;

  SHEAF_INLINE dense::MatrixView<const Scalar> block(Band band, Index row, int size) const {
    const Scalar* blocks = band == Band::lower ? lower : band == Band::upper ? upper : diagonal;
    return {blocks + Offset{row} * size * size, size, size};
  }
};

/// The blocks where they lie in a matrix, which spares a device that shares the host's memory a copy of them.
struct PlacedBlocks {
  struct Place {
    /// For each Band: its first entry is values[unit * at], or if negative it is column-major block ~at of `copies`.
    Index at[3];
    Index row_step;
  };
  const Place* places = nullptr;
  const Scalar* values = nullptr;
  const Scalar* copies = nullptr;
  int unit = 1;
  int column_step = 1;

  SHEAF_INLINE dense::MatrixView<const Scalar> block(Band band, Index row, int size) const {
    const Index at = places[row].at[static_cast<int>(band)];
    if (at < 0) return {copies + Offset{~at} * size * size, size, size};
    return {values + Offset{at} * unit, size, size, places[row].row_step, column_step};
  }
};

/// One of the two, whichever is set. A GPU takes only the first.
struct LineSource {
  LineBlocks arrays;
  PlacedBlocks placed = {};

  SHEAF_INLINE dense::MatrixView<const Scalar> block(Band band, Index row, int size) const {
    return placed.places != nullptr ? placed.block(band, row, size) : arrays.block(band, row, size);
  }
};

/// The entries of a rank's rows that are in none of the three blocks, as rows of column-major tiles on the device.
struct OffLineView {
  struct alignas(8) Range {
    Index first;
    Index end;
  };
  /// A tile's rows and columns: the block size, or 1. Zero stands for no matrix.
  int tile = 0;
  /// For each row of tiles. Rows may be stored in any order.
  const Range* ranges = nullptr;
  /// A tile's first column; or if negative, its first ghost is number ~column.
  const Index* columns = nullptr;
  const Scalar* values = nullptr;
  const Scalar* ghosts = nullptr;

  /// b minus the product of x with row `component` of a block row. `Size` is the block size, or 0 to use `size`.
  template <int Size = 0>
  SHEAF_INLINE Scalar subtract_row(Scalar b, Index block_row, int component, int size, const Scalar* x) const {
    if constexpr (Size > 0) size = Size;
    const bool has_blocks = tile == size;
    const Range range = ranges[has_blocks ? block_row : block_row * size + component];
    for (Index k = range.first; k < range.end; ++k) {
      const Scalar* from = columns[k] < 0 ? ghosts + ~columns[k] : x + columns[k];
      if (has_blocks) {
        const Scalar* row = values + Offset{k} * size * size + component;
        for (int j = 0; j < size; ++j) b -= row[j * size] * from[j];
      } else {
        b -= values[k] * *from;
      }
    }
    return b;
  }
};

/// x = (1 - omega) old + omega T^-1 (b - R old) on the rows of some lines, whose matrix is T. All are device arrays.
struct LineUpdate {
  const Scalar* b = nullptr;
  /// May be b. May be `old` if R couples no two of the lines.
  Scalar* x = nullptr;
  /// Null stands for zeros.
  const Scalar* old = nullptr;
  Scalar omega = 1;
  /// R, which is not read without `old`.
  OffLineView off_line = {};
  /// Transposes T alone.
  bool transposed = false;

  SHEAF_INLINE bool has_residual() const { return old != nullptr && off_line.tile != 0; }
  SHEAF_INLINE bool is_damped() const { return old != nullptr && omega != 1; }

  /// One entry of b - R old; see OffLineView.
  template <int Size = 0>
  SHEAF_INLINE Scalar residual(Index block_row, int component, int size) const {
    const Scalar given = b[block_row * size + component];
    return has_residual() ? off_line.subtract_row<Size>(given, block_row, component, size, old) : given;
  }
  /// Writes one entry of x, given that of the lines' solution.
  SHEAF_INLINE void finish(Index row, Scalar solved) const {
    x[row] = is_damped() ? (1 - omega) * old[row] + omega * solved : omega * solved;
  }
};

}  // namespace sheaf
