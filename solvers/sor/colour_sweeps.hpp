// Multicolour SOR on one rank's square matrix.
#pragma once

#include "solvers/sor/pass_list.hpp"

namespace sheaf {

class ColourSweeps {
 public:
  /// Columns that share a pass over the matrix.
  static constexpr int max_columns = 8;

  /// Inspects the pattern. Unless the colours of its block rows are given, it finds them.
  ColourSweeps(Device& device, const DeviceCsrView& matrix, int block_size, DeviceColouring colouring = {});

  /// For a matrix with that pattern. `shifts`, if not empty, has a magnitude for each row, which is added to that of
  /// the diagonal entry and is given its sign. Returns the first row of the first singular block, or -1. Sweeps
  /// give NaN in that block.
  Index set_values(const DeviceCsrView& matrix, std::span<Scalar> shifts = {});

  /// For the transpose of the shifted matrix, with the same colours.
  ColourSweeps transposed() const;

  /// Makes room for that many columns; there always is for one.
  void reserve(int columns);
  /// Queues sweeps, for columns that have room.
  void run(const SorOperands& operands, const SweepRun& run) const;

  Index colours() const { return rows_ == 0 ? 0 : layout_.colour_count(); }
  std::vector<Index> row_colours() const;
  std::size_t device_bytes() const { return layout_.bytes() + work_.bytes() + wide_work_.bytes(); }

 private:
  bool has_wide_blocks() const { return layout_.view.diagonal_block > layout_.view.block; }
  /// Room for the iterate, the saved sums, and with wide blocks what the inverses multiply.
  Offset work_size(int columns) const;
  void execute(std::span<const SweepPass> passes, Scalar* spare) const;

  std::shared_ptr<Device> device_;
  Index rows_;
  int block_size_;
  bool is_singular_ = false;
  SweepLayout layout_;
  Array<Scalar> work_;
  /// For several columns, apart so that recorded sweeps on one stay valid.
  Array<Scalar> wide_work_;
};

}  // namespace sheaf
