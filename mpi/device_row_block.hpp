// One rank's rows of a matrix, as in row_block.hpp, but in device memory.
#pragma once

#include "kernels/sparse/device_csr.hpp"
#include "mpi/row_block.hpp"

namespace sheaf {

struct DeviceRowBlockView {
  /// Entries in the columns that this rank owns, numbered from its first.
  DeviceCsrView owned;
  /// The other entries; column k stands for ghosts[k]. May be left empty when there are no ghosts.
  DeviceCsrView remote = {};
  /// Global columns, ascending, in host memory.
  std::span<const Offset> ghosts = {};
};

struct DeviceRowBlock {
  DeviceCsr owned;
  DeviceCsr remote;
  std::vector<Offset> ghosts;

  DeviceRowBlockView view() const { return {owned, remote, ghosts}; }
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a string does to a string_view.
  operator DeviceRowBlockView() const { return view(); }
  std::size_t device_bytes() const { return owned.device_bytes() + remote.device_bytes(); }
};

/// Checks the block. It may borrow the arrays, as DeviceCsr does.
DeviceRowBlock to_device(Device& device, const RowBlockView& block);
RowBlock to_host(Device& device, const DeviceRowBlockView& block);

}  // namespace sheaf
