// The lane operations that Kokkos has no public form of, for real GPUs.
#pragma once

#include "kernels/backend/types.hpp"

namespace sheaf::gpu {

inline constexpr int lanes = 32;

/// An 8 x 4 matrix times a 4 x 8 one. Lane l gives entries (l / 4, l % 4) and (l % 4, l / 4),
/// and gets two entries of row l / 4.
SHEAF_TEAM_INLINE double2 matrix_product(Scalar left, Scalar right) {
  double2 result;
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%4, %4};"
               : "=d"(result.x), "=d"(result.y)
               : "d"(left), "d"(right), "d"(0.0));
  return result;
}

struct HardwareLanes {
  static constexpr unsigned everyone = ~0U;
  SHEAF_TEAM_INLINE void lane_barrier() const { __syncwarp(); }
  SHEAF_TEAM_INLINE Scalar shuffle_xor(Scalar value, int distance) const {
    return __shfl_xor_sync(everyone, value, distance);
  }

  /// The sum over each aligned group of Width lanes, with the same bits in each lane of it.
  template <int Width>
  SHEAF_TEAM_INLINE Scalar sum_lanes(Scalar value) const {
    int summed = 1;
#if __CUDA_ARCH__ >= 800
    // A product with a matrix of ones adds four lanes in the time of one shuffle, and on a unit that is otherwise idle.
    if constexpr (Width == lanes) {
      const auto [even, odd] = matrix_product(1, value);
      value = matrix_product(even + odd, 1).x;
      summed = lanes;
    } else if constexpr (Width >= 4) {
      value = matrix_product(value, 1).x;
      summed = 4;
    }
#endif
    SHEAF_UNROLL
    for (; summed < Width; summed *= 2) value += shuffle_xor(value, summed);
    return value;
  }

  SHEAF_TEAM_INLINE bool any_lane(bool condition) const { return __any_sync(everyone, condition); }
};

template <class T>
SHEAF_TEAM_INLINE T load_once(const T* from) {
  return __ldcs(from);
}

SHEAF_TEAM_INLINE Scalar load_fresh(const Scalar* from) { return __ldcg(from); }

SHEAF_TEAM_INLINE bool arrives_last(Index* counter, Index expected) {
  __threadfence();
  if (atomicInc(reinterpret_cast<unsigned*>(counter), expected - 1) != expected - 1) return false;
  __threadfence();
  return true;
}

SHEAF_TEAM_INLINE void prefetch(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

}  // namespace sheaf::gpu
