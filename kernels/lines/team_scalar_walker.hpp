// Walks an arm of scalars in one lane. A step is so short that several share their branches, and read ahead.
#pragma once

#include "kernels/lines/team_cell.hpp"

namespace sheaf {

class ScalarWalker {
 public:
  using Place = Seat<1, 1>;
  using Cell = FactorCell<1>;

  SHEAF_TEAM_INLINE ScalarWalker(const Place& /*seat*/, Cell::Block* /*blocks*/) {}

  SHEAF_TEAM_INLINE void walk(const gpu::Team& team, const Place& seat, const TeamLines& lines, Cell* cells,
                              int chunk) {
    constexpr int together = 8;
    const int first_distance = chunk * seat.steps;
    const int end = chunk == 0 ? 1 : 0;
    int left = seat.is_active ? seat.steps_in(chunk) : 0;
    SHEAF_UNROLL_BY(1)
    for (; left >= end + together; left -= together)
      eliminate<together>(seat, lines, cells + left - 1, first_distance + left - 1);
    SHEAF_UNROLL_BY(1)
    for (; left > end; --left) eliminate<1>(seat, lines, cells + left - 1, first_distance + left - 1);
    if (chunk > 0) return;
    const Scalar other = team.shuffle_xor(last_, 1);
    if (seat.owns(0)) eliminate<1>(seat, lines, cells, 0, cells->inner[0].at[0] * other);
  }

 private:
  /// Takes `Count` steps inwards from a cell. `across` is what the second arm takes from the middle.
  template <int Count>
  SHEAF_TEAM_INLINE void eliminate(const Place& seat, const TeamLines& lines, Cell* first, int distance,
                                   Scalar across = 0) {
    int unstable = Count;
    SHEAF_UNROLL
    for (int k = 0; k < Count; ++k) {
      Cell& cell = first[-k];
      const Scalar outer = cell.outer[0].at[0];
      const Scalar diagonal = cell.diagonal[0].at[0];
      const Scalar inner = cell.inner[0].at[0];
      const Scalar left = diagonal - across - outer * last_;
      const Scalar inverse = gpu::quick_reciprocal(left);
      cell.inverse[0].at[0] = inverse;
      cell.inner[0].at[0] = last_ = inner * inverse;
      // As is_unstable(), in a form that fits between the steps' own operations.
      bool is = unstable == Count;
      for (const Scalar given : {outer, diagonal, inner}) is &= has_grown(left, given, lines.growth_limit);
      unstable = is ? k : unstable;
    }
    // Only an arm's first fault is reported.
    if (unstable < Count) [[unlikely]]
      lines.note(seat.position(distance - unstable), BlockFault::unstable);
  }

  /// W times the last inner entry.
  Scalar last_ = 0;
};

}  // namespace sheaf
