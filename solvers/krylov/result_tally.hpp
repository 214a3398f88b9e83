// Boils the members' results down on the device, so that a solve need not copy them all to the host.
#pragma once

#include "kernels/backend/device.hpp"
#include "solvers/krylov/settings.hpp"

namespace sheaf {

struct Tally {
  int most_iterations = 0;
  /// NaN if any is.
  Scalar largest_residual = 0;
  bool any_failed = false;
  bool any_relative = false;
  int fewest_iterations = 0;
};

/// Waits for the device.
using TallyResults = std::function<Tally(const MemberResult* results, Offset count)>;

TallyResults make_tally(Cpu, Device& device);
TallyResults make_tally(Gpu, Device& device);

}  // namespace sheaf
