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

  /// Not collective. Frees what values() makes again. `matrix` stands for the coarse one.
  void release(LevelPart part);
  /// Not collective. From now on values() plans the product anew.
  void keep_no_plan();

  /// The next level's, unless the fine level is plain.
  const Scalar* coarse_candidates() const { return triangles_.data(); }
  std::size_t device_bytes() const;

 private:
  /// Of a matrix whose pattern is kept elsewhere.
  struct Values {
    Array<Scalar> owned;
    Array<Scalar> remote;

    void allocate(Device& device, const char* label, const DeviceRowBlockView& pattern);
    DeviceRowBlockView in(DeviceRowBlockView pattern) const;
    std::size_t bytes() const { return owned.bytes() + remote.bytes(); }
  };

  void gather(Aggregates& aggregates, const LevelMatrix& fine, Offset global_count);
  DistributedFactors factors(const LevelMatrix& fine) const;

  Context* context_;
  bool is_gathered_ = false;
  Array<Index> aggregates_;
  Array<Scalar> triangles_;
  DeviceRowBlock prolongator_;
  Values prolongator_values_;
  DistributedTranspose restrictor_;
  bool is_restrictor_released_ = false;
  DistributedProduct product_;
  /// The product's result, once its plan is not kept.
  std::optional<DeviceRowBlock> coarse_pattern_;
  Values coarse_values_;
};

}  // namespace sheaf::amg
