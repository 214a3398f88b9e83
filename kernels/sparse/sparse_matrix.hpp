// One rank's sparse matrix on a device, laid out for products.
#pragma once

#include <optional>

#include "kernels/sparse/device_csr.hpp"
#include "kernels/sparse/slice_product.hpp"

namespace sheaf {

/// A stored zero contributes nothing to a product, even where x is not finite.
class SparseMatrix {
 public:
  enum class Use {
    any_product,
    /// Only y += A x, which then costs nothing for rows without entries.
    accumulate,
  };

  explicit SparseMatrix(Device& device, Use use = Use::any_product) : device_(device.shared_from_this()), use_(use) {}
  SparseMatrix(Device& device, const CsrView& matrix) : SparseMatrix(device) { assign(matrix); }

  /// Copies `matrix`. The pattern is inspected only if it differs from the last one. Throws Error on a bad pattern.
  void assign(const CsrView& matrix);
  /// Copies `matrix` on the device. `same_pattern` promises the last one's pattern, which is then not inspected.
  void assign(const DeviceCsrView& matrix, bool same_pattern = false);

  /// Queues the product; neither allocates nor waits.
  void multiply(const Product& product) const;
  void multiply(const Scalar* x, Scalar* y) const { multiply({.x = x, .y = y}); }

  /// How many pairs a product writes to Product::dots; 0 if this matrix cannot form them.
  Index dot_parts() const { return view_.split_row_count == 0 ? view_.parts : 0; }
  std::size_t device_bytes() const;
  const SliceLayout& layout() const { return layout_; }
  int inspections() const { return inspections_; }

 private:
  struct Storage {
    Array<Slice> slices;
    Array<Index> lane_rows;
    Array<Index> table;
    Array<Index> indices;
    Array<std::uint16_t> short_indices;
    Array<Scalar> values;
    Array<SplitRow> split_rows;
    Array<Index> piece_owners;
    Array<Scalar> piece_sums;
    Array<Index> arrivals;
    Array<Index> column_order;
    Array<Scalar> ordered_x;
  };
  void plan(const CsrView& matrix);

  std::shared_ptr<Device> device_;
  Use use_;
  std::optional<std::uint64_t> fingerprint_;
  int inspections_ = 0;
  SliceLayout layout_;
  Storage storage_;
  SliceView view_{};
};

}  // namespace sheaf
