// Incomplete LU factors of a sparse matrix, made and applied on the device: a preconditioner.
//
// With a block size above 1, rows, levels of fill, colours and pivots are those of blocks, which count as full; rows
// are exchanged within a pivot block. Each rank factors the entries in its own columns, and ignores the rest.
#pragma once

#include <memory>

#include "kernels/sparse/device_csr.hpp"
#include "mpi/communicator.hpp"
#include "solvers/block_rows.hpp"

namespace sheaf {

enum class IluOrder {
  natural,
  /// By colour, and naturally within each. Solves are quicker on a GPU, and iterations usually more.
  multicolour,
};

struct IluSettings {
  /// Of fill. Not negative.
  int levels = 0;
  IluOrder order = IluOrder::natural;
  /// Changes only the pivots D, which gives (L + D) D^-1 (D + U) with the matrix's own L and U. It has no fill, so
  /// `levels` must be 0.
  bool diagonal_only = false;
  /// Otherwise no failure is reported: a pivot of points that is stored and zero counts as 1, and any other gives NaN.
  bool checks_pivots = true;
  /// apply() then goes on after a failure. The failed rows, and any that need them, are not finite in its result.
  bool confines_failures = false;

  bool operator==(const IluSettings&) const = default;
};

/// x = M^-1 b for device arrays, which may be the same.
struct IluOperands {
  const Scalar* b = nullptr;
  Scalar* x = nullptr;
  /// Several right-hand sides are columns, the given distances apart.
  int columns = 1;
  Offset b_leading = 0;
  Offset x_leading = 0;
};

/// The same on all ranks.
struct IluSummary {
  /// The lowest global row whose pivot is missing, zero or not finite although the rows that it needs are sound, or the
  /// first row of such a block; -1 if there is none.
  Offset failed_row = -1;
  /// Summed over ranks: the entries in their own columns, and those of both factors with the diagonal counted once.
  Offset matrix_entries = 0;
  Offset factor_entries = 0;
};

/// Names the failed row, or is empty.
std::string describe_failure(const IluSummary& summary);

/// Setting a matrix or its values is collective, and so are the errors. Nothing else communicates.
class IluSolver {
 public:
  IluSolver(Device& device, Communicator ranks, IluSettings settings = {});
  ~IluSolver();

  /// Factors the matrix, which is not needed afterwards. A pattern that is unchanged is not inspected again. A bad
  /// pivot is reported, not thrown; apply() then throws Error, naming the row, until good values arrive.
  const IluSummary& set_matrix(const BlockRows& matrix);
  /// For a square matrix on each rank. It always inspects the pattern.
  const IluSummary& set_matrix(const DeviceCsrView& matrix, int block_size = 1);
  /// For a matrix with the pattern of the one above.
  const IluSummary& set_values(const DeviceCsrView& matrix);

  /// Queues the preconditioner, or its transpose. The first with a transpose after new values, and the first with more
  /// columns than before, allocate.
  void apply(const IluOperands& operands, bool transposed = false);
  void apply(const Scalar* b, Scalar* x, bool transposed = false) { apply({.b = b, .x = x}, transposed); }

  /// Whether apply(), for one column and not transposed, only launches kernels, so that it may be recorded. A recording
  /// lasts until the next matrix or values.
  static constexpr bool is_recordable() { return true; }

  const IluSettings& settings() const;
  /// These are of the last matrix, and throw Error before the first.
  const IluSummary& summary() const;
  /// How many this rank has; 0 in natural order.
  Index colours() const;
  /// The colour of each of this rank's block rows; empty in natural order. It waits for the device.
  std::vector<Index> row_colours() const;
  /// How many times a pattern has been inspected.
  int analyses() const;
  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sheaf
