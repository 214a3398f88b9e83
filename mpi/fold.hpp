// Combines what all ranks hold, by merging ever larger groups of consecutive ranks.
#pragma once

#include <array>

#include "mpi/communicator.hpp"

namespace sheaf {

/// One rank's part in the merging of two neighbouring groups, whose sizes differ by at most one.
struct Pairing {
  /// The rank of the other group that it hears from.
  int source = MPI_PROC_NULL;
  /// Those that hear from it.
  std::array<int, 2> targets{MPI_PROC_NULL, MPI_PROC_NULL};
  bool is_lower = true;
};

using Words = std::vector<Offset>;
/// Given the words of a group and of the one after it, gives those of both.
using Merge = std::function<Words(const Words& lower, const Words& upper, const Pairing& pairing)>;

/// Collective. Each rank calls `merge` for every group that it is in, about log2(ranks) times, and gets the last
/// result. A merge that keeps only what other groups may need keeps the messages short.
Words fold(const Communicator& ranks, Words own, const Merge& merge);

/// Collective. The lexically lowest of the ranks' words that are not empty.
Words lowest_words(const Communicator& ranks, Words own);

}  // namespace sheaf
