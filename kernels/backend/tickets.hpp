// Lets the threads of a launch share out work as they become free.
#pragma once

#include "kernels/backend/team.hpp"

namespace sheaf::gpu {

/// Gives out the numbers from 0, each once. After `total` of them the counter is 0 again.
SHEAF_TEAM_INLINE unsigned take_ticket(unsigned* counter, unsigned total) {
#ifdef SHEAF_GPU_EMULATED
  const unsigned ticket = *counter;
  *counter = (ticket + 1) % total;
  return ticket;
#else
  return atomicInc(counter, total - 1);
#endif
}

}  // namespace sheaf::gpu
