// Messages between any ranks, for setting things up.
#pragma once

#include <algorithm>

#include "mpi/communicator.hpp"

namespace sheaf {

/// Which rank has which items, when each has the next few.
class Ownership {
 public:
  Ownership() = default;
  /// Collective.
  Ownership(const Communicator& ranks, Offset own_count);

  Offset total() const { return starts_.back(); }
  Offset first(int rank) const { return starts_[rank]; }
  int owner(Offset item) const {
    return static_cast<int>(std::ranges::upper_bound(starts_, item) - starts_.begin()) - 1;
  }

 private:
  std::vector<Offset> starts_{0};
};

/// Collective. Sends outgoing[r] to rank r, and returns what each rank sent to this one. T is Offset or Scalar.
template <class T>
std::vector<std::vector<T>> exchange_messages(const Communicator& ranks, std::vector<std::vector<T>> outgoing);

}  // namespace sheaf
