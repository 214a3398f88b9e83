// How strongly the block rows of a matrix are coupled, as an undirected graph.
#pragma once

#include <array>

#include "mpi/halo_pattern.hpp"
#include "solvers/block_rows.hpp"

namespace sheaf {

inline constexpr Index no_node = -1;
/// For each own row, the nodes next to it on its path, or no_node. Each of those links back.
using PathLinks = std::vector<std::array<Index, 2>>;

/// A rank's nodes are its own block rows, and then the ghosts: others' block rows that are coupled to them either way.
class CouplingGraph {
 public:
  /// Both ends of an edge hold the same figures.
  struct Edge {
    Index node;
    /// From 0 to 1: the mean, over both rows, of this coupling as a share of the row's strongest.
    float weight;
    bool is_nonzero;
    /// Whether the two blocks are as large as each other, as in a symmetric matrix.
    bool is_symmetric;
  };

  /// Collective. The matrix must be valid, and outlive the graph.
  CouplingGraph(const Communicator& ranks, const BlockRows& matrix);

  const Communicator& ranks() const { return ranks_; }
  Index rows() const { return rows_; }
  bool owns(Index node) const { return node < rows_; }
  Offset global(Index node) const { return owns(node) ? first_ + node : ghosts_[node - rows_]; }
  /// One for each other block row that the pattern couples to this one.
  std::span<const Edge> edges_of(Index row) const {
    return {edges_.data() + starts_[row], edges_.data() + starts_[row + 1]};
  }

  /// Collective. For every node, what its owner's `label` gives for it.
  template <class Label>
  std::vector<Offset> labels(const Label& label) {
    const std::vector<Offset> of_ghosts = halo_.labels_of_ghosts(label);
    std::vector<Offset> all;
    all.reserve(rows_ + of_ghosts.size());
    for (Index row = 0; row < rows_; ++row) all.push_back(label(row));
    all.insert(all.end(), of_ghosts.begin(), of_ghosts.end());
    return all;
  }

  /// Whether each row's scalar rows are strictly diagonally dominant, counting its own block, those it links to, and
  /// `chord_share` times the others on its path. `paths` has a label for every node.
  std::vector<bool> dominant_rows(const PathLinks& links, std::span<const Offset> paths, Scalar chord_share) const;

 private:
  struct Column {
    Index node;
    int component;
  };
  struct Arc;

  template <class Visit>
  void for_each_entry(Index row, const Visit& visit) const;
  std::vector<Arc> weigh_arcs(Index first_row, Index end_row) const;
  std::vector<Arc> weigh_arcs() const;
  void add_incoming(std::vector<Arc>& arcs);
  void place_remote_columns();
  void merge(const std::vector<Arc>& arcs);
  Index node_of_ghost(Offset block_row) const;

  Communicator ranks_;
  BlockRows matrix_;
  Index rows_;
  Offset first_;
  std::vector<Offset> ghosts_;
  /// Where each of the matrix's ghost columns starts.
  std::vector<Column> remote_columns_;
  HaloPattern halo_;
  std::vector<std::size_t> starts_;
  std::vector<Edge> edges_;
};

}  // namespace sheaf
