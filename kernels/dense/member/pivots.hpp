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
    const Real rows([&](auto lane) { return static_cast<ElementOf<V>>(pivots(k, lane)); });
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

template <class Real>
struct PivotCandidate {
  Real size;
  Real row;
};

/// Records the row, from k to `end`, that has column k's largest entry; or without pivots, checks the multipliers.
template <class Workers, class V>
SHEAF_INLINE void choose_pivot(const Workers& workers, const MatrixView<V>& a, const Pivots& pivots, int k, int end,
                               Status<V>& status) {
  using Real = RealOf<V>;
  using Candidate = PivotCandidate<Real>;
  const Candidate best = reduce(
      workers, end - k, Candidate{-1, spread<Real>(k)},
      [&](Candidate& so_far, int i) {
        const Real size = magnitude(a(k + i, k));
        so_far = {larger(so_far.size, size), choose(size > so_far.size, spread<Real>(k + i), so_far.row)};
      },
      [](const auto& one, const auto& other) {
        return other.size > one.size || (other.size == one.size && other.row < one.row) ? other : one;
      });
  if (pivots.data == nullptr) {
    constexpr ElementOf<V> limit = largest_multiplier<V>;
    note_failure(status, best.size > limit * magnitude(a(k, k)), k);
  } else {
    share(workers, lanes_of<V>, [&](int lane) { pivots(k, lane) = whole_in_lane(best.row, lane); });
  }
  workers.barrier();
}

/// Step k of an LU factorisation, within the rows and columns before the two ends.
template <class Workers, class V>
SHEAF_INLINE void eliminate(const Workers& workers, const MatrixView<V>& a, int k, int row_end, int column_end,
                            Status<V>& status) {
  const V pivot = a(k, k);
  const auto usable = is_invertible(pivot);
  note_failure(status, !usable, k);
  const V inverse = choose(usable, reciprocal(pivot), spread<V>(0));
  const MatrixView<V> rest = a.block(k + 1, k + 1, row_end - k - 1, column_end - k - 1);
  share(workers, rest.rows, [&](int i) { rest(i, -1) = quotient(rest(i, -1), pivot, inverse); });
  workers.barrier();
  subtract_outer(
      workers, rest.rows, rest.columns, rest, [&](int i) { return rest(i, -1); }, [&](int j) { return rest(-1, j); });
  workers.barrier();
}

}  // namespace sheaf::dense
