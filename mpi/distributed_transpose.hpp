// The transpose of a matrix whose rows are split over ranks, kept so that new values cost a gather and a message.
#pragma once

#include "mpi/communicator.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf {

/// Its rows are split as the matrix's columns are. The calls and their errors are as DistributedProduct's.
class DistributedTranspose {
 public:
  DistributedTranspose(Device& device, Communicator ranks, bool gpu_aware_mpi = false);
  DistributedTranspose(DistributedTranspose&&) noexcept;
  DistributedTranspose& operator=(DistributedTranspose&&) noexcept;
  ~DistributedTranspose();

  DeviceRowBlockView structure(const DeviceRowBlockView& matrix);
  /// For a matrix with that pattern.
  DeviceRowBlockView values(const DeviceRowBlockView& matrix);
  /// Both stages.
  DeviceRowBlockView transpose(const DeviceRowBlockView& matrix);

  DeviceRowBlockView result() const;
  /// Ends the plan, and hands over the result. Not collective.
  DeviceRowBlock release();
  /// With the result.
  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sheaf
