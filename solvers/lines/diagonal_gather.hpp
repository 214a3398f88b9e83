// Hands the three block diagonals of a matrix to the line kernels.
#pragma once

#include <array>

#include "kernels/backend/array.hpp"
#include "solvers/lines/block_pieces.hpp"

namespace sheaf {

class DiagonalGather {
 public:
  /// The source is valid while this, the gather and the matrix are.
  struct Gathered {
    LineSource source;
    Array<Scalar> storage;
  };

  DiagonalGather() = default;
  /// Locates the blocks, for all matrices of this pattern.
  explicit DiagonalGather(const BlockPieces& pieces);

  /// On a device that shares the host's memory, only blocks that are incomplete, repeated or remote are copied.
  Gathered gather(Device& device, const BlockPieces& pieces) const;

 private:
  Gathered point_at(Device& device, const BlockPieces& pieces) const;
  Gathered upload(Device& device, const BlockPieces& pieces) const;
  /// Writes the blocks of `count` block rows from `first`: the lower ones at `to`, and the others `band_step` apart.
  void pack(const BlockPieces& pieces, Offset first, Offset count, Scalar* to, Offset band_step) const;

  /// Copy 0 is the zeros that stand for all missing blocks.
  std::vector<PlacedBlocks::Place> places_;
  Index copies_ = 1;
  /// The block rows that have copies of their own.
  std::vector<Index> copied_rows_;
};

}  // namespace sheaf
