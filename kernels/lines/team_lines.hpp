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
/// A lane's registers hold a whole block of up to this size.
inline constexpr int largest_whole_block = 5;

struct alignas(16) TeamLine {
  /// The middle row's position in Segments::rows, and the rows on each side of it, of which `after` is not the more.
  Index middle;
  Index before;
  Index after;
  Index segment;
};

/// How the teams of one launch take its lines, in order.
struct LineSharing {
  /// The block rows that a team has in hand at a time: at least two for each of its lines.
  int cells = 0;
  /// The first teams take `few` lines each, and the rest `many`.
  Index first_teams = 0;
  int few = 1;
  int many = 1;
};

struct TeamLines {
  int size;
  const TeamLine* lines;
  Index count;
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
  Scalar growth_limit;

  SHEAF_INLINE dense::MatrixView<Scalar> block(Scalar* blocks, Index position) const {
    return {blocks + Offset{position} * size * size, size, size};
  }
  SHEAF_INLINE void note(Index position, BlockFault fault) const {
    faults[2 * Offset{position} + (fault == BlockFault::unstable)] = fault;
    *any_fault = 1;
  }
};

/// The lanes that factor a block: one for each column, in as many tiers as there is room for. Two tiers are the halves
/// of the group, since shuffles and reads of scratch are cheaper within those.
constexpr int factor_tiers(int size, int lanes) {
  return size <= largest_whole_block ? 1 : std::min(size, lanes / size);
}
constexpr int factor_lanes(int size, int lanes) {
  return factor_tiers(size, lanes) == 2 ? lanes : size * factor_tiers(size, lanes);
}

/// A team may take as many lines as one group of lanes can walk, or else one. A solve needs a lane for each row.
void factor_in_pipeline(Device& device, const TeamLines& lines, LineSharing sharing, const LineBlocks& source);
void solve_in_pipeline(Device& device, const TeamLines& lines, LineSharing sharing, const LineUpdate& update);

void factor_with_crews(Device& device, const TeamLines& lines, const LineBlocks& source);
void solve_with_crews(Device& device, const TeamLines& lines, const LineUpdate& update);
/// As LineFactors::corners(), for a group that starts at `first_segment`.
void find_corners(Device& device, const TeamLines& lines, Index first_segment, Scalar* corners);

}  // namespace sheaf
