// Queued fills and gathers of device arrays. For each back end.
#pragma once

#include <type_traits>

#include "kernels/backend/loops.hpp"

#ifdef SHEAF_FOR_GPU
namespace sheaf::gpu {
#else
namespace sheaf::cpu {
#endif

template <class T>
struct FillItem {
  T* into;
  T value;
  SHEAF_TEAM_INLINE void operator()(Offset k) const { into[k] = value; }
};

template <class T>
void fill(Device& device, const char* label, Offset count, T* into, std::type_identity_t<T> value) {
  for_each(device, label, count, FillItem<T>{into, value});
}

template <class T>
struct GatherItem {
  T* into;
  const T* from;
  const Index* places;
  SHEAF_TEAM_INLINE void operator()(Offset k) const { into[k] = from[places[k]]; }
};

/// into[k] = from[places[k]]. `into` may be `places`.
template <class T>
void gather(Device& device, const char* label, Offset count, T* into, const T* from, const Index* places) {
  for_each_task(device, label, count, GatherItem<T>{into, from, places});
}

}  // namespace sheaf::gpu or sheaf::cpu
