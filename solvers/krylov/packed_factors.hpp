// What the batch solver's preconditioners need beyond the weights in PackedValues, in packs that match those.
#pragma once

#include "solvers/krylov/factor_kernels.hpp"
#include "solvers/krylov/packed_values.hpp"

namespace sheaf {

class PackedFactors {
 public:
  PackedFactors(Device& device, const Scheme& scheme) : device_(device), scheme_(scheme) {}

  /// Plans for a placement whose values will start at `first_value`, and gives its repeated entries one place. Call
  /// allocate() after the last.
  krylov::FactorRun add(Placement& placement, Offset first_value, krylov::SweepShape sweeps);
  void allocate();

  /// Queues the making of the factors, and of the weights that go with them.
  void refresh(PackedValues& values);

  krylov::FactorTables tables() const { return {factors_.data(), updates_.data(), ranges_.data()}; }
  std::size_t device_bytes() const;

 private:
  Device& device_;
  Scheme scheme_;
  Offset size_ = 0;
  Index largest_buffer_ = 0;

  /// Empty after allocate().
  struct {
    std::vector<krylov::FactorPack> packs;
    std::vector<krylov::FactorRun> runs;
    std::vector<Index> indices;
    std::vector<krylov::FactorEntry> entries;
    std::vector<krylov::Update> updates;
    std::vector<krylov::RowRange> ranges;
  } planned_;

  Array<krylov::FactorPack> packs_;
  Array<krylov::FactorRun> runs_;
  Array<Index> indices_;
  Array<krylov::FactorEntry> entries_;
  Array<krylov::Update> updates_;
  Array<krylov::RowRange> ranges_;
  Array<Scalar> factors_;
};

}  // namespace sheaf
