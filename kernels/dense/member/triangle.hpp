// Triangular solves on one member. All become a solve with a lower triangle, by a change of view.
#pragma once

#include "kernels/dense/member/product.hpp"

namespace sheaf::dense {

/// Asks for the column that a sweep, now at column k, will need some steps on.
template <class Workers, class V>
SHEAF_INLINE void prefetch_band([[maybe_unused]] const Workers& workers, [[maybe_unused]] const MatrixView<const V>& a,
                                [[maybe_unused]] int bands, [[maybe_unused]] int k) {
  if constexpr (requires { workers.prefetch(a.data); }) {
    constexpr int ahead = 8;
    constexpr int spacing = 4;
    const int i = k + ahead + lesser(workers.rank(), bands) * spacing;
    if (i < a.rows && i <= k + ahead + bands) workers.prefetch(&a(i, k + ahead));
  }
}

/// Solves with a lower triangle that has `bands` diagonals below its own, a column of it at a time.
template <class Workers, class V>
SHEAF_INLINE void sweep_lower(const Workers& workers, const Input<V>& a, int bands, Diagonal diagonal,
                              const MatrixView<V>& b) {
  const auto solved = [&](int k, int j) {
    return diagonal == Diagonal::unit ? b(k, j) : b(k, j) * reciprocal(a.get(k, k));
  };
  for (int k = 0; k + 1 < a.rows; ++k) {
    prefetch_band(workers, a, bands, k);
    subtract_outer(
        workers, lesser(bands, a.rows - k - 1), b.columns, [&](int i, int j) -> V& { return b(k + 1 + i, j); },
        [&](int i) { return a.get(k + 1 + i, k); }, [&](int j) { return solved(k, j); });
    workers.barrier();
  }
  // Dividing last spares each step a barrier.
  if (diagonal == Diagonal::stored) assign(workers, b, solved);
}

template <int Rows, int Columns, class V>
SHEAF_FUNCTION void solve_lower_serially(const Input<V> a, Diagonal diagonal, const MatrixView<V> b) {
  for_each_tile<Rows, Columns>(b.rows, b.columns, [&]<int Height, int Width>(int top, int left) {
    Tile<V, Height, Width> x;
    x.each([&](int i, int j, V& value) { value = b(top + i, left + j); });
    x.subtract(
        top, [&](int i, int k) { return a.get(top + i, k); }, [&](int k, int j) { return b(k, left + j); });
    SHEAF_UNROLL
    for (int k = 0; k < Height; ++k) {
      if (diagonal == Diagonal::stored) {
        const V inverse = reciprocal(a.get(top + k, top + k));
        SHEAF_UNROLL
        for (V& value : x.at[k]) value = value * inverse;
      }
      SHEAF_UNROLL
      for (int i = k + 1; i < Height; ++i) {
        const V factor = a.get(top + i, top + k);
        SHEAF_UNROLL
        for (int j = 0; j < Width; ++j) x.at[i][j] = minus_product(x.at[i][j], factor, x.at[k][j]);
      }
    }
    x.each([&](int i, int j, V& value) { b(top + i, left + j) = value; });
  });
}

/// For a triangle no larger than a panel.
template <class Workers, class V>
SHEAF_INLINE void solve_small_lower(const Workers& workers, const Input<V>& a, Diagonal diagonal,
                                    const MatrixView<V>& b) {
  if constexpr (Workers::is_serial) {
    solve_lower_serially<Workers::tile_rows, Workers::tile_columns>(a, diagonal, b);
  } else if (b.columns >= lesser(8, workers.size())) {
    share(workers, b.columns, [&](int j) { solve_lower_serially<4, 1>(a, diagonal, b.column_range(j, j + 1)); });
    workers.barrier();
  } else {
    sweep_lower(workers, a, a.rows, diagonal, b);
  }
}

/// b = a^-1 b, reading one triangle of a.
template <class Workers, class V>
SHEAF_INLINE void solve_triangle(const Workers& workers, Input<V> a, Triangle triangle, Diagonal diagonal,
                                 MatrixView<V> b) {
  const int n = a.rows;
  if (triangle == Triangle::upper && n > 0) {
    a = a.turned();
    b = b.upside_down();
  }
  // Packs are solved in registers tile by tile, which needs no other blocking.
  const int panel = lanes_of<V> > 1 ? n : workers.panel;
  for (int first = 0; first < n; first += panel) {
    const int end = lesser(first + panel, n);
    solve_small_lower(workers, a.block(first, first, end - first, end - first), diagonal, b.row_range(first, end));
    subtract_product(workers, a.block(end, first, n - end, end - first), b.row_range(first, end), b.row_range(end, n));
  }
}

}  // namespace sheaf::dense
