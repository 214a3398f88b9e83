// A sparse matrix times a dense one, with the rows of both split over ranks.
#pragma once

#include "kernels/sparse/dense_product.hpp"
#include "mpi/device_row_block.hpp"
#include "mpi/distributed_matrix.hpp"

namespace sheaf {

class DistributedDenseProduct {
 public:
  DistributedDenseProduct(Device& device, Communicator ranks, DistributedOptions options = {});
  DistributedDenseProduct(DistributedDenseProduct&&) noexcept;
  DistributedDenseProduct& operator=(DistributedDenseProduct&&) noexcept;
  ~DistributedDenseProduct();

  /// Collective, and errors are too. Borrows the block's device arrays, which must stay until the last product. Call it
  /// again when the values change; `same_pattern`, on which the ranks must agree, then keeps the plans.
  void assign(const DeviceRowBlockView& block, bool same_pattern = false);

  /// Collective, with the same columns and order on each rank. X and Y are this rank's rows. All columns travel in one
  /// exchange, while the owned part is multiplied.
  void multiply(const DenseProduct& product);

  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sheaf
