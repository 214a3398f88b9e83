// Sums of a node's connections by aggregate.
#pragma once

#include "kernels/backend/bits.hpp"
#include "kernels/backend/device.hpp"

namespace sheaf::amg {

/// When it is full, a newcomer takes the place of the least sum that is less than its own weight.
template <class Tag, class Name>
struct Tally {
  static constexpr int capacity = 12;
  Name names[capacity];
  float sums[capacity];
  int count = 0;
  /// On a CPU a tally with fewer names than this takes no branches.
  static constexpr int few = std::is_same_v<Tag, Cpu> ? 6 : 0;

  SHEAF_INLINE Tally() {
    for (int at = 0; at < few; ++at) {
      names[at] = 0;
      sums[at] = 0;
    }
  }

  /// None may follow a remove().
  SHEAF_INLINE void add_if(bool condition, Name name, float weight) {
    if (few == 0 || count >= few) return condition ? add(name, weight) : void();
    unsigned places = 1U << count;
    SHEAF_UNROLL
    for (int at = 0; at < few; ++at) places |= unsigned{names[at] == name} << at;
    const int at = lowest_bit(places);
    names[at] = name;
    sums[at] += std::bit_cast<float>(std::bit_cast<std::int32_t>(weight) & -int{condition});
    count += int{condition} & int{at == count};
  }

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
