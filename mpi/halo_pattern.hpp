// Who sends which entries to whom, so that every rank gets its ghosts.
#pragma once

#include "mpi/communicator.hpp"

namespace sheaf {

class HaloPattern {
 public:
  enum class Direction { to_ghosts, to_owners };

  HaloPattern() = default;
  /// Collective. Each rank owns the next `owned` entries of a vector; `ghosts` are ascending global entries of others.
  HaloPattern(const Communicator& ranks, Index owned, std::span<const Offset> ghosts);

  Offset first_owned() const { return first_owned_; }
  Index ghost_count() const { return ghost_count_; }
  /// The owned entries that others need, neighbour by neighbour; an entry appears once for each.
  const std::vector<Index>& exports() const { return exports_; }

  /// Starts moving 8-byte values between a buffer in the order of exports() and one in the order of the ghosts.
  /// Each entry has `width` of them.
  void start(Direction direction, void* export_buffer, void* ghost_buffer, Index width = 1);
  void finish();

  /// Collective. For each ghost, what its owner's `label` gives for it.
  std::vector<Offset> labels_of_ghosts(const std::function<Offset(Index owned_entry)>& label);

 private:
  struct Neighbour {
    int rank;
    Index first;
    Index count;
  };

  Communicator ranks_;
  Offset first_owned_ = 0;
  Index ghost_count_ = 0;
  std::vector<Index> exports_;
  std::vector<Neighbour> owners_;
  std::vector<Neighbour> users_;
  std::vector<MPI_Request> requests_;
};

}  // namespace sheaf
