// The GPU's layout of line factors, and its kernels.
//
// Elimination runs from both ends of a line to its middle row, which halves the chain of dependent steps at no cost.
// Each half is an arm. With W the inverse of what is left of a row's diagonal block, the row keeps W, W times its lower
// block and W times its upper one, so every step of a solve is one product.
#pragma once

#include "kernels/lines/line_factors.hpp"
#include "kernels/lines/steps.hpp"

namespace sheaf {

/// Larger blocks have the general kernels, and one arm.
inline constexpr int largest_tuned_block = 16;

/// The most lines that one team takes.
SHEAF_INLINE constexpr int lines_in_team(int size) {
  return size < largest_tuned_block ? largest_tuned_block / size : 1;
}

/// A place in a team's list of lines, which starts with its longest.
struct TeamLine {
  /// The middle row's position in Segments::rows, and the rows on each side of it.
  Index middle = 0;
  Index before = 0;
  Index after = 0;
  /// Negative for a place that is not used.
  Index segment = -1;
  /// How many lines the team has.
  Index count = 0;
};

struct TeamLines {
  int size;
  /// lines_in_team() places for each team.
  const TeamLine* lines;
  Offset teams;
  /// The rest are by position.
  const Index* rows;
  Scalar* lower;
  Scalar* inverse;
  Scalar* upper;
  /// A vector, for the solves.
  Scalar* work;
  /// Two for each position: whether it is singular, and whether unstable.
  BlockFault* faults;
  /// In host memory.
  int* any_fault;

  SHEAF_INLINE dense::MatrixView<Scalar> block(Scalar* blocks, Index position) const {
    return {blocks + Offset{position} * size * size, size, size};
  }
  SHEAF_INLINE void note(Index position, BlockFault fault) const {
    faults[2 * Offset{position} + (fault == BlockFault::unstable)] = fault;
    *any_fault = 1;
  }

  /// Notes a fault if diagonal entry i at a position has grown to `eliminated`.
  SHEAF_INLINE void check_growth(const LineBlocks& source, Index position, int i, Scalar eliminated, bool has_lower,
                                 bool has_upper) const {
    Scalar largest = 0;
    SHEAF_UNROLL_BY(1)
    for (int band = has_lower ? 0 : 1; band < (has_upper ? 3 : 2); ++band) {
      const auto given = source.block(static_cast<Band>(band), rows[position], size);
      SHEAF_UNROLL_BY(1)
      for (int j = 0; j < size; ++j) largest = dense::larger(largest, dense::magnitude(given(i, j)));
    }
    if (has_grown(eliminated, largest)) note(position, BlockFault::unstable);
  }
};

/// `cells` is how many block rows a team has in hand at a time: at least two for each of its lines.
void factor_in_pipeline(Device& device, const TeamLines& lines, int cells, const LineBlocks& source);
void solve_in_pipeline(Device& device, const TeamLines& lines, int cells, const LineUpdate& update);

void factor_with_crews(Device& device, const TeamLines& lines, const LineBlocks& source);
void solve_with_crews(Device& device, const TeamLines& lines, const LineUpdate& update);
/// As LineFactors::corners(), for a group that starts at `first_segment`.
void find_corners(Device& device, const TeamLines& lines, Index first_segment, Scalar* corners);

}  // namespace sheaf
