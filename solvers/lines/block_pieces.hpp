// Walks through the rows of a matrix, and tells which of its entries lie in the three blocks of a line.
#pragma once

#include "kernels/lines/line_blocks.hpp"
#include "solvers/block_rows.hpp"
#include "solvers/lines/lines.hpp"

namespace sheaf {

/// For each block row of a valid matrix, whether it consists of whole blocks: its rows have the same columns, and those
/// of a block stand together and in order.
std::vector<char> find_whole_rows(const BlockRows& matrix);

/// A whole block, or one entry of a block.
struct BlockPiece {
  static constexpr int off_line = 3;
  /// A Band, or off_line. A block that is more than one of the three counts as the diagonal, or else as the lower one.
  int band;
  bool is_remote;
  /// The first column of its block: global, and counted in the matrix's tiles.
  Offset block_start;
  /// Of its first entry, within the block.
  int row;
  int column;
  /// Of its first entry, in the owned or remote part.
  Index entry;
  Index stored_column;
  /// Scalars from one row of a whole block to the next.
  Index row_step;
  const Scalar* values;
};

/// A view of its three arguments.
class BlockPieces {
 public:
  BlockPieces(const BlockRows& matrix, const PlacedLines& lines, std::span<const char> whole_rows);

  const BlockRows& matrix() const { return matrix_; }
  const PlacedLines& lines() const { return lines_; }
  /// The stored rows in a block row.
  int width() const { return width_; }
  /// This rank's number for the block column of a piece that is not remote.
  Index block_column(const BlockPiece& piece) const { return piece.stored_column / width_; }
  bool is_whole(Index block_row) const { return whole_rows_[block_row] != 0; }

  /// Calls visit(BlockPiece) for the blocks of a block row if they are whole, and for its entries if not.
  template <class Visit>
  void for_each(Index block_row, const Visit& visit) const {
    is_whole(block_row) ? walk(block_row, 1, width_, visit) : for_each_entry(block_row, visit);
  }
  /// Calls it for the stored entries, row by row.
  template <class Visit>
  void for_each_entry(Index block_row, const Visit& visit) const {
    walk(block_row, width_, 1, visit);
  }

  /// Copies a whole block of the matrix to a column-major one.
  void copy_block(const Scalar* first, Index row_step, Scalar* to) const {
    if (matrix_.block_size == 1) {
      *to = *first;
    } else {
      copy_block_(first, row_step, matrix_.block_size, to);
    }
  }

 private:
  template <class Visit>
  [[gnu::flatten]] void walk(Index block_row, int rows, int step, Visit visit) const {
    const RowBlockView& stored = matrix_.stored;
    const int width = width_;
    const Offset tile_entries = Offset{matrix_.tile} * matrix_.tile;
    // Columns are stored ones, counted from this rank's first. Comparing them spares most visitors a division.
    const Offset origin = lines_.first_block_row * width;
    const Offset own = Offset{block_row} * width;
    const Offset previous = lines_.links[block_row].previous * width - origin;
    const Offset next = lines_.links[block_row].next * width - origin;
    const auto walk_part = [&](const CsrView& part, int row, auto is_remote) {
      const Index begin = part.row_starts[own + row];
      const Index end = part.row_starts[own + row + 1];
      for (Index k = begin; k < end; k += step) {
        const Index stored_column = part.column_indices[k];
        const Offset column = is_remote ? stored.ghosts[stored_column] - origin : stored_column;
        const auto lies_in = [&](Offset block) { return std::uint64_t(column - block) < std::uint64_t(width); };
        const auto found = [&](int band, Offset block) {
          visit(BlockPiece{band, is_remote, origin + block, row, int(column - block), k, stored_column,
                           width == 1 ? 1 : end - begin, part.values + k * tile_entries});
        };
        if (lies_in(own)) {
          found(int(Band::diagonal), own);
        } else if (lies_in(previous)) {
          found(int(Band::lower), previous);
        } else if (lies_in(next)) {
          found(int(Band::upper), next);
        } else {
          const bool is_first = step == width;
          found(BlockPiece::off_line, column - (is_first    ? 0
                                                : is_remote ? (origin + column) % width
                                                            : stored_column % width));
        }
      }
    };
    for (int row = 0; row < rows; ++row) {
      walk_part(stored.owned, row, std::false_type{});
      if (stored.remote.rows > 0) walk_part(stored.remote, row, std::true_type{});
    }
  }

  const BlockRows& matrix_;
  const PlacedLines& lines_;
  std::span<const char> whole_rows_;
  int width_;
  void (*copy_block_)(const Scalar* first, Index row_step, int size, Scalar* to);
};

}  // namespace sheaf
