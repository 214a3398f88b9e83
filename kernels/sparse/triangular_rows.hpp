// The rows of a triangular solve as its kernels see them, and the one formula that both shapes apply.
#pragma once

#include "kernels/backend/device.hpp"

namespace sheaf {

/// y = (I + T)^-1 W x for a strictly triangular T, on device pointers. y may be x.
struct TriangularOperands {
  /// Of T, each at its place in the plan.
  const Scalar* values;
  const Scalar* x;
  Scalar* y;
  /// The diagonal W, or null for the identity.
  const Scalar* weights = nullptr;
};

/// Its entries are at the places first, first + stride, and so on.
struct alignas(16) TriangularRow {
  Index row;
  Index first;
  Index length;
  Index stride;
};

/// The rows that it names must have been solved.
SHEAF_INLINE void solve_row(const TriangularOperands& operands, const Index* columns, const TriangularRow& row) {
  Scalar sum = operands.x[row.row];
  if (operands.weights != nullptr) sum *= operands.weights[row.row];
  for (Offset k = 0, place = row.first; k < row.length; ++k, place += row.stride) {
    sum -= operands.values[place] * operands.y[columns[place]];
  }
  operands.y[row.row] = sum;
}

/// Rows in order of level. Those of a level depend only on earlier levels.
struct LevelView {
  const TriangularRow* rows;
  const Index* level_starts;
  const Index* columns;
};

/// The most rows in a level that one team takes alone.
inline constexpr Index narrow_level = 1024;

/// What one launch solves: a wide level, or consecutive narrow ones.
struct LevelRun {
  Index first_level;
  Index end_level;
  /// Its first among LevelView::rows.
  Index first_row;
  Index widest;
};

void solve_levels(Gpu, Device& device, const LevelView& levels, const LevelRun& run,
                  const TriangularOperands& operands);

}  // namespace sheaf
