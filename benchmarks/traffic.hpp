// Counts the messages of the whole program, PETSc's too, through MPI's profiling interface.
#pragma once

namespace sheaf::bench {

struct Traffic {
  /// Between two ranks, sent and received.
  double messages = 0;
  double message_bytes = 0;
  double collectives = 0;
  /// The larger of what this rank puts into each and takes out of it.
  double collective_bytes = 0;
};

/// This rank's, since the last call.
Traffic take_traffic();

}  // namespace sheaf::bench
