// Elementwise loops and reductions in their many-thread shape. cpu_loops.hpp has the same calls.
#pragma once

#include <algorithm>
#include <bit>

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

/// Combines, on one thread, the arrays that body(i) returns for i = first and then in steps of `stride` below `end`.
template <int Count, class Operation, class Body>
SHEAF_TEAM_INLINE std::array<Scalar, Count> reduce_strided(Offset first, Offset end, Offset stride, const Body& body) {
  std::array<Scalar, Count> result;
  SHEAF_UNROLL
  for (int k = 0; k < Count; ++k) result[k] = Operation::identity;
  SHEAF_UNROLL_BY(2)
  for (Offset i = first; i < end; i += stride) {
    const std::array<Scalar, Count> terms = body(i);
    SHEAF_UNROLL
    for (int k = 0; k < Count; ++k) result[k] = Operation::combine(result[k], terms[k]);
  }
  return result;
}

/// A span takes a whole team, or a group of 1, 4 or more lanes that has one for each item. Its sums have the same bits
/// either way.
template <int Count, class Spans>
struct SumSpans {
  Spans spans;
  Offset count;
  /// Of the group's size; or -1 for a whole team.
  int group_bits;

  SHEAF_TEAM_INLINE void operator()(const Team& team) const {
    const bool is_whole = group_bits < 0;
    const int group = is_whole ? loop_threads : 1 << group_bits;
    const int rank = team.rank() & (group - 1);
    const Offset span = is_whole ? team.index() : (Offset{team.index()} * loop_threads + team.rank()) >> group_bits;
    const auto cursor = spans.open(span < count ? span : 0);
    auto totals = reduce_strided<Count, Sum>(cursor.begin + rank, span < count ? cursor.end : 0, loop_threads, cursor);
    if constexpr (Count > 0) {
      if (is_whole) {
        combine_team<loop_threads>(team, totals, team.scratch());
      } else if (group > 1) {
        combine_lanes<4>(team, totals);
        for (int distance = 4; distance < group; distance *= 2) {
          SHEAF_UNROLL
          for (int k = 0; k < Count; ++k) totals[k] += team.shuffle_xor(totals[k], distance);
        }
      }
    }
    if (rank == 0 && span < count) spans.close(span, totals);
  }
};

/// For each span, sums what `spans.open(span)` returns for the items from its `begin` to its `end`, and passes the
/// totals to `spans.close(span, totals)` on one thread. A `longest` below loop_threads must hold for every span.
template <int Count, class Spans>
void sum_spans(Device& device, const char* label, Offset count, Offset /*items*/, const Spans& spans,
               Index longest = loop_threads) {
  TeamShape shape{count, round_up(lesser(longest, loop_threads), int{lanes}), sizeof(Scalar) * Count * loop_groups};
  int group_bits = -1;
  if (longest <= lanes / 2) {
    group_bits = longest > 1 ? int(std::bit_width((longest - 1U) | 3U)) : 0;
    shape = {divide_up<Offset>(count, loop_threads >> group_bits), loop_threads};
  }
  launch_teams<loop_threads>(device, label, shape, SumSpans<Count, Spans>{spans, count, group_bits});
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
    auto result = reduce_strided<Count, Operation>(Offset{team.index()} * loop_threads + team.rank(), count,
                                                   Offset{team.count()} * loop_threads, body);
    combine_team<loop_threads, Operation>(team, result, team.scratch());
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
