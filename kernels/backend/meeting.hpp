// A barrier for a team whose groups of lanes run different code.
#pragma once

#include "kernels/backend/team.hpp"

namespace sheaf::gpu {

/// As Team::barrier(), which all threads must reach at the same place; here each group of lanes may have its own.
SHEAF_TEAM_INLINE void meet([[maybe_unused]] const Team& team) {
#ifdef SHEAF_GPU_EMULATED
  team.barrier();
#else
  asm volatile("barrier.sync 0;" ::: "memory");
#endif
}

}  // namespace sheaf::gpu
