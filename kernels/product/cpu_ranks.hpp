// The order of a few distinct keys, by comparing all pairs in SIMD lanes. It has no branch on their values.
#pragma once

#include "kernels/backend/pack.hpp"

namespace sheaf::product {

using Keys = std::experimental::native_simd<Index>;
inline constexpr Index key_lanes = Keys::size();
/// Up to here it is the quickest sort.
inline constexpr Index most_ranked = 4 * key_lanes;

/// Calls place(rank, key) for each key. They may be read up to the next multiple of key_lanes.
template <class Place>
SHEAF_INLINE void rank(const Index* keys, Index count, const Place& place) {
  for (Index first = 0; first < count; first += key_lanes) {
    const Keys some(keys + first, std::experimental::element_aligned);
    // Two sums hide the latency of each addition.
    Keys even = 0;
    Keys odd = 0;
    for (Index k = 0; k + 1 < count; k += 2) {
      where(some > keys[k], even) += 1;
      where(some > keys[k + 1], odd) += 1;
    }
    where(some > (count % 2 != 0 ? keys[count - 1] : INT32_MAX), even) += 1;
    std::array<Index, key_lanes> ranks;
    (even + odd).copy_to(ranks.data(), std::experimental::element_aligned);
    for (Index k = 0, end = std::min(key_lanes, count - first); k < end; ++k) place(ranks[k], keys[first + k]);
  }
}

}  // namespace sheaf::product
