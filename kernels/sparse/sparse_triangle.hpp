// Solves with a sparse triangle in its natural order: row by row on a CPU, and on a GPU in one launch, in which each
// row waits only for the rows that it needs.
#pragma once

#include <memory>

#include "kernels/dense/member/matrix_view.hpp"
#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

struct TriangleSettings {
  /// Lower or upper. Entries on the other side are ignored, so one matrix can hold both factors.
  dense::Triangle side = dense::Triangle::lower;
  /// With `unit`, the stored one is ignored.
  dense::Diagonal diagonal = dense::Diagonal::stored;
};

/// x = T^-1 b for device arrays, which may be the same.
struct TriangleOperands {
  const Scalar* b = nullptr;
  Scalar* x = nullptr;
  bool transposed = false;
  /// Several right-hand sides are columns, the given distances apart.
  int columns = 1;
  Offset b_leading = 0;
  Offset x_leading = 0;
};

class SparseTriangle {
 public:
  /// Inspects a square pattern. If `vector_rows` is given, a device array that is a permutation, the matrix's row i is
  /// entry vector_rows[i] of b and x. Neither is needed afterwards.
  SparseTriangle(Device& device, const DeviceCsrView& pattern, TriangleSettings settings,
                 const Index* vector_rows = nullptr);
  SparseTriangle(SparseTriangle&&) noexcept;
  SparseTriangle& operator=(SparseTriangle&&) noexcept;
  ~SparseTriangle();

  /// Copies the values of a matrix with the inspected pattern, whose column indices are not read. Waits, and returns
  /// the first of the matrix's rows whose diagonal is needed but is missing, zero or not finite; or -1.
  Index set_values(const DeviceCsrView& matrix);

  /// Queues the solve. It neither allocates nor waits, and so may be recorded, except the first with a transpose after
  /// new values, and the first with several columns.
  void solve(const TriangleOperands& operands);

  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A square pattern's rows by level: each needs only rows of earlier levels, through its entries on that side.
KeyGroups group_by_level(Device& device, const DeviceCsrView& pattern, dense::Triangle side);

}  // namespace sheaf
