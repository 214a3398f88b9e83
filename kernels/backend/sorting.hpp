// Scans and sorts of indices in device memory, for inspections. They allocate, and may wait for the device.
#pragma once

#include "kernels/backend/array.hpp"

namespace sheaf {

/// Replaces each of `count` counts by the sum of those before it, and puts their total after the last, for which there
/// must be room. Returns the total, or throws Error, naming `what`, if it is too large.
Index count_to_starts(Cpu, Device& device, Index* counts, Index count, const char* what);
Index count_to_starts(Gpu, Device& device, Index* counts, Index count, const char* what);

/// Of keys that are not negative; -1 if there are none.
Index largest_key(Cpu, Device& device, const Index* keys, Index count);
Index largest_key(Gpu, Device& device, const Index* keys, Index count);

/// How many of some ascending indices are less than `value`. For kernels.
SHEAF_INLINE Index count_below(const Index* sorted, Index count, Index value) {
  Index low = 0;
  while (low < count) {
    const Index middle = low + (count - low) / 2;
    if (sorted[middle] < value) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

struct KeyGroups {
  /// The numbers of the items, by key, and ascending for each.
  Array<Index> items;
  /// Where each key's items start, and the end.
  Array<Index> starts;
};

/// For keys from 0 to below `key_count`.
KeyGroups group_by_key(Cpu, Device& device, const Index* keys, Index count, Index key_count);
KeyGroups group_by_key(Gpu, Device& device, const Index* keys, Index count, Index key_count);

}  // namespace sheaf
