// A loop over rows in which a few lanes of a GPU, or one thread of a CPU, share each row. For each back end.
#pragma once

#include <bit>

#include "kernels/backend/atomics.hpp"
#include "solvers/amg/split_rows.hpp"

namespace sheaf {

#ifdef SHEAF_FOR_GPU
namespace gpu {

/// As load_published(), where any value since the launch began will do. It may come from the cache.
template <class T>
SHEAF_TEAM_INLINE T load_recent(const T* from) {
  return *from;
}

SHEAF_INLINE Scalar only_if(bool condition, Scalar value) { return condition ? value : 0; }

struct Crew {
  const Team& team;
  int lane;
  int width;
  /// False for lanes beyond the last row, which are given that row only so that they can take part in combine().
  bool is_needed;

  SHEAF_TEAM_INLINE bool leads() const { return is_needed && lane == 0; }
  /// All lanes must call it, whatever their row.
  template <class T, class Operation>
  SHEAF_TEAM_INLINE T combine(T value, const Operation& operation) const {
    for (int distance = 1; distance < width; distance *= 2) value = operation(value, team.shuffle_xor(value, distance));
    return value;
  }
};

template <class Body>
struct EachCrew {
  Index rows;
  int width_bits;
  Body body;
  SHEAF_TEAM_INLINE void operator()(const Team& team) const {
    const Offset thread = Offset{team.index()} * loop_threads + team.rank();
    if ((thread - team.rank() % lanes) >> width_bits >= rows) return;
    const Offset row = thread >> width_bits;
    const int width = 1 << width_bits;
    body(row < rows ? static_cast<Index>(row) : rows - 1, Crew{team, team.rank() & (width - 1), width, row < rows});
  }
};

/// If `most_idle`, most rows have nothing to do, so they get several lanes only while the GPU has some to spare.
template <class Body>
void for_each_crew(Device& device, const char* label, const amg::SplitRows& matrix, Body body, bool most_idle = false) {
  constexpr Offset entries_of_lane = 6;
  const Offset rows = matrix.owned.rows;
  const Offset entries = Offset{matrix.owned.entries} + matrix.remote.entries;
  const Offset resident = Offset{device.properties().processors} * loop_teams_per_processor * loop_threads;
  int bits = 0;
  while ((1 << bits) < lanes && (rows << bits) * entries_of_lane < entries && (!most_idle || rows << bits < resident))
    ++bits;
  launch_teams<loop_threads>(device, label, {divide_up<Offset>(rows << bits, loop_threads), loop_threads},
                             EachCrew<Body>{matrix.owned.rows, bits, body});
}

}  // namespace gpu
#else
namespace cpu {

template <class T>
T load_recent(const T* from) {
  return load_published(from);
}

/// `value`, or else 0, without a branch that would often be mispredicted.
SHEAF_INLINE Scalar only_if(bool condition, Scalar value) {
  return std::bit_cast<Scalar>(std::bit_cast<std::int64_t>(value) & -std::int64_t{condition});
}

struct Crew {
  static constexpr int lane = 0;
  static constexpr int width = 1;
  static constexpr bool is_needed = true;

  static constexpr bool leads() { return true; }
  template <class T, class Operation>
  static T combine(T value, const Operation& /*operation*/) {
    return value;
  }
};

/// Calls body(row, crew) for each row.
template <class Body>
void for_each_crew(Device& device, const char* label, const amg::SplitRows& matrix, Body body,
                   bool /*most_idle*/ = false) {
  for_each_task(device, label, matrix.owned.rows, [body](Offset row) { body(static_cast<Index>(row), Crew{}); });
}

}  // namespace cpu
#endif

namespace amg {

/// As lower_atomically(), where that seldom changes anything.
template <class T>
SHEAF_TEAM_INLINE void lower_if_less(T* target, T value) {
  if (value < backend::load_recent(target)) lower_atomically(target, value);
}

/// A thread that has a row to itself.
struct Alone {
  static constexpr int lane = 0;
  static constexpr int width = 1;
  static constexpr bool is_needed = true;
};

struct Add {
  template <class T>
  SHEAF_INLINE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  SHEAF_INLINE Scalar operator()(Scalar a, Scalar b) const { return a > b ? a : b; }
};

struct Entry {
  /// With ghosts.
  Index column;
  const Scalar& value;
  /// In the row.
  Index place;
};

/// Calls visit(entry) on this lane's share of a row, for as long as it returns true.
SHEAF_EITHER_SIDE
template <class Crew, class Visit>
SHEAF_INLINE void walk_while(const SplitRows& matrix, Index row, const Crew& crew, const Visit& visit) {
  if (!crew.is_needed) return;
  const DeviceCsrView& owned = matrix.owned;
  const Index begin = owned.row_starts[row];
  const Index length = owned.row_starts[row + 1] - begin;
  SHEAF_UNROLL_BY(2)
  for (Index k = crew.lane; k < length; k += crew.width) {
    if (!visit(Entry{owned.column_indices[begin + k], owned.values[begin + k], k})) return;
  }
  const DeviceCsrView& remote = matrix.remote;
  if (remote.entries == 0) return;
  const Index first = remote.row_starts[row];
  for (Index k = crew.lane; k < remote.row_starts[row + 1] - first; k += crew.width) {
    if (!visit(Entry{owned.columns + remote.column_indices[first + k], remote.values[first + k], length + k})) return;
  }
}

template <class Visit>
struct ToTheEnd {
  const Visit& visit;
  SHEAF_EITHER_SIDE
  SHEAF_INLINE bool operator()(const Entry& entry) const {
    visit(entry);
    return true;
  }
};

template <class Crew, class Visit>
SHEAF_INLINE void walk(const SplitRows& matrix, Index row, const Crew& crew, const Visit& visit) {
  walk_while(matrix, row, crew, ToTheEnd<Visit>{visit});
}

/// Whether the row has nothing but its diagonal, as a fixed unknown's has.
SHEAF_TEAM_INLINE bool is_isolated(const SplitRows& matrix, Index row) {
  bool result = true;
  walk_while(matrix, row, Alone{},
             [&](const Entry& entry) { return result = entry.value == 0 || entry.column == row; });
  return result;
}

}  // namespace amg
}  // namespace sheaf
