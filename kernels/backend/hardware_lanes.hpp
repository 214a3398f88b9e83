// The lane operations that Kokkos has no public form of, for real GPUs.
#pragma once

#include "kernels/backend/types.hpp"

namespace sheaf::gpu {

inline constexpr int lanes = 32;

struct HardwareLanes {
  static constexpr unsigned everyone = ~0U;
  SHEAF_TEAM_INLINE void lane_barrier() const { __syncwarp(); }
  SHEAF_TEAM_INLINE Scalar shuffle_xor(Scalar value, int distance) const {
    return __shfl_xor_sync(everyone, value, distance);
  }
  SHEAF_TEAM_INLINE bool any_lane(bool condition) const { return __any_sync(everyone, condition); }
};

template <class T>
SHEAF_TEAM_INLINE T load_once(const T* from) {
  return __ldcs(from);
}

}  // namespace sheaf::gpu
