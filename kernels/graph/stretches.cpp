#include "kernels/graph/stretches.hpp"

#include <algorithm>
#include <atomic>

#include "kernels/backend/host_threads.hpp"

namespace sheaf {
namespace {

/// The first k with earlier[k] + shift != later[k], or `count`.
Offset first_difference(const Index* earlier, const Index* later, Offset count, Index shift) {
  constexpr Offset chunk = 256;
  Offset k = 0;
  // Most attempts end at once, and the rest at the speed of memory.
  while (k < std::min<Offset>(count, 8) && later[k] - earlier[k] == shift) ++k;
  for (; k >= 8 && k + chunk <= count; k += chunk) {
    Index differs = 0;
    for (Offset j = k; j < k + chunk; ++j) differs |= (later[j] - earlier[j]) ^ shift;
    if (differs != 0) break;
  }
  while (k < count && later[k] - earlier[k] == shift) ++k;
  return k;
}

/// The same on all threads, in windows that double, so that little is read beyond the difference.
Offset first_difference_in_parallel(const Index* earlier, const Index* later, Offset count, Index shift) {
  constexpr Offset grain = 1 << 16;
  std::atomic<Offset> first = count;
  for (Offset done = 0; done < first; done = 2 * done + grain) {
    for_each_range("sheaf::graph::repeats", std::min(done + grain, count - done), grain, [&](Offset begin, Offset end) {
      if (first < done + begin) return;
      const Offset same = first_difference(earlier + done + begin, later + done + begin, end - begin, shift);
      if (same == end - begin) return;
      const Offset own = done + begin + same;
      for (Offset known = first; own < known && !first.compare_exchange_weak(known, own);) {
      }
    });
  }
  return first;
}

/// How many times the pattern of the rows from `first` to `end` comes again straight after them.
Index count_repeats(const CsrView& matrix, Index first, Index end) {
  const Index rows = end - first;
  const Index* starts = matrix.row_starts;
  const Index entries = starts[end] - starts[first];
  const Index room = (matrix.rows - end) / rows;
  // In steps that grow, lest each of many short runs read the row starts of all the rest.
  Index repeats = 0;
  for (Offset step = 1; repeats < room; step *= 4) {
    const Offset asked = std::min<Offset>(step, room - repeats);
    const Index from = first + repeats * rows;
    Offset same =
        first_difference_in_parallel(starts + from + 1, starts + from + rows + 1, asked * rows, entries) / rows;
    if (entries > 0) {
      const Index* columns = matrix.column_indices + starts[from];
      same = first_difference_in_parallel(columns, columns + entries, same * entries, rows) / entries;
    }
    repeats += static_cast<Index>(same);
    if (same < asked) break;
  }
  return repeats;
}

/// Takes back the stretches from the one that has `row`. Returns where that starts.
Index reopen(std::vector<StretchRun>& runs, Index row) {
  while (runs.back().first > row) runs.pop_back();
  StretchRun& run = runs.back();
  run.count = (row - run.first) / run.rows;
  const Index first = run.end();
  if (run.count == 0) runs.pop_back();
  return first;
}

}  // namespace

std::vector<StretchRun> independent_stretches(const CsrView& matrix) {
  std::vector<StretchRun> runs;
  for (Index first = 0, end = 0; end < matrix.rows; first = end) {
    Index lowest = first;
    for (Index highest = end; end <= highest;) {
      // All rows up to the highest column so far belong to the stretch, so their entries are read as one list.
      const Index* begin = matrix.column_indices + matrix.row_starts[end];
      end = highest + 1;
      for (const Index column : std::span(begin, matrix.column_indices + matrix.row_starts[end])) {
        lowest = column < lowest ? column : lowest;
        highest = column > highest ? column : highest;
      }
    }
    if (lowest < first) first = reopen(runs, lowest);
    runs.push_back({first, end - first, 1 + count_repeats(matrix, first, end)});
    end = runs.back().end();
  }
  return runs;
}

}  // namespace sheaf
