// The many-thread interface. Each GPU back end supplies, in namespace sheaf::gpu:
//
//   lanes                  threads that can shuffle among themselves
//   Team                   index(), count(), rank(), size(), scratch(), barrier(), and for the lanes of one thread's
//                          own group, all of which must call: lane_barrier(), shuffle(), shuffle_xor(),
//                          sum_lanes(), largest_lane(), any_lane()
//   start_copy()           copies a value into scratch in the background, until the thread calls finish_copies()
//   load_once()            a load that should not displace cached data
//   arrives_last()         counts threads of any teams, and resets. The last sees the others' writes by load_fresh()
//   prefetch()             a hint that a line will be loaded soon
//   launch_teams<MaxThreads, MinTeams>(device, label, shape, body)
//                          queues body(team) on each thread, with registers for MinTeams teams on a processor
#pragma once

#include <array>
#include <type_traits>

#include "kernels/backend/device.hpp"
#include "kernels/backend/lane.hpp"

namespace sheaf::gpu {

struct TeamShape {
  Offset teams = 0;
  /// A multiple of `lanes`.
  int threads = 0;
  /// At most the device's `scratch_bytes`.
  std::size_t scratch_bytes = 0;
};

}  // namespace sheaf::gpu

#if defined(SHEAF_GPU_CUDA)
#include "kernels/backend/cuda_team.hpp"
#elif defined(SHEAF_GPU_KOKKOS)
#include "kernels/backend/kokkos_team.hpp"
#else
#include "kernels/backend/emulated_team.hpp"
#endif

namespace sheaf::gpu {

/// Combines values over each aligned group of Width lanes. Every lane of a group gets the same bits.
template <int Width, class Operation = Sum, std::size_t Count>
SHEAF_TEAM_INLINE void combine_lanes(const Team& team, std::array<Scalar, Count>& values) {
  static_assert(Width <= lanes);
  SHEAF_UNROLL
  for (std::size_t k = 0; k < Count; ++k) {
    if constexpr (std::is_same_v<Operation, Sum>) {
      values[k] = team.template sum_lanes<Width>(values[k]);
    } else {
      for (int distance = 1; distance < Width; distance *= 2) {
        values[k] = Operation::combine(values[k], team.shuffle_xor(values[k], distance));
      }
    }
  }
}

/// Combines values over a team; every thread gets the same bits. `scratch` holds Count scalars for each group of
/// lanes, and may be written again only after another barrier.
template <int MaxThreads, class Operation = Sum, std::size_t Count>
SHEAF_TEAM_INLINE void combine_team(const Team& team, std::array<Scalar, Count>& values, Scalar* scratch) {
  combine_lanes<lanes, Operation>(team, values);
  const int groups = team.size() / lanes;
  if (team.rank() % lanes == 0) {
    SHEAF_UNROLL
    for (std::size_t k = 0; k < Count; ++k) scratch[team.rank() / lanes * Count + k] = values[k];
  }
  team.barrier();
  // Each four lanes share out the groups' values.
  constexpr int sharers = 4;
  SHEAF_UNROLL
  for (std::size_t k = 0; k < Count; ++k) {
    SHEAF_UNROLL
    for (int first = 0; first < divide_up(MaxThreads, lanes); first += sharers) {
      const int group = first + team.rank() % sharers;
      const Scalar value = group < groups ? scratch[group * Count + k] : Operation::identity;
      values[k] = first == 0 ? value : Operation::combine(values[k], value);
    }
  }
  combine_lanes<sharers, Operation>(team, values);
}

}  // namespace sheaf::gpu
