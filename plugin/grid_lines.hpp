// The lines of a DMDA's grid.
#pragma once

#include "plugin/errors.hpp"
#include "solvers/lines/lines.hpp"

namespace sheaf::plugin {

/// The DMDA of the PC, or else of one of its matrices, preferring one of the right size; or null.
DM grid_of(PC pc);

struct GridLines {
  Lines lines;
  /// The real form's unknowns at each point.
  int block_size = 1;
};

/// This rank's share of the lines of that DMDA along `axis`, which is 0 for x, in the numbering of its global vectors.
/// Throws Error if there is no such grid or axis, or if the PC's matrix does not fit the grid. Not collective.
GridLines lines_of_grid(PC pc, int axis);

}  // namespace sheaf::plugin
