// What the GPU kernels for jobs share: how a team finds its members, and the threads that work on one.
#pragma once

#include "kernels/backend/team.hpp"
#include "kernels/dense/kernels.hpp"

namespace sheaf::dense {

template <class Job>
struct PlacedJob {
  Job job;
  Offset first_team;
  /// A bit for each operand that is staged in scratch.
  unsigned staged;
};

/// The jobs of one launch. A lone job travels with the launch.
template <class Job>
struct JobList {
  PlacedJob<Job> lone;
  const PlacedJob<Job>* list;
  int count;
  int lanes;
  int panel;

  SHEAF_TEAM_INLINE const PlacedJob<Job>& of(const gpu::Team& team) const {
    if (list == nullptr) return lone;
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (list[middle].first_team <= team.index() ? low : high) = middle;
    }
    return list[low];
  }
};

/// How one job is to be launched. Jobs that agree in the kernel and its Launch can share one.
template <class Job>
struct TeamPlan {
  void (*start)(Device&, gpu::TeamShape, const JobList<Job>&);
  Launch launch;
  Offset teams;
  std::size_t scratch_bytes = 0;
  unsigned staged = 0;
};

/// The start of every team's scratch is for Crew::combine().
inline constexpr int combine_bytes = 16 * Tuning::most_threads / gpu::lanes;

/// The threads of one member: some lanes of a group, or whole groups. All crews of a team must make the same calls.
template <class T, class Team = gpu::Team>
struct Crew {
  static constexpr bool is_serial = false;
  static constexpr int tile_rows = 4;
  static constexpr int tile_columns = sizeof(T) <= 8 ? 4 : 2;

  const Team& team;
  int lanes;
  /// Beyond every loop's end in a crew that has no member.
  int own_rank;
  int panel = 0;

  SHEAF_INLINE int rank() const { return own_rank; }
  SHEAF_INLINE int size() const { return lanes; }

  SHEAF_EITHER_SIDE
  SHEAF_INLINE void barrier() const { lanes <= gpu::lanes ? team.lane_barrier() : team.barrier(); }

  SHEAF_EITHER_SIDE
  template <class Value, class Merge>
  SHEAF_INLINE Value combine(Value value, const Merge& merge) const {
    static_assert(sizeof(Value) <= 16);
    for (int distance = 1; distance < lesser(lanes, gpu::lanes); distance *= 2)
      value = merge(value, team.shuffle_xor(value, distance));
    if (lanes <= gpu::lanes) return value;
    Value* of_groups = reinterpret_cast<Value*>(team.scratch());
    const int groups = lanes / gpu::lanes;
    const int group = team.rank() / gpu::lanes;
    if (team.rank() % gpu::lanes == 0) of_groups[group] = value;
    team.barrier();
    value = of_groups[(group & -groups) + (team.rank() & (groups - 1))];
    for (int distance = 1; distance < groups; distance *= 2) value = merge(value, team.shuffle_xor(value, distance));
    team.barrier();
    return value;
  }
};

template <class T>
SHEAF_TEAM_INLINE T* scratch_after_combine(const gpu::Team& team) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(team.scratch()) + combine_bytes);
}

}  // namespace sheaf::dense
