// Finds the fastest launch of one kernel at one size.
#pragma once

#include <ostream>

#include "benchmarks/dense/task.hpp"
#include "kernels/backend/device.hpp"

namespace sheaf::tune {

/// A kernel of the tuning tables.
struct Kernel {
  std::string name;
  /// All that a row for it governs, and so must not slow.
  std::vector<bench::Work> works;
  /// The sizes that are tuned by default. Each stands for those down to the one before it.
  std::vector<int> sizes;
};

/// Those that have something to tune on this device.
std::vector<Kernel> kernels_of(const Device& device);

struct Search {
  Device& device;
  const Kernel& kernel;
  bench::NumberType type;
  /// The members in a batch; 0 for enough to fill the device.
  Offset count;
  /// Gets every candidate's times, if set.
  std::ostream* log;
};

struct Finding {
  /// Nothing if the default is as good.
  std::optional<Launch> launch;
  /// It holds from this size up to the one that was searched.
  int lowest_size;
  /// Its time over the default's.
  double ratio = 1;
  /// False if the fastest launch gave a wrong result, and was dropped.
  bool right = true;
};

/// Searches at `size`, and tries the winner on the way down to `lowest_size`. Replaces the device's tuning table.
Finding find_launch(const Search& search, int lowest_size, int size);

std::string describe(const std::optional<Launch>& launch);

}  // namespace sheaf::tune
