// Sums of a node's connections by aggregate.
#pragma once

#include "kernels/backend/types.hpp"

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

}  // namespace sheaf::amg
