// What the distributed product and transpose share: the checks of an operand.
#pragma once

#include <array>

#include "kernels/product/boundary.hpp"
#include "mpi/deferred_error.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf {

/// An operand, as a plan saw it.
class PlannedBlock {
 public:
  PlannedBlock() = default;
  /// Collective. Throws Error, calling the block `name`, unless its sizes and ghosts are sound.
  PlannedBlock(const Communicator& ranks, const DeviceRowBlockView& block, std::string name);

  product::Share rows() const { return rows_; }
  product::Share columns() const { return columns_; }
  /// Throws Error, on this rank alone, unless the block has values and the sizes that it had.
  void check_values(const DeviceRowBlockView& block) const;

 private:
  std::string name_;
  product::Share rows_;
  product::Share columns_;
  std::array<Index, 6> sizes_{};
};

}  // namespace sheaf
