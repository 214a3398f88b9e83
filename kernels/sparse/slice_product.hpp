// The product kernels' interface: a slice layout on the device, and one product's operands.
#pragma once

#include <array>

#include "kernels/sparse/slice_layout.hpp"

namespace sheaf {

/// y = A x + addend, on device pointers. y may be the addend but not x.
struct Product {
  const Scalar* x = nullptr;
  Scalar* y = nullptr;
  const Scalar* addend = nullptr;
  /// If set, partial sums of dot_with . y and y . y go to `dots`, in pairs.
  const Scalar* dot_with = nullptr;
  Scalar* dots = nullptr;
  /// If set, the product may be skipped when this is not 0 at the time it would run.
  const int* skip = nullptr;

  SHEAF_INLINE bool is_skipped() const { return skip != nullptr && *skip != 0; }
};

struct SliceView {
  const Slice* slices;
  Index slice_count;
  Index block_rows;
  int block_size;
  const Index* lane_rows;
  const Index* table;
  const Index* indices;
  const std::uint16_t* short_indices;
  const Scalar* values;
  const SplitRow* split_rows;
  Index split_row_count;
  Index piece_count;
  const Index* piece_owners;
  Scalar* piece_sums;
  /// For each split row, its pieces done so far; 0 between products.
  Index* arrivals;
  /// Teams or host tasks; each writes one pair of dots.
  Index parts;
  /// For a layout with renumbered columns: the entries of x to take, and where to put them.
  const Index* column_order;
  Index ordered_columns;
  Scalar* ordered_x;
};

/// A matrix with split rows gives no dots.
void multiply_slices(Cpu, Device& device, const SliceView& matrix, Product product);
void multiply_slices(Gpu, Device& device, const SliceView& matrix, Product product);

/// Stores one row's result and adds its share of the dots.
template <bool MayHaveDots = true>
SHEAF_INLINE void finish_row(const Product& product, Offset row, Scalar sum, std::array<Scalar, 2>& dots) {
  if (product.addend != nullptr) sum += product.addend[row];
  product.y[row] = sum;
  if (!MayHaveDots || product.dot_with == nullptr) return;
  dots[0] += product.dot_with[row] * sum;
  dots[1] += sum * sum;
}

SHEAF_INLINE void reorder_x(const SliceView& matrix, const Scalar* x, Offset column) {
  matrix.ordered_x[column] = x[matrix.column_order[column]];
}

}  // namespace sheaf
