// Orders the work of a small member's two triangular solves, so that several lanes can share it whatever the pattern.
#pragma once

#include "solvers/krylov/factor_pattern.hpp"

namespace sheaf::krylov {

/// y[target()] -= factors[factor] y[source()]; or nothing, if the two rows are the same.
struct alignas(8) Update {
  std::uint32_t rows = 0;
  Index factor = 0;
  SHEAF_INLINE std::uint32_t target() const { return rows & 0xffff; }
  SHEAF_INLINE std::uint32_t source() const { return rows >> 16; }
};

/// Updates come in rounds, in which none reads or writes what another writes.
struct SweepShape {
  int width;
  /// If not 0, idle updates fill each round, and idle rounds bring each solve to a multiple of this many.
  int round_multiple = 0;
};

/// Appends the updates of one triangle, and gives its entries the targets from `first_factor` on; returns their end.
/// They are in the order of the updates, which one thread reads in turn; but with idle updates, in the order of the
/// rows, in which a group of threads writes them together.
Index schedule_sweep(SortedPattern& pattern, bool upper, SweepShape shape, Index first_factor,
                     std::vector<Update>& updates);

}  // namespace sheaf::krylov
