// The terms of a distributed product that its factors' owned parts lack. See kernels/product/boundary.hpp.
#pragma once

#include "mpi/distributed_product.hpp"
#include "mpi/planned_block.hpp"
#include "mpi/row_shipment.hpp"

namespace sheaf {

/// Only the first factor may be transposed. Then each rank multiplies its own rows of that factor, and sends the rows
/// of the result that others own; so the work is split as the factors' rows are, wherever the result lies.
class BoundaryProduct {
 public:
  /// Collective, and so are its errors. `blocks` are the factors, checked. The device must outlive it.
  BoundaryProduct(Device& device, const Communicator& ranks, const DistributedFactors& factors,
                  std::span<const PlannedBlock> blocks, ProductSettings settings, bool gpu_aware_mpi);

  /// The terms' pattern. The caller may take its remote part and its ghosts.
  product::Assembly& terms() { return terms_; }
  /// Collective among neighbours. Queues the values of the terms' owned part into its own array, and those of the
  /// remote part into `remote`. Attempts `meanwhile` while values travel.
  void values(const DistributedFactors& factors, Scalar* remote, DeferredError& error,
              const std::function<void()>& meanwhile);

  std::size_t device_bytes() const;

 private:
  struct Piece {
    /// The entries of the rows that other ranks fetch.
    Array<Index> exported;
    RowShipment fetched;
    DeviceCsr matrix;
    Array<Index> sources;
  };

  void fetch(const Communicator& ranks, const DeviceRowBlockView& matrix, const PlannedBlock& block,
             std::span<const Offset> rows, Piece& piece, bool gpu_aware_mpi);
  Factors small_factors(const DistributedFactors& factors) const;

  Device* device_;
  bool sends_rows_;
  std::vector<Piece> pieces_;
  SparseProduct product_;
  RowShipment made_;
  product::Assembly terms_;
};

}  // namespace sheaf
