// Multicolour successive over-relaxation for a sparse matrix: a preconditioner and a smoother.
//
// With a block size above 1, rows, colours and the diagonal D are those of blocks. Each rank sweeps its own rows, and
// sees the other ranks' unknowns as they were before the sweep. The magnitudes of its entries in their columns are
// added to D, which keeps sweeps on a positive definite matrix convergent: the l1 hybrid form of Baker, Falgout, Kolev
// and Yang (2011).
#pragma once

#include <memory>

#include "kernels/sparse/device_csr.hpp"
#include "mpi/communicator.hpp"
#include "solvers/block_rows.hpp"

namespace sheaf {

enum class SweepOrder {
  /// Through the colours in ascending order.
  forward,
  backward,
  /// Forward and then backward, which keeps a symmetric matrix's preconditioner symmetric.
  symmetric,
};

struct SorSettings {
  SweepOrder order = SweepOrder::symmetric;
  /// In each apply(). At least 1.
  int sweeps = 1;
  /// Strictly between 0 and 2.
  Scalar omega = 1;
  bool gpu_aware_mpi = false;
  /// Sweeps then go on after a failure. They give NaN in the failed row, and spoil only rows that depend on a bad one.
  bool confines_failures = false;

  bool operator==(const SorSettings&) const = default;
};

/// What sweeps give beside x, for one more pass over a triangle of the matrix.
enum class SweepExtra { none, product, residual };

/// Device arrays, all distinct.
struct SorOperands {
  const Scalar* b = nullptr;
  Scalar* x = nullptr;
  /// With A x or b - A x, of the new x, written to y.
  SweepExtra extra = SweepExtra::none;
  Scalar* y = nullptr;
  /// Several right-hand sides are columns, the given distances apart.
  int columns = 1;
  Offset b_leading = 0;
  Offset x_leading = 0;
  Offset y_leading = 0;

  SorOperands some_columns(int first, int count) const {
    SorOperands some = *this;
    some.b += first * b_leading;
    some.x += first * x_leading;
    if (extra != SweepExtra::none) some.y += first * y_leading;
    some.columns = count;
    return some;
  }
};

struct SorSummary {
  /// The lowest global row whose diagonal is missing, zero or not finite, or the first row of such a singular block;
  /// -1 if there is none. The same on all ranks.
  Offset failed_row = -1;
};

/// Everything but the const calls is collective, and so are the errors.
class SorSolver {
 public:
  SorSolver(Device& device, Communicator ranks, SorSettings settings = {});
  ~SorSolver();

  /// With a pattern that is unchanged, this is one upload and one gather. The matrix is not needed afterwards. A bad
  /// diagonal is reported, not thrown; sweeps then throw Error, naming the row, until good values arrive, unless
  /// failures are confined.
  const SorSummary& set_matrix(const BlockRows& matrix);
  /// For a square matrix on each rank, with no entries in other ranks' columns. It always inspects the pattern.
  const SorSummary& set_matrix(const DeviceCsrView& matrix, int block_size = 1);
  /// For a matrix with the pattern of the one above.
  const SorSummary& set_values(const DeviceCsrView& matrix);

  /// Queues the preconditioner, or its transpose: the settings' sweeps from x = 0. The extra of a transposed one is of
  /// the transposed matrix. The first with a transpose after new values, and the first with more columns than before,
  /// allocate.
  void apply(const SorOperands& operands, bool transposed = false);
  void apply(const Scalar* b, Scalar* x, bool transposed = false) { apply({.b = b, .x = x}, transposed); }
  /// Queues that many sweeps on A x = b. If x is said to be zero, it is not read.
  void smooth(const SorOperands& operands, int sweeps, bool x_is_zero = false);
  void smooth(const Scalar* b, Scalar* x, int sweeps, bool x_is_zero = false) {
    smooth({.b = b, .x = x}, sweeps, x_is_zero);
  }

  /// Whether apply(), for one column and not transposed, only launches kernels, so that it may be recorded: always
  /// where no entries join ranks, and else for a single sweep with no extra. The same on all ranks. A recording holds
  /// while analyses() and this answer stay the same.
  bool is_recordable(SweepExtra extra = SweepExtra::none) const;

  const SorSettings& settings() const;
  /// These are of the last matrix, and throw Error before the first.
  const SorSummary& summary() const;
  /// How many this rank has.
  Index colours() const;
  /// The colour of each of this rank's block rows. It waits for the device.
  std::vector<Index> row_colours() const;
  /// How many times a pattern has been inspected.
  int analyses() const;
  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sheaf
