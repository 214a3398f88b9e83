// The sum of two matrices whose rows and columns are split alike. No rank needs another.
#pragma once

#include "kernels/product/sparse_sum.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf {

/// As SparseSum. It borrows the blocks' device arrays.
class RowBlockSum {
 public:
  /// Counts the entries.
  RowBlockSum(Device& device, const DeviceRowBlockView& a, const DeviceRowBlockView& b);

  /// The entries of the sum that A lacks, and that B lacks.
  Offset missing_from_a() const { return entries_ - a_.entries(); }
  Offset missing_from_b() const { return entries_ - b_.entries(); }

  /// Queues A + B into device arrays for the two parts, which may be A's if it lacks nothing.
  void values(Scalar* owned, Scalar* remote);

 private:
  struct Term {
    DeviceCsrView owned;
    /// With the sum's ghosts.
    DeviceCsrView remote;
    DeviceCsr remote_pattern;

    Offset entries() const { return Offset{owned.entries} + remote.entries; }
  };
  Term renumbered(Device& device, const DeviceRowBlockView& block) const;

  std::vector<Offset> ghosts_;
  Term a_;
  Term b_;
  SparseSum owned_;
  SparseSum remote_;
  Offset entries_ = 0;
};

}  // namespace sheaf
