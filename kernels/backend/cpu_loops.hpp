// Elementwise loops and reductions in their wide-SIMD shape. gpu_loops.hpp has the same calls.
#pragma once

#include <array>
#include <vector>

#include "kernels/backend/device.hpp"
#include "kernels/backend/host_threads.hpp"
#include "kernels/backend/pack.hpp"

namespace sheaf::cpu {

inline constexpr Offset loop_grain = 16384;

/// Calls body(i) for each i below `count`. No call may depend on another.
template <class Body>
void for_each(Device& /*device*/, const char* label, Offset count, Body body) {
  for_each_range(label, count, loop_grain, [&](Offset begin, Offset end) {
    const Body local = body;
#pragma omp simd
    for (Offset i = begin; i < end; ++i) local(i);
  });
}

/// Combines the arrays that body(i) returns over a range, on the calling thread, in SIMD lanes.
template <int Count, class Operation, class Body>
SHEAF_INLINE std::array<Scalar, Count> reduce_range(Offset begin, Offset end, const Body body) {
  constexpr int width = Count <= 2 ? 16 : 8;
  std::array<std::array<Scalar, width>, Count> lanes;
  for (auto& values : lanes) values.fill(Operation::identity);
  Offset i = begin;
  for (; i + width <= end; i += width) {
#pragma GCC ivdep
    for (int lane = 0; lane < width; ++lane) {
      const std::array<Scalar, Count> terms = body(i + lane);
      SHEAF_UNROLL
      for (int k = 0; k < Count; ++k) lanes[k][lane] = Operation::combine(lanes[k][lane], terms[k]);
    }
  }
  std::array<Scalar, Count> result;
  result.fill(Operation::identity);
  for (; i < end; ++i) {
    const std::array<Scalar, Count> terms = body(i);
    for (int k = 0; k < Count; ++k) result[k] = Operation::combine(result[k], terms[k]);
  }
  for (int k = 0; k < Count; ++k) {
    for (const Scalar value : lanes[k]) result[k] = Operation::combine(result[k], value);
  }
  return result;
}

/// As reduce_range(), for a body whose at<Pack>(i) takes a pack of consecutive items. Compilers do not manage that
/// themselves once the body has branches or many sums.
template <int Count, class Body>
SHEAF_INLINE std::array<Scalar, Count> sum_packs(Offset begin, Offset end, const Body body) {
  // With few sums, two sets of them hide the latency of each addition.
  constexpr int sets = Count == 1 || Count == 2 ? 2 : 1;
  std::array<std::array<Pack, Count>, sets> sums{};
  Offset i = begin;
  for (; i + Offset{sets} * pack_lanes <= end; i += Offset{sets} * pack_lanes) {
    SHEAF_UNROLL
    for (int set = 0; set < sets; ++set) {
      const std::array<Pack, Count> terms = body.template at<Pack>(i + Offset{set} * pack_lanes);
      SHEAF_UNROLL
      for (int k = 0; k < Count; ++k) sums[set][k] += terms[k];
    }
  }
  std::array<Scalar, Count> result{};
  for (; i < end; ++i) {
    const std::array<Scalar, Count> terms = body(i);
    for (int k = 0; k < Count; ++k) result[k] += terms[k];
  }
  SHEAF_UNROLL
  for (int k = 0; k < Count; ++k) result[k] += sum_lanes(sets > 1 ? sums[0][k] + sums[sets - 1][k] : sums[0][k]);
  return result;
}

/// Not inlined, since there are many kinds of spans and the compiler would copy each into several callers.
template <int Count, class Spans>
[[gnu::noinline]] void sum_some_spans(const Spans& spans, Offset first, Offset last) {
  for (Offset span = first; span < last; ++span) {
    const auto cursor = spans.open(span);
    std::array<Scalar, Count> totals{};
    if constexpr (requires { cursor.template at<Pack>(0); }) {
      totals = sum_packs<Count>(cursor.begin, cursor.end, cursor);
    } else if constexpr (Count > 0) {
      for (Offset i = cursor.begin; i < cursor.end; ++i) {
        const std::array<Scalar, Count> terms = cursor(i);
        for (int k = 0; k < Count; ++k) totals[k] += terms[k];
      }
    }
    spans.close(span, totals);
  }
}

/// For each span, sums what `spans.open(span)` returns for the items from its `begin` to its `end`, and passes the
/// totals to `spans.close(span, totals)`. `items` is about the number in all spans. A cursor without at<Pack>() is
/// taken to have few.
template <int Count, class Spans>
void sum_spans(Device& /*device*/, const char* label, Offset count, Offset items, const Spans& spans,
               Index /*longest*/) {
  for_each_range(label, count, 1 + loop_grain / 2 * count / (items + 1),
                 [&](Offset first, Offset last) { sum_some_spans<Count>(spans, first, last); });
}

/// The length of span that suits sum_spans() over this many items.
inline Offset span_length(const Device& /*device*/, Offset /*items*/) { return loop_grain / 2; }

/// Runs reductions whose result the host waits for. The order of combination is fixed.
class Reducer {
 public:
  explicit Reducer(Device& /*device*/) {}

  template <int Count, class Operation, class Body>
  std::array<Scalar, Count> reduce(const char* label, Offset count, Body body) {
    if (count <= loop_grain) return reduce_range<Count, Operation>(0, count, body);
    const Offset ranges = divide_up(count, loop_grain);
    partials_.resize(ranges * Count);
    for_each_range(label, count, loop_grain, [&](Offset begin, Offset end) {
      std::ranges::copy(reduce_range<Count, Operation>(begin, end, body), &partials_[begin / loop_grain * Count]);
    });
    std::array<Scalar, Count> result;
    result.fill(Operation::identity);
    for (Offset i = 0; i < ranges * Count; ++i) result[i % Count] = Operation::combine(result[i % Count], partials_[i]);
    return result;
  }

 private:
  std::vector<Scalar> partials_;
};

}  // namespace sheaf::cpu
