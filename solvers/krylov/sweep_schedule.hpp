// Orders the work of a small member's two triangular solves, so that several lanes can share it whatever the pattern.
#pragma once

#include "solvers/krylov/factor_pattern.hpp"

namespace sheaf::krylov {

/// y[target] -= factor y[source]; or nothing, if they are the same.
struct alignas(4) Update {
  std::uint16_t target = 0;
  std::uint16_t source = 0;
};

/// Updates come in rounds, in which none reads or writes what another writes.
struct SweepShape {
  int width;
  /// If not 0, idle updates fill each round, and idle rounds bring each solve to a multiple of this many.
  int round_multiple = 0;
};

/// Appends the updates of one triangle, and sets each of its entries' target to the place of its update.
void schedule_sweep(SortedPattern& pattern, bool upper, SweepShape shape, std::vector<Update>& updates);

}  // namespace sheaf::krylov
