// Cholesky's factorisation a = L L^H on one member. L replaces the lower triangle, and the upper one is not used.
#pragma once

#include "kernels/dense/member/lu.hpp"

namespace sheaf::dense {

template <class Workers, class V>
SHEAF_INLINE Status<V> factor_cholesky(const Workers& workers, const MatrixView<V>& a) {
  using Real = RealOf<V>;
  using std::sqrt;
  Status<V> status = 0;
  const int n = a.rows;
  for (int first = 0; first < n; first += workers.panel) {
    const int end = lesser(first + workers.panel, n);
    const Input<V> level = a.block(first, 0, end - first, first);
    subtract_product(workers, level, level.adjoint(), a.block(first, first, end - first, end - first), Triangle::lower);
    subtract_product(workers, a.block(end, 0, n - end, first), level.adjoint(),
                     a.block(end, first, n - end, end - first));
    for (int k = first; k < end; ++k) {
      const MatrixView<V> column = a.block(k, k, n - k, 1);
      share(workers, column.rows, [&](int i) {
        V value = column(i);
        for (int j = first; j < k; ++j) value = minus_product(value, a(k + i, j), conjugate(a(k, j)));
        column(i) = value;
      });
      workers.barrier();
      const Real pivot = real_part(column(0));
      const auto usable = pivot > 0 && is_invertible(pivot);
      note_failure(status, !usable, k);
      const Real root = sqrt(choose(usable, pivot, Real(1)));
      const Real inverse = reciprocal(root);
      workers.barrier();
      share(workers, column.rows, [&](int i) { column(i) = i == 0 ? V(root) : scaled(column(i), inverse); });
      workers.barrier();
    }
  }
  return status;
}

template <class Workers, class V>
SHEAF_INLINE void solve_cholesky(const Workers& workers, const Input<V>& factor, const MatrixView<V>& b) {
  substitute(workers, Sweeps::of_cholesky(), factor, {}, b);
}

}  // namespace sheaf::dense
