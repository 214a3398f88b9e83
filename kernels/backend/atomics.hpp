// For kernels whose threads meet in memory. None of these orders any other access.
#pragma once

#include <atomic>

#include "kernels/backend/host_threads.hpp"
#include "kernels/backend/loops.hpp"

namespace sheaf {

#ifdef __CUDA_ARCH__
/// Each returns the old value.
template <class T>
SHEAF_INLINE T add_atomically(T* target, T value) {
  return atomicAdd(target, value);
}
template <class T>
SHEAF_INLINE T lower_atomically(T* target, T value) {
  return atomicMin(target, value);
}

/// A value that another thread of the same launch may write meanwhile, in scratch or not. T has 4 or 8 bytes.
template <class T>
SHEAF_INLINE T load_published(const T* from) {
  return *static_cast<const volatile T*>(from);
}
template <class T>
SHEAF_INLINE void publish(T* to, T value) {
  *static_cast<volatile T*>(to) = value;
}
#else
template <class T>
SHEAF_INLINE T add_atomically(T* target, T value) {
  return std::atomic_ref(*target).fetch_add(value, std::memory_order_relaxed);
}
template <class T>
SHEAF_INLINE T load_published(const T* from) {
  return std::atomic_ref(*const_cast<T*>(from)).load(std::memory_order_relaxed);
}
template <class T>
SHEAF_INLINE void publish(T* to, T value) {
  std::atomic_ref(*to).store(value, std::memory_order_relaxed);
}
template <class T>
SHEAF_INLINE T lower_atomically(T* target, T value) {
  T old = load_published(target);
  while (value < old && !std::atomic_ref(*target).compare_exchange_weak(old, value, std::memory_order_relaxed)) {
  }
  return old;
}
#endif

#ifdef SHEAF_FOR_GPU
namespace gpu {
template <class Body>
void for_each_task(Device& device, const char* label, Offset count, Body body) {
  for_each(device, label, count, body);
}
}  // namespace gpu
#else
namespace cpu {
/// As for_each(), for a body with loops or atomics, which is not put into SIMD lanes.
template <class Body>
void for_each_task(Device& /*device*/, const char* label, Offset count, Body body) {
  for_each_range(label, count, loop_grain / 4, [&](Offset begin, Offset end) {
    const Body local = body;
    for (Offset i = begin; i < end; ++i) local(i);
  });
}
}  // namespace cpu
#endif

}  // namespace sheaf
