// A sparse matrix times a dense one, straight from compressed rows: nothing is inspected.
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

/// A dense matrix in any layout.
template <class T>
struct Strided {
  T* data;
  Offset row_step;
  Offset column_step;
  SHEAF_INLINE T& operator()(Offset row, Offset column) const { return data[row * row_step + column * column_step]; }
};

/// As DenseProduct, but X and Y may differ in order.
struct StridedProduct {
  Strided<const Scalar> x;
  Strided<Scalar> y;
  Index columns;
  Scalar alpha = 1;
  Scalar beta = 0;

  SHEAF_INLINE void store(Offset row, Offset column, Scalar sum) const {
    y(row, column) = beta == 0 ? alpha * sum : alpha * sum + beta * y(row, column);
  }
  /// For `count` of the columns, from `first`.
  StridedProduct part(Index first, Index count) const {
    return {{x.data + first * x.column_step, x.row_step, x.column_step},
            {y.data + first * y.column_step, y.row_step, y.column_step},
            count,
            alpha,
            beta};
  }
};

/// Throws Error if the operands cannot be those of a matrix with these sizes.
StridedProduct checked_product(const DenseProduct& product, Index rows, Index columns);

/// Holds only workspace, so one of these serves any matrices. Results repeat to the bit. Unlike in SparseMatrix, a
/// stored zero times an infinity gives NaN.
class DenseMultiplier {
 public:
  explicit DenseMultiplier(Device& device) : device_(device.shared_from_this()) {}

  /// Queues the product. Allocates only when it needs more workspace than before, and otherwise does not wait. Throws
  /// Error if a leading dimension is too small, unless there is only one row or column to step over.
  void multiply(const DeviceCsrView& matrix, const DenseProduct& product);
  void multiply_strided(const DeviceCsrView& matrix, const StridedProduct& product);

  std::size_t device_bytes() const { return workspace_.bytes(); }

 private:
  std::shared_ptr<Device> device_;
  Array<Scalar> workspace_;
};

// What it is made of, for each back end.
/// A GPU sums rows that are longer than this in runs of so many entries.
inline constexpr Index dense_run_length = 256;
/// The matrix has rows, and the product has columns. `run_sums` has room for two rows of Y for each run, or is null if
/// no row can be that long.
void multiply_dense(Cpu, Device& device, const DeviceCsrView& matrix, const StridedProduct& product, Scalar* run_sums);
void multiply_dense(Gpu, Device& device, const DeviceCsrView& matrix, const StridedProduct& product, Scalar* run_sums);
/// Queues a row-major copy.
void copy_to_rows(Cpu, Device& device, Strided<const Scalar> x, Index rows, Index columns, Scalar* copy);
void copy_to_rows(Gpu, Device& device, Strided<const Scalar> x, Index rows, Index columns, Scalar* copy);

}  // namespace sheaf
