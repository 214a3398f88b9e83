#include "kernels/graph/colouring.hpp"

#include <algorithm>
#include <numeric>

namespace sheaf {
namespace {

/// The vertices, component by component and breadth first from the lowest, which becomes the root of each.
std::vector<Index> search(const CsrView& graph, std::vector<Index>& roots) {
  std::vector<Index> order;
  order.reserve(graph.rows);
  roots.assign(graph.rows, -1);
  for (Index root = 0; root < graph.rows; ++root) {
    if (roots[root] >= 0) continue;
    roots[root] = root;
    order.push_back(root);
    for (std::size_t next = order.size() - 1; next < order.size(); ++next) {
      for (const Index neighbour : graph.columns_of(order[next])) {
        if (neighbour >= graph.rows || roots[neighbour] >= 0) continue;
        roots[neighbour] = root;
        order.push_back(neighbour);
      }
    }
  }
  return order;
}

}  // namespace

void colour_greedily(const CsrView& graph, std::span<const Index> vertices, std::span<Index> colours) {
  // For each colour, the last vertex that found it on a neighbour.
  std::vector<Index> seen_by;
  for (const Index vertex : vertices) {
    colours[vertex] = -1;
    for (const Index neighbour : graph.columns_of(vertex)) {
      const Index colour = colours[neighbour];
      if (colour >= std::ssize(seen_by)) seen_by.resize(colour + 1, -1);
      if (colour >= 0) seen_by[colour] = vertex;
    }
    const auto free = std::ranges::find_if(seen_by, [vertex](Index by) { return by != vertex; });
    colours[vertex] = static_cast<Index>(free - seen_by.begin());
  }
}

Colouring colour_locally(const CsrView& graph) {
  Colouring best;
  if (graph.rows == 0) return best;
  const auto try_order = [&](const std::vector<Index>& order) {
    std::vector<Index> colours(graph.columns, -1);
    colour_greedily(graph, order, colours);
    colours.resize(graph.rows);
    const Index count = std::ranges::max(colours) + 1;
    if (best.count > 0 && best.count <= count) return;
    best.count = count;
    best.colours = std::move(colours);
  };
  // Breadth first finds two colours under any numbering. A grid with a wider stencil does best in its own order.
  std::vector<Index> order = search(graph, best.roots);
  try_order(order);
  if (best.count > 3) {
    std::iota(order.begin(), order.end(), 0);
    try_order(order);
  }
  return best;
}

}  // namespace sheaf
