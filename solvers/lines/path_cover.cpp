// The greedy cover by falling weight, found in rounds of locally dominant edges.
#include "solvers/lines/path_cover.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "solvers/lines/link_relay.hpp"

namespace sheaf {
namespace {

// Weights are rounded to levels, which count up from 0 as they fall, so that near ties are ties.
constexpr int levels_per_halving = 4;
/// Keeps weights such as 1 and 1/2 off the borders between levels, where rounding would decide.
constexpr float level_shift = 0.1F;
/// About 1/6. Anything weaker is no link.
constexpr int weakest_level = 10;
/// Of an edge whose rows have no choice.
constexpr int forced_level = -1;
constexpr int no_level = std::numeric_limits<int>::max();
/// Meshes need about ten. What is undecided by then stays unlinked.
constexpr int most_rounds = 48;

int level_of(float weight) {
  return weight > 0 ? static_cast<int>(level_shift - levels_per_halving * std::log2(weight)) : no_level;
}

/// The order in which edges are taken, the lowest first. Among ties, rows with close numbers come first, which on a
/// numbered grid picks one direction throughout. Scrambling the rest keeps the rounds few.
struct Turn {
  Turn() = default;
  Turn(Offset edge_level, Offset a, Offset b) : level(edge_level), distance(std::abs(a - b)) {
    scrambled = static_cast<std::uint64_t>(std::min(a, b)) * 0x9E3779B97F4A7C15U;
  }
  auto operator<=>(const Turn&) const = default;

  Offset level = no_level;
  Offset distance = 0;
  std::uint64_t scrambled = 0;
};

class Cover {
 public:
  explicit Cover(CouplingGraph& graph)
      : graph_(graph), links_(graph.rows(), {no_node, no_node}), levels_(graph.rows(), {no_level, no_level}) {
    choices_ = graph.labels([&](Index row) -> Offset {
      const auto edges = graph.edges_of(row);
      return (edges.size() <= 2 ? few_stored : 0) |
             (std::ranges::count_if(edges, &CouplingGraph::Edge::is_nonzero) <= 2 ? few_nonzero : 0);
    });
  }

  void link_greedily();
  void cut_sharp_turns();
  PathLinks take_links() { return std::move(links_); }

 private:
  static constexpr Offset few_stored = 1;
  static constexpr Offset few_nonzero = 2;
  struct Offer {
    Turn turn;
    Index node = no_node;
  };

  int level(Index row, const CouplingGraph::Edge& edge) const {
    const Offset both = choices_[row] & choices_[edge.node];
    return (both & few_stored) != 0 || ((both & few_nonzero) != 0 && edge.is_nonzero) ? forced_level
                                                                                      : level_of(edge.weight);
  }
  std::array<Offer, 2> best_offers(Index row, const std::vector<Offset>& is_open) const;
  bool is_shortcut(Index row, Offset other, Offset weakest) const;

  CouplingGraph& graph_;
  /// For each node, whether it has at most two edges, and at most two that are nonzero.
  std::vector<Offset> choices_;
  PathLinks links_;
  LinkValues levels_;
};

/// As many as the row has links to spare.
std::array<Cover::Offer, 2> Cover::best_offers(Index row, const std::vector<Offset>& is_open) const {
  std::array<Offer, 2> best;
  for (const CouplingGraph::Edge& edge : graph_.edges_of(row)) {
    if (is_open[edge.node] == 0 || edge.node == links_[row][0]) continue;
    const Offer offer{{level(row, edge), graph_.global(row), graph_.global(edge.node)}, edge.node};
    if (offer.turn.level > weakest_level) continue;
    if (offer.turn < best[1].turn) best[1] = offer;
    if (best[1].turn < best[0].turn) std::swap(best[0], best[1]);
  }
  if (links_[row][0] != no_node) best[1] = {};
  return best;
}

void Cover::link_greedily() {
  std::vector<Index> open(graph_.rows());
  std::iota(open.begin(), open.end(), 0);
  LinkValues wanted(graph_.rows(), {no_node, no_node});
  std::vector<std::array<Offer, 2>> offers;
  for (int round = 0; round < most_rounds && graph_.ranks().any(!open.empty()); ++round) {
    const auto is_open = graph_.labels([&](Index row) -> Offset { return links_[row][1] == no_node ? 1 : 0; });
    offers.clear();
    offers.reserve(open.size());
    for (const Index row : open) {
      offers.push_back(best_offers(row, is_open));
      for (const int k : {0, 1}) {
        const Index node = offers.back()[k].node;
        wanted[row][k] = node == no_node ? no_node : graph_.global(node);
      }
    }
    const auto first = graph_.labels([&](Index row) { return wanted[row][0]; });
    const auto second = graph_.labels([&](Index row) { return wanted[row][1]; });
    for (std::size_t at = 0; at < open.size(); ++at) {
      const Index row = open[at];
      for (const auto& [turn, node] : offers[at]) {
        if (node == no_node || (first[node] != graph_.global(row) && second[node] != graph_.global(row))) continue;
        const int side = links_[row][0] == no_node ? 0 : 1;
        links_[row][side] = node;
        levels_[row][side] = turn.level;
      }
    }
    std::erase_if(open, [&](Index row) { return links_[row][1] != no_node || wanted[row][0] == no_node; });
  }
}

/// Whether the row has an edge to the global row `other`, of that level or stronger, which is not one of its links.
bool Cover::is_shortcut(Index row, Offset other, Offset weakest) const {
  return std::ranges::any_of(graph_.edges_of(row), [&](const CouplingGraph::Edge& edge) {
    return graph_.global(edge.node) == other && edge.node != links_[row][0] && edge.node != links_[row][1] &&
           level_of(edge.weight) <= weakest;
  });
}

/// Lines that end side by side, as at a wall, have been joined there. The sign of this is a link that is weaker than
/// those beside it, and not much stronger than an edge that goes round it. Each row judges the link after next.
void Cover::cut_sharp_turns() {
  LinkRelay relay(graph_, links_);
  const LinkValues& next = relay.neighbours();
  const LinkValues second = relay.beyond(next);
  const LinkValues third = relay.beyond(second);
  const LinkValues second_levels = relay.beyond(levels_);
  const LinkValues third_levels = relay.beyond(second_levels);
  LinkValues verdicts(graph_.rows());
  for (Index row = 0; row < graph_.rows(); ++row) {
    for (const int side : {0, 1}) {
      if (second[row][side] == no_node || second_levels[row][side] == forced_level) continue;
      const Turn judged(second_levels[row][side], next[row][side], second[row][side]);
      if (judged < Turn(levels_[row][side], graph_.global(row), next[row][side])) continue;
      const bool in_triangle = is_shortcut(row, second[row][side], judged.level + levels_per_halving);
      const bool in_square = third[row][side] != no_node &&
                             Turn(third_levels[row][side], second[row][side], third[row][side]) < judged &&
                             is_shortcut(row, third[row][side], judged.level + Offset{2} * levels_per_halving);
      verdicts[row][side] = in_triangle || in_square ? 1 : 0;
    }
  }
  LinkValues cut_here = relay.facing(verdicts);
  for (auto& of_row : cut_here) std::swap(of_row[0], of_row[1]);
  const LinkValues cut_there = relay.facing(cut_here);
  for (Index row = 0; row < graph_.rows(); ++row) {
    for (const int side : {0, 1}) {
      if (cut_here[row][side] == 1 || cut_there[row][side] == 1) links_[row][side] = no_node;
    }
  }
}

}  // namespace

PathLinks cover_with_paths(CouplingGraph& graph) {
  Cover cover(graph);
  cover.link_greedily();
  cover.cut_sharp_turns();
  return cover.take_links();
}

}  // namespace sheaf
