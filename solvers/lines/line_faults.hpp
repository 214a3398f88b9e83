// Brings faults to the ranks that list their lines, and the rows of those lines back to their owners.
#pragma once

#include <map>

#include "solvers/lines/line_level.hpp"

namespace sheaf {

/// For each line that this rank lists and that failed, the fault at each of its faulty rows.
using FaultsByLine = std::map<Offset, std::map<Offset, BlockFault>>;
/// For each colour, some of this rank's block rows.
using RowsByColour = std::vector<Array<Index>>;

/// Collective. `line_of_row` has the PlacedLines::Link::line of each of this rank's block rows.
FaultsByLine faults_by_line(const Communicator& ranks, const ColouredLines& lines, std::span<const Offset> line_of_row,
                            std::span<const RowFault> faults);

/// Collective. Every rank chooses some of the lines that it lists.
RowsByColour own_rows_of(Device& device, const Communicator& ranks, const ColouredLines& lines,
                         std::span<const Offset> chosen);

}  // namespace sheaf
