// Colours a graph on the host, so that no two neighbours are alike.
#pragma once

#include "kernels/graph/neighbours.hpp"
#include "kernels/sparse/csr.hpp"

namespace sheaf {

// A graph is a pattern that is symmetric in its first `rows` columns; any further ones are vertices that are coloured
// elsewhere. Entries may repeat, the diagonal is ignored, and the values are not read.

struct Colouring {
  /// For each vertex, from 0.
  std::vector<Index> colours;
  /// For each vertex, the lowest of its connected component.
  std::vector<Index> roots;
  Index count = 0;
};

/// Ignores the vertices coloured elsewhere. Takes linear time, and uses two colours whenever two will do.
Colouring colour_locally(const CsrView& graph);

/// Gives each of `vertices` in turn the lowest colour that no neighbour has. `colours` has one for each column, or -1.
void colour_greedily(const Neighbours& graph, std::span<const Index> vertices, std::span<Index> colours);

/// Likewise for all vertices from the first, and faster. Lists must ascend; only lower neighbours need be in them.
void colour_in_order(const Neighbours& graph, Index* colours);

}  // namespace sheaf
