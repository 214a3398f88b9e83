// Sets kept as ascending vectors.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/backend/types.hpp"

namespace sheaf {

/// Sorts the items from `first` on, and drops their repeats.
template <class T>
void sort_unique(std::vector<T>& items, std::size_t first = 0) {
  std::sort(items.begin() + first, items.end());
  items.erase(std::unique(items.begin() + first, items.end()), items.end());
}

/// Where `item` is, or would be.
inline Index place_in(const std::vector<Offset>& sorted, Offset item) {
  return static_cast<Index>(std::ranges::lower_bound(sorted, item) - sorted.begin());
}

}  // namespace sheaf
