// Which connections between nodes are strong.
#pragma once

#include "solvers/amg/hierarchy.hpp"
#include "solvers/amg/split_rows.hpp"

namespace sheaf::amg {

/// Candidates with ghosts, row by row. Null stands for ones, on a level whose nodes have one row.
struct CandidateRows {
  const Scalar* values = nullptr;
  int count = 1;
};

/// The matrix's rows, or for blocks a number for each pair of nodes; and for each node, with ghosts, the reciprocal of
/// its strongest connection, or 0 if the node is left out of the next level.
struct StrengthGraph {
  SplitRows weights;
  const Scalar* scales = nullptr;
  Scalar threshold = 0;

  /// A connection's share of a node's strongest. It is negative if its sign is the diagonal's.
  SHEAF_INLINE Scalar share(Index node, Scalar weight) const { return weight * scales[node]; }
  SHEAF_INLINE bool is_strong(Scalar share) const { return share > threshold; }
  /// Whether it is also strong for the neighbour, on the geometric mean. Across a jump in coefficients it is not.
  SHEAF_INLINE bool is_mutual(Scalar own_share, Index neighbour, Scalar weight) const {
    return is_strong(own_share) && own_share * share(neighbour, weight) > threshold * threshold;
  }
};

/// A node's connections as bits, by their places in its row modulo 32. The gap between the two sets keeps small changes
/// of values from counting.
struct alignas(8) Signature {
  unsigned strong;
  unsigned noticeable;
};

struct NodeRows {
  int block_size;
  const Scalar* inverse_diagonal;
  CandidateRows candidates;
  /// How many of the candidates measure strength.
  int traced;
};

template <class Tag>
struct Strength {
  /// Queues a weight for each block (i, j) of `pattern`, which is that of `part`: the mean, over candidates b, of the
  /// negative part of b(i)' A(i, j) b(j). In elasticity that is much like a Laplacian on the same mesh. `first_column`
  /// is the part's among those with ghosts.
  static void condense(Device& device, const NodeRows& nodes, const DeviceCsrView& part, Index first_column,
                       const DeviceCsrView& pattern, Scalar* weights);

  /// Queues the matrix with its rows and columns multiplied by `shape`, which has ghosts. `values` takes the owned
  /// part's, and then the remote part's.
  static SplitRows scale(Device& device, const SplitRows& matrix, const Scalar* shape, Scalar* values);

  /// Queues StrengthGraph's scales, without ghosts, and the signatures unless they are null.
  static void weigh(Device& device, const SplitRows& weights, Scalar threshold, Scalar* scales, Signature* signatures);
  /// How many nodes have clearly other strong connections than their signatures say. Waits.
  static Index count_changes(Device& device, const SplitRows& weights, Scalar threshold, const Signature* signatures);
};

}  // namespace sheaf::amg
