// A plan for solves with a sparse unit triangle in its natural order: row by row on a CPU, and by levels on a GPU.
#pragma once

#include "kernels/backend/array.hpp"
#include "kernels/sparse/csr.hpp"
#include "kernels/sparse/triangular_rows.hpp"

namespace sheaf {

/// It holds no values, so one plan serves every matrix with its pattern.
class TriangularSolve {
 public:
  enum class Side { lower, upper };

  /// `pattern` is valid and square, and all its entries lie strictly on that side of the diagonal. A row subtracts them
  /// in the order given; nearest to the diagonal last is fastest. `places` receives each one's place among the values.
  TriangularSolve(Device& device, const CsrView& pattern, Side side, std::span<Index> places);

  /// At least the entries. Values at no entry's place are never read.
  Index value_count() const { return static_cast<Index>(columns_.size()); }
  /// Queues the solve; neither allocates nor waits, so it may be recorded.
  void solve(const TriangularOperands& operands) const;

  /// The kernels that a solve launches on a GPU.
  Index launches() const { return static_cast<Index>(runs_.size()); }
  std::size_t device_bytes() const { return columns_.bytes() + starts_.bytes() + ordered_rows_.bytes(); }

 private:
  /// The row that comes at this step of the natural order; and likewise the step of a row.
  Index row_at(Index step) const { return side_ == Side::lower ? step : rows_ - 1 - step; }
  /// Both fill `places`, and return the count of values.
  Index plan_steps(const CsrView& pattern, std::span<Index> places);
  Index plan_levels(const CsrView& pattern, std::span<Index> places);

  std::shared_ptr<Device> device_;
  Index rows_;
  Side side_;
  Array<Index> columns_;
  /// On a CPU, of each step among the values. On a GPU, of each level among the ordered rows.
  Array<Index> starts_;
  /// On a CPU: the first steps of stretches that do not depend on each other, and the end.
  std::vector<Index> stretches_;
  Array<TriangularRow> ordered_rows_;
  std::vector<LevelRun> runs_;
};

}  // namespace sheaf
