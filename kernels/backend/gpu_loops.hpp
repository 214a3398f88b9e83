// Elementwise loops and reductions in their many-thread shape. cpu_loops.hpp has the same calls.
#pragma once

#include <algorithm>

#include "kernels/backend/array.hpp"
#include "kernels/backend/team.hpp"

namespace sheaf::gpu {

inline constexpr int loop_threads = 256;
inline constexpr int loop_groups = loop_threads / lanes;
inline constexpr int loop_teams_per_processor = 8;

/// Enough teams of loop_threads to give each of `count` items a thread, but no more than can run at once.
inline Offset loop_teams(const Device& device, Offset count) {
  return std::min<Offset>(divide_up<Offset>(count, loop_threads),
                          Offset{device.properties().processors} * loop_teams_per_processor);
}

template <class Body>
struct EachItem {
  Offset count;
  Body body;
  SHEAF_TEAM_INLINE void operator()(const Team& team) const {
    const Offset i = Offset{team.index()} * loop_threads + team.rank();
    if (i < count) body(i);
  }
};

/// Queues body(i) for each i below `count`. No call may depend on another.
template <class Body>
void for_each(Device& device, const char* label, Offset count, Body body) {
  launch_teams<loop_threads>(device, label, {divide_up<Offset>(count, loop_threads), loop_threads},
                             EachItem<Body>{count, body});
}

/// Combines the arrays that body(i) returns over i = first + rank, then in steps of `stride` below `end`, across a
/// team of loop_threads. Needs Count * loop_groups scalars of scratch.
template <int Count, class Operation, class Body>
SHEAF_TEAM_INLINE std::array<Scalar, Count> reduce_strided(const Team& team, Offset first, Offset end, Offset stride,
                                                           const Body& body) {
  std::array<Scalar, Count> result;
  SHEAF_UNROLL
  for (int k = 0; k < Count; ++k) result[k] = Operation::identity;
  SHEAF_UNROLL_BY(2)
  for (Offset i = first + team.rank(); i < end; i += stride) {
    const std::array<Scalar, Count> terms = body(i);
    SHEAF_UNROLL
    for (int k = 0; k < Count; ++k) result[k] = Operation::combine(result[k], terms[k]);
  }
  if constexpr (Count > 0) combine_team<loop_threads, Operation>(team, result, team.scratch());
  return result;
}

template <int Count, class Spans>
struct SumSpans {
  Spans spans;
  SHEAF_TEAM_INLINE void operator()(const Team& team) const {
    const auto cursor = spans.open(team.index());
    const auto totals = reduce_strided<Count, Sum>(team, cursor.begin, cursor.end, loop_threads, cursor);
    if (team.rank() == 0) spans.close(team.index(), totals);
  }
};

/// For each span, sums what `spans.open(span)` returns for the items from its `begin` to its `end`, and passes the
/// totals to `spans.close(span, totals)` on one thread.
template <int Count, class Spans>
void sum_spans(Device& device, const char* label, Offset count, Offset /*items*/, const Spans& spans) {
  launch_teams<loop_threads>(device, label, {count, loop_threads, sizeof(Scalar) * Count * loop_groups},
                             SumSpans<Count, Spans>{spans});
}

/// The length of span that suits sum_spans() over this many items.
inline Offset span_length(const Device& device, Offset items) {
  const Offset resident = Offset{device.properties().processors} * loop_teams_per_processor;
  return std::clamp<Offset>(divide_up(items, resident * loop_threads), 1, 8) * loop_threads;
}

template <int Count, class Operation, class Body>
struct ReduceItems {
  Offset count;
  Scalar* partials;
  Body body;
  SHEAF_TEAM_INLINE void operator()(const Team& team) const {
    const auto result = reduce_strided<Count, Operation>(team, Offset{team.index()} * loop_threads, count,
                                                         Offset{team.count()} * loop_threads, body);
    if (team.rank() != 0) return;
    SHEAF_UNROLL
    for (int k = 0; k < Count; ++k) partials[team.index() * Count + k] = result[k];
  }
};

/// Runs reductions whose result the host waits for. The order of combination is fixed. Teams write straight to host
/// memory, so a reduction is one launch and no copy.
class Reducer {
 public:
  static constexpr int max_count = 8;

  explicit Reducer(Device& device) : device_(device) {}

  template <int Count, class Operation, class Body>
  std::array<Scalar, Count> reduce(const char* label, Offset count, Body body) {
    static_assert(Count <= max_count);
    if (partials_.size() == 0) {
      partials_ = {device_, "sheaf::reduce::partials",
                   std::size_t(device_.properties().processors) * loop_teams_per_processor * max_count, Memory::pinned};
    }
    const Offset teams = loop_teams(device_, count);
    launch_teams<loop_threads>(device_, label, {teams, loop_threads, sizeof(Scalar) * Count * loop_groups},
                               ReduceItems<Count, Operation, Body>{count, partials_.data(), body});
    device_.fence();
    std::array<Scalar, Count> result;
    result.fill(Operation::identity);
    for (Offset i = 0; i < teams * Count; ++i) {
      result[i % Count] = Operation::combine(result[i % Count], partials_.data()[i]);
    }
    return result;
  }

 private:
  Device& device_;
  Array<Scalar> partials_;
};

}  // namespace sheaf::gpu
