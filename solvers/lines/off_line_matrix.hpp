// R, the entries of a matrix that are in none of the lines' three blocks, on the device, with the ghosts that it reads.
#pragma once

#include "mpi/device_halo.hpp"
#include "solvers/lines/block_pieces.hpp"

namespace sheaf {

class OffLineMatrix {
 public:
  /// Collective, and so are the errors. Lays out matrices of this pattern, with their block rows in `order`.
  OffLineMatrix(Device& device, Communicator ranks, const BlockPieces& pieces, std::vector<Index> order,
                bool gpu_aware_mpi);

  /// Collective. Takes the values.
  void assign(const BlockPieces& pieces);
  /// Collective. Assigns the transpose of the present values to `target`, which is empty or has been assigned to by
  /// this.
  void transpose_into(std::unique_ptr<OffLineMatrix>& target, const PlacedLines& lines) const;

  /// Collective among neighbours. Queues the exchange of the ghosts of the device array x, and returns R with them.
  OffLineView with_ghosts_of(const Scalar* x);

  std::size_t device_bytes() const {
    return ranges_.bytes() + columns_.bytes() + values_.bytes() + halo_.device_bytes();
  }

 private:
  void choose_tile_and_ghosts(const BlockPieces& pieces);
  void lay_out(const BlockPieces& pieces);
  /// As OffLineView::columns.
  Index column_of(const BlockPiece& piece, const BlockPieces& pieces) const;
  /// Writes the tiles of a block row, which are from `first` to before `end`.
  void pack(const BlockPieces& pieces, Index row, Index first, Index end, Scalar* tiles) const;
  void pack_in_place(const BlockPieces& pieces);
  void upload(const BlockPieces& pieces);
  /// This rank's rows of the transpose, in tiles.
  RowBlock transposed_rows() const;
  /// Rows of tiles in a block row.
  int tile_rows() const { return block_size_ / tile_; }

  std::shared_ptr<Device> device_;
  Communicator ranks_;
  bool gpu_aware_mpi_;
  int block_size_;
  /// The same on every rank.
  int tile_ = 1;
  std::vector<Index> order_;
  /// The first tile of each of order_, and the end.
  std::vector<Index> starts_;
  /// Global scalar columns.
  std::vector<Offset> ghosts_;
  /// For each of the matrix's ghosts that R uses, where the first column of its tile is in ghosts_.
  std::vector<Index> ghost_places_;
  /// A copy of columns_, if entries must be sorted into blocks. Those of such a block row ascend.
  std::vector<Index> host_columns_;

  Array<OffLineView::Range> ranges_;
  Array<Index> columns_;
  Array<Scalar> values_;
  DeviceHalo halo_;
};

}  // namespace sheaf
