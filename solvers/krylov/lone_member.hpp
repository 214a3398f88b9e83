// Tells, without bringing it to the host, that a matrix in device memory is a single member.
#pragma once

#include "mpi/communicator.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf {

/// Collective. It also says no if some rank's rows are joined only through other ranks.
bool is_lone_member(Device& device, const Communicator& ranks, const DeviceRowBlockView& block);

}  // namespace sheaf
