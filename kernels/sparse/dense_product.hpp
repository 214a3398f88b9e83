// A sparse matrix times a dense one, straight from compressed rows: nothing is inspected or copied.
#pragma once

#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

enum class DenseOrder { row_major, column_major };

/// Y = alpha A X + beta Y, on device pointers. X and Y must not overlap.
struct DenseProduct {
  const Scalar* x = nullptr;
  Scalar* y = nullptr;
  /// Of X and of Y.
  Index columns = 1;
  DenseOrder order = DenseOrder::column_major;
  /// From one row to the next if row-major, or else from one column to the next.
  Offset x_leading = 0;
  Offset y_leading = 0;
  Scalar alpha = 1;
  /// If 0, Y is not read.
  Scalar beta = 0;
};

/// Holds only workspace, so one of these serves any matrices. Results repeat to the bit. Unlike in SparseMatrix, a
/// stored zero times an infinity gives NaN.
class DenseMultiplier {
 public:
  explicit DenseMultiplier(Device& device) : device_(device.shared_from_this()) {}

  /// Queues the product. Allocates only when it needs more workspace than before, and otherwise does not wait. Throws
  /// Error if a leading dimension is too small, unless there is only one row or column to step over.
  void multiply(const DeviceCsrView& matrix, const DenseProduct& product);

  std::size_t device_bytes() const { return workspace_.bytes(); }

 private:
  std::shared_ptr<Device> device_;
  Array<Scalar> workspace_;
};

}  // namespace sheaf
