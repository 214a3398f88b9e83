// The part of a matrix that the wide solver works on. When that is not the whole matrix with each member's rows
// together, it is a reordered copy of those rows alone, so that a few split members cost only their own size.
#pragma once

#include "kernels/sparse/batch_matrix.hpp"
#include "mpi/distributed_matrix.hpp"
#include "mpi/members.hpp"
#include "mpi/submatrix.hpp"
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
  /// Takes one column. Vectors, and those of the preconditioner, have all the rank's rows.
  void solve(const SolveTask& task, const SolveHooks& hooks);
  /// Not collective. Leaves out a matrix that came from a source.
  std::size_t device_bytes() const;

 private:
  /// Returns the rows that the solver works on, in its order; or nothing if those are all, as they stand.
  std::optional<std::vector<Index>> lay_out(const Scheme& scheme, const Members& members,
                                            const std::vector<Index>& chosen, bool coupled, bool single);
  void make_solver(const Scheme& scheme, WideLayout layout);

  Device& device_;
  Communicator ranks_;
  Scheme scheme_;
  bool gpu_aware_mpi_ = false;
  Index all_rows_;
  std::unique_ptr<VectorKernels> vectors_;
  std::unique_ptr<WideSolver> solver_;
  std::shared_ptr<DistributedMatrix> matrix_;
  bool owns_matrix_ = false;
  std::optional<BatchPattern> batch_;
  Array<Scalar> weights_;

  bool in_place_ = true;
  std::optional<Submatrix> part_;
  Array<Index> part_rows_;
  /// b and x in the part's order; and, for a preconditioner, its input and output in the matrix's order.
  Array<Scalar> part_vectors_;
  Array<Scalar> whole_vectors_;
};

}  // namespace sheaf
