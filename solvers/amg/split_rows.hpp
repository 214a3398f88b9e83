// A level's rows and their ghosts, as the stages of coarsening see them.
#pragma once

#include "kernels/sparse/device_csr.hpp"
#include "mpi/device_halo.hpp"

namespace sheaf::amg {

/// An array "with ghosts" has this rank's items, and then an item for each column of the remote part.
struct SplitRows {
  DeviceCsrView owned;
  /// Its row starts are not read if it has no entries.
  DeviceCsrView remote;

  SHEAF_INLINE Index columns_with_ghosts() const { return owned.columns + remote.columns; }
};

/// Ascending items of other ranks.
class Ghosts {
 public:
  Ghosts() = default;
  /// Collective.
  Ghosts(Device& device, Communicator ranks, Index owned, std::vector<Offset> items, bool gpu_aware_mpi);

  Index owned() const { return owned_; }
  Index count() const { return static_cast<Index>(items_.size()); }
  const std::vector<Offset>& items() const { return items_; }
  const Communicator& ranks() const { return ranks_; }

  /// The ghosts' rows, if each item has `width`.
  std::vector<Offset> widened(int width) const;
  /// Collective. For an array with `width` numbers for each item.
  DeviceHalo halo(int width, DeviceHalo::Direction direction = DeviceHalo::Direction::to_ghosts) const;

 private:
  Device* device_ = nullptr;
  Communicator ranks_;
  Index owned_ = 0;
  std::vector<Offset> items_;
  bool gpu_aware_mpi_ = false;
};

/// Collective among neighbours. Queues the ghosts of a device array, in which `owned` items of 8 bytes come first.
void fill_ghosts(Device& device, DeviceHalo& halo, void* with_ghosts, Offset owned);
/// The reverse, for a halo towards the owners, which then has them in received().
void return_ghosts(Device& device, DeviceHalo& halo, const void* with_ghosts, Offset owned);

}  // namespace sheaf::amg
