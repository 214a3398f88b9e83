// Watches operator new, and the aligned_alloc() that gives a CPU or an emulated GPU its device memory. Each allocation
// on a real GPU is followed by one on the host, for its record, so it too can be made to fail.
#pragma once

#include <cstdint>
#include <limits>

namespace sheaf::test {

/// Of the calling thread.
struct Faults {
  static constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

  /// Only then are allocations counted, or refused.
  bool is_armed = false;
  std::int64_t count = 0;
  /// The numbers of the allocations to refuse.
  std::int64_t first = never;
  std::int64_t end = never;
};
Faults& faults();

/// Of operator new, on all threads.
std::int64_t live_blocks();
std::int64_t live_bytes();
/// The most bytes since the last call.
std::int64_t take_peak_bytes();

}  // namespace sheaf::test
