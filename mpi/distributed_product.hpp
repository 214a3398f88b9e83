// The product of two or three sparse matrices whose rows are split over ranks.
#pragma once

#include "kernels/product/sparse_product.hpp"
#include "mpi/communicator.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf {

/// As Factor.
struct DistributedFactor {
  DeviceRowBlockView matrix;
  bool transposed = false;
  int block_height = 1;
  int block_width = 1;
};

/// Each factor's columns are split over the ranks as the next one's rows are, after any transposing.
using DistributedFactors = std::vector<DistributedFactor>;

inline DistributedFactor transposed(DistributedFactor factor) {
  factor.transposed = !factor.transposed;
  return factor;
}

/// As SparseProduct, which it is on one rank. Everything but the const calls is collective, and so are the errors.
class DistributedProduct {
 public:
  DistributedProduct(Device& device, Communicator ranks, ProductSettings settings = {}, bool gpu_aware_mpi = false);
  DistributedProduct(DistributedProduct&&) noexcept;
  DistributedProduct& operator=(DistributedProduct&&) noexcept;
  ~DistributedProduct();

  /// Starts a product: fetches the patterns of the other ranks' rows that it needs, and makes the result's.
  DeviceRowBlockView structure(const DistributedFactors& factors);
  /// For factors with those patterns. Only values travel, while this rank's own part is multiplied.
  DeviceRowBlockView values(const DistributedFactors& factors);
  /// The same, into the caller's device arrays for the result's two parts.
  void values(const DistributedFactors& factors, Scalar* owned, Scalar* remote);
  DeviceRowBlockView multiply(const DistributedFactors& factors);

  DeviceRowBlockView result() const;
  /// Ends the product, and hands over the result. Not collective.
  DeviceRowBlock release();

  std::size_t plan_bytes() const;
  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sheaf
