// The scalar and index types, and the annotations that let one kernel body compile for every back end.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define SHEAF_INLINE __host__ __device__ __forceinline__
#define SHEAF_FUNCTION __host__ __device__ inline
#define SHEAF_TEAM_INLINE __device__ __forceinline__
#define SHEAF_LAMBDA [=] __device__
#else
#define SHEAF_INLINE [[gnu::always_inline]] inline
#define SHEAF_FUNCTION inline
#define SHEAF_TEAM_INLINE inline
#define SHEAF_LAMBDA [=]
#endif

// For a template that serves types of the host and types of the GPU; each use stays on one side.
#ifdef __CUDACC__
#define SHEAF_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define SHEAF_EITHER_SIDE
#endif

// SHEAF_UNROLL is for loops of constant length whose arrays must stay in registers.
#define SHEAF_PRAGMA(text) _Pragma(#text)
#if defined(__CUDA_ARCH__) || defined(__clang__)
#define SHEAF_UNROLL SHEAF_PRAGMA(unroll)
#define SHEAF_UNROLL_BY(count) SHEAF_PRAGMA(unroll count)
#elif defined(__CUDACC__) || defined(SHEAF_GPU_EMULATED)
#define SHEAF_UNROLL
#define SHEAF_UNROLL_BY(count)
#else
#define SHEAF_UNROLL SHEAF_PRAGMA(GCC unroll 16)
#define SHEAF_UNROLL_BY(count) SHEAF_PRAGMA(GCC unroll count)
#endif

namespace sheaf {

using Scalar = double;
/// A row, column or entry within one rank.
using Index = std::int32_t;
/// A row across ranks, or a position in padded storage.
using Offset = std::int64_t;

/// Unlike std::min() and std::max() these take values, so a kernel may pass them the host's constants.
SHEAF_INLINE constexpr int lesser(int a, int b) { return a < b ? a : b; }
SHEAF_INLINE constexpr int greater(int a, int b) { return a > b ? a : b; }

template <class Integer>
SHEAF_INLINE constexpr Integer divide_up(Integer value, Integer divisor) {
  return value / divisor + (value % divisor != 0);
}

template <class Integer>
SHEAF_INLINE constexpr Integer round_up(Integer value, Integer multiple) {
  return divide_up(value, multiple) * multiple;
}

/// Calls function.operator()<value>(), if `value` is from First to Last.
SHEAF_EITHER_SIDE
template <int First, int Last, class Function>
SHEAF_INLINE void with_constant(int value, const Function& function) {
  if constexpr (First == Last) {
    if (value == First) function.template operator()<First>();
  } else if constexpr (First < Last) {
    constexpr int middle = (First + Last) / 2;
    value <= middle ? with_constant<First, middle>(value, function) : with_constant<middle + 1, Last>(value, function);
  }
}

}  // namespace sheaf
