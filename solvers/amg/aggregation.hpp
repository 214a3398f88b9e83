// Groups strongly connected nodes into the nodes of the next level. Aggregates take no notice of ranks' borders.
#pragma once

#include "solvers/amg/strength.hpp"

namespace sheaf::amg {

/// Aggregates are numbered in the order of their roots.
struct Aggregates {
  /// For each node, with ghosts: an aggregate of this rank's, or `owned` plus a place in `ghosts`; or -1 if left out.
  Array<Index> of_node;
  Index owned = 0;
  /// Global numbers, ascending.
  std::vector<Offset> ghosts;
};

template <class Tag>
struct Aggregation {
  /// Collective. Each aggregate belongs to the rank of its root. `halo` fetches one number for each of `nodes`.
  static Aggregates aggregate(Device& device, const StrengthGraph& graph, const Ghosts& nodes, DeviceHalo& halo);

  /// table[place] for each of `places`, and -1 for -1.
  static Array<Index> look_up(Device& device, const Index* table, const Index* places, Offset count);
};

}  // namespace sheaf::amg
