#include "solvers/lines/find_lines.hpp"

#include "kernels/graph/sorted.hpp"
#include "mpi/exchange.hpp"
#include "solvers/lines/path_cover.hpp"
#include "solvers/lines/path_places.hpp"

namespace sheaf {
namespace {

constexpr Offset no_chord = -1;
/// Lighter chords are ignored. Even a light one can decide whether a symmetric line is definite.
constexpr float lightest_symmetric_chord = 1e-12F;
constexpr float lightest_unsymmetric_chord = 0.05F;

/// A row of a path. A chord is a coupling between rows of one path that are not neighbours on it.
struct Stop {
  Offset row;
  /// The position of the nearest earlier row that it has a chord to, or no_chord. A ring's last link counts as one.
  Offset chord;
  /// As dominant_rows() has it.
  bool is_dominant;
};

std::vector<Stop> describe_stops(CouplingGraph& graph, const PathLinks& links, const std::vector<PathPlace>& places,
                                 Scalar chord_share) {
  const auto heads = graph.labels([&](Index row) { return places[row].head; });
  const auto positions = graph.labels([&](Index row) { return places[row].position; });
  std::vector<Stop> stops;
  stops.reserve(graph.rows());
  for (Index row = 0; row < graph.rows(); ++row) {
    Offset chord = no_chord;
    for (const CouplingGraph::Edge& edge : graph.edges_of(row)) {
      if (heads[edge.node] != heads[row] || positions[edge.node] >= positions[row] - 1) continue;
      if (edge.weight >= (edge.is_symmetric ? lightest_symmetric_chord : lightest_unsymmetric_chord))
        chord = std::max(chord, positions[edge.node]);
    }
    stops.push_back({graph.global(row), chord, false});
  }
  if (graph.ranks().any(std::ranges::any_of(stops, [](const Stop& stop) { return stop.chord != no_chord; }))) {
    const std::vector<bool> dominant = graph.dominant_rows(links, heads, chord_share);
    for (Index row = 0; row < graph.rows(); ++row) stops[row].is_dominant = dominant[row];
  }
  return stops;
}

/// A line leaves its chords out, which can make it indefinite or unstable, as with stencils of higher order. So a path
/// is cut into lines that either have no chords or are diagonally dominant.
void add_lines(std::span<const Stop> path, bool is_ring, Lines& lines) {
  const Offset length = std::ssize(path);
  const auto add = [&](Offset first, Offset end, bool is_periodic) {
    if (end - first < 2) return;
    for (Offset k = first; k < end; ++k) lines.rows.push_back(path[k].row);
    lines.end_line(is_periodic);
  };
  Offset first = 0;
  bool has_chord = false;
  bool is_dominant = true;
  for (Offset k = 0; k < length; ++k) {
    const bool closes_ring = is_ring && k == length - 1 && path[k].chord == 0;
    has_chord = has_chord || (path[k].chord >= first && !closes_ring);
    is_dominant = is_dominant && path[k].is_dominant;
    if (!has_chord || is_dominant) continue;
    add(first, k, false);
    first = k;
    has_chord = false;
    is_dominant = path[k].is_dominant;
  }
  add(first, length, is_ring && first == 0);
}

/// For each own row, the rank that lists its path.
std::vector<int> choose_listers(const CouplingGraph& graph, const std::vector<PathPlace>& places) {
  const Communicator& ranks = graph.ranks();
  std::vector<int> listers(graph.rows(), ranks.rank());
  // For each head, the rows of the crossing paths with lower heads.
  std::vector<Offset> rows_before(graph.rows());
  Offset headed = 0;
  for (Index row = 0; row < graph.rows(); ++row) {
    rows_before[row] = headed;
    if (places[row].crosses_ranks && places[row].position == 0) headed += places[row].length;
  }
  const Ownership crossing(ranks, headed);
  if (crossing.total() == 0) return listers;
  const Offset share = divide_up<Offset>(crossing.total(), ranks.size());

  const Offset first = ranks.sum_before(graph.rows());
  const auto is_own = [&](Offset row) { return row >= first && row < first + graph.rows(); };
  std::vector<Offset> heads;
  for (const PathPlace& place : places) {
    if (place.crosses_ranks && (heads.empty() || heads.back() != place.head)) heads.push_back(place.head);
  }
  std::erase_if(heads, is_own);
  sort_unique(heads);
  const auto lister_of = [&](Index head) { return (crossing.first() + rows_before[head]) / share; };
  const std::vector<Offset> of_heads = HaloPattern(ranks, graph.rows(), heads).labels_of_ghosts(lister_of);
  for (Index row = 0; row < graph.rows(); ++row) {
    const Offset head = places[row].head;
    if (!places[row].crosses_ranks) continue;
    listers[row] = static_cast<int>(is_own(head) ? lister_of(Index(head - first)) : of_heads[place_in(heads, head)]);
  }
  return listers;
}

/// Brings each path's stops together on the rank that lists it.
Lines list_paths(const CouplingGraph& graph, const std::vector<PathPlace>& places, const std::vector<Stop>& stops) {
  struct Path {
    Offset head;
    Offset length;
    bool is_ring;
    Offset first_stop = 0;
  };
  const Communicator& ranks = graph.ranks();
  const std::vector<int> listers = choose_listers(graph, places);
  Messages path_words;
  Messages stop_words;
  for (Index row = 0; row < graph.rows(); ++row) {
    const PathPlace& place = places[row];
    if (place.length == 1) continue;
    std::vector<Offset>& paths = path_words[listers[row]];
    if (place.position == 0) paths.insert(paths.end(), {place.head, place.length, place.is_ring ? 1 : 0});
    std::vector<Offset>& words = stop_words[listers[row]];
    words.insert(words.end(),
                 {place.head, place.position, stops[row].row, stops[row].chord, stops[row].is_dominant ? 1 : 0});
  }

  // Heads arrive in ascending order.
  std::vector<Path> paths;
  Offset total = 0;
  for (const auto& [rank, words] : exchange_messages(ranks, std::move(path_words))) {
    for (std::size_t at = 0; at < words.size(); at += 3) {
      paths.push_back({words[at], words[at + 1], words[at + 2] != 0, total});
      total += paths.back().length;
    }
  }
  std::vector<Stop> ordered(total);
  for (const auto& [rank, words] : exchange_messages(ranks, std::move(stop_words))) {
    for (std::size_t at = 0; at < words.size(); at += 5) {
      const Path& path = *std::ranges::lower_bound(paths, words[at], {}, &Path::head);
      ordered[path.first_stop + words[at + 1]] = {words[at + 2], words[at + 3], words[at + 4] != 0};
    }
  }
  Lines lines;
  for (const Path& path : paths)
    add_lines(std::span(ordered).subspan(path.first_stop, path.length), path.is_ring, lines);
  return lines;
}

}  // namespace

Lines find_lines(const Communicator& ranks, const BlockRows& matrix, Scalar chord_share) {
  CouplingGraph graph(ranks, matrix);
  const PathLinks links = cover_with_paths(graph);
  const std::vector<PathPlace> places = place_on_paths(graph, links);
  return list_paths(graph, places, describe_stops(graph, links, places, chord_share));
}

}  // namespace sheaf
