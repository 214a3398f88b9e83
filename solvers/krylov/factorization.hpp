// Makes one member's preconditioner from its values, on the host or in a kernel.
#pragma once

#include <array>

#include "kernels/dense/member/workers.hpp"
#include "solvers/krylov/options.hpp"

namespace sheaf::krylov {

/// `source` is its place among the matrix's values, or -1 for a diagonal that is not stored. `target` is its place
/// among the factors, or -1 if it has none: on the diagonal, and in a triangle that SOR does not sweep.
struct FactorEntry {
  Index column;
  Index source;
  Index target;
};

/// Rows with ascending, distinct columns, each with its diagonal.
struct FactorPattern {
  Index rows;
  const Index* starts;
  const Index* diagonals;
  const FactorEntry* entries;
};

/// Room for one row, in which column j is at j & mask. No two columns of a band as wide as the pattern's may meet.
template <class V>
struct RowBuffer {
  V* values;
  Index mask = -1;
  SHEAF_INLINE V& operator[](Index column) const { return values[column & mask]; }
};

/// Gives ILU(0), or SOR, as (I + L) W^-1 (I + U), with L and U in `factors` and the diagonal W in `weights`. V is a
/// scalar, or a pack of members.
template <class Workers, class V>
SHEAF_INLINE void factor_triangles(const Workers& workers, const Scheme& scheme, const FactorPattern& pattern,
                                   const V* values, V* factors, V* weights, const RowBuffer<V> work) {
  using dense::share;
  const bool eliminates = scheme.preconditioner == Preconditioner::ilu;
  const Scalar omega = eliminates ? 1 : scheme.omega;
  for (Index i = 0; i < pattern.rows; ++i) {
    const FactorEntry* row = pattern.entries + pattern.starts[i];
    const Index length = pattern.starts[i + 1] - pattern.starts[i];
    const Index lower = pattern.diagonals[i] - pattern.starts[i];
    share(workers, length, [&](int k) { work[row[k].column] = row[k].source < 0 ? V(0) : values[row[k].source]; });
    workers.barrier();
    // The next row to subtract is looked up before the barrier, whose wait then hides the look-up.
    const auto earlier_row = [&](Index k) {
      const Index earlier = row[k].column;
      return std::array{earlier, pattern.diagonals[earlier] + 1, pattern.starts[earlier + 1]};
    };
    std::array next = earlier_row(0);
    for (Index k = 0; eliminates && k < lower; ++k) {
      const std::array now = next;
      next = earlier_row(k + 1);
      const V multiplier = work[now[0]];
      // Fill lands in columns of `work` that this row never reads.
      share(workers, now[2] - now[1], [&](int j) {
        const FactorEntry entry = pattern.entries[now[1] + j];
        work[entry.column] -= multiplier * factors[entry.target];
      });
      workers.barrier();
    }
    const V weight = omega * jacobi_weight(work[i]);
    share(workers, length, [&](int k) {
      const FactorEntry entry = row[k];
      if (k == lower) weights[i] = weight;
      if (entry.target < 0) return;
      factors[entry.target] = work[entry.column] * (k < lower ? weights[entry.column] : weight);
    });
    workers.barrier();
  }
  if (eliminates || scheme.sweep != SorSweep::symmetric) return;
  share(workers, pattern.rows, [&](int i) { weights[i] *= 2 - omega; });
}

/// Inverts a block of up to max_jacobi_block rows where it lies, by Gauss-Jordan elimination with partial pivoting.
/// at(i, j) is a reference to an entry.
template <class At>
SHEAF_INLINE void invert_block(int size, const At& at) {
  const auto exchange = [](Scalar& one, Scalar& other) {
    const Scalar kept = one;
    one = other;
    other = kept;
  };
  std::uint8_t pivots[max_jacobi_block];
  for (int k = 0; k < size; ++k) {
    int pivot = k;
    for (int i = k + 1; i < size; ++i) pivot = std::fabs(at(i, k)) > std::fabs(at(pivot, k)) ? i : pivot;
    pivots[k] = pivot;
    for (int j = 0; pivot != k && j < size; ++j) exchange(at(k, j), at(pivot, j));
    const Scalar weight = jacobi_weight(at(k, k));
    at(k, k) = 1;
    for (int j = 0; j < size; ++j) at(k, j) *= weight;
    for (int i = 0; i < size; ++i) {
      if (i == k) continue;
      const Scalar multiplier = at(i, k);
      at(i, k) = 0;
      for (int j = 0; j < size; ++j) at(i, j) -= multiplier * at(k, j);
    }
  }
  for (int k = size - 1; k >= 0; --k) {
    for (int i = 0; pivots[k] != k && i < size; ++i) exchange(at(i, k), at(i, pivots[k]));
  }
}

}  // namespace sheaf::krylov
