// Prepares a batch's values for a Krylov solve without their leaving the device.
#pragma once

#include "kernels/sparse/batch_matrix_layout.hpp"

namespace sheaf {

/// An item of a gather is some consecutive places in a bundle of members, which share its look-ups and whose loads
/// overlap.
inline constexpr int gather_bundle = 8;
constexpr Index gather_places(Cpu /*tag*/) { return 512; }
constexpr Index gather_places(Gpu /*tag*/) { return 1; }

/// One Placement (see packed_values.hpp).
struct GatherRun {
  Offset first_target;
  Offset pack_size;
  Offset first_source;
  Index first_member;
  Index members;
  Index stored;
  /// With the weights.
  Index size;
  int lane_bits;
};

struct Gather {
  /// Of each run's items.
  RangeTable::View ranges;
  const GatherRun* runs;
  /// For each place of each run, the value of a member that goes there, or -1; for a weight, the diagonal.
  const Index* sources;
  /// Where each member of each run starts in `from`.
  const Offset* first_values;
  const Scalar* from;
  Scalar* to;
  Offset size;
  bool jacobi;
};

/// Reads each value once, but for the diagonal, and writes consecutive places from consecutive items.
void gather_values(Cpu, Device& device, Offset items, const Gather& gather);
void gather_values(Gpu, Device& device, Offset items, const Gather& gather);

/// Turns a diagonal into Jacobi's weights, in place.
void make_weights(Cpu, Device& device, Index rows, Scalar* diagonal);
void make_weights(Gpu, Device& device, Index rows, Scalar* diagonal);

}  // namespace sheaf
