// What a rank's ghosts must be.
#pragma once

#include <span>

#include "kernels/backend/error.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf {

/// Throws Error unless they ascend, and lie among the `all` columns but outside the rank's own, which run from `first`
/// to `end`. `name`, if any, is the matrix's.
inline void check_ghosts(std::span<const Offset> ghosts, Offset first, Offset end, Offset all,
                         const std::string& name = {}) {
  for (Offset last = -1; const Offset ghost : ghosts) {
    if (std::exchange(last, ghost) < ghost && ghost < all && (ghost < first || ghost >= end)) continue;
    reject("ghost column " + std::to_string(ghost) + (name.empty() ? "" : " of " + name) +
           " is out of order or belongs to no other rank");
  }
}

/// As check_sizes(), for a block on the device.
inline void check_remote_part(const DeviceRowBlockView& block) {
  check_sizes({{block.owned.rows, block.owned.columns}, {block.remote.rows, block.remote.columns}, block.ghosts});
}

}  // namespace sheaf
