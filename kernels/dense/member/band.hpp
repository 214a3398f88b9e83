// Band LU on one member, in the storage of LAPACK's gbtrf: entry (i, j) is in row lower + upper + i - j of column j,
// and the first `lower` rows are room for fill.
#pragma once

#include "kernels/dense/member/pivots.hpp"
#include "kernels/dense/member/triangle.hpp"

namespace sheaf::dense {

struct Bands {
  int lower = 0;
  int upper = 0;

  SHEAF_INLINE int storage_rows() const { return 2 * lower + upper + 1; }
  /// The square matrix, of which only entries within the bands and the fill may be used.
  template <class T>
  SHEAF_INLINE MatrixView<T> square(const MatrixView<T>& storage) const {
    return {&storage(lower + upper),
            storage.columns,
            storage.columns,
            storage.row_step,
            storage.column_step - storage.row_step,
            storage.conjugated};
  }
};

template <class Workers, class V>
SHEAF_INLINE Status<V> factor_band(const Workers& workers, const Bands& bands, const MatrixView<V>& storage,
                                   const Pivots& pivots) {
  assign(workers, storage.row_range(0, bands.lower), [](int, int) { return spread<V>(0); });
  const MatrixView<V> a = bands.square(storage);
  const int n = a.rows;
  Status<V> status = 0;
  // The columns that the exchanges so far may have filled end here.
  int reach = 0;
  for (int k = 0; k < n; ++k) {
    const int row_end = lesser(k + bands.lower + 1, n);
    choose_pivot(workers, a, pivots, k, row_end, status);
    reach = greater(reach, lesser(lowest_pivot<V>(pivots, k) + bands.upper + 1, n));
    exchange_rows(workers, a.column_range(k, reach), pivots, k);
    eliminate(workers, a, k, row_end, reach, status);
  }
  return status;
}

/// b = op(a)^-1 b.
template <class Workers, class V>
SHEAF_INLINE void solve_band(const Workers& workers, const Bands& bands, const Input<V>& factors,
                             const MatrixView<const Index>& pivots, const MatrixView<V>& b, Op op = Op::none) {
  const Input<V> a = bands.square(factors).with(op);
  const int n = a.rows;
  const int u_bands = bands.upper + (pivots.data != nullptr ? bands.lower : 0);
  const auto l_bands = [&](int k) { return lesser(bands.lower, n - k - 1); };
  if (op == Op::none) {
    sweep_lower(workers, a, bands.lower, Diagonal::unit, b, pivots);
    return sweep_lower(workers, a.turned(), u_bands, Diagonal::stored, b.upside_down());
  }
  sweep_lower(workers, a, u_bands, Diagonal::stored, b);
  for (int k = n - 2; k >= 0; --k) {
    for (int j = 0; j < b.columns; ++j) {
      const V dot = sum_of(workers, l_bands(k), [&](int i) { return a.get(k, k + 1 + i) * b(k + 1 + i, j); });
      share(workers, 1, [&](int) { b(k, j) = b(k, j) - dot; });
    }
    workers.barrier();
    exchange_rows(workers, b, pivots, k);
  }
}

}  // namespace sheaf::dense
