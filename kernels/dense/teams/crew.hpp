// The threads of a GPU's team that work on one member: the Workers of member/workers.hpp.
#pragma once

#include "kernels/dense/teams/matrix_unit.hpp"

namespace sheaf::dense {

/// The start of every team's scratch is for Crew::combine().
inline constexpr int combine_bytes = 16 * Tuning::most_threads / gpu::lanes;

template <class T>
SHEAF_TEAM_INLINE T* scratch_after_combine(const gpu::Team& team) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(team.scratch()) + combine_bytes);
}

/// The threads of one member: some lanes of a group, or whole groups. All crews of a team must make the same calls.
template <class T, class Team = gpu::Team>
struct Crew {
  static constexpr bool is_serial = false;
  static constexpr int tile_rows = 4;
  static constexpr int tile_columns = sizeof(T) <= 8 ? 4 : 2;

  /// Beyond every loop's end, for a crew that has no work.
  static constexpr int idle_rank = 1 << 30;

  const Team& team;
  int lanes;
  int own_rank;
  int panel = 0;

  SHEAF_INLINE int rank() const { return own_rank; }
  SHEAF_INLINE int size() const { return lanes; }

  SHEAF_EITHER_SIDE
  SHEAF_INLINE void barrier() const { lanes <= gpu::lanes ? team.lane_barrier() : team.barrier(); }

  /// Calls body(crew, i) for each i, where the crew is one of this one's lane groups.
  template <class Body>
  SHEAF_INLINE void share_by_groups(int count, const Body& body) const {
    const int width = lesser(lanes, gpu::lanes);
    const Crew group{team, width, own_rank == idle_rank ? idle_rank : own_rank % width};
    for (int i = own_rank % lanes / width; i < count; i += lanes / width) body(group, i);
  }

  /// Does the whole of a product that suits the matrix unit, and then leaves no rows in `c`.
  SHEAF_EITHER_SIDE
  template <std::same_as<double> V>
  SHEAF_INLINE void multiply_top(const Blend<V>& blend, const Input<V>& a, const Input<V>& b, MatrixView<V>& c) const {
    constexpr int least = 12;
    if (!has_matrix_unit || lanes < gpu::lanes || blend.alpha == 0 ||
        lesser(lesser(c.rows, c.columns), a.columns) < least)
      return;
    multiply_tiles(team, own_rank / gpu::lanes, lanes / gpu::lanes, blend, a, b, c);
    c.rows = 0;
  }

  SHEAF_EITHER_SIDE
  template <class Value>
  SHEAF_INLINE void prefetch(const Value* entry) const {
    gpu::prefetch(entry);
  }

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

}  // namespace sheaf::dense
