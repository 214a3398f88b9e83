// The many-thread interface. Each GPU back end supplies, in namespace sheaf::gpu:
//
//   lanes                  threads that can shuffle among themselves
//   Team                   index(), count(), rank(), size(), scratch(), barrier(), and for the lanes of one thread's
//                          own group, all of which must call: lane_barrier(), shuffle(), shuffle_xor(),
//                          sum_lanes(), largest_lane(), any_lane(), and lanes_where(), which gives a LaneSet of bits
//   start_copy()           copies a value into scratch in the background, until the thread calls finish_copies()
//   in_register()          hides where a value came from, lest a choice among registers become an index into memory
//   quick_reciprocal()     to about an ulp, without branches, where the value and the result are normal numbers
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

/// A 16 x 8 matrix of sums, for devices with 32 lanes. A lane has columns 2 step() and 2 step() + 1 of row row(), and
/// then of the row 8 below.
struct MatrixTile {
  static constexpr int lanes = 32;
  static constexpr int rows = 16;
  static constexpr int columns = 8;
  static constexpr int depth = 4;
  Scalar entries[4];

  SHEAF_INLINE static int row(int lane) { return lane / depth; }
  SHEAF_INLINE static int step(int lane) { return lane % depth; }

  /// Adds a 16 x 4 matrix times a 4 x 8 one. A lane gives column step() of its two rows, and entry (step(), row()).
  SHEAF_TEAM_INLINE void add_product([[maybe_unused]] const Team& team, const Scalar (&left)[2], Scalar right) {
#if __CUDA_ARCH__ >= 900
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+d"(entries[0]), "+d"(entries[1]), "+d"(entries[2]), "+d"(entries[3])
                 : "d"(left[0]), "d"(left[1]), "d"(right));
#elif __CUDA_ARCH__ >= 800
    for (int half = 0; half < 2; ++half) {
      const auto [even, odd] = matrix_product(left[half], right);
      entries[2 * half] += even;
      entries[2 * half + 1] += odd;
    }
#else
    const int lane = team.rank() % lanes;
    for (int k = 0; k < depth; ++k) {
      const auto factors = team.shuffle(std::array{left[0], left[1]}, row(lane) * depth + k, lanes);
      for (int j = 0; j < 2; ++j) {
        const Scalar other = team.shuffle(right, (2 * step(lane) + j) * depth + k, lanes);
        entries[j] += factors[0] * other;
        entries[2 + j] += factors[1] * other;
      }
    }
#endif
  }
};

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
