#include "solvers/lines/coupling_graph.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/backend/host_threads.hpp"
#include "kernels/graph/sorted.hpp"
#include "mpi/exchange.hpp"

namespace sheaf {
namespace {

/// An entry of the diagonal's sign counts this much. On stretched finite elements such entries lie across the strong
/// direction, and are half as large as those along it.
constexpr Scalar like_sign_discount = 0.5;
constexpr Index rows_per_task = 1024;
constexpr int balancing_passes = 8;
constexpr Scalar symmetry_tolerance = 1e-6;

Scalar finite_magnitude(Scalar value) { return std::isfinite(value) ? std::abs(value) : 0; }

/// Sinkhorn's scaling of one block row, which takes the units out of its equations and its components.
struct Balance {
  explicit Balance(int block_size) : size(block_size), sums(size * size), of_row(size), of_column(size) {}

  /// Scales `sums` until each of its rows and columns adds up to about 1.
  void find_scales() {
    const auto invert = [](Scalar sum) { return finite_magnitude(1 / sum); };
    std::ranges::fill(of_column, 1);
    for (int pass = 0; pass < (size == 1 ? 1 : balancing_passes); ++pass) {
      for (std::size_t i = 0; i < size; ++i)
        of_row[i] = invert(std::inner_product(of_column.begin(), of_column.end(), &sums[i * size], Scalar{0}));
      std::ranges::fill(of_column, 0);
      for (std::size_t i = 0; i < size; ++i) {
        for (std::size_t j = 0; j < size; ++j) of_column[j] += of_row[i] * sums[i * size + j];
      }
      std::ranges::transform(of_column, of_column.begin(), invert);
    }
  }

  std::size_t size;
  /// The magnitudes of all the row's blocks, added up. Row-major.
  std::vector<Scalar> sums;
  std::vector<Scalar> of_row;
  std::vector<Scalar> of_column;
};

}  // namespace

/// One off-diagonal block, between nodes.
struct CouplingGraph::Arc {
  Index from;
  Index to;
  /// Of the strongest in its row.
  Scalar share;
  /// Unscaled.
  Scalar magnitude;
};

/// Calls visit(equation, column, value) for each scalar of a block row.
template <class Visit>
void CouplingGraph::for_each_entry(Index row, const Visit& visit) const {
  const int tile = matrix_.tile;
  const int tiles = matrix_.block_size / tile;
  const auto walk = [&](const CsrView& part, const auto& place) {
    for (int within = 0; within < tiles; ++within) {
      const Index stored_row = row * tiles + within;
      for (Index entry = part.row_starts[stored_row]; entry < part.row_starts[stored_row + 1]; ++entry) {
        const Column first = place(part.column_indices[entry]);
        const Scalar* value = part.values + std::size_t(entry) * tile * tile;
        for (int j = 0; j < tile; ++j) {
          for (int i = 0; i < tile; ++i) visit(within + i, Column{first.node, first.component + j}, *value++);
        }
      }
    }
  };
  walk(matrix_.stored.owned, [&](Index column) { return Column{column / tiles, column % tiles}; });
  if (matrix_.stored.remote.entries() > 0)
    walk(matrix_.stored.remote, [&](Index column) { return remote_columns_[column]; });
}

CouplingGraph::CouplingGraph(const Communicator& ranks, const BlockRows& matrix)
    : ranks_(ranks), matrix_(matrix), rows_(matrix.block_rows()), first_(ranks.sum_before(rows_)) {
  for (const Offset column : matrix.stored.ghosts) ghosts_.push_back(column / (matrix.block_size / matrix.tile));
  sort_unique(ghosts_);
  place_remote_columns();
  std::vector<Arc> arcs = weigh_arcs();
  add_incoming(arcs);
  merge(arcs);
  halo_ = HaloPattern(ranks_, rows_, ghosts_);
}

Index CouplingGraph::node_of_ghost(Offset block_row) const { return rows_ + place_in(ghosts_, block_row); }

void CouplingGraph::place_remote_columns() {
  const int tiles = matrix_.block_size / matrix_.tile;
  remote_columns_.clear();
  for (const Offset column : matrix_.stored.ghosts)
    remote_columns_.push_back({node_of_ghost(column / tiles), static_cast<int>(column % tiles)});
}

std::vector<CouplingGraph::Arc> CouplingGraph::weigh_arcs(Index first_row, Index end_row) const {
  std::vector<Arc> arcs;
  const std::size_t entries = std::size_t(matrix_.stored.owned.entries()) + matrix_.stored.remote.entries();
  const std::size_t tiles = matrix_.block_size / matrix_.tile;
  arcs.reserve(entries / (tiles * tiles) * (end_row - first_row) / rows_);
  std::vector<Offset> arc_to(rows_ + ghosts_.size(), -1);
  Balance balance(matrix_.block_size);
  std::vector<Scalar> diagonal(matrix_.block_size);
  for (Index row = first_row; row < end_row; ++row) {
    std::ranges::fill(balance.sums, 0);
    std::ranges::fill(diagonal, 0);
    for_each_entry(row, [&](int equation, Column column, Scalar value) {
      balance.sums[equation * balance.size + column.component] += finite_magnitude(value);
      if (column.node == row && column.component == equation) diagonal[equation] += value;
    });
    balance.find_scales();

    const Offset first = std::ssize(arcs);
    for_each_entry(row, [&](int equation, Column column, Scalar value) {
      if (column.node == row) return;
      if (arc_to[column.node] < first) {
        arc_to[column.node] = std::ssize(arcs);
        arcs.push_back({row, column.node, 0, 0});
      }
      Arc& arc = arcs[arc_to[column.node]];
      const Scalar magnitude = finite_magnitude(value);
      const bool like_sign = column.component == equation && (value > 0) == (diagonal[equation] > 0);
      arc.share += magnitude * balance.of_row[equation] * balance.of_column[column.component] *
                   (like_sign && diagonal[equation] != 0 ? like_sign_discount : 1);
      arc.magnitude += magnitude;
    });
    const std::span<Arc> of_row = std::span(arcs).subspan(first);
    Scalar strongest = 0;
    for (const Arc& arc : of_row) strongest = std::max(strongest, arc.share);
    for (Arc& arc : of_row) arc.share = finite_magnitude(arc.share / strongest);
  }
  return arcs;
}

std::vector<CouplingGraph::Arc> CouplingGraph::weigh_arcs() const {
  // A piece's table has an entry for every node, so there is only one for each thread.
  const Index length = std::max(rows_per_task, divide_up(rows_, host_thread_count()));
  std::vector<std::vector<Arc>> pieces(divide_up(rows_, length));
  for_each_range("sheaf::lines::weigh", rows_, length,
                 [&](Offset first, Offset end) { pieces[first / length] = weigh_arcs(Index(first), Index(end)); });
  if (pieces.size() == 1) return std::move(pieces[0]);
  std::vector<Arc> arcs;
  arcs.reserve(std::transform_reduce(pieces.begin(), pieces.end(), std::size_t{0}, std::plus{}, std::ranges::size));
  for (const std::vector<Arc>& piece : pieces) arcs.insert(arcs.end(), piece.begin(), piece.end());
  return arcs;
}

/// Adds other ranks' arcs into this rank's rows, and the ghosts that they come from.
void CouplingGraph::add_incoming(std::vector<Arc>& arcs) {
  if (ranks_.size() == 1) return;
  const Ownership ownership(ranks_, rows_, ghosts_);
  constexpr std::size_t words = 4;
  Messages outgoing;
  for (const Arc& arc : arcs) {
    if (owns(arc.to)) continue;
    std::vector<Offset>& message = outgoing[ownership.owner(global(arc.to))];
    message.insert(message.end(), {global(arc.from), global(arc.to), std::bit_cast<Offset>(arc.share),
                                   std::bit_cast<Offset>(arc.magnitude)});
  }
  const auto incoming = exchange_messages(ranks_, std::move(outgoing));

  std::vector<Offset> renumbered = ghosts_;
  for (const auto& [rank, message] : incoming) {
    for (std::size_t at = 0; at < message.size(); at += words) {
      if (at == 0 || message[at] != message[at - words]) ghosts_.push_back(message[at]);
    }
  }
  sort_unique(ghosts_);
  place_remote_columns();
  for (Offset& ghost : renumbered) ghost = node_of_ghost(ghost);
  for (Arc& arc : arcs) {
    if (!owns(arc.to)) arc.to = static_cast<Index>(renumbered[arc.to - rows_]);
  }
  for (const auto& [rank, message] : incoming) {
    for (std::size_t at = 0; at < message.size(); at += words) {
      arcs.push_back({node_of_ghost(message[at]), static_cast<Index>(message[at + 1] - first_),
                      std::bit_cast<Scalar>(message[at + 2]), std::bit_cast<Scalar>(message[at + 3])});
    }
  }
}

/// Makes one edge of the two arcs between a pair of nodes. The own rows' arcs come first, row by row.
void CouplingGraph::merge(const std::vector<Arc>& arcs) {
  std::vector<std::size_t> ends(std::size_t(rows_) + 1);
  for (const Arc& arc : arcs) {
    if (owns(arc.to)) ++ends[arc.to + 1];
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<const Arc*> arriving(ends.back());
  for (const Arc& arc : arcs) {
    if (owns(arc.to)) arriving[ends[arc.to]++] = &arc;
  }

  const Arc absent{no_node, no_node, 0, 0};
  const auto add_edge = [&](Index node, const Arc& out, const Arc& in) {
    const Scalar larger = std::max(out.magnitude, in.magnitude);
    edges_.push_back({node, static_cast<float>((out.share + in.share) / 2), larger > 0,
                      std::abs(out.magnitude - in.magnitude) <= symmetry_tolerance * larger});
  };
  std::vector<const Arc*> unmatched(rows_ + ghosts_.size(), &absent);
  edges_.reserve(arriving.size());
  starts_.assign(1, 0);
  auto out = arcs.begin();
  for (Index row = 0; row < rows_; ++row) {
    const std::span<const Arc* const> into_row(arriving.data() + (row == 0 ? 0 : ends[row - 1]),
                                               arriving.data() + ends[row]);
    for (const Arc* in : into_row) unmatched[in->from] = in;
    for (; out != arcs.end() && out->from == row; ++out)
      add_edge(out->to, *out, *std::exchange(unmatched[out->to], &absent));
    for (const Arc* in : into_row) {
      if (std::exchange(unmatched[in->from], &absent) == in) add_edge(in->from, absent, *in);
    }
    starts_.push_back(edges_.size());
  }
}

std::vector<bool> CouplingGraph::dominant_rows(const PathLinks& links, std::span<const Offset> paths,
                                               Scalar chord_share) const {
  std::vector<char> dominant(rows_);
  for_each_range("sheaf::lines::dominance", rows_, rows_per_task, [&](Offset first, Offset end) {
    std::vector<Scalar> margins(matrix_.block_size);
    for (auto row = static_cast<Index>(first); row < end; ++row) {
      std::ranges::fill(margins, 0);
      for_each_entry(row, [&](int equation, Column column, Scalar value) {
        if (column.node != row && column.node != links[row][0] && column.node != links[row][1]) {
          if (chord_share == 0 || paths[column.node] != paths[row]) return;
          value *= chord_share;
        }
        margins[equation] += column.node == row && column.component == equation ? std::abs(value) : -std::abs(value);
      });
      dominant[row] = std::ranges::all_of(margins, [](Scalar margin) { return margin > 0; });
    }
  });
  return {dominant.begin(), dominant.end()};
}

}  // namespace sheaf
