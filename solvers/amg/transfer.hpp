// The step from one level to the next: aggregates, prolongator, restrictor and Galerkin product.
#pragma once

#include "mpi/distributed_transpose.hpp"
#include "solvers/amg/level_matrix.hpp"
#include "solvers/amg/prolongator.hpp"

namespace sheaf::amg {

/// Everything but the const calls is collective.
class Transfer {
 public:
  explicit Transfer(Context& context);

  /// Makes all patterns. Returns false, and is of no use, if the next level would be empty or hardly smaller.
  bool structure(LevelMatrix& fine, const StrengthGraph& graph);
  /// Makes all values, puts the prolongator and restrictor in the fine level, and returns the coarse matrix.
  DeviceRowBlockView values(LevelMatrix& fine);

  /// The next level's, unless the fine level is plain.
  const Scalar* coarse_candidates() const { return triangles_.data(); }
  std::size_t device_bytes() const;

 private:
  void gather(Aggregates& aggregates, const LevelMatrix& fine, Offset global_count);
  DistributedFactors factors(const LevelMatrix& fine) const;

  Context* context_;
  bool is_gathered_ = false;
  Array<Index> aggregates_;
  Array<Scalar> triangles_;
  DeviceRowBlock prolongator_;
  DistributedTranspose restrictor_;
  DistributedProduct product_;
  Array<Scalar> owned_values_;
  Array<Scalar> remote_values_;
};

}  // namespace sheaf::amg
