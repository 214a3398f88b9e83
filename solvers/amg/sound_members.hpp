// Keeps a member that multigrid cannot take from costing the other members their preconditioner.
#pragma once

#include <memory>

#include "kernels/dense/vector_kernels.hpp"
#include "mpi/communicator.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf::amg {

/// A copy of a matrix, in which the identity stands for each member that has an entry that is not finite or a diagonal
/// entry that is 0 or missing. It is made on the host.
class SoundMembers {
 public:
  /// Collective, and so are the errors. Null if no member is sound.
  static std::unique_ptr<SoundMembers> of(Device& device, const Communicator& ranks, const DeviceRowBlockView& matrix);

  DeviceRowBlockView matrix() const { return matrix_; }
  /// Queues NaN into the rows of the members that were replaced.
  void spoil_others(Scalar* x) const;
  std::size_t device_bytes() const { return matrix_.device_bytes() + marks_.bytes(); }

 private:
  /// Empty unless `matrix_` may have borrowed its arrays.
  RowBlock on_host_;
  DeviceRowBlock matrix_;
  /// NaN or 0 for each row.
  Array<Scalar> marks_;
  std::unique_ptr<VectorKernels> vectors_;
};

}  // namespace sheaf::amg
