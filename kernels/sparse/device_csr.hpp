// Compressed sparse rows in device memory: what inspections on the device start from.
#pragma once

#include "kernels/backend/sorting.hpp"
#include "kernels/sparse/csr.hpp"

namespace sheaf {

/// Each row's columns are ascending and distinct.
struct DeviceCsrView {
  Index rows = 0;
  Index columns = 0;
  Index entries = 0;
  /// rows + 1 of them, from 0; may be null when there are no rows.
  const Index* row_starts = nullptr;
  const Index* column_indices = nullptr;
  /// Null for a pattern.
  const Scalar* values = nullptr;

  SHEAF_INLINE Index length(Index row) const { return row_starts[row + 1] - row_starts[row]; }
  /// The row's first entry in this column or a later one, or its end.
  SHEAF_INLINE Index first_from(Index row, Index column) const {
    return row_starts[row] + count_below(column_indices + row_starts[row], length(row), column);
  }
  /// The entry, or -1.
  SHEAF_INLINE Index find(Index row, Index column) const {
    const Index k = first_from(row, column);
    return k < row_starts[row + 1] && column_indices[k] == column ? k : -1;
  }
};

class DeviceCsr {
 public:
  DeviceCsr() = default;
  /// Checks the matrix, and sorts and merges its rows if they need it. Its values may be null. A device that shares the
  /// host's memory borrows the arrays if it can, so they must outlive this.
  DeviceCsr(Device& device, const CsrView& matrix);
  /// Takes over arrays that are as DeviceCsrView says. `values` may be empty.
  DeviceCsr(Index columns, Array<Index> row_starts, Array<Index> column_indices, Array<Scalar> values = {});

  const DeviceCsrView& view() const { return view_; }
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a string does to a string_view.
  operator const DeviceCsrView&() const { return view_; }
  /// Takes new values from a matrix with the pattern that this was made from.
  void update_values(Device& device, const CsrView& matrix);
  /// Null unless it owns values.
  Scalar* mutable_values() { return values_.data(); }
  /// Gives it values of its own, which start undefined, unless it has them.
  Scalar* allocate_values(Device& device);
  std::size_t device_bytes() const { return row_starts_.bytes() + column_indices_.bytes() + values_.bytes(); }

 private:
  Array<Index> row_starts_;
  Array<Index> column_indices_;
  Array<Scalar> values_;
  DeviceCsrView view_;
  bool was_untidy_ = false;
};

/// With values if the matrix has them.
DeviceCsr transpose(Device& device, const DeviceCsrView& matrix);

Csr to_host(Device& device, const DeviceCsrView& matrix);

// What the above are made of, for each back end.
DeviceCsr transpose(Cpu, Device& device, const DeviceCsrView& matrix);
DeviceCsr transpose(Gpu, Device& device, const DeviceCsrView& matrix);
/// Whether the columns are in range, and ascend in each row. The row starts must be sound.
bool is_tidy(Cpu, Device& device, const DeviceCsrView& matrix);
bool is_tidy(Gpu, Device& device, const DeviceCsrView& matrix);

}  // namespace sheaf
