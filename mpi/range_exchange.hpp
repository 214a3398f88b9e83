// Moves ranges of one device array between ranks, with no packing.
#pragma once

#include <array>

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
  /// A recording of it lasts until other items move in that direction.
  void move(Device& device, Direction direction, const Items& items, const std::function<void()>& meanwhile);

 private:
  struct Buffers {
    Scalar* outgoing;
    Scalar* incoming;
    int width;
  };

  void start(Direction direction);

  Communicator ranks_;
  std::vector<Range> sent_;
  std::vector<Range> received_;
  std::vector<MPI_Request> requests_;
  /// Of the last move in each direction. A relay that held them itself would allocate.
  std::array<Buffers, 2> buffers_{};
};

}  // namespace sheaf
