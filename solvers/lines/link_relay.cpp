#include "solvers/lines/link_relay.hpp"

namespace sheaf {

LinkRelay::LinkRelay(CouplingGraph& graph, const PathLinks& links)
    : graph_(graph), links_(links), neighbours_(graph.rows(), {no_node, no_node}), far_sides_(graph.rows()) {
  const auto second = graph.labels(
      [&](Index row) -> Offset { return links[row][1] == no_node ? no_node : graph.global(links[row][1]); });
  for (Index row = 0; row < graph.rows(); ++row) {
    for (const int side : {0, 1}) {
      const Index node = links[row][side];
      if (node == no_node) continue;
      neighbours_[row][side] = graph.global(node);
      far_sides_[row][side] = second[node] == graph.global(row);
    }
  }
}

LinkValues LinkRelay::fetch(const LinkValues& values, int flip) {
  const std::array of_side{graph_.labels([&](Index row) { return values[row][0]; }),
                           graph_.labels([&](Index row) { return values[row][1]; })};
  LinkValues fetched(graph_.rows(), {no_node, no_node});
  for (Index row = 0; row < graph_.rows(); ++row) {
    for (const int side : {0, 1}) {
      const Index node = links_[row][side];
      if (node != no_node) fetched[row][side] = of_side[static_cast<int>(far_sides_[row][side]) ^ flip][node];
    }
  }
  return fetched;
}

}  // namespace sheaf
