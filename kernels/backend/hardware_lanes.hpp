// The lane operations that Kokkos has no public form of, for real GPUs.
#pragma once

#include <cuda_pipeline_primitives.h>

#include <cstring>

#include "kernels/backend/types.hpp"

namespace sheaf::gpu {

inline constexpr int lanes = 32;
using LaneSet = unsigned;

/// An 8 x 4 matrix times a 4 x 8 one. Lane l gives entries (l / 4, l % 4) and (l % 4, l / 4),
/// and gets two entries of row l / 4.
SHEAF_TEAM_INLINE double2 matrix_product(Scalar left, Scalar right) {
  double2 result;
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%4, %4};"
               : "=d"(result.x), "=d"(result.y)
               : "d"(left), "d"(right), "d"(0.0));
  return result;
}

/// Moves a value between lanes a word at a time.
template <class T, class MoveWord>
SHEAF_TEAM_INLINE T move_words(T value, const MoveWord& move) {
  unsigned words[sizeof(T) / sizeof(unsigned)];
  memcpy(words, &value, sizeof value);
  SHEAF_UNROLL
  for (unsigned& word : words) word = move(word);
  memcpy(&value, words, sizeof value);
  return value;
}

struct HardwareLanes {
  static constexpr unsigned everyone = ~0U;
  SHEAF_TEAM_INLINE void lane_barrier() const { __syncwarp(); }
  template <class T>
  SHEAF_TEAM_INLINE T shuffle_xor(T value, int distance) const {
    return move_words(value, [&](unsigned word) { return __shfl_xor_sync(everyone, word, distance); });
  }
  /// The value in lane `from` of the caller's aligned group of `width` lanes.
  template <class T>
  SHEAF_TEAM_INLINE T shuffle(T value, int from, int width) const {
    return move_words(value, [&](unsigned word) { return __shfl_sync(everyone, word, from, width); });
  }

  /// The first lane with the largest key in an aligned group of Width lanes, of which the caller is number `lane`.
  template <int Width>
  SHEAF_TEAM_INLINE int largest_lane(unsigned key, int lane) const {
    if constexpr (Width == 1) return 0;
    unsigned most = key;
    int compared = 1;
#if __CUDA_ARCH__ >= 800
    if constexpr (Width == lanes) {
      most = __reduce_max_sync(everyone, key);
      compared = lanes;
    }
#endif
    SHEAF_UNROLL
    for (; compared < Width; compared *= 2) most = max(most, shuffle_xor(most, compared));
    const unsigned own_group = Width == lanes ? 0 : lane_number() - lane;
    return __ffs(__ballot_sync(everyone, key == most) >> own_group) - 1;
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
  SHEAF_TEAM_INLINE LaneSet lanes_where(bool condition) const { return __ballot_sync(everyone, condition); }

 private:
  SHEAF_TEAM_INLINE static unsigned lane_number() {
    unsigned number = 0;
    asm("mov.u32 %0, %%laneid;" : "=r"(number));
    return number;
  }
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

template <class T>
SHEAF_TEAM_INLINE void start_copy(T* scratch, const T* from) {
  SHEAF_UNROLL
  for (unsigned at = 0; at < sizeof(T); at += alignof(T)) {
    __pipeline_memcpy_async(reinterpret_cast<char*>(scratch) + at, reinterpret_cast<const char*>(from) + at,
                            alignof(T));
  }
}

template <class T>
SHEAF_TEAM_INLINE T in_register(T value) {
  return move_words(value, [](unsigned word) {
    asm("" : "+r"(word));
    return word;
  });
}

SHEAF_TEAM_INLINE double quick_reciprocal(double value) {
  double rough = 0;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(rough) : "d"(value));
  const double error = fma(-value, rough, 1.0);
  return fma(fma(error, error, error), rough, rough);
}

SHEAF_TEAM_INLINE void finish_copies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

template <class T>
SHEAF_TEAM_INLINE void prefetch(const T* line) {
  asm volatile("prefetch.L2 [%0];" ::"l"(line));
}

}  // namespace sheaf::gpu
