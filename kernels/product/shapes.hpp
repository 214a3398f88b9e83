// The kernels between plain CSR and what a product's engine takes and gives. SparseProduct's own.
#pragma once

#include "kernels/backend/dispatch.hpp"
#include "kernels/product/engine.hpp"
#include "kernels/sparse/transpose_plan.hpp"

namespace sheaf::product {

template <class Tag>
struct Shapes {
  /// Sets breaks[r % height] if a row r differs from the one before, and breaks[height + c % width] if a run of some
  /// row's columns starts or ends before a column c. So the blocks are full if no others than these at 0 are set.
  static void find_breaks(Device& device, const DeviceCsrView& matrix, int height, int width, Index* breaks);
  /// The pattern of a matrix's full blocks; with blocks of 1 by 1, a copy of its pattern.
  static DeviceCsr compress(Device& device, const DeviceCsrView& matrix, int height, int width);
  /// The reverse. Index must be able to count the entries.
  static DeviceCsr expand(Device& device, const Blocks& blocks);
  /// Queues the values of the transpose. The plan is that of the pattern of blocks.
  static void transpose_values(Device& device, const Blocks& blocks, const TransposePlan& plan, Scalar* into);

  /// Queues to[i] = from[i] - first.
  static void shift(Device& device, const Index* from, Offset count, Index first, Index* to);
  /// Queues zeros into `lines` runs of `length` values, which start `leading` apart.
  static void clear(Device& device, Scalar* values, Offset lines, Offset length, Offset leading);
  /// Queues each entry into dense[row * row_step + column * column_step].
  static void scatter(Device& device, const DeviceCsrView& matrix, Scalar* dense, Offset row_step, Offset column_step);
};

/// Calls function(Shapes<Tag>{}) for the device's back end.
template <class Function>
auto with_shapes(const Device& device, Function function) {
  return on_backend(device, [&]<class Tag>(Tag) { return function(Shapes<Tag>{}); });
}

}  // namespace sheaf::product
