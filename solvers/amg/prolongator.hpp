// The smoothed prolongator, (I - w inv(D) A) Q, in a pattern that is chosen first.
//
// A node interpolates from its own aggregate and the few that it is most strongly connected to. Any other neighbour
// counts as a member of the node's own aggregate, whose basis is extended to it. That filters and truncates at once,
// and reproduces every candidate as exactly as smoothing by the whole matrix would.
#pragma once

#include "mpi/device_row_block.hpp"
#include "solvers/amg/aggregation.hpp"

namespace sheaf::amg {

/// The most aggregates that a node interpolates from.
inline constexpr int max_parents = 4;

struct Smoothing {
  SplitRows matrix;
  int block_size = 1;
  const Scalar* inverse_diagonal = nullptr;
  Scalar damping = 0;
  /// Aggregates::of_node.
  const Index* aggregates = nullptr;
  CandidateRows candidates;
  /// From CandidateKernels::factor(), unless the candidates are null.
  const Scalar* triangles = nullptr;
  /// LevelMatrix::shape(), which stands for candidates that are null.
  const Scalar* shape = nullptr;
};

template <class Tag>
struct Prolongator {
  /// The pattern, in full blocks of `height` by `width`. The ghosts are left to the caller.
  static DeviceRowBlock structure(Device& device, const StrengthGraph& graph, const Aggregates& aggregates,
                                  int most_parents, int height, int width);
  /// Queues the values of its two parts.
  static void values(Device& device, const Smoothing& smoothing, const DeviceRowBlock& pattern, Scalar* owned,
                     Scalar* remote);
};

}  // namespace sheaf::amg
