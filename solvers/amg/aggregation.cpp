// Nodes whose strong neighbours are all free bid for them in rounds, and one that outbids all rivals becomes their
// root. So the roots are nearly a distance-2 maximal independent set. The remaining nodes then join the aggregate that
// they are most strongly connected to. The number of rounds is fixed, so the host does not wait for them. On GPUs the
// roots do not depend on the ranks. A CPU first takes its roots in order, and bids only at the ranks' borders.
#include "solvers/amg/aggregation.hpp"

#include <algorithm>

#include "kernels/backend/error.hpp"
#include "kernels/graph/sorted.hpp"
#include "solvers/amg/crew_loop.hpp"
#include "solvers/amg/scramble.hpp"
#include "solvers/amg/tally.hpp"

namespace sheaf::amg {
namespace {

using backend::Crew;

/// A node's state. From the top: 8 bits of stage, 16 of a bid's priority, and 40 of the global node that is its root or
/// bids for it. The stage is 0 if the node is left out, the round in which it was taken, or 255 less that of the bid.
/// So the least key wins, and no round sees its own changes.
using Key = unsigned long long;
constexpr int stage_shift = 56;
constexpr int root_bits = 40;
constexpr Key left_out = 0;
constexpr Key untouched = Key{255} << stage_shift;

SHEAF_INLINE Offset root_of(Key key) { return static_cast<Offset>(key & ((Key{1} << root_bits) - 1)); }
SHEAF_INLINE bool is_settled(Key key, int round) { return static_cast<int>(key >> stage_shift) < round; }
SHEAF_INLINE Key claim(Offset root, int round) { return Key(round) << stage_shift | Key(root); }
SHEAF_INLINE unsigned priority(Offset root) { return scramble(root) >> 16; }
SHEAF_INLINE Key bid(Offset root, int round) { return claim(root, 255 - round) | Key{priority(root)} << root_bits; }

[[maybe_unused]] constexpr int in_order_round = 1;
constexpr int first_bid_round = 2;
constexpr int first_join_round = 7;
constexpr int last_round = 9;
/// Only the best priorities can win while all nodes are free, so the others skip the first round.
constexpr unsigned first_priorities = 1U << 13;

struct Auction {
  StrengthGraph graph;
  Offset first_node;
  /// With ghosts.
  Key* keys;
  /// Cleared once a node cannot become a root.
  bool* is_eligible;

  SHEAF_TEAM_INLINE bool takes_part(Index node, int round) const {
    return is_eligible[node] && (round > first_bid_round || priority(first_node + node) < first_priorities);
  }

  /// Calls visit(key) for the neighbours that a root takes if they are free, while it returns true.
  template <class Visit>
  SHEAF_TEAM_INLINE void for_each_lot(Index node, const Crew& crew, const Visit& visit) const {
    const Scalar scale = graph.scales[node];
    walk_while(graph.weights, node, crew, [&](const Entry& entry) {
      return !graph.is_mutual(entry.value * scale, entry.column, entry.value) || visit(keys + entry.column);
    });
  }

  SHEAF_TEAM_INLINE void place_bids(Index node, const Crew& crew, int round) const {
    const bool may_bid = takes_part(node, round);
    if (!may_bid && crew.width == 1) return;
    Index lots = 0;
    Index taken = 0;
    if (may_bid && !is_settled(backend::load_recent(keys + node), round)) {
      for_each_lot(node, crew, [&](const Key* key) {
        ++lots;
        taken += is_settled(backend::load_recent(key), round);
        return taken == 0;
      });
    }
    lots = crew.combine(lots, Add{});
    taken = crew.combine(taken, Add{});
    if (!may_bid) return;
    if (lots == 0 || taken > 0) {
      if (crew.leads()) is_eligible[node] = false;
      return;
    }
    const Key own = bid(first_node + node, round);
    if (crew.leads()) lower_if_less(keys + node, own);
    for_each_lot(node, crew, [&](Key* key) {
      lower_if_less(key, own);
      return true;
    });
  }

  SHEAF_TEAM_INLINE void award(Index node, const Crew& crew, int round) const {
    const Key own = bid(first_node + node, round);
    const bool may_win = is_eligible[node] && backend::load_recent(keys + node) == own;
    Index losses = may_win ? 0 : 1;
    if (may_win) {
      for_each_lot(node, crew, [&](const Key* key) {
        losses += backend::load_recent(key) != own;
        return losses == 0;
      });
    }
    if (crew.combine(losses, Add{}) > 0) return;
    const Key won = claim(first_node + node, round);
    if (crew.leads()) publish(keys + node, won);
    for_each_lot(node, crew, [&](Key* key) {
      publish(key, won);
      return true;
    });
  }

  /// In the last round a node that finds no aggregate starts one.
  SHEAF_TEAM_INLINE void join(Index node, int round) const {
    if (is_settled(keys[node], round)) return;
    const Scalar scale = graph.scales[node];
    const auto is_taken = [&](const Entry& entry) -> bool {
      const Key key = backend::load_recent(keys + entry.column);
      return graph.is_strong(entry.value * scale) & (key != left_out) & is_settled(key, round);
    };
    Tally<Offset> tally;
    walk_where(graph.weights, node, is_taken, [&](const Entry& entry) {
      tally.add(root_of(backend::load_recent(keys + entry.column)), static_cast<float>(entry.value * scale));
    });
    if (tally.count > 0 || round == last_round)
      publish(keys + node, claim(tally.count > 0 ? tally.names[tally.largest()] : first_node + node, round));
  }
};

/// Keeps the keys of ghosts and their owners alike.
class Border {
 public:
  Border(Device& device, const Ghosts& nodes, DeviceHalo& outward)
      : device_(device),
        owned_(nodes.owned()),
        is_alone_(nodes.ranks().size() == 1),
        outward_(outward),
        inward_(nodes.halo(1, DeviceHalo::Direction::to_owners)) {
    nodes.ranks().together([&] { exports_ = {device, "sheaf::amg::exports", inward_.pattern().exports()}; });
  }

  bool is_alone() const { return is_alone_; }
  void publish_owned(Key* keys) { fill_ghosts(device_, outward_, keys, owned_); }

  void agree_on_least(Key* keys) {
    return_ghosts(device_, inward_, keys, owned_);
    const Index* const nodes = exports_.data();
    const auto* const received = reinterpret_cast<const Key*>(inward_.received());
    backend::for_each_task(
        device_, "sheaf::amg::merge_bids", Offset(exports_.size()),
        SHEAF_LAMBDA(Offset k) { lower_atomically(keys + nodes[k], received[k]); });
    publish_owned(keys);
  }

 private:
  Device& device_;
  Index owned_;
  bool is_alone_;
  DeviceHalo& outward_;
  DeviceHalo inward_;
  Array<Index> exports_;
};

#ifdef SHEAF_FOR_GPU
bool take_in_order(const Auction& /*auction*/) { return false; }
#else
/// Gives `won` up to `most` of a node's strong neighbours that are free and not ghosts.
void take_free(const Auction& auction, Index node, Key won, Index most) {
  auction.for_each_lot(node, Crew{}, [&](Key* key) {
    if (*key != untouched || key >= auction.keys + auction.graph.weights.owned.rows) return true;
    *key = won;
    return --most > 0;
  });
}

/// Lets each node in turn become a root, unless it would take a ghost; only those stay eligible. That is one pass, and
/// on a grid it gives regular aggregates, which take fewer iterations. Returns whether this back end does so.
bool take_in_order(const Auction& auction) {
  const Index nodes = auction.graph.weights.owned.rows;
  const bool has_short_rows = auction.graph.weights.owned.entries < 10 * Offset{nodes};
  for (Index node = 0; node < nodes; ++node) {
    auction.is_eligible[node] = false;
    if (auction.keys[node] != untouched) continue;
    std::array<Index, 6> first_lots{};
    Index lots = 0;
    bool has_ghosts = false;
    bool is_free = true;
    auction.for_each_lot(node, Crew{}, [&](const Key* key) {
      if (lots < std::ssize(first_lots)) first_lots[lots] = static_cast<Index>(key - auction.keys);
      ++lots;
      has_ghosts |= key >= auction.keys + nodes;
      return is_free = *key == untouched;
    });
    auction.is_eligible[node] = is_free && has_ghosts;
    if (!is_free || lots == 0 || has_ghosts) continue;
    const Key won = auction.keys[node] = claim(auction.first_node + node, in_order_round);
    take_free(auction, node, won, lots);
    // Small aggregates make coarse levels that cost more than they save, so these take neighbours' neighbours: one
    // along a line, and all in a 5- or 7-point stencil.
    if (lots <= 2) {
      take_free(auction, first_lots[lots - 1], won, 1);
    } else if (has_short_rows && lots > 3 && lots <= std::ssize(first_lots)) {
      for (const Index lot : std::span(first_lots).first(lots)) take_free(auction, lot, won, nodes);
    }
  }
  return true;
}
#endif

void hold_auction(Device& device, const Auction& auction, Border& border) {
  const SplitRows& weights = auction.graph.weights;
  backend::for_each(
      device, "sheaf::amg::open_auction", weights.columns_with_ghosts(), SHEAF_LAMBDA(Offset node) {
        auction.keys[node] = auction.graph.scales[node] == 0 ? left_out : untouched;
        auction.is_eligible[node] = true;
      });
  const bool is_done = take_in_order(auction) && border.is_alone();
  border.publish_owned(auction.keys);
  for (int round = first_bid_round; round < first_join_round && !is_done; ++round) {
    backend::for_each_crew(
        device, "sheaf::amg::bid", weights,
        SHEAF_LAMBDA(Index node, const Crew& crew) { auction.place_bids(node, crew, round); }, true);
    border.agree_on_least(auction.keys);
    backend::for_each_crew(
        device, "sheaf::amg::award", weights,
        SHEAF_LAMBDA(Index node, const Crew& crew) { auction.award(node, crew, round); }, true);
    border.agree_on_least(auction.keys);
  }
  for (int round = first_join_round; round <= last_round; ++round) {
    backend::for_each_task(
        device, "sheaf::amg::join", weights.owned.rows,
        SHEAF_LAMBDA(Offset node) { auction.join(static_cast<Index>(node), round); });
    border.publish_owned(auction.keys);
  }
}

/// The roots of other ranks that some of these nodes have, ascending.
std::vector<Offset> foreign_roots(Device& device, const Key* keys, Index nodes, Offset first, Offset end) {
  const Array<Index> places(device, "sheaf::amg::places", std::size_t(nodes) + 1);
  Index* const place = places.data();
  backend::for_each(
      device, "sheaf::amg::find_foreign", nodes, SHEAF_LAMBDA(Offset node) {
        place[node] = keys[node] != left_out && (root_of(keys[node]) < first || root_of(keys[node]) >= end);
      });
  const Array<Offset> list(device, "sheaf::amg::roots", count_to_starts(Backend{}, device, place, nodes, "nodes"));
  Offset* const listed = list.data();
  backend::for_each_task(
      device, "sheaf::amg::list_foreign", nodes, SHEAF_LAMBDA(Offset node) {
        if (place[node + 1] > place[node]) listed[place[node]] = root_of(keys[node]);
      });
  std::vector<Offset> roots = list.to_host();
  sort_unique(roots);
  return roots;
}

/// Collective. The global aggregates of other ranks' roots. `numbers` has those of this rank's, from its first.
std::vector<Offset> ask_numbers(Device& device, const Ghosts& nodes, const std::vector<Offset>& roots,
                                const Index* numbers, Offset first_aggregate) {
  HaloPattern pattern(nodes.ranks(), nodes.owned(), roots);
  std::vector<Index> answers;
  nodes.ranks().together([&] {
    const Array<Index> asked(device, "sheaf::amg::asked", pattern.exports());
    answers = Aggregation<Backend>::look_up(device, numbers, asked.data(), Offset(asked.size())).to_host();
  });
  std::vector<Offset> sent(answers.begin(), answers.end());
  for (Offset& number : sent) number += first_aggregate;
  std::vector<Offset> received(roots.size());
  nodes.ranks().agree();
  pattern.start(HaloPattern::Direction::to_ghosts, sent.data(), received.data());
  pattern.finish();
  return received;
}

void name_aggregates(Device& device, const Auction& auction, const Index* numbers, const std::vector<Offset>& foreign,
                     Aggregates& aggregates) {
  const Array<Offset> foreign_list(device, "sheaf::amg::roots", foreign);
  const Offset* const roots = foreign_list.data();
  const auto root_count = static_cast<Index>(foreign.size());
  const Index owned = aggregates.owned;
  Index* const of_node = aggregates.of_node.data();
  backend::for_each_task(
      device, "sheaf::amg::name_aggregates", Offset(aggregates.of_node.size()), SHEAF_LAMBDA(Offset node) {
        const Key key = auction.keys[node];
        const Offset local = root_of(key) - auction.first_node;
        if (key == left_out) {
          of_node[node] = -1;
        } else if (local >= 0 && local < auction.graph.weights.owned.rows) {
          of_node[node] = numbers[local];
        } else {
          Index low = 0;
          for (Index high = root_count - 1; low < high;) {
            const Index middle = low + (high - low) / 2;
            roots[middle] < root_of(key) ? low = middle + 1 : high = middle;
          }
          of_node[node] = owned + low;
        }
      });
}

Index number_roots(Device& device, const Auction& auction, Index* numbers) {
  const Index nodes = auction.graph.weights.owned.rows;
  backend::for_each(
      device, "sheaf::amg::find_roots", nodes, SHEAF_LAMBDA(Offset node) {
        numbers[node] = auction.keys[node] != left_out && root_of(auction.keys[node]) == auction.first_node + node;
      });
  return count_to_starts(Backend{}, device, numbers, nodes, "aggregates");
}

}  // namespace

template <class Tag>
Aggregates Aggregation<Tag>::aggregate(Device& device, const StrengthGraph& graph, const Ghosts& nodes,
                                       DeviceHalo& halo) {
  const Communicator& ranks = nodes.ranks();
  const Index with_ghosts = graph.weights.columns_with_ghosts();
  Aggregates aggregates;
  Array<Key> keys;
  Array<bool> is_eligible;
  Array<Index> numbers;
  ranks.together([&] {
    aggregates.of_node = {device, "sheaf::amg::aggregates", std::size_t(with_ghosts)};
    keys = {device, "sheaf::amg::keys", std::size_t(with_ghosts)};
    is_eligible = {device, "sheaf::amg::is_eligible", std::size_t(with_ghosts)};
    numbers = {device, "sheaf::amg::numbers", std::size_t(nodes.owned()) + 1};
  });
  const Auction auction{graph, ranks.sum_before(nodes.owned()), keys.data(), is_eligible.data()};
  Border border(device, nodes, halo);
  hold_auction(device, auction, border);

  std::vector<Offset> foreign;
  ranks.together([&] {
    aggregates.owned = number_roots(device, auction, numbers.data());
    if (ranks.size() > 1)
      foreign = foreign_roots(device, keys.data(), with_ghosts, auction.first_node, auction.first_node + nodes.owned());
  });
  if (ranks.size() > 1)
    aggregates.ghosts = ask_numbers(device, nodes, foreign, numbers.data(), ranks.sum_before(aggregates.owned));
  ranks.together([&] { name_aggregates(device, auction, numbers.data(), foreign, aggregates); });
  return aggregates;
}

template <class Tag>
Array<Index> Aggregation<Tag>::look_up(Device& device, const Index* table, const Index* places, Offset count) {
  Array<Index> result(device, "sheaf::amg::numbers", count);
  Index* const found = result.data();
  backend::for_each_task(
      device, "sheaf::amg::look_up", count,
      SHEAF_LAMBDA(Offset k) { found[k] = places[k] < 0 ? -1 : table[places[k]]; });
  return result;
}

template struct Aggregation<Backend>;

}  // namespace sheaf::amg
