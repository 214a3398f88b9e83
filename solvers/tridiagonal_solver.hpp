// Solves block-tridiagonal systems exactly, from plain arrays. Lines may be periodic, and may cross ranks.
#pragma once

#include <string>

#include "kernels/lines/line_factors.hpp"
#include "solvers/lines/lines.hpp"

namespace sheaf {

struct TridiagonalSettings {
  /// Lines are split into parts of about this many block rows. With 0, only where they are too few to fill the device;
  /// and with a negative number, only where they are periodic or cross ranks.
  Index part_length = 0;
  bool gpu_aware_mpi = false;

  bool operator==(const TridiagonalSettings&) const = default;
};

/// The same on every rank.
struct LineSummary {
  /// Counting each block row that is on no line as one.
  Offset lines = 0;
  Offset longest = 0;
  Offset periodic = 0;
  Offset crossing = 0;
  /// Those solved in parts, for any reason, unless they are reordered.
  Offset split = 0;
  /// Of the last factorisation: how many lines failed, and the first of them. Its number is -1 for a row on no line.
  Offset failed = 0;
  Offset failed_line = -1;
  Offset failed_block_row = -1;
  BlockFault fault = BlockFault::none;
  /// How many could be factored only from their first row to their last; see TridiagonalSolver::factor().
  Offset reordered = 0;
};

/// Where a line first fails.
struct LineFault {
  /// Among those that this rank lists.
  Offset line;
  /// Along the line.
  Offset position;
  BlockFault fault;
};

/// Names the first failed line, its block row and the rows in that; or is empty.
std::string describe_failure(const LineSummary& summary, int block_size);

/// Construction, factor(), solve() and update() are collective, and so are their errors.
class TridiagonalSolver {
 public:
  /// This rank owns the next `block_rows` of the block rows.
  TridiagonalSolver(Device& device, const Communicator& ranks, int block_size, Index block_rows, Lines lines,
                    TridiagonalSettings settings = {});
  /// For relaxation: `colours` has one for each of lines.listed, or is empty for a single colour.
  TridiagonalSolver(Device& device, Communicator ranks, int block_size, const PlacedLines& lines,
                    std::span<const Index> colours, TridiagonalSettings settings = {});
  ~TridiagonalSolver();

  /// The blocks are left as they are, and are not needed afterwards. A line that fails is reported, not thrown.
  ///
  /// A line that fails or loses three digits is factored again from its first row to its last, without being split by
  /// choice, and that is what is reported. The other lines' results keep their bits. So a factorisation may change the
  /// launches of later solves, and ends any Recording of them.
  const LineSummary& factor(const LineBlocks& blocks) { return factor(LineSource{blocks}); }
  const LineSummary& factor(const LineSource& source);

  /// Queues x = T^-1 b, or the solve with the transpose, for device arrays, which may be the same. A failed line's rows
  /// of x become NaN.
  void solve(const Scalar* b, Scalar* x, bool transposed = false);
  /// Queues the update of the lines of one colour, and leaves the other rows of x alone.
  void update(Index colour, const LineUpdate& update);

  Index colours() const;
  const LineSummary& summary() const;
  /// Of the last factorisation: one for each failed line that this rank lists, in their order.
  std::span<const LineFault> faults() const;
  /// All this rank's block rows; see LineFactors.
  std::vector<Index> visiting_order() const;
  /// On this rank's device: the factors, and everything. Each separator adds four blocks to the three of its row.
  std::size_t factor_bytes() const;
  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sheaf
