// The part of a matrix that the wide solver works on. When that is not the whole matrix with each member's rows
// together, it is a reordered copy of those rows alone, so that a few split members cost only their own size.
//
// The part is cut into waves, which are solved one after another in one workspace: first the members that span ranks,
// and then, without messages, as many of the rank's own at a time as fill the device. Each wave has its own matrix and
// preconditioner. A solve that needs all members in step runs one solver over all of those.
#pragma once

#include "kernels/sparse/batch_stretch.hpp"
#include "mpi/distributed_matrix.hpp"
#include "mpi/members.hpp"
#include "mpi/submatrix.hpp"
#include "solvers/krylov/wide_factors.hpp"
#include "solvers/krylov/wide_solver.hpp"

namespace sheaf {

/// Collective. Gives the whole matrix, with its current values, from a caller that keeps it on the device anyway.
using MatrixSource = std::function<std::shared_ptr<DistributedMatrix>()>;

/// Every call is collective.
class WideSystem {
 public:
  /// `chosen` are ascending, and include all that span ranks.
  WideSystem(Device& device, const Communicator& ranks, const Scheme& scheme, bool gpu_aware_mpi,
             const RowBlockView& block, const Members& members, const std::vector<Index>& chosen, bool coupled,
             bool single);
  /// For a batch, of which `chosen` must be whole groups. Products read its values where they are.
  WideSystem(Device& device, const Communicator& ranks, const Scheme& scheme, std::span<const BatchGroup> groups,
             bool transposed, const Members& members, const std::vector<Index>& chosen, bool coupled, bool single);
  /// One member, known only by its product.
  WideSystem(Device& device, const Communicator& ranks, const Scheme& scheme, Index rows, LinearMap multiply);

  void set_values(const RowBlockView& block, const MatrixSource& source);
  void set_values(const Scalar* batch_values);
  /// For one member: takes the place of its product.
  void set_values(const std::shared_ptr<DistributedMatrix>& matrix);
  /// Takes one column. Vectors, and those of the preconditioner, have all the rank's rows. A preconditioner is only for
  /// Preconditioner::external, or an operator.
  void solve(const SolveTask& task, const SolveHooks& hooks);
  /// Not collective. Leaves out a matrix that came from a source.
  std::size_t device_bytes() const;

 private:
  struct Wave {
    /// Among the part's rows.
    Index first_row = 0;
    Index rows = 0;
    /// If those follow one another in the matrix too, the first there; otherwise -1.
    Index matrix_row = 0;
    /// Whether all ranks have it. Otherwise it knows only of this one.
    bool is_shared = true;
    std::unique_ptr<WideSolver> solver = {};

    std::optional<Submatrix> part = {};
    std::shared_ptr<DistributedMatrix> own_matrix = {};
    std::optional<WideFactors> factors = {};
    WideOperators operators = {};
  };

  /// Makes the waves. Returns the matrix's rows in the part's order; or nothing if one wave has all, as they stand.
  std::optional<std::vector<Index>> lay_out(const Members& members, const std::vector<Index>& chosen, bool coupled,
                                            bool single);
  void add_wave(Index first_member, Index end_member, std::span<const Index> order, const Members& members);
  std::unique_ptr<WideSolver> make_solver(const Communicator& ranks, WideLayout layout) const;
  void set_values(Wave& wave, const RowBlockView& block, const MatrixSource& source);
  /// Adds the wave's preconditioner and scales to its product.
  void set_operators(Wave& wave, WideOperators operators);
  /// The operators of all waves side by side.
  WideOperators joined_operators() const;
  void solve_in_step(const SolveTask& task, const SolveHooks& hooks);
  void solve(const Wave& wave, const SolveTask& task, const SolveHooks& hooks);

  Device& device_;
  Communicator ranks_;
  Scheme scheme_;
  bool gpu_aware_mpi_ = false;
  /// Whether the rows are those of a batch, whose blocks count from each member's first.
  bool is_declared_ = false;
  Index all_rows_;
  std::unique_ptr<VectorKernels> vectors_;

  /// Of the whole part.
  WideLayout layout_;
  /// Whether any rank has more than one wave. Otherwise each has one, which is shared.
  bool is_cut_ = false;
  /// Each wave's first among the layout's members, and the end.
  std::vector<Index> wave_starts_;
  std::vector<Wave> waves_;
  /// For a batch: one for each wave.
  std::vector<BatchStretch> stretches_;
  /// If the part is cut: all waves as one, which has a solver only once a solve has needed it.
  Wave joined_;

  /// For all the part's rows.
  Array<Scalar> weights_;
  Array<Scalar> scales_;
  Array<Index> part_rows_;
  /// A wave's b and x in the part's order; and, for a preconditioner, its input and output in the matrix's order.
  Array<Scalar> part_vectors_;
  Array<Scalar> whole_vectors_;
};

}  // namespace sheaf
