// Members whose rows lie on several ranks. The rank with a member's first row gathers it, solves it, and sends the
// solution back.
#pragma once

#include "mpi/distributed_matrix.hpp"
#include "solvers/direct_solver.hpp"

namespace sheaf {

/// Construction, factor() and solve() are collective.
class SplitMembers {
 public:
  SplitMembers(Device& device, const Communicator& ranks, const DirectSettings& settings, bool gpu_aware_mpi,
               const RowBlockView& block, const Members& members);

  void factor(const RowBlockView& block);
  /// Writes only these members' rows of x.
  void solve(const Scalar* b, Scalar* x, bool transposed);

  /// Of the members whose first row is on this rank.
  std::vector<DirectReport> reports() const;
  std::size_t factor_bytes() const { return solver_.factor_bytes(); }
  std::size_t device_bytes() const;

 private:
  /// Given a label for each entry of this rank's rows, gives one for each entry of the gathered members.
  template <class Owned, class Remote>
  std::vector<Offset> gather_entries(const RowBlockView& block, const Owned& of_owned, const Remote& of_remote);

  Communicator ranks_;
  const Members& members_;
  HaloPattern entry_halo_;
  /// For each gathered entry, its place among this rank's entries followed by the halo's.
  std::vector<Index> entry_sources_;
  Csr gathered_;
  std::vector<Index> sizes_;
  std::vector<Offset> first_rows_;
  DirectSolver solver_;

  /// From all ranks' split rows to the gathered ones, and back.
  DistributedMatrix to_leaders_;
  DistributedMatrix from_leaders_;
  std::unique_ptr<VectorKernels> vectors_;
  Array<Index> own_rows_;
  /// This rank's rows of b or x, and then the gathered b and x.
  Array<Scalar> sides_;
};

}  // namespace sheaf
