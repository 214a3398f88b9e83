// Householder QR on one member, stored as LAPACK's geqrf stores it, and least squares.
#pragma once

#include "kernels/dense/member/triangle.hpp"

namespace sheaf::dense {

/// b -= weight v v^H b, where v is `column` with a 1 for its first entry.
template <class Workers, class V>
SHEAF_INLINE void reflect(const Workers& workers, const Input<V>& column, const V& weight, const MatrixView<V>& b) {
  const auto on_column = [&](const auto& some, int j) {
    const V dot = sum_of(some, b.rows - 1, [&](int i) { return conjugate(column.get(i + 1)) * b(i + 1, j); });
    const V amount = weight * (b(0, j) + dot);
    some.barrier();
    share(some, b.rows,
          [&](int i) { b(i, j) = i == 0 ? b(i, j) - amount : minus_product(b(i, j), column.get(i), amount); });
  };
  if constexpr (requires { workers.share_by_groups(0, on_column); }) {
    // A thread for each long column would scatter its reads.
    if (b.columns > 1 && b.rows > 48) {
      workers.share_by_groups(b.columns, on_column);
      return workers.barrier();
    }
  }
  if (b.columns == 1) {
    on_column(workers, 0);
  } else {
    share(workers, b.columns, [&](int j) { on_column(Serial{}, j); });
  }
  workers.barrier();
}

/// Fails at a column that, to rounding, lies in the span of those before it.
template <class Workers, class V>
SHEAF_INLINE Status<V> factor_qr(const Workers& workers, const MatrixView<V>& a, const MatrixView<V>& tau) {
  using Real = RealOf<V>;
  using std::sqrt;
  Status<V> status = 0;
  for (int k = 0; k < lesser(a.rows, a.columns); ++k) {
    const MatrixView<V> column = a.block(k, k, a.rows - k, 1);
    const Real above = largest_of(workers, k, [&](int i) { return magnitude(a(i, k)); });
    const Real largest = largest_of(workers, column.rows, [&](int i) { return magnitude(column(i)); });
    // Squares of the scaled entries stay in range.
    const Real shrink = choose(is_invertible(largest), reciprocal(largest), Real(0));
    const Real below =
        sum_of(workers, column.rows - 1, [&](int i) { return squared_norm(scaled(column(i + 1), shrink)); });
    const V top = column(0);
    const Real norm = largest * sqrt(squared_norm(scaled(top, shrink)) + below);
    constexpr ElementOf<V> rounding = 4 * epsilon<V>;
    note_failure(status, !(is_invertible(norm) && norm > rounding * sqrt(spread<Real>(a.rows)) * above), k);

    const auto is_done = below == 0 && magnitude(top - conjugate(top)) == 0;
    const V diagonal = choose(is_done, top, V(choose(real_part(top) >= 0, -norm, norm)));
    const V weight = choose(is_done, spread<V>(0), scaled(diagonal - top, reciprocal(real_part(diagonal))));
    const V inverse = choose(is_done, spread<V>(0), reciprocal(top - diagonal));
    workers.barrier();
    share(workers, 1, [&](int) { tau(k) = weight; });
    assign(workers, column, [&](int i, int) { return i == 0 ? diagonal : column(i) * inverse; });
    reflect(workers, column, conjugate(weight), a.block(k, k + 1, a.rows - k, a.columns - k - 1));
  }
  return status;
}

/// For the factors of an m x n matrix with m >= n, and b of m rows. Op::none leaves the least-squares solution in b's
/// first n rows, and below it rows with the residual's norm. Otherwise those n rows are the right-hand side, and b
/// becomes the shortest solution of op(a) x = b.
template <class Workers, class V>
SHEAF_INLINE void solve_qr(const Workers& workers, Input<V> factors, Input<V> tau, const MatrixView<V>& b,
                           Op op = Op::none) {
  const int n = factors.columns;
  const bool forward = op == Op::none;
  factors.conjugated = tau.conjugated = op == Op::transpose;
  const auto apply_reflections = [&] {
    for (int step = 0; step < n; ++step) {
      const int k = forward ? step : n - 1 - step;
      const V weight = tau.get(k);
      reflect(workers, factors.block(k, k, b.rows - k, 1), forward ? conjugate(weight) : weight,
              b.row_range(k, b.rows));
    }
  };
  const Input<V> r = factors.row_range(0, n);
  if (forward) apply_reflections();
  solve_triangle(workers, forward ? r : r.adjoint(), forward ? Triangle::upper : Triangle::lower, Diagonal::stored,
                 b.row_range(0, n));
  if (forward) return;
  assign(workers, b.row_range(n, b.rows), [](int, int) { return spread<V>(0); });
  apply_reflections();
}

}  // namespace sheaf::dense
