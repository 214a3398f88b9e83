// The steps of Gaussian elimination that dense and band matrices share.
#pragma once

#include "kernels/dense/member/workers.hpp"

namespace sheaf::dense {

/// At step k, row k was exchanged with row pivots(k), counted from 0; a pack has a column for each lane. An empty view
/// means no pivoting.
using Pivots = MatrixView<Index>;

/// Without pivoting, a step fails if a multiplier is larger than this, since half the digits may be lost.
template <class V>
inline constexpr ElementOf<V> largest_multiplier = sizeof(ElementOf<V>) == 8 ? 0x1p26 : 0x1p12;

/// The lowest row that any lane exchanges with row k.
template <class V>
SHEAF_INLINE int lowest_pivot(const MatrixView<const Index>& pivots, int k) {
  int lowest = k;
  for (int lane = 0; lane < lanes_of<V> && pivots.data != nullptr; ++lane) lowest = greater(lowest, pivots(k, lane));
  return lowest;
}

/// Step k's row in each lane of a pack.
template <class Real>
SHEAF_INLINE Real pivot_rows(const MatrixView<const Index>& pivots, int k) {
  return Real([&](auto lane) { return static_cast<ElementOf<Real>>(pivots(k, lane)); });
}

/// Makes the exchange of step k in every column of `a`.
template <class Workers, class V>
SHEAF_INLINE void exchange_rows(const Workers& workers, const MatrixView<V>& a, const MatrixView<const Index>& pivots,
                                int k) {
  constexpr int lanes = lanes_of<V>;
  if (pivots.data == nullptr) return;
  if constexpr (lanes == 1) {
    const int other = pivots(k);
    share(workers, other != k ? a.columns : 0, [&](int j) {
      const V value = a(k, j);
      a(k, j) = a(other, j);
      a(other, j) = value;
    });
    workers.barrier();
  } else if (lowest_pivot<V>(pivots, k) != k) {
    // Whole packs are blended, since a store to one lane would stall the next load of them all.
    using Real = RealOf<V>;
    const Real rows = pivot_rows<Real>(pivots, k);
    decltype(rows == rows) takes[lanes];
    V* others[lanes];
    SHEAF_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      takes[lane] = rows == spread<Real>(pivots(k, lane));
      others[lane] = &a(pivots(k, lane));
    }
    for (int j = 0; j < a.columns; ++j) {
      const V old_top = a(k, j);
      V top = old_top;
      V lower[lanes];
      SHEAF_UNROLL
      for (int lane = 0; lane < lanes; ++lane) lower[lane] = others[lane][j * a.column_step];
      SHEAF_UNROLL
      for (int lane = 0; lane < lanes; ++lane) {
        top = choose(takes[lane], lower[lane], top);
        others[lane][j * a.column_step] = choose(takes[lane], old_top, lower[lane]);
      }
      a(k, j) = top;
    }
  }
}

/// The largest entry of a column so far.
template <class Real>
struct PivotSearch {
  Real size = -1;
  Real row;

  SHEAF_INLINE explicit PivotSearch(int k = 0) : row(spread<Real>(k)) {}

  SHEAF_INLINE void consider(const auto& value, int i) {
    const Real candidate = magnitude(value);
    row = choose(candidate > size, spread<Real>(i), row);
    size = larger(size, candidate);
  }

  /// Records the row for step k; or without pivots, checks the multipliers that `diagonal` would give.
  SHEAF_INLINE void settle(const auto& workers, const auto& diagonal, const Pivots& pivots, int k, Real& status) const {
    constexpr ElementOf<Real> limit = largest_multiplier<Real>;
    if (pivots.data == nullptr) return note_failure(status, size > limit * magnitude(diagonal), k);
    share(workers, lanes_of<Real>, [&](int lane) { pivots(k, lane) = whole_in_lane(row, lane); });
  }
};

/// Chooses step k's pivot among the rows before `end`.
template <class Workers, class V>
SHEAF_INLINE void choose_pivot(const Workers& workers, const MatrixView<V>& a, const Pivots& pivots, int k, int end,
                               Status<V>& status) {
  using Search = PivotSearch<RealOf<V>>;
  const Search best = reduce(
      workers, end - k, Search(k), [&](Search& so_far, int i) { so_far.consider(a(k + i, k), k + i); },
      [](const auto& one, const auto& other) {
        return other.size > one.size || (other.size == one.size && other.row < one.row) ? other : one;
      });
  best.settle(workers, a(k, k), pivots, k, status);
  workers.barrier();
}

/// Divides by step k's pivot; or gives 0, and fails the step, if that is not invertible.
template <class V>
struct Divider {
  V pivot;
  V inverse;

  SHEAF_INLINE Divider(const V& value, int k, Status<V>& status)
      : pivot(value), inverse(choose(is_invertible(value), reciprocal(value), spread<V>(0))) {
    note_failure(status, !is_invertible(value), k);
  }
  SHEAF_INLINE V operator()(const V& value) const { return quotient(value, pivot, inverse); }
};

/// Step k of an LU factorisation, within the rows and columns before the two ends.
template <class Workers, class V>
SHEAF_INLINE void eliminate(const Workers& workers, const MatrixView<V>& a, int k, int row_end, int column_end,
                            Status<V>& status) {
  const Divider<V> divided(a(k, k), k, status);
  const MatrixView<V> rest = a.block(k + 1, k + 1, row_end - k - 1, column_end - k - 1);
  share(workers, rest.rows, [&](int i) { rest(i, -1) = divided(rest(i, -1)); });
  workers.barrier();
  subtract_outer(
      workers, rest.rows, rest.columns, rest, [&](int i) { return rest(i, -1); }, [&](int j) { return rest(-1, j); });
  workers.barrier();
}

}  // namespace sheaf::dense
