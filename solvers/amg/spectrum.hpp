// A level's diagonal, and the two ends of the spectrum of the matrix that it scales.
#pragma once

#include "solvers/amg/split_rows.hpp"

namespace sheaf::amg {

struct DiagonalReport {
  /// The first row whose diagonal is 0 or missing, and the first with a number that is not finite; or -1.
  Index singular_row = -1;
  Index infinite_row = -1;
  /// Gershgorin's bound on this rank's rows.
  Scalar bound = 0;
  /// The rows whose sum is well below 0, for a positive diagonal. A constant is far from their null space.
  Index overdrawn_rows = 0;
};

template <class Tag>
struct Spectrum {
  /// Waits.
  static DiagonalReport invert_diagonal(Device& device, const SplitRows& matrix, Scalar* inverse_diagonal);

  /// A coarse row vanishes if its prolongator's column does, or is a null vector. Queues a diagonal for such rows of
  /// `coarse`, whose values are `values`, at the scale of their neighbours.
  static void mend_diagonal(Device& device, const DeviceCsrView& coarse, Scalar* values, int block_size,
                            const DeviceCsrView& restrictor, const Scalar* fine_inverse_diagonal);

  /// Collective. A few steps of Lanczos's method, with a margin, but at most `bound`. `workspace` keeps what is slow to
  /// allocate.
  static Scalar estimate_radius(Device& device, const Communicator& ranks, const SplitRows& matrix, DeviceHalo& halo,
                                const Scalar* inverse_diagonal, Scalar bound, std::shared_ptr<void>& workspace);

  /// Collective. A vector, with ghosts, that the matrix nearly annihilates: the roots of the inverse diagonal, after a
  /// step of Jacobi on A x = 0 for each weight. It scales as the matrix's unknowns do.
  static Array<Scalar> smooth_vector(Device& device, const Communicator& ranks, const SplitRows& matrix,
                                     DeviceHalo& halo, const Scalar* inverse_diagonal, std::span<const Scalar> weights);
};

}  // namespace sheaf::amg
