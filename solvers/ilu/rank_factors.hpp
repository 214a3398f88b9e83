// The incomplete factors of one rank's square matrix.
#pragma once

#include <optional>

#include "kernels/sparse/sparse_triangle.hpp"
#include "solvers/ilu/factor_rows.hpp"
#include "solvers/ilu_solver.hpp"

namespace sheaf::ilu {

/// A matrix on the device, whose entries are points or tiles.
struct Given {
  DeviceCsrView matrix;
  int block_size = 1;
  int tile = 1;

  Index rows() const { return matrix.rows * tile; }
};

/// Serves one pattern.
class RankFactors {
 public:
  RankFactors(Device& device, const IluSettings& settings, const Given& given);

  /// Returns the failed row, or -1.
  Index factor(const Given& given);
  void apply(const IluOperands& operands, bool transposed);

  Offset entries() const;
  Index colours() const;
  std::vector<Index> row_colours() const;
  std::size_t device_bytes() const;

 private:
  struct Permutation;

  /// Otherwise it is the matrix's own, or is quickly made from that, and would add a third to the memory.
  bool keeps_pattern() const { return settings_.levels > 0 || size_ > 1; }
  DeviceCsr reorder(const DeviceCsrView& pattern, Order order) const;
  void colour(const DeviceCsrView& blocks);
  void add_fill();
  void plan_triangles(DeviceCsrView pattern);
  void divide_by_pivots(const TriangleOperands& operands);

  Device& device_;
  IluSettings settings_;
  Index rows_;
  int size_;
  /// Both are empty in natural order.
  Array<Index> old_rows_;
  Array<Index> colour_starts_;
  /// Of blocks, in the new order. If it is not kept, the first factorisation takes it.
  DeviceCsr pattern_;
  Schedule schedule_;
  Index stored_entries_ = 0;
  std::optional<SparseTriangle> lower_;
  std::optional<SparseTriangle> upper_;
  /// Only for blocks. The last is room for a vector that is to be divided in place.
  Array<Index> point_starts_;
  Array<Scalar> inverses_;
  Array<Scalar> copied_;
};

}  // namespace sheaf::ilu
