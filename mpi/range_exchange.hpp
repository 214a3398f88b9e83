// Moves ranges of one device array between ranks, with no packing.
#pragma once

#include "kernels/backend/device.hpp"
#include "mpi/communicator.hpp"

namespace sheaf {

class RangeExchange {
 public:
  struct Range {
    int rank;
    Index first;
    Index count;
  };
  enum class Direction { forward, back };

  /// A device array whose items each have `width` scalars.
  struct Items {
    Scalar* data;
    int width;
    /// Host memory with room for staged_items(), or null if MPI can address `data`.
    Scalar* staging;
  };

  /// Each list covers consecutive items. Two ranks list the ranges between them in the same order.
  RangeExchange(Communicator ranks, std::vector<Range> sent, std::vector<Range> received);

  bool is_empty() const { return requests_.empty(); }
  Index staged_items() const;

  /// Queues the exchange as a Device::relay. Only ranks with ranges take part, and only they wait for their devices.
  void move(Device& device, Direction direction, const Items& items, const std::function<void()>& meanwhile);

 private:
  Communicator ranks_;
  std::vector<Range> sent_;
  std::vector<Range> received_;
  std::vector<MPI_Request> requests_;
};

}  // namespace sheaf
