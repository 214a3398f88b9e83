// A benchmark's matrix in device memory, for the library's C++ interface.
#pragma once

#include "benchmarks/petsc_problem.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf::bench {

class DeviceRows {
 public:
  /// The rows must outlive it.
  explicit DeviceRows(const Rows& rows);

  DeviceRowBlockView view() const { return block_; }
  /// Doubles the values, or halves them again. No array of the rows changes, even on a CPU.
  void change_values();
  /// 1 or 2: the values over those of the rows.
  Scalar scale() const { return scale_; }

 private:
  RowBlock split_;
  DeviceRowBlock block_;
  Scalar scale_ = 1;
};

}  // namespace sheaf::bench
