// Decides which of a rank's block rows are separators, and where their reduced rows go.
#pragma once

#include "kernels/lines/line_factors.hpp"
#include "mpi/range_exchange.hpp"
#include "solvers/lines/lines.hpp"
#include "solvers/lines/separators.hpp"

namespace sheaf {

/// Lines that have been checked. Block rows on none of them are left alone.
struct ColouredLines {
  /// Those that this rank lists, and the colour of each.
  Lines listed;
  std::vector<Index> colours;
  /// The same on all ranks.
  Index colour_count = 1;
  /// How many this rank owns.
  Index block_rows = 0;
};

struct CutRules {
  int block_size = 1;
  /// As in TridiagonalSettings.
  Index part_length = 0;
  /// With `listed`, every line is eliminated from its first row to its last, on any number of ranks: none is split by
  /// choice, and all the rows of one that crosses ranks are separators.
  LineOrder order = LineOrder::fastest;
};

/// Both block rows at a crossing are separators, so a part and its separators share a rank. So is the last row of a
/// periodic line. A line's reduced rows meet on its rank; or if it crosses ranks, on the one that lists it.
struct LineCuts {
  struct Colour {
    ItemRange parts;
    ItemRange separators;
    ItemRange split_rows;
    /// Of slots.
    std::vector<RangeExchange::Range> sent;
    std::vector<RangeExchange::Range> received;
  };

  Offset first_block_row = 0;
  /// A group of whole lines for each colour, and then a group of parts for each.
  Segments segments;
  std::vector<Part> parts;
  std::vector<Separator> separators;
  Index joints = 0;
  /// The rows of the parts and the separators.
  std::vector<Index> split_rows;
  std::vector<Colour> colours;

  /// The reduced lines that meet here. Their rows are the first slots, and the other slots are sent away.
  ColouredLines reduced;
  Index slots = 0;
  /// The global block row that each reduced row stands for.
  std::vector<Offset> origins;
};

/// Collective, and so are its errors.
LineCuts cut_lines(const Device& device, const Communicator& ranks, const ColouredLines& lines, const CutRules& rules);

}  // namespace sheaf
