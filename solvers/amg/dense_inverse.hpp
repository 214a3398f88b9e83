// The direct solve on the last level: an inverse, made on the host, that a singular matrix also has.
#pragma once

#include "mpi/communicator.hpp"
#include "mpi/device_row_block.hpp"

namespace sheaf::amg {

/// The most rows that are ever inverted.
inline constexpr Offset max_inverted_rows = 1024;

struct DenseInverse {
  /// This rank's rows, with every entry stored.
  DeviceRowBlock rows;
  Index nullity = 0;
};

/// Collective. Scaled by `scales` on the right and by their magnitudes on the left, the matrix must have a positive
/// diagonal, and errors of a few roundings of 1 in its entries.
///
/// An unknown that the matrix leaves undetermined is tied to 0 by adding to its diagonal. So the result solves every
/// system that has a solution, and it is definite if the matrix is semidefinite. That of a complex matrix's real form
/// is a real form too.
DenseInverse invert(Device& device, const Communicator& ranks, const DeviceRowBlockView& matrix, const Scalar* scales,
                    bool is_real_form);

}  // namespace sheaf::amg
