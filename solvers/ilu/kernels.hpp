// The loops round the numeric phase, for each back end. All arrays are the device's.
#pragma once

#include "solvers/ilu/factor_rows.hpp"

namespace sheaf::ilu {

Array<Index> invert_order(Cpu, Device& device, const Array<Index>& old_rows);
Array<Index> invert_order(Gpu, Device& device, const Array<Index>& old_rows);

/// A square pattern with its rows and columns in the new order. Its rows need not be sorted; the result's are.
DeviceCsr reorder(Cpu, Device& device, const DeviceCsrView& pattern, Order order);
DeviceCsr reorder(Gpu, Device& device, const DeviceCsrView& pattern, Order order);

/// The points of a pattern of blocks, but for those of the diagonal blocks.
struct PointPattern {
  Array<Index> starts;
  Array<Index> columns;
  /// For each row of points, the old one; empty for the natural order.
  Array<Index> old_rows;
};
PointPattern off_diagonal_points(Cpu, Device& device, const DeviceCsrView& pattern, int block_size, Order order);
PointPattern off_diagonal_points(Gpu, Device& device, const DeviceCsrView& pattern, int block_size, Order order);

/// Of the block rows that are unsound but need none that is, the lowest in the old order; or -1. It waits.
Index first_failure(Cpu, Device& device, const FactorJob& job);
Index first_failure(Gpu, Device& device, const FactorJob& job);

/// Row-major blocks on a diagonal.
struct DiagonalBlocks {
  Index rows;
  int size;
  const Scalar* values;
  bool transposed;
};
/// y = D x, for distinct arrays.
void multiply(Cpu, Device& device, DiagonalBlocks blocks, const Scalar* x, Scalar* y);
void multiply(Gpu, Device& device, DiagonalBlocks blocks, const Scalar* x, Scalar* y);

}  // namespace sheaf::ilu
