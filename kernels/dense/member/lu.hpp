// LU with partial pivoting on one member, stored as LAPACK's getrf stores it.
#pragma once

#include "kernels/dense/member/pivots.hpp"
#include "kernels/dense/member/triangle.hpp"

namespace sheaf::dense {

/// The steps of a panel of packs. One pass down the rows eliminates, and finds the next pivot.
template <int Width, class V>
SHEAF_FUNCTION void factor_narrow_panel(const MatrixView<V> a, const Pivots pivots, int first, Status<V>& status) {
  const MatrixView<V> panel = a.column_range(first, first + Width);
  PivotSearch<RealOf<V>> search(first);
  for (int i = first; i < a.rows; ++i) search.consider(panel(i, 0), i);
  SHEAF_UNROLL
  for (int c = 0; c < Width; ++c) {
    const int k = first + c;
    search.settle(Serial{}, panel(k, c), pivots, k, status);
    exchange_rows(Serial{}, a, pivots, k);
    const Divider<V> divided(panel(k, c), k, status);
    V above[Width];
    SHEAF_UNROLL
    for (int j = c + 1; j < Width; ++j) above[j] = panel(k, j);
    search = PivotSearch<RealOf<V>>(k + 1);
    for (int i = k + 1; i < a.rows; ++i) {
      const V multiplier = panel(i, c) = divided(panel(i, c));
      SHEAF_UNROLL
      for (int j = c + 1; j < Width; ++j) {
        const V value = panel(i, j) = minus_product(panel(i, j), multiplier, above[j]);
        if (j == c + 1) search.consider(value, i);
      }
    }
  }
}

/// Crout's order: each panel of L, and then of U, is brought up to date by one product.
template <class Workers, class V>
SHEAF_INLINE Status<V> factor_lu(const Workers& workers, const MatrixView<V>& a, const Pivots& pivots) {
  Status<V> status = 0;
  const int steps = lesser(a.rows, a.columns);
  for (int first = 0; first < steps; first += workers.panel) {
    const int end = lesser(first + workers.panel, steps);
    const MatrixView<V> above = a.row_range(0, first);
    const MatrixView<V> below = a.row_range(first, a.rows);
    subtract_product(workers, below.column_range(0, first), above.column_range(first, end),
                     below.column_range(first, end));
    constexpr int narrow = lanes_of < V >> 1 && !is_complex<V> ? 4 : 0;
    with_constant<1, narrow>(end - first, [&]<int Width>() { factor_narrow_panel<Width>(a, pivots, first, status); });
    for (int k = first; end - first > narrow && k < end; ++k) {
      choose_pivot(workers, a, pivots, k, a.rows, status);
      exchange_rows(workers, a, pivots, k);
      eliminate(workers, a, k, a.rows, end, status);
    }
    if (end == a.columns) break;
    const MatrixView<V> level = a.row_range(first, end);
    const MatrixView<V> right = level.column_range(end, a.columns);
    subtract_product(workers, level.column_range(0, first), above.column_range(end, a.columns), right);
    solve_small_lower(workers, level.column_range(first, end), Diagonal::unit, right);
  }
  return status;
}

/// The solves that the factors of LU and Cholesky, and a lone triangle, have in common.
struct Sweeps {
  enum class Exchanges { before, after };
  /// The lower triangle goes first.
  Triangle triangles = Triangle::both;
  Diagonal lower = Diagonal::stored;
  Diagonal upper = Diagonal::stored;
  /// Whether the upper triangle is the adjoint of the lower one.
  bool mirrored = false;
  Exchanges exchanges = Exchanges::before;

  /// For LU's factors seen through `op`.
  SHEAF_INLINE static Sweeps of_lu(Op op) {
    if (op == Op::none) return {Triangle::both, Diagonal::unit};
    return {Triangle::both, Diagonal::stored, Diagonal::unit, false, Exchanges::after};
  }
  SHEAF_INLINE static Sweeps of_cholesky() { return {Triangle::both, Diagonal::stored, Diagonal::stored, true}; }
};

template <class Workers, class V>
SHEAF_INLINE void substitute(const Workers& workers, const Sweeps& sweeps, const Input<V>& a,
                             const MatrixView<const Index>& pivots, const MatrixView<V>& b) {
  const int exchanges = pivots.data != nullptr ? a.rows : 0;
  const bool before = sweeps.exchanges == Sweeps::Exchanges::before;
  for (int k = 0; before && k < exchanges; ++k) exchange_rows(workers, b, pivots, k);
  for (int upper = sweeps.triangles == Triangle::upper; upper <= (sweeps.triangles != Triangle::lower); ++upper) {
    solve_triangle(workers, upper && sweeps.mirrored ? a.adjoint() : a, upper ? Triangle::upper : Triangle::lower,
                   upper ? sweeps.upper : sweeps.lower, b);
  }
  for (int k = exchanges - 1; !before && k >= 0; --k) exchange_rows(workers, b, pivots, k);
}

/// b = op(a)^-1 b.
template <class Workers, class V>
SHEAF_INLINE void solve_lu(const Workers& workers, const Input<V>& factors, const MatrixView<const Index>& pivots,
                           const MatrixView<V>& b, Op op = Op::none) {
  substitute(workers, Sweeps::of_lu(op), factors.with(op), pivots, b);
}

template <class Workers, class V>
SHEAF_INLINE void set_identity(const Workers& workers, const MatrixView<V>& a) {
  assign(workers, a, [](int i, int j) { return spread<V>(i == j ? 1 : 0); });
}

/// `inverse` must be apart from the factors.
template <class Workers, class V>
SHEAF_INLINE void invert_lu(const Workers& workers, const Input<V>& factors, const MatrixView<const Index>& pivots,
                            const MatrixView<V>& inverse) {
  set_identity(workers, inverse);
  solve_lu(workers, factors, pivots, inverse);
}

}  // namespace sheaf::dense
