// Each rank walks its own pieces of the paths, and pointer jumping joins the pieces.
#include "solvers/lines/path_places.hpp"

#include <algorithm>

#include "mpi/exchange.hpp"
#include "solvers/lines/link_relay.hpp"

namespace sheaf {
namespace {

/// What is known of the way through a piece and onward. Walk 2p leaves piece p at its first row, and 2p + 1 at its
/// last.
struct Walk {
  static constexpr Offset ended = -1;
  static constexpr Offset came_round = -2;

  /// The global number of the walk that continues this one, or one of the above.
  Offset next;
  Offset rows;
  Offset last_row;
  Offset lowest_row;

  void append(const Walk& rest) {
    next = rest.lowest_row == lowest_row ? came_round : rest.next;
    rows += rest.rows;
    last_row = rest.last_row;
    lowest_row = std::min(lowest_row, rest.lowest_row);
  }
};

/// The stretches of path that stay on this rank.
struct Pieces {
  std::vector<Index> rows;
  std::vector<Index> starts{0};
  std::vector<bool> is_ring;

  Index count() const { return static_cast<Index>(is_ring.size()); }
  std::span<const Index> operator[](Index piece) const {
    return {rows.data() + starts[piece], rows.data() + starts[piece + 1]};
  }
};

Pieces own_pieces(const CouplingGraph& graph, const PathLinks& links) {
  Pieces pieces;
  std::vector<bool> seen(graph.rows());
  const auto stays = [&](Index node) { return node != no_node && graph.owns(node); };
  const auto unseen = [&](Index node) { return stays(node) && !seen[node]; };
  for (const bool rings : {false, true}) {
    for (Index start = 0; start < graph.rows(); ++start) {
      if (seen[start] || (!rings && stays(links[start][0]) && stays(links[start][1]))) continue;
      for (Index row = start; unseen(row); row = links[row][unseen(links[row][0]) ? 0 : 1]) {
        seen[row] = true;
        pieces.rows.push_back(row);
      }
      pieces.starts.push_back(static_cast<Index>(pieces.rows.size()));
      pieces.is_ring.push_back(rings);
    }
  }
  return pieces;
}

/// Walks that cover one piece each.
std::vector<Walk> first_walks(CouplingGraph& graph, const PathLinks& links, const Pieces& pieces, Offset first_walk) {
  std::vector<Walk> walks;
  // For each link that leaves the rank, the walk that comes in by it.
  LinkValues entering(graph.rows(), {no_node, no_node});
  for (Index piece = 0; piece < pieces.count(); ++piece) {
    const std::span<const Index> rows = pieces[piece];
    const Offset lowest = graph.global(std::ranges::min(rows));
    for (const int end : {0, 1}) {
      const Index row = end == 0 ? rows.front() : rows.back();
      walks.push_back(
          {pieces.is_ring[piece] ? Walk::came_round : Walk::ended, std::ssize(rows), graph.global(row), lowest});
      for (const int side : {0, 1}) {
        const Index node = links[row][side];
        if (node == no_node || graph.owns(node) || (rows.size() == 1 && side != end)) continue;
        entering[row][side] = first_walk + Offset{2} * piece + (1 - end);
      }
    }
  }
  if (graph.ranks().size() == 1) return walks;
  const LinkValues onward = LinkRelay(graph, links).facing(entering);
  for (Index row = 0; row < graph.rows(); ++row) {
    for (const int side : {0, 1}) {
      if (entering[row][side] != no_node) walks[(entering[row][side] - first_walk) ^ 1].next = onward[row][side];
    }
  }
  return walks;
}

/// Doubles every walk until it has ended or come round.
void finish_walks(const Communicator& ranks, Ownership& ownership, std::vector<Walk>& walks) {
  const Offset first_walk = ownership.first();
  std::vector<Walk*> going;
  for (Walk& walk : walks) {
    if (walk.next >= 0) going.push_back(&walk);
  }
  while (ranks.any(!going.empty())) {
    std::vector<Offset> wanted;
    for (const Walk* walk : going) wanted.push_back(walk->next);
    ownership.look_up(wanted);
    Messages questions;
    for (const Offset next : wanted) questions[ownership.owner(next)].push_back(next);
    questions = exchange_messages(ranks, std::move(questions));
    Messages answers;
    for (const auto& [rank, message] : questions) {
      std::vector<Offset>& answer = answers[rank];
      for (const Offset asked : message) {
        const Walk& walk = walks[asked - first_walk];
        answer.insert(answer.end(), {walk.next, walk.rows, walk.last_row, walk.lowest_row});
      }
    }
    answers = exchange_messages(ranks, std::move(answers));
    std::map<int, std::size_t> read;
    for (Walk* walk : going) {
      const int owner = ownership.owner(walk->next);
      const Offset* answer = &answers[owner][4 * read[owner]++];
      walk->append({answer[0], answer[1], answer[2], answer[3]});
    }
    std::erase_if(going, [](const Walk* walk) { return walk->next < 0; });
  }
}

/// Of a ring, this finds only the head.
std::vector<PathPlace> trace(CouplingGraph& graph, const PathLinks& links) {
  const Pieces pieces = own_pieces(graph, links);
  Ownership ownership(graph.ranks(), Offset{2} * pieces.count());
  std::vector<Walk> walks = first_walks(graph, links, pieces, ownership.first());
  finish_walks(graph.ranks(), ownership, walks);
  std::vector<PathPlace> places(graph.rows());
  for (Index piece = 0; piece < pieces.count(); ++piece) {
    const std::span<const Index> rows = pieces[piece];
    const Offset size = std::ssize(rows);
    const Walk& back = walks[std::size_t{2} * piece];
    const Walk& forth = walks[std::size_t{2} * piece + 1];
    const bool is_ring = back.next == Walk::came_round;
    const Offset head = is_ring ? back.lowest_row : std::min(back.last_row, forth.last_row);
    const Offset length = back.rows + forth.rows - size;
    for (Offset k = 0; k < size; ++k) {
      const Offset position = head == back.last_row ? back.rows - size + k : forth.rows - 1 - k;
      places[rows[k]] = {head, position, length, length > size, is_ring};
    }
  }
  return places;
}

}  // namespace

std::vector<PathPlace> place_on_paths(CouplingGraph& graph, PathLinks links) {
  std::vector<PathPlace> closed = trace(graph, links);
  if (!graph.ranks().any(std::ranges::any_of(closed, &PathPlace::is_ring))) return closed;

  // Opens each ring between its head and the head's higher neighbour.
  LinkRelay relay(graph, links);
  const LinkValues& next = relay.neighbours();
  const LinkValues second = relay.beyond(next);
  for (Index row = 0; row < graph.rows(); ++row) {
    if (!closed[row].is_ring) continue;
    const Offset own = graph.global(row);
    for (const int side : {0, 1}) {
      const bool from_head = own == closed[row].head && next[row][side] > next[row][1 - side];
      const bool to_head = next[row][side] == closed[row].head && own > second[row][side];
      if (from_head || to_head) links[row][side] = no_node;
    }
  }
  std::vector<PathPlace> places = trace(graph, links);
  for (Index row = 0; row < graph.rows(); ++row) places[row].is_ring = closed[row].is_ring;
  return places;
}

}  // namespace sheaf
