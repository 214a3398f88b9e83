// Tells each block row where it stands on its path, however many ranks that crosses.
#pragma once

#include "solvers/lines/coupling_graph.hpp"

namespace sheaf {

/// A path starts at the lower of its ends. A ring starts at its lowest row, towards the lower of that row's neighbours.
struct PathPlace {
  /// The global row at position 0.
  Offset head;
  Offset position;
  Offset length;
  bool crosses_ranks;
  bool is_ring;
};

/// Collective, in a number of rounds that grows as the logarithm of a path's crossings. One for each own row.
std::vector<PathPlace> place_on_paths(CouplingGraph& graph, PathLinks links);

}  // namespace sheaf
