// A square matrix whose rows are solved in turn, and the vectors that the library's calls on it are timed with.
#pragma once

#include "benchmarks/petsc_problem.hpp"
#include "benchmarks/report.hpp"
#include "kernels/dense/member/matrix_view.hpp"
#include "kernels/sparse/device_csr.hpp"

namespace sheaf::bench {

/// Each rank works on the entries in its own columns. All but the accessors are collective.
class SquareSystem {
 public:
  /// `rows` must outlive it. If a diagonal entry is zero or missing, a copy with a dominant diagonal stands in.
  SquareSystem(Rows& rows, std::string name);
  SquareSystem(const SquareSystem&) = delete;
  SquareSystem& operator=(const SquareSystem&) = delete;

  /// This rank's own columns of its rows.
  const CsrView& block() const { return block_; }
  const DeviceCsrView& on_device() const { return on_device_.view(); }
  int block_size() const { return rows_->block_size; }
  MatrixKind kind() const { return rows_->kind; }
  Index size() const { return block_.rows; }
  /// The ranks' blocks as one matrix.
  Owned<Mat> matrix(MatType type, bool with_inodes = true) const;
  Case empty_case(std::string work) const;

  /// The columns of b and x are size() apart.
  void reserve_columns(int columns);
  std::span<const Scalar> b(int column = 0) const;
  const Scalar* b_on_device() const { return b_on_device_.data(); }
  Scalar* x_on_device() const { return x_on_device_.data(); }
  /// Fills x with NaN, and waits.
  void wipe_x() const;
  /// A column of x on the host, until the next call.
  std::span<const Scalar> fetch_x(int column = 0);

  /// The largest backward error of a row of a solve with one side of block(), over what rounding could explain.
  double triangle_error(dense::Triangle side, bool transposed, std::span<const Scalar> x, int column = 0) const;

 private:
  std::string name_;
  Rows changed_;
  Rows* rows_;
  CsrView block_;
  Csr own_columns_;
  DeviceCsr on_device_;
  std::vector<Scalar> b_;
  std::vector<Scalar> x_;
  Array<Scalar> b_on_device_;
  Array<Scalar> x_on_device_;
};

}  // namespace sheaf::bench
