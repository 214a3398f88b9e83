// Line relaxation for a sparse matrix: a preconditioner and a smoother.
#pragma once

#include "solvers/block_rows.hpp"
#include "solvers/tridiagonal_solver.hpp"

namespace sheaf {

enum class Relaxation {
  jacobi,
  /// Colour by colour.
  gauss_seidel,
  /// Through the colours and back, which keeps a symmetric matrix's preconditioner symmetric.
  symmetric,
};

struct LineSettings {
  Relaxation relaxation = Relaxation::jacobi;
  /// In each apply(). At least 1.
  int sweeps = 1;
  /// Between 0 and 2.
  Scalar omega = 1;
  TridiagonalSettings tridiagonal = {};

  bool operator==(const LineSettings&) const = default;
};

/// Everything but the const calls is collective, and so are the errors.
class LineSolver {
 public:
  LineSolver(Device& device, Communicator ranks, LineSettings settings = {});
  ~LineSolver();

  /// For later factorisations. Without this, lines are found in the first matrix of each pattern.
  void set_lines(Lines lines);

  /// With a pattern that is unchanged, this is one gather and one factorisation. A line that fails is reported, not
  /// thrown.
  ///
  /// Lines that were found, and that fail, are cut for these values if that mends them all: at the failing rows, and if
  /// that is not enough into single rows. This takes an analysis, and the uncut lines are kept for the next values.
  /// Lines that hold every nonzero of the matrix are never cut.
  const LineSummary& factor(const BlockRows& matrix);
  /// smooth() needs the entries off the lines, which a single Jacobi sweep does not. This takes them from the matrix
  /// that was last factored, unless they are kept already, and has later factorisations keep them.
  void prepare_to_smooth(const BlockRows& matrix);

  /// Queues the preconditioner, or its transpose: the settings' sweeps from x = 0. For distinct device arrays.
  void apply(const Scalar* b, Scalar* x, bool transposed = false);
  /// Queues that many sweeps on A x = b. If x is said to be zero, it is not read.
  void smooth(const Scalar* b, Scalar* x, int sweeps, bool x_is_zero = false);

  /// Whether Device::replay() may hold apply(), once that has been called for these factors. The same on all ranks.
  bool is_recordable() const;

  const LineSettings& settings() const;
  /// These are of the last factorisation, and throw Error before the first.
  const LineSummary& summary() const;
  const PlacedLines& lines() const;
  Index colours() const;
  /// The colour of each of lines().listed; empty for Jacobi. Sweeps take the colours in ascending order.
  std::span<const Index> line_colours() const;
  /// How many lines had to be cut, on all ranks. The summary, lines and colours are those after the cuts.
  Offset cut_lines() const;
  /// How many times a pattern has been analysed.
  int analyses() const;
  std::size_t factor_bytes() const;
  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sheaf
