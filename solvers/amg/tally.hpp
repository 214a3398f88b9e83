// Sums of a node's connections by aggregate.
#pragma once

#include "kernels/backend/bits.hpp"
#include "solvers/amg/crew_loop.hpp"

namespace sheaf::amg {

/// When it is full, a newcomer takes the place of the least sum that is less than its own weight.
template <class Name>
struct Tally {
  static constexpr int capacity = 12;
  Name names[capacity];
  float sums[capacity];
  int count = 0;

  SHEAF_INLINE void add(Name name, float weight) {
    int at = 0;
    while (at < count && names[at] != name) ++at;
    if (at < count) {
      sums[at] += weight;
      return;
    }
    if (count < capacity) {
      ++count;
    } else {
      at = 0;
      for (int other = 1; other < capacity; ++other) at = sums[other] < sums[at] ? other : at;
      if (sums[at] >= weight) return;
    }
    names[at] = name;
    sums[at] = weight;
  }

  /// The place of the largest sum, of which there must be one. Ties go to the first.
  SHEAF_INLINE int largest() const {
    int best = 0;
    for (int at = 1; at < count; ++at) best = sums[at] > sums[best] ? at : best;
    return best;
  }

  SHEAF_INLINE void remove(int at) {
    --count;
    names[at] = names[count];
    sums[at] = sums[count];
  }
};

/// Calls visit(entry), in order, for the entries of a row that pass a test. Neither may read an entry's place. A CPU
/// first tests many of them into bits, since it would often mispredict a branch on each.
template <class Test, class Visit>
SHEAF_TEAM_INLINE void walk_where(const SplitRows& matrix, Index row, const Test& test, const Visit& visit) {
  if constexpr (std::is_same_v<Backend, Gpu>) {
    walk(matrix, row, Alone{}, [&](const Entry& entry) {
      if (test(entry)) visit(entry);
    });
  } else {
    constexpr Index word = 32;
    const auto walk_part = [&](const DeviceCsrView& part, Index first_column) {
      const Index end = part.row_starts[row + 1];
      for (Index first = part.row_starts[row], count = 0; first < end; first += count) {
        const auto entry = [&](Index k) {
          return Entry{first_column + part.column_indices[first + k], part.values[first + k], 0};
        };
        count = lesser(word, end - first);
        unsigned passed = 0;
        for (Index k = count - 1; k >= 0; --k) passed = 2 * passed + unsigned{test(entry(k))};
        for (; passed != 0; passed &= passed - 1) visit(entry(lowest_bit(passed)));
      }
    };
    walk_part(matrix.owned, 0);
    if (matrix.remote.entries > 0) walk_part(matrix.remote, matrix.owned.columns);
  }
}

}  // namespace sheaf::amg
