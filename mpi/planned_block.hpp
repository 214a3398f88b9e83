// What the distributed product and transpose share: the checks of an operand, and errors that wait their turn.
#pragma once

#include <array>
#include <exception>

#include "kernels/product/boundary.hpp"
#include "mpi/communicator.hpp"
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

/// Lets a rank whose own work has failed still take part in the messages that its neighbours wait for.
class DeferredError {
 public:
  /// Runs `work`, unless earlier work has thrown.
  void attempt(const std::function<void()>& work) noexcept;
  /// Collective. As Communicator::together().
  void raise(const Communicator& ranks) const;

 private:
  std::exception_ptr error_;
};

}  // namespace sheaf
