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

/// For a value that all lanes have. Shuffles under a branch on it are slower unless the compiler can see that they do.
SHEAF_TEAM_INLINE int agreed(const gpu::Team& team, int value) { return team.shuffle(value, 0, gpu::lanes); }

/// Asks for the members that a team will want a few microseconds from now, if they lie together. Any further ahead, and
/// they would be out of the cache again.
template <class T>
SHEAF_TEAM_INLINE void prefetch_later_members(const gpu::Team& team, const Batch<T>& batch, Offset own_first,
                                              int count) {
  constexpr int line = 128 / sizeof(T);
  constexpr Offset distance = (4 << 20) / sizeof(T);
  if (batch.is_listed() || batch.stride != entries_of(batch.shape) ||
      (own_first + count) * batch.stride + distance > batch.count * batch.stride)
    return;
  const T* all = batch.shape.data + own_first * batch.stride + distance;
  const int size = count * static_cast<int>(batch.stride);
  // Every thread takes the same turns, or later shuffles would be compiled for lanes that have parted.
  SHEAF_UNROLL_BY(1)
  for (int k = 0; k < size; k += team.size() * line) gpu::prefetch(all + lesser(k + team.rank() * line, size - 1));
}

/// The leading 32 bits of a magnitude, which order as it does. The top bit is set, so that 0 can stand for none.
template <class T>
SHEAF_INLINE unsigned pivot_key(const T& value) {
  ElementOf<T> size = real_part(value);
  if constexpr (is_complex<T>) size = magnitude(value);
  unsigned words[sizeof size / 4];
  memcpy(words, &size, sizeof size);
  return words[sizeof size / 4 - 1] | 1U << 31;
}

/// Divides by a pivot; or gives 0, if it is not invertible.
template <class T>
struct PivotDivider {
  T pivot;
  bool is_sound;
  T inverse;

  SHEAF_TEAM_INLINE explicit PivotDivider(const T& value) : pivot(value) {
    if constexpr (std::is_same_v<T, double>) {
      constexpr unsigned least = 1U << 31 | 1U << 20;
      is_sound = pivot_key(value) - least < 0x7fcU << 20;
      inverse = choose(is_sound, gpu::quick_reciprocal(value), 0.0);
    } else {
      is_sound = is_invertible(value);
      inverse = is_sound ? reciprocal(value) : T(0);
    }
  }
  SHEAF_TEAM_INLINE T operator()(const T& value) const { return quotient(value, pivot, inverse); }
};

template <class T>
SHEAF_TEAM_INLINE T* scratch_after_combine(const gpu::Team& team) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(team.scratch()) + combine_bytes);
}

}  // namespace sheaf::dense
