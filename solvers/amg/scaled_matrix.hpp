// One of the cycle's matrices, laid out for products, with its rows and columns scaled.
#pragma once

#include "mpi/distributed_matrix.hpp"

namespace sheaf::amg {

/// Its calls are collective.
class ScaledMatrix {
 public:
  /// It serves the pattern of `matrix`.
  ScaledMatrix(Device& device, const Communicator& ranks, const DeviceRowBlockView& matrix, DistributedOptions options)
      : matrix_(device, ranks, options) {
    if (ranks.size() == 1) return;
    HaloPattern pattern(ranks, matrix.owned.columns, matrix.ghosts);
    ranks.together([&] { halo_ = {device, std::move(pattern), options.gpu_aware_mpi}; });
  }

  /// The ghosts' part of a vector with an entry for each column, on the device, until the next call.
  const Scalar* ghosts_of(const Scalar* owned) {
    halo_.fetch_ghosts(owned);
    return halo_.received();
  }

  /// The factors are on the device. Each is null on all ranks or on none.
  void assign(const DeviceRowBlockView& matrix, const Scalar* rows = nullptr, const Scalar* columns = nullptr) {
    matrix_.assign(matrix, has_values_, {rows, columns, columns != nullptr ? ghosts_of(columns) : nullptr});
    has_values_ = true;
  }

  void multiply(const Product& product) { matrix_.multiply(product); }
  bool is_recordable() const { return matrix_.is_recordable(); }
  std::size_t device_bytes() const { return matrix_.device_bytes() + halo_.device_bytes(); }

 private:
  DistributedMatrix matrix_;
  DeviceHalo halo_;
  bool has_values_ = false;
};

}  // namespace sheaf::amg
