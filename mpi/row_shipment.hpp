// Sends sparse rows to other ranks: their pattern once, and then only their values.
#pragma once

#include <optional>

#include "kernels/product/boundary.hpp"
#include "mpi/halo_pattern.hpp"
#include "mpi/range_exchange.hpp"

namespace sheaf {

class RowShipment {
 public:
  using Direction = HaloPattern::Direction;

  /// The last rows of `matrix` travel: one for each export of the halo, or towards the owners for each of its ghosts.
  struct Cargo {
    DeviceCsrView matrix;
    /// Of its columns, on the device. If null, they are consecutive from `first_column`.
    const product::Name* names = nullptr;
    Offset first_column = 0;
  };

  /// Nothing travels.
  RowShipment() = default;
  /// Collective, and so are its errors. The device must outlive it.
  RowShipment(Device& device, const Communicator& ranks, HaloPattern& halo, Direction direction, const Cargo& cargo,
              bool gpu_aware_mpi);

  /// For a kernel to fill with all the matrix's values. Those of the arrivals follow them.
  Scalar* values() const { return values_.data(); }
  /// The entries of the rows that do not travel.
  Index kept() const { return kept_; }
  /// In the halo's other order. Their values are their columns' names until the first exchange().
  const product::Arrivals& arrivals() const { return arrivals_; }

  /// Collective among neighbours. Queues the move of the values, overlapped with what `meanwhile` queues, which must
  /// not throw.
  void exchange(const std::function<void()>& meanwhile = [] {});

  std::size_t device_bytes() const { return values_.bytes() + staging_.bytes() + arrival_starts_.bytes(); }

 private:
  Device* device_ = nullptr;
  Index kept_ = 0;
  Array<Scalar> values_;
  /// At most one is used, and neither if MPI can address the values.
  Array<Scalar> staging_;
  std::vector<Scalar> unpinned_staging_;
  Array<Index> arrival_starts_;
  product::Arrivals arrivals_;
  std::optional<RangeExchange> ranges_;
};

}  // namespace sheaf
