// For hot paths, which cannot afford all the reductions of Communicator::together().
#pragma once

#include "mpi/communicator.hpp"

namespace sheaf {

/// Throws the exception being handled again, so that together() lets it pass.
[[noreturn]] void rethrow_unshared();

/// Collective. For work whose messages do not begin with agree(): iterations, and the collectives of PETSc or the
/// caller. It should allocate nothing. If it does throw, only its own rank hears, since the others may wait anywhere.
template <class Work>
void without_agreement(const Communicator& ranks, const Work& work) {
  if (ranks.size() == 1) return work();
  ranks.agree();
  try {
    work();
  } catch (...) {
    rethrow_unshared();
  }
}

/// Shares the exception being handled with the other ranks, at their next agree().
[[noreturn]] inline void share_through_collective(const Communicator& ranks) {
  ranks.together([] { throw; });
  throw;
}

/// As together(), but the collective that must follow at once stands in for the last agree().
template <class Work>
auto before_collective(const Communicator& ranks, const Work& work) {
  try {
    return work();
  } catch (...) {
    share_through_collective(ranks);
  }
}

}  // namespace sheaf
