// The candidates of each level, and their QR factorisation on each aggregate.
#pragma once

#include "solvers/amg/aggregation.hpp"
#include "solvers/amg/hierarchy.hpp"

namespace sheaf::amg {

template <class Tag>
struct CandidateKernels {
  static void rigid_body_modes(Device& device, const Scalar* coordinates, Index nodes, int dimension, Scalar* modes);

  /// Queues `given` into `values`, row by row, and returns whether they are finite. Waits.
  static bool load(Device& device, const Candidates& given, Index rows, int block_size, Scalar* values);
  /// The reverse.
  static void store(Device& device, CandidateRows candidates, Index rows, Scalar* vectors);

  /// Collective. For each of `coarse`, with ghosts, the triangle R, row by row, of its nodes' candidates B = Q R. Its
  /// row is 0 for a candidate that depends on those before. Isolated rows are left out. The
  /// triangles are the next level's candidates.
  static Array<Scalar> factor(Device& device, const SplitRows& matrix, int block_size, CandidateRows candidates,
                              const Index* aggregates, const Ghosts& coarse);
};

}  // namespace sheaf::amg
