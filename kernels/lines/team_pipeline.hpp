// How a team shares the work on its lines. One group of lanes, the walkers, takes the steps that depend on each other,
// from scratch to scratch, with a lane for each row or column of each arm. The other threads, the carriers, meanwhile
// store the last chunk of steps, fetch the next, and do whatever needs no neighbour. A barrier ends each chunk.
//
// Steps are counted by their distance from the middle, so all arms of a team reach it together.
#pragma once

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

template <int Size>
struct Seat {
  static constexpr int cells_in_group = gpu::lanes / Size;

  bool is_walker;
  /// Whether it has an arm, and as a carrier a cell. Idle threads only keep the others company.
  bool is_active;
  /// Its row or column of a block, and the lane that has the first.
  int component;
  int first_lane;
  /// Steps in a chunk, chunks, and steps in the team's longest arm.
  int steps;
  int chunks;
  int longest;
  /// A carrier's cell and its step within each chunk; for a walker, the first of its arm.
  int cell;
  int step;
  /// Whether its arm is the one after the middle.
  bool is_second;
  Index middle;
  /// The rows of its arm and of the other one, without the middle. An idle thread's arm has -1.
  Index reach;
  Index other_reach;

  SHEAF_TEAM_INLINE Seat(const gpu::Team& team, const TeamLines& lines, int cells) {
    const TeamLine* own = lines.lines + Offset{team.index()} * lines_in_team(Size);
    const int arms = dense::agreed(team, 2 * own->count);
    const int lane = team.rank() % gpu::lanes;
    const int in_group = lane / Size;
    is_walker = dense::agreed(team, team.rank()) == 0;
    component = lane - in_group * Size;
    first_lane = in_group * Size;
    longest = dense::agreed(team, own->before + 1);
    steps = cells / arms;
    // An odd distance between arms spreads the walkers over the banks of scratch.
    if (steps > 8 && arms > 2) steps -= 1 - steps % 2;
    chunks = divide_up(longest, steps);
    cell = is_walker ? in_group * steps : (team.rank() / gpu::lanes - 1) * cells_in_group + in_group;
    is_active = in_group < cells_in_group && cell < arms * steps;
    if (!is_active) cell = first_lane = 0;
    const int arm = cell / steps;
    step = cell - arm * steps;
    is_second = arm % 2 != 0;
    const TeamLine line = own[arm / 2];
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

  /// The value in the lane with component j of the same cell.
  template <class Value>
  SHEAF_TEAM_INLINE Value from_component(const gpu::Team& team, Value value, int j) const {
    return Size == 1 ? value : team.shuffle(value, first_lane + j, gpu::lanes);
  }
  /// For walkers.
  SHEAF_TEAM_INLINE Scalar from_other_arm(const gpu::Team& team, Scalar value) const {
    return team.shuffle(value, first_lane + component + (is_second ? -Size : Size), gpu::lanes);
  }
};

/// Launches Kernel<size>{lines, cells, argument}, with as many of the cells as fit.
template <template <int> class Kernel, class Argument>
void launch_pipeline(Device& device, const char* label, const TeamLines& lines, int cells, const Argument& argument) {
  with_constant<1, largest_tuned_block>(lines.size, [&]<int Size>() {
    using Body = Kernel<Size>;
    constexpr int in_group = Seat<Size>::cells_in_group;
    const int fitting = std::min({cells, (Body::most_threads / gpu::lanes - 1) * in_group,
                                  static_cast<int>(device.properties().scratch_bytes / Body::cell_bytes)});
    const int threads = (1 + divide_up(fitting, in_group)) * gpu::lanes;
    gpu::launch_teams<Body::most_threads, Body::least_teams>(
        device, label, {lines.teams, threads, fitting * Body::cell_bytes}, Body{lines, fitting, argument});
  });
}

}  // namespace sheaf
