#include "mpi/colouring.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "kernels/graph/colouring.hpp"
#include "kernels/graph/components.hpp"
#include "kernels/graph/device_colouring.hpp"
#include "kernels/graph/sorted.hpp"
#include "mpi/components.hpp"
#include "mpi/exchange.hpp"
#include "mpi/halo_pattern.hpp"

namespace sheaf {
namespace {

/// A rank's vertices and all their neighbours. The ghosts' columns follow those of its own.
struct LocalGraph {
  Csr pattern;
  std::vector<Offset> ghosts;

  /// The column of a global vertex, on a rank that has `vertices` from `first`.
  Index column_of(Offset vertex, Offset first, Index vertices) const {
    return vertex >= first && vertex < first + vertices ? static_cast<Index>(vertex - first)
                                                        : vertices + place_in(ghosts, vertex);
  }
};

LocalGraph collect_edges(const Communicator& ranks, Index vertices, std::span<const Edge> edges) {
  Ownership owners(ranks, vertices);
  Messages pairs;
  ranks.together([&] {
    std::vector<Offset> foreign;
    for (const Edge& edge : edges) {
      for (const Offset vertex : {edge.from, edge.to}) {
        if (!owners.own().holds(vertex)) foreign.push_back(vertex);
      }
    }
    owners.look_up(foreign);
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

  const Offset first = owners.first();
  const auto is_own = [&](Offset vertex) { return vertex >= first && vertex < first + vertices; };
  const auto for_each_pair = [&](const auto& visit) {
    for (const auto& [rank, message] : pairs) {
      for (std::size_t k = 0; k < message.size(); k += 2) visit(message[k] - first, message[k + 1]);
    }
  };
  LocalGraph graph;
  ranks.together([&] {
    std::size_t words = 0;
    for (const auto& [rank, message] : pairs) words += message.size();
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
      graph.pattern.column_indices[next[vertex]++] = graph.column_of(neighbour, first, vertices);
    });
  });
  return graph;
}

/// Where each rank needs only two colours, swaps them in whole components so that the borders fit, if that can be done.
/// Contacts between components pass through other ranks, so this gives up when there are many for each rank.
void match_two_colours(const Communicator& ranks, const CsrView& graph, HaloPattern& halo, Colouring& local) {
  constexpr Offset contacts_for_each_rank = 256;
  if (ranks.any(local.count > 2)) return;
  // A side is the vertices of one colour in one component; its opposite differs in the last bit.
  const auto side_of = [&](Index vertex) {
    return 2 * (halo.first_owned() + local.roots[vertex]) + local.colours[vertex];
  };
  const std::vector<Offset> ghost_sides = halo.labels_of_ghosts(side_of);
  std::vector<Link> contacts;
  for (Index vertex = 0; vertex < graph.rows; ++vertex) {
    for (const Index neighbour : graph.columns_of(vertex)) {
      if (neighbour < graph.rows) continue;
      const Link contact{side_of(vertex), ghost_sides[neighbour - graph.rows]};
      if (contact.from < contact.to) contacts.push_back(contact);
    }
  }
  sort_unique(contacts);
  Offset total = std::ssize(contacts);
  ranks.sum({&total, 1});
  if (total > contacts_for_each_rank * ranks.size()) return;

  // Sides that are joined get one colour.
  std::vector<Link> alike;
  for (const auto& [a, b] : contacts) alike.insert(alike.end(), {{a, b ^ 1}, {a ^ 1, b}});
  const std::vector<JoinedPart> sides =
      join_parts(ranks, Offset{2} * graph.rows, std::move(alike), [](Offset /*side*/) { return 0; });
  const auto is_with_opposite = [](const JoinedPart& side, const JoinedPart& next) {
    return next.part == (side.part ^ 1) && next.lowest == side.lowest;
  };
  if (ranks.any(std::ranges::adjacent_find(sides, is_with_opposite) != sides.end())) return;
  for (Index vertex = 0; vertex < graph.rows; ++vertex) {
    const auto side = std::ranges::lower_bound(sides, side_of(vertex), {}, &JoinedPart::part);
    if (side != sides.end() && side->part == side_of(vertex)) local.colours[vertex] = Index(side->lowest % 2);
  }
}

/// Scrambled, so that chains of ranks that yield to one another are short.
std::uint32_t precedence(int rank) { return static_cast<std::uint32_t>(rank) * 0x9e3779b9U; }

/// Changes colours that are valid within each rank until they are valid across ranks. Of two neighbours that are alike,
/// the one on the rank of lower precedence takes a colour that none of its neighbours has. It can then only clash with
/// one that changed in the same round. Only vertices with ghosts among their neighbours need their other neighbours.
std::vector<Index> settle_borders(const Communicator& ranks, const Neighbours& graph, HaloPattern& halo,
                                  std::vector<Index> colours) {
  const Index vertices = graph.vertices;
  const std::vector<Offset> precedences = halo.labels_of_ghosts([&](Index) { return precedence(ranks.rank()); });
  colours.resize(vertices + precedences.size());
  // Neighbourhood is mutual, so these are the vertices that have ghosts beside them.
  std::vector<Index> changed = halo.exports();
  sort_unique(changed);
  do {
    std::ranges::copy(halo.labels_of_ghosts([&](Index vertex) { return colours[vertex]; }), colours.begin() + vertices);
    std::erase_if(changed, [&](Index vertex) {
      return !graph.any_of(vertex, [&](Index neighbour) {
        return neighbour >= vertices && colours[neighbour] == colours[vertex] &&
               precedences[neighbour - vertices] > precedence(ranks.rank());
      });
    });
    colour_greedily(graph, changed, colours);
  } while (ranks.any(!changed.empty()));
  colours.resize(vertices);
  return colours;
}

std::vector<Index> join_colourings(const Communicator& ranks, const LocalGraph& collected, Colouring local) {
  const CsrView graph = collected.pattern;
  HaloPattern halo(ranks, graph.rows, collected.ghosts);
  match_two_colours(ranks, graph, halo, local);
  return settle_borders(ranks, {graph.rows, IndexLists::of(graph)}, halo, std::move(local.colours));
}

void check_block(const RowBlockView& block) {
  check_sizes(block);
  for (const CsrView& part : {block.owned, block.remote}) {
    check_row_starts(part);
    check_columns(part);
  }
}

DeviceCsr pattern_on(Device& device, CsrView matrix) {
  matrix.values = nullptr;
  return {device, matrix};
}

template <class Visit>
void for_each_entry(const CsrView& matrix, const Visit& visit) {
  for (Index row = 0; row < matrix.rows; ++row) {
    for (const Index column : matrix.columns_of(row)) visit(row, column);
  }
}

/// The edges of the rows that are coupled with another rank's, either way.
LocalGraph collect_border(const Communicator& ranks, const RowBlockView& block) {
  const Index rows = block.owned.rows;
  const HaloPattern halo(ranks, rows, block.ghosts);
  const Offset first = halo.first_owned();
  std::vector<Edge> edges;
  ranks.together([&] {
    std::vector<bool> on_border(rows);
    for (const Index row : halo.exports()) on_border[row] = true;
    for_each_entry(block.remote, [&](Index row, Index ghost) {
      on_border[row] = true;
      edges.push_back({first + row, block.ghosts[ghost]});
    });
    for_each_entry(block.owned, [&](Index row, Index column) {
      if (on_border[row] || on_border[column]) edges.push_back({first + row, first + column});
    });
  });
  return collect_edges(ranks, rows, edges);
}

/// Sends each row, as its length and its global columns, to the ranks whose columns it meets, if it has ghosts.
Messages share_rows(const Communicator& ranks, const Ownership& owners, const RowBlockView& block) {
  Messages messages;
  ranks.together([&] {
    std::vector<Offset> columns;
    std::vector<int> receivers;
    for (Index row = 0; row < block.remote.rows; ++row) {
      if (block.remote.length(row) == 0) continue;
      columns.clear();
      receivers = {ranks.rank()};
      for (const Index column : block.owned.columns_of(row)) columns.push_back(owners.first() + column);
      for (const Index ghost : block.remote.columns_of(row)) {
        if (block.ghosts[ghost] < 0 || block.ghosts[ghost] >= owners.total())
          reject("a row names column " + std::to_string(block.ghosts[ghost]));
        columns.push_back(block.ghosts[ghost]);
        receivers.push_back(owners.owner(columns.back()));
      }
      sort_unique(receivers);
      for (const int rank : receivers) {
        messages[rank].push_back(std::ssize(columns));
        messages[rank].insert(messages[rank].end(), columns.begin(), columns.end());
      }
    }
  });
  return exchange_messages(ranks, std::move(messages));
}

/// Every row, of any rank, that meets this rank's columns.
LocalGraph collect_rows(const Communicator& ranks, const RowBlockView& block) {
  const Ownership owners(ranks, block.owned.columns, block.ghosts);
  const Messages messages = share_rows(ranks, owners, block);
  const Offset first = owners.first();
  const Index own = block.owned.columns;
  const auto is_own = [&](Offset column) { return column >= first && column < first + own; };
  const auto for_each_shared_row = [&](const auto& visit) {
    for (const auto& [rank, message] : messages) {
      for (std::size_t at = 0; at < message.size(); at += 1 + message[at]) {
        const auto columns = std::span(message).subspan(at + 1, message[at]);
        if (std::ranges::any_of(columns, is_own)) visit(columns);
      }
    }
  };
  LocalGraph graph;
  ranks.together([&] {
    for_each_shared_row([&](std::span<const Offset> columns) {
      std::ranges::remove_copy_if(columns, std::back_inserter(graph.ghosts), is_own);
    });
    sort_unique(graph.ghosts);
    graph.pattern.columns = narrow(own + graph.ghosts.size(), "columns");
    std::vector<Index>& entries = graph.pattern.column_indices;
    for (Index row = 0; row < block.owned.rows; ++row) {
      if (row < block.remote.rows && block.remote.length(row) > 0) continue;
      std::ranges::copy(block.owned.columns_of(row), std::back_inserter(entries));
      graph.pattern.end_row();
    }
    for_each_shared_row([&](std::span<const Offset> columns) {
      for (const Offset column : columns) entries.push_back(graph.column_of(column, first, own));
      sort_unique(entries, graph.pattern.row_starts.back());
      graph.pattern.end_row();
    });
  });
  return graph;
}

}  // namespace

std::vector<Index> colour_graph(const Communicator& ranks, Index vertices, std::span<const Edge> edges) {
  const LocalGraph collected = collect_edges(ranks, vertices, edges);
  Colouring local;
  ranks.together([&] { local = colour_locally(collected.pattern); });
  return ranks.size() == 1 ? std::move(local.colours) : join_colourings(ranks, collected, std::move(local));
}

std::vector<Index> colour_rows(Device& device, const Communicator& ranks, const RowBlockView& block) {
  Colouring local;
  ranks.together([&] {
    check_square(block, "colouring at distance 1");
    check_block(block);
    const DeviceColouring found = colour_rows(device, pattern_on(device, block.owned));
    local.colours = found.colours.to_host();
    local.count = found.count;
    if (ranks.size() == 1 || local.count > 2) return;
    DisjointSets components(block.owned.rows);
    for_each_entry(block.owned, [&](Index row, Index column) { components.join(row, column); });
    for (Index row = 0; row < block.owned.rows; ++row) local.roots.push_back(components.lowest(row));
  });
  if (ranks.size() == 1) return std::move(local.colours);
  return join_colourings(ranks, collect_border(ranks, block), std::move(local));
}

std::vector<Index> colour_columns(Device& device, const Communicator& ranks, const RowBlockView& block) {
  ranks.together([&] { check_block(block); });
  if (ranks.size() == 1) return colour_columns(device, pattern_on(device, block.owned)).colours.to_host();
  const Index own = block.owned.columns;
  const LocalGraph rows = collect_rows(ranks, block);
  std::vector<Index> colours;
  Csr columns;
  ranks.together([&] {
    // The ghosts come last, so they do not affect the others.
    const DeviceCsr pattern = pattern_on(device, rows.pattern);
    colours = colour_columns(device, pattern).colours.to_host();
    columns = to_host(device, transpose(device, pattern));
  });
  HaloPattern halo(ranks, own, rows.ghosts);
  return settle_borders(ranks, {own, IndexLists::of<CsrView>(rows.pattern), IndexLists::of<CsrView>(columns), 2}, halo,
                        std::move(colours));
}

}  // namespace sheaf
