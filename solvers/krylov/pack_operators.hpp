// The products and preconditioners of members that share a pattern, one in each SIMD lane; or, when Real is a scalar,
// of one member.
#pragma once

#include <array>

#include "kernels/backend/pack.hpp"
#include "solvers/krylov/factor_kernels.hpp"
#include "solvers/member_patterns.hpp"

namespace sheaf::krylov {

/// A nearly full member is stored row by row with its zeros, so that products need no indices.
inline bool is_stored_dense(const MemberPattern& pattern) {
  return 5 * Offset{pattern.entries()} >= 4 * Offset{pattern.rows()} * pattern.rows();
}

inline Offset stored_entries(const MemberPattern& pattern) {
  return is_stored_dense(pattern) ? Offset{pattern.rows()} * pattern.rows() : pattern.entries();
}

template <class Real>
struct PackOperators {
  const MemberPattern& pattern;
  /// The entries, and then the weights.
  const Real* values;
  const Real* factors;
  FactorPlace place;
  FactorTables tables;

  const Real* weights() const { return values + stored_entries(pattern); }
  const Real* scales() const { return factors + place.size; }

  template <int Count>
  SHEAF_INLINE static void multiply_full_rows(const Real* entries, Offset columns, const Real* from, Real* to) {
    std::array<Real, Count> sums;
    sums.fill(0);
    for (Offset column = 0; column < columns; ++column) {
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) sums[i] += entries[i * columns + column] * from[column];
    }
    SHEAF_UNROLL
    for (int i = 0; i < Count; ++i) to[i] = sums[i];
  }

  [[gnu::noinline]] void multiply(const Real* from, Real* to) const {
    const Real* entries = values;
    const Index* starts = pattern.row_starts.data();
    const Index* columns = pattern.columns.data();
    const Index rows = pattern.rows();
    if (is_stored_dense(pattern)) {
      Offset row = 0;
      for (; row + 5 <= rows; row += 5) multiply_full_rows<5>(entries + row * rows, rows, from, to + row);
      for (; row + 2 <= rows; row += 2) multiply_full_rows<2>(entries + row * rows, rows, from, to + row);
      if (row < rows) multiply_full_rows<1>(entries + row * rows, rows, from, to + row);
      return;
    }
    for (Offset row = 0, k = 0; row < rows; ++row) {
      // Several sums, since one would wait on each multiply-add in turn.
      std::array<Real, 4> sums{0, 0, 0, 0};
      const Offset end = starts[row + 1];
      for (; k + 4 <= end; k += 4) {
        SHEAF_UNROLL
        for (int j = 0; j < 4; ++j) sums[j] += entries[k + j] * from[columns[k + j]];
      }
      SHEAF_UNROLL
      for (int j = 0; j < 3; ++j) {
        if (k + j < end) sums[j] += entries[k + j] * from[columns[k + j]];
      }
      k = end;
      to[row] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
  }

  [[gnu::noinline]] void solve_triangles(const Real* from, Real* to) const {
    const auto sweep = [to, factor = factors, updates = tables.updates + place.first_item](Index begin, Index end) {
      SHEAF_UNROLL_BY(2)
      for (Index k = begin; k < end; ++k) {
        const Update update = updates[k];
        to[update.target()] -= factor[k] * to[update.source()];
      }
    };
    const Index rows = pattern.rows();
    const Real* diagonal = weights();
    std::copy_n(from, rows, to);
    sweep(0, place.lower_updates);
    for (Index i = 0; i < rows; ++i) to[i] *= diagonal[i];
    sweep(place.lower_updates, place.updates);
  }

  [[gnu::noinline]] void solve_blocks(const Real* from, Real* to) const {
    const Index rows = pattern.rows();
    for (Index i = 0; i < rows; ++i) {
      const RowRange range = tables.ranges[place.first_item + i];
      Real sum = 0;
      for (int k = 0; k < range.count; ++k) sum += factors[k * rows + i] * from[range.first + k];
      to[i] = sum;
    }
  }
};

}  // namespace sheaf::krylov
