#include "kernels/graph/colouring.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <unordered_map>

namespace sheaf {
namespace {

class ColourSet {
 public:
  static constexpr Index word_bits = 64;

  void add(Index colour) {
    if (colour < word_bits) {
      first_ |= Word{1} << colour;
      return;
    }
    const std::size_t word = colour / word_bits - 1;
    if (word >= rest_.size()) rest_.resize(word + 1);
    rest_[word] |= Word{1} << colour % word_bits;
  }
  void add(const ColourSet& other) {
    first_ |= other.first_;
    if (other.rest_.size() > rest_.size()) rest_.resize(other.rest_.size());
    std::transform(other.rest_.begin(), other.rest_.end(), rest_.begin(), rest_.begin(), std::bit_or{});
  }
  /// Returns the lowest colour that is not in the set, and empties it.
  Index choose() {
    Index colour = std::countr_one(first_);
    if (colour == word_bits) {
      const auto open = std::ranges::find_if(rest_, [](Word word) { return ~word != 0; });
      colour +=
          static_cast<Index>(open - rest_.begin()) * word_bits + (open == rest_.end() ? 0 : std::countr_one(*open));
    }
    first_ = 0;
    rest_.clear();
    return colour;
  }

 private:
  using Word = std::uint64_t;
  Word first_ = 0;
  std::vector<Word> rest_;
};

/// At distance 2 each column of a row would read the whole row. Rows of this length keep their colours as a set
/// instead, which takes about a word for each entry.
Index length_to_keep_colours(const Neighbours& graph) {
  if (graph.distance == 1) return std::numeric_limits<Index>::max();
  Index longest = 0;
  for (Index k = 0; k < graph.columns.starts[graph.vertices]; ++k)
    longest = std::max(longest, graph.rows.length(graph.columns.items[k]));
  return std::max(ColourSet::word_bits, longest / ColourSet::word_bits);
}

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

void colour_greedily(const Neighbours& graph, std::span<const Index> vertices, std::span<Index> colours) {
  ColourSet taken;
  for (const Index vertex : vertices) {
    colours[vertex] = -1;
    for (Index k = 0; k < graph.list_count(vertex); ++k) {
      for (const Index neighbour : graph.list(vertex, k)) {
        if (colours[neighbour] >= 0) taken.add(colours[neighbour]);
      }
    }
    colours[vertex] = taken.choose();
  }
}

void colour_in_order(const Neighbours& graph, Index* colours) {
  const Index long_row = length_to_keep_colours(graph);
  std::unordered_map<Index, ColourSet> kept;
  std::vector<ColourSet*> met;
  ColourSet taken;
  for (Index vertex = 0; vertex < graph.vertices; ++vertex) {
    for (Index k = 0, lists = graph.list_count(vertex); k < lists; ++k) {
      const Neighbours::List list = graph.list(vertex, k);
      if (list.last - list.first > long_row) {
        taken.add(*met.emplace_back(&kept[graph.row_of_list(vertex, k)]));
        continue;
      }
      for (const Index neighbour : list) {
        if (neighbour >= vertex) break;
        taken.add(colours[neighbour]);
      }
    }
    colours[vertex] = taken.choose();
    for (ColourSet* const row : met) row->add(colours[vertex]);
    met.clear();
  }
}

Colouring colour_locally(const CsrView& graph) {
  Colouring best;
  if (graph.rows == 0) return best;
  const auto try_order = [&](const std::vector<Index>& order) {
    std::vector<Index> colours(graph.columns, -1);
    colour_greedily({graph.rows, IndexLists::of(graph)}, order, colours);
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
