// Walks through the rows of a matrix, and tells which of its entries lie in the three blocks of a line.
#pragma once

#include "kernels/lines/line_blocks.hpp"
#include "solvers/lines/block_rows.hpp"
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
  /// Global.
  Offset block_column;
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
  bool is_whole(Index block_row) const { return whole_rows_[block_row] != 0; }

  /// Calls visit(BlockPiece) for the blocks of a block row if they are whole, and for its entries if not.
  template <class Visit>
  void for_each(Index block_row, const Visit& visit) const {
    is_whole(block_row) ? walk(block_row, 1, stored_rows_, visit) : for_each_entry(block_row, visit);
  }
  /// Calls it for the stored entries, row by row.
  template <class Visit>
  void for_each_entry(Index block_row, const Visit& visit) const {
    walk(block_row, stored_rows_, 1, visit);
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
  void walk(Index block_row, int rows, int step, const Visit& visit) const {
    const RowBlockView& stored = matrix_.stored;
    const Offset first = lines_.first_block_row;
    const PlacedLines::Link link = lines_.links[block_row];
    const Offset tile_entries = Offset{matrix_.tile} * matrix_.tile;
    const auto walk_part = [&](const CsrView& part, int row, auto is_remote) {
      const Index begin = part.row_starts[block_row * stored_rows_ + row];
      const Index end = part.row_starts[block_row * stored_rows_ + row + 1];
      for (Index k = begin; k < end; k += step) {
        const Index column = part.column_indices[k];
        const Offset block = is_remote ? stored.ghosts[column] / stored_rows_ : first + block_of(column);
        const Offset within =
            (is_remote ? stored.ghosts[column] : first * stored_rows_ + column) - block * stored_rows_;
        const int band = block == first + block_row ? int(Band::diagonal)
                         : block == link.previous   ? int(Band::lower)
                         : block == link.next       ? int(Band::upper)
                                                    : BlockPiece::off_line;
        visit(BlockPiece{band, is_remote, block, row, int(within), k, column, stored_rows_ == 1 ? 1 : end - begin,
                         part.values + k * tile_entries});
      }
    };
    for (int row = 0; row < rows; ++row) {
      walk_part(stored.owned, row, std::false_type{});
      if (stored.remote.rows > 0) walk_part(stored.remote, row, std::true_type{});
    }
  }

  /// column / stored_rows_, exactly (Granlund and Montgomery), since a division would cost more than the rest of a
  /// step.
  Index block_of(Index column) const { return static_cast<Index>(std::uint64_t(column) * reciprocal_ >> shift_); }

  const BlockRows& matrix_;
  const PlacedLines& lines_;
  std::span<const char> whole_rows_;
  /// In a block row.
  int stored_rows_;
  int shift_;
  std::uint64_t reciprocal_;
  void (*copy_block_)(const Scalar* first, Index row_step, int size, Scalar* to);
};

}  // namespace sheaf
