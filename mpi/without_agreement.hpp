// Stretches of a Communicator::together() in which a failing rank cannot stop the others.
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

}  // namespace sheaf
