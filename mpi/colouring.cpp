#include "mpi/colouring.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "kernels/graph/colouring.hpp"
#include "kernels/graph/components.hpp"
#include "kernels/graph/sorted.hpp"
#include "mpi/exchange.hpp"
#include "mpi/halo_pattern.hpp"

namespace sheaf {
namespace {

/// A rank's vertices and all their neighbours. The ghosts' columns follow those of its own.
struct LocalGraph {
  Csr pattern;
  std::vector<Offset> ghosts;
};

LocalGraph collect_edges(const Communicator& ranks, const Ownership& owners, Index vertices,
                         std::span<const Edge> edges) {
  std::vector<std::vector<Offset>> pairs(ranks.size());
  ranks.together([&] {
    const auto post = [&](Offset vertex, Offset neighbour) {
      if (vertex < 0 || vertex >= owners.total()) reject("an edge names vertex " + std::to_string(vertex));
      std::vector<Offset>& message = pairs[owners.owner(vertex)];
      message.push_back(vertex);
      message.push_back(neighbour);
    };
    for (const Edge& edge : edges) {
      if (edge.from == edge.to) continue;
      post(edge.from, edge.to);
      post(edge.to, edge.from);
    }
  });
  pairs = exchange_messages(ranks, std::move(pairs));

  const Offset first = owners.first(ranks.rank());
  const auto is_own = [&](Offset vertex) { return vertex >= first && vertex < first + vertices; };
  const auto for_each_pair = [&](const auto& visit) {
    for (const std::vector<Offset>& message : pairs) {
      for (std::size_t k = 0; k < message.size(); k += 2) visit(message[k] - first, message[k + 1]);
    }
  };
  LocalGraph graph;
  ranks.together([&] {
    std::size_t words = 0;
    for (const std::vector<Offset>& message : pairs) words += message.size();
    graph.pattern.column_indices.resize(narrow(words / 2, "edges"));
    std::vector<Index>& starts = graph.pattern.row_starts;
    starts.assign(std::size_t(vertices) + 1, 0);
    for_each_pair([&](Offset vertex, Offset neighbour) {
      ++starts[vertex + 1];
      if (!is_own(neighbour)) graph.ghosts.push_back(neighbour);
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    sort_unique(graph.ghosts);
    graph.pattern.columns = narrow(vertices + graph.ghosts.size(), "vertices");
    std::vector<Index> next = starts;
    for_each_pair([&](Offset vertex, Offset neighbour) {
      graph.pattern.column_indices[next[vertex]++] =
          is_own(neighbour) ? static_cast<Index>(neighbour - first) : vertices + place_in(graph.ghosts, neighbour);
    });
  });
  return graph;
}

/// Where each rank needs only two colours, swaps them in whole components so that the borders fit, if that can be done.
/// Every rank sees all the contacts between components, so this gives up when there are many for each rank.
void match_two_colours(const Communicator& ranks, const CsrView& graph, HaloPattern& halo, Colouring& local) {
  constexpr Offset contacts_for_each_rank = 256;
  if (ranks.any(local.count > 2)) return;
  // A side is the vertices of one colour in one component; its opposite differs in the last bit.
  const auto side_of = [&](Index vertex) {
    return 2 * (halo.first_owned() + local.roots[vertex]) + local.colours[vertex];
  };
  const std::vector<Offset> ghost_sides = halo.labels_of_ghosts(side_of);
  std::vector<Edge> contacts;
  for (Index vertex = 0; vertex < graph.rows; ++vertex) {
    for (const Index neighbour : graph.columns_of(vertex)) {
      if (neighbour < graph.rows) continue;
      const Edge contact{side_of(vertex), ghost_sides[neighbour - graph.rows]};
      if (contact.from < contact.to) contacts.push_back(contact);
    }
  }
  sort_unique(contacts);
  Offset total = std::ssize(contacts);
  ranks.sum({&total, 1});
  if (total > contacts_for_each_rank * ranks.size()) return;

  std::vector<Offset> pairs;
  for (const Edge& contact : contacts) pairs.insert(pairs.end(), {contact.from, contact.to});
  pairs = ranks.gather(pairs);
  std::vector<Offset> sides;
  for (const Offset side : pairs) sides.insert(sides.end(), {side, side ^ 1});
  sort_unique(sides);
  DisjointSets alike(static_cast<Index>(sides.size()));
  for (std::size_t k = 0; k < pairs.size(); k += 2) {
    const Index a = place_in(sides, pairs[k]);
    const Index b = place_in(sides, pairs[k + 1]);
    alike.join(a, b ^ 1);
    alike.join(a ^ 1, b);
    if (alike.lowest(a) == alike.lowest(b)) return;
  }
  for (Index vertex = 0; vertex < graph.rows; ++vertex) {
    const Index place = place_in(sides, side_of(vertex));
    if (place < std::ssize(sides) && sides[place] == side_of(vertex)) local.colours[vertex] = alike.lowest(place) % 2;
  }
}

/// Scrambled, so that chains of ranks that yield to one another are short.
std::uint32_t precedence(int rank) { return static_cast<std::uint32_t>(rank) * 0x9e3779b9U; }

}  // namespace

std::vector<Index> colour_graph(const Communicator& ranks, Index vertices, std::span<const Edge> edges) {
  const Ownership owners(ranks, vertices);
  const LocalGraph collected = collect_edges(ranks, owners, vertices, edges);
  const CsrView graph = collected.pattern;
  Colouring local;
  ranks.together([&] { local = colour_locally(graph); });
  if (ranks.size() == 1) return std::move(local.colours);

  HaloPattern halo(ranks, vertices, collected.ghosts);
  match_two_colours(ranks, graph, halo, local);
  std::vector<Index> colours = std::move(local.colours);
  colours.resize(graph.columns);
  // Of two neighbours that are alike, the one on the rank of lower precedence takes a colour that none of its
  // neighbours has. It can then only clash with one that changed in the same round.
  std::vector<Index> changed(vertices);
  std::iota(changed.begin(), changed.end(), 0);
  do {
    std::ranges::copy(halo.labels_of_ghosts([&](Index vertex) { return colours[vertex]; }), colours.begin() + vertices);
    std::erase_if(changed, [&](Index vertex) {
      return std::ranges::none_of(graph.columns_of(vertex), [&](Index neighbour) {
        return neighbour >= vertices && colours[neighbour] == colours[vertex] &&
               precedence(owners.owner(collected.ghosts[neighbour - vertices])) > precedence(ranks.rank());
      });
    });
    colour_greedily(graph, changed, colours);
  } while (ranks.any(!changed.empty()));
  colours.resize(vertices);
  return colours;
}

}  // namespace sheaf
