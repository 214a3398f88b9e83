// A sparse matrix whose rows are split over ranks, and its products. Vectors are device pointers to each rank's part.
#pragma once

#include "kernels/sparse/sparse_matrix.hpp"
#include "mpi/device_halo.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf {

struct DistributedOptions {
  /// Products are with the transpose of the rows given, which is the Hermitian one if they are complex. Those must
  /// then come from the host.
  bool transposed = false;
  /// MPI is handed device memory. Otherwise ghosts are staged through pinned host memory.
  bool gpu_aware_mpi = false;
  Precision precision = Precision::full;
};

/// The matrix of ones that takes a rank's entries to the list of those that it exports.
Csr select_exports(const HaloPattern& pattern, Index owned_columns);

class DistributedMatrix {
 public:
  DistributedMatrix(Device& device, Communicator ranks, DistributedOptions options = {});

  /// Collective, and errors are too. Copies the rows; plans are rebuilt only where the pattern has changed.
  void assign(const RowBlockView& block);
  /// The same from device memory. Ranks may mix the two. `same_pattern` promises the last block's pattern.
  /// The scales are those of the rows as given, transposed or not.
  void assign(const DeviceRowBlockView& block, bool same_pattern = false, const Scales& scales = {});
  /// Not collective. Like assign(), for a block whose ghosts are the same as before.
  void assign_local(const RowBlockView& block);
  void assign_local(const DeviceRowBlockView& block, bool same_pattern = false, const Scales& scales = {});

  /// Collective. The exchange runs while the owned part is multiplied. Outside a replay the host waits for the
  /// device once, before the exchange, and not at all on a rank without neighbours.
  void multiply(const Product& product);
  void multiply(const Scalar* x, Scalar* y) { multiply({.x = x, .y = y}); }
  /// The entries in this rank's own columns.
  const SparseMatrix& owned() const { return owned_; }
  /// Collective. Adds to y what multiply() adds to the product of owned().
  void add_off_rank_product(const Scalar* x, Scalar* y);

  /// Whether Device::replay may hold its products. A GPU-aware MPI might wait for the queue that waits for it.
  bool is_recordable() const { return is_isolated() || !options_.gpu_aware_mpi; }
  /// As SparseMatrix::dot_parts(), for this rank's rows.
  Index dot_parts() const { return is_isolated() ? owned_.dot_parts() : 0; }
  std::size_t device_bytes() const;

 private:
  bool is_isolated() const { return halo_.is_isolated(); }
  void add_off_rank(const Product& product, const std::function<void()>& meanwhile);
  /// Collective. Makes the halo if it is for other columns, and then runs `work` as Communicator::together() does.
  void with_halo(Index owned_columns, std::span<const Offset> ghosts, const std::function<void()>& work);
  void check_halo(Index owned_columns, std::span<const Offset> ghosts) const;

  std::shared_ptr<Device> device_;
  Communicator ranks_;
  DistributedOptions options_;
  SparseMatrix owned_;
  SparseMatrix remote_;
  /// For the transpose: adds what neighbours send to the entries that it is for, in a fixed order.
  SparseMatrix collect_;

  DeviceHalo halo_;
  /// What the halo was built for; -1 owned columns before that.
  Index halo_columns_ = -1;
  std::vector<Offset> ghosts_;
  /// Of the last rows, if they came from the host to be transposed.
  std::optional<std::uint64_t> fingerprint_;
};

}  // namespace sheaf
