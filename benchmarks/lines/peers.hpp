// Other libraries' solvers for open lines of one length, each of which lies on one rank. They work in place.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/lines/line_blocks.hpp"

namespace sheaf::bench {

/// One rank's device arrays, which must outlive a peer.
struct LineOperands {
  int block_size;
  Index length;
  Index count;
  bool strided;
  LineBlocks blocks;
  const Scalar* b;
  Scalar* x;

  Offset block_row(Index line, Index k) const { return strided ? Offset{k} * count + line : Offset{line} * length + k; }
};

/// Only `run` is timed. Before it `restore` renews what it overwrites, and after it `finish` leaves the solution in x.
struct PeerStep {
  std::function<void()> run = {};
  std::function<void()> restore = [] {};
  std::function<void()> finish = [] {};
};

struct LinePeer {
  std::string name;
  /// It has no `run` if each solve also factors.
  PeerStep factor;
  PeerStep solve;
};

/// Only in a build that defines SHEAF_KOKKOS_KERNELS. They do not pivot.
std::vector<LinePeer> kokkos_kernels_line_peers(const LineOperands& operands);

namespace vendor {
/// cuSPARSE's routines for this layout, if blocks have one entry.
std::vector<LinePeer> line_peers(const LineOperands& operands);
}  // namespace vendor

}  // namespace sheaf::bench
