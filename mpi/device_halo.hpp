// Moves the values of a HaloPattern between the ranks' devices.
#pragma once

#include "kernels/backend/array.hpp"
#include "kernels/dense/vector_kernels.hpp"
#include "mpi/halo_pattern.hpp"

namespace sheaf {

class DeviceHalo {
 public:
  using Direction = HaloPattern::Direction;

  /// Has no neighbours.
  DeviceHalo() = default;
  /// Not collective. Values are staged through pinned host memory, unless MPI can be handed the device's.
  /// Each entry has `width` values side by side; fetch_ghosts() needs 1.
  DeviceHalo(Device& device, HaloPattern pattern, bool gpu_aware_mpi, Direction direction = Direction::to_ghosts,
             Index width = 1);

  const HaloPattern& pattern() const { return pattern_; }
  bool is_isolated() const { return outgoing_.size() == 0 && incoming_.size() == 0; }

  /// For a kernel to fill: in the order of the pattern's exports, or towards the owners in that of its ghosts.
  Scalar* outgoing() const { return outgoing_.data(); }
  /// Where exchanges deliver on the device, in the other order. Null if nothing comes.
  const Scalar* received() const { return landed_.size() > 0 ? landed_.data() : incoming_.data(); }

  /// Collective among neighbours. Queues the exchange of outgoing(), overlapped with what `meanwhile` queues. Outside a
  /// replay the host waits for the device once, and not at all on a rank without neighbours.
  void exchange(const std::function<void()>& meanwhile = [] {});
  /// Towards the ghosts: an exchange() of the exported entries of the device array `owned`.
  void fetch_ghosts(
      const Scalar* owned, const std::function<void()>& meanwhile = [] {});

  std::size_t device_bytes() const {
    return exports_.bytes() + outgoing_.bytes() + incoming_.bytes() + landed_.bytes();
  }

 private:
  std::shared_ptr<Device> device_;
  std::unique_ptr<VectorKernels> vectors_;
  HaloPattern pattern_;
  Direction direction_ = Direction::to_ghosts;
  Index width_ = 1;
  Array<Index> exports_;
  Array<Scalar> outgoing_;
  Array<Scalar> incoming_;
  /// Where staged values go on the device, since kernels read them many times.
  Array<Scalar> landed_;
};

}  // namespace sheaf
