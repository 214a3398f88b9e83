// How a team shares the work on its lines. Its first lanes, the walkers, take the steps that depend on each other,
// from scratch to scratch. The other threads, the carriers, have a row of a block each. They meanwhile
// store the last chunk of steps, fetch the next, and do whatever needs no neighbour. A barrier ends each chunk.
//
// Steps are counted by their distance from the middle, so all arms of a team reach it together.
#pragma once

#include "kernels/backend/early_launch.hpp"
#include "kernels/backend/meeting.hpp"
#include "kernels/dense/teams/job_list.hpp"
#include "kernels/lines/team_lines.hpp"

namespace sheaf {

/// A row or column in scratch. Its entries move two at a time, and those of neighbouring lanes are in different banks.
template <int Size>
struct alignas(Size > 1 ? 16 : 8) Strip {
  Scalar at[Size > 1 ? (divide_up(Size, 2) | 1) * 2 : 1];

  SHEAF_TEAM_INLINE void read(Scalar (&values)[Size]) const {
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) values[i] = at[i];
  }
  SHEAF_TEAM_INLINE void write(const Scalar (&values)[Size]) {
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) at[i] = values[i];
  }
};

/// A thread's part in the work, where `Walkers` lanes walk each arm.
template <int Size, int Walkers>
struct Seat {
  static constexpr int cells_in_group = gpu::lanes / Size;
  static constexpr int walking_groups = 2 * Walkers > gpu::lanes ? 2 : 1;

  bool is_walker;
  /// Whether it has an arm, and as a carrier a cell. Idle threads only keep the others company.
  bool is_active;
  /// Its place among the lanes of its cell, and the first of them.
  int component;
  int first_lane;
  /// Steps in a chunk, chunks, and steps in the team's longest arm.
  int steps;
  int chunks;
  int longest;
  /// A carrier's cell and its step within each chunk; for a walker, the first of its arm.
  int cell;
  int step;
  /// Its arm within the team, and whether that is the one after the middle.
  int arm;
  bool is_second;
  Index middle;
  /// The rows of its arm and of the other one, without the middle. An idle thread's arm has -1.
  Index reach;
  Index other_reach;

  SHEAF_TEAM_INLINE Seat(const gpu::Team& team, const TeamLines& lines, const LineSharing& sharing) {
    const Index late = greater(team.index() - sharing.first_teams, 0);
    const Index first = (team.index() - late) * sharing.few + late * sharing.many;
    const int arms = 2 * lesser(team.index() < sharing.first_teams ? sharing.few : sharing.many, lines.count - first);
    steps = sharing.cells / arms;
    // An odd distance between arms spreads the walkers over the banks of scratch.
    if (steps > 8 && arms > 2) steps -= 1 - steps % 2;

    const int group = dense::agreed(team, team.rank() / gpu::lanes);
    const int lane = team.rank() % gpu::lanes;
    is_walker = group < walking_groups;
    const int in_group = is_walker ? lane / Walkers : lane / Size;
    first_lane = in_group * (is_walker ? Walkers : Size);
    component = lane - first_lane;
    cell = is_walker ? (group + in_group) * steps : (group - walking_groups) * cells_in_group + in_group;
    is_active = in_group < (is_walker ? gpu::lanes / Walkers : cells_in_group) && cell < arms * steps;
    if (!is_active) {
      cell = is_walker ? group * steps : 0;
      first_lane = 0;
    }
    arm = cell / steps;
    step = cell - arm * steps;
    is_second = arm % 2 != 0;

    const TeamLine line = lines.lines[first + arm / 2];
    longest = line.before;
    for (int k = 0; k < arms / 2; ++k) longest = greater(longest, lines.lines[first + k].before);
    longest = dense::agreed(team, longest + 1);
    chunks = divide_up(longest, steps);
    middle = line.middle;
    reach = !is_active ? -1 : is_second ? line.after : line.before;
    other_reach = is_second ? line.before : line.after;
  }

  SHEAF_TEAM_INLINE int steps_in(int chunk) const {
    return longest - chunk * steps < steps ? longest - chunk * steps : steps;
  }
  SHEAF_TEAM_INLINE int distance(int chunk) const { return chunk * steps + step; }
  SHEAF_TEAM_INLINE Index position(int distance) const { return is_second ? middle + distance : middle - distance; }
  /// The middle belongs to the first arm.
  SHEAF_TEAM_INLINE bool owns(int distance) const { return distance <= reach && distance >= (is_second ? 1 : 0); }
  /// Whether the row there has a neighbour towards the middle, or for the middle itself in the second arm.
  SHEAF_TEAM_INLINE bool has_inner(int distance) const { return distance > 0 || other_reach > 0; }
  /// The block row there, or 0 beyond the arm.
  SHEAF_TEAM_INLINE Index row_at(const TeamLines& lines, int distance) const {
    return distance >= 0 && distance <= reach ? lines.rows[position(distance)] : 0;
  }

  /// The value in the lane with component j of the same cell, for those that have Walkers lanes.
  template <class Value>
  SHEAF_TEAM_INLINE Value from_component(const gpu::Team& team, Value value, int j) const {
    return Size == 1 ? value : team.shuffle(value, (walking_groups == 2 ? 0 : first_lane) + j, gpu::lanes);
  }
};

/// Launches Kernel<size>{lines, sharing, argument}, with as many of the cells as fit.
template <template <int> class Kernel, class Argument>
void launch_pipeline(Device& device, const char* label, const TeamLines& lines, LineSharing sharing,
                     const Argument& argument) {
  with_constant<1, largest_tuned_block>(lines.size, [&]<int Size>() {
    using Body = Kernel<Size>;
    constexpr int in_group = Body::Place::cells_in_group;
    constexpr int walking = Body::Place::walking_groups;
    const std::size_t room = device.properties().scratch_bytes - Body::fixed_bytes;
    sharing.cells = std::min({sharing.cells, (Body::most_threads / gpu::lanes - walking) * in_group,
                              static_cast<int>(room / Body::cell_bytes)});
    const Index later_lines = std::max(0, lines.count - sharing.first_teams * sharing.few);
    const gpu::TeamShape shape{sharing.first_teams + divide_up(later_lines, sharing.many),
                               (walking + divide_up(sharing.cells, in_group)) * gpu::lanes,
                               Body::fixed_bytes + sharing.cells * Body::cell_bytes};
    constexpr std::size_t small_scratch = 48 << 10;
    gpu::LaunchChain(device, Body::may_start_early && shape.scratch_bytes <= small_scratch)
        .launch<Body::most_threads, Body::least_teams>(label, shape, Body{lines, sharing, argument});
  });
}

}  // namespace sheaf
