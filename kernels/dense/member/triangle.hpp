// Triangular solves on one member. All become a solve with a lower triangle, by a change of view.
#pragma once

#include "kernels/dense/member/pivots.hpp"
#include "kernels/dense/member/product.hpp"

namespace sheaf::dense {

/// Whether sweep_one_column() can serve.
template <class Workers>
SHEAF_INLINE bool sweeps_ahead([[maybe_unused]] const Workers& workers, [[maybe_unused]] int bands,
                               [[maybe_unused]] int columns) {
  if constexpr (Workers::is_serial)
    return false;
  else
    return columns == 1 && bands <= 2 * workers.size();
}

/// The steps of sweep_lower() for a team. Each waits for the last, so what they need of `a` is loaded several at a
/// time.
template <class Workers, class V>
SHEAF_INLINE void sweep_one_column(const Workers& workers, const Input<V>& a, int bands, Diagonal diagonal,
                                   const MatrixView<const Index>& pivots, const MatrixView<V>& b) {
  constexpr int ahead = sizeof(V) <= 8 ? 6 : 3;
  const auto row = [&](int k, int turn) {
    const int below = workers.rank() + turn * workers.size();
    return below < lesser(bands, a.rows - k - 1) ? k + 1 + below : -1;
  };
  for (int first = 0; first + 1 < a.rows; first += ahead) {
    V entries[ahead][2];
    V divisors[ahead];
    int others[ahead];
    SHEAF_UNROLL
    for (int step = 0; step < ahead; ++step) {
      const int k = lesser(first + step, a.rows - 1);
      others[step] = pivots.data != nullptr ? pivots(k) : k;
      divisors[step] = diagonal == Diagonal::stored ? a.get(k, k) : spread<V>(1);
      SHEAF_UNROLL
      for (int turn = 0; turn < 2; ++turn) {
        entries[step][turn] = row(k, turn) >= 0 ? a.get(row(k, turn), k) : spread<V>(0);
        if constexpr (requires { workers.prefetch(a.data); }) {
          if (row(k + 2 * ahead, turn) >= 0) workers.prefetch(&a(row(k + 2 * ahead, turn), k + 2 * ahead));
        }
      }
    }
    SHEAF_UNROLL
    for (int step = 0; step < ahead; ++step) {
      const int k = lesser(first + step, a.rows - 1);
      const V displaced = b(k);
      V solved = displaced;
      if (pivots.data != nullptr) {
        solved = b(others[step]);
        workers.barrier();
        if (workers.rank() == 0) b(k) = solved;
      }
      if (diagonal == Diagonal::stored) solved = solved * reciprocal(divisors[step]);
      SHEAF_UNROLL
      for (int turn = 0; turn < 2; ++turn) {
        const int i = row(k, turn);
        if (i >= 0) b(i) = minus_product(i == others[step] ? displaced : b(i), entries[step][turn], solved);
      }
      workers.barrier();
    }
  }
}

/// Solves with a lower triangle that has `bands` diagonals below its own, a column of it at a time. Each step starts
/// with its exchange, if there are pivots.
template <class Workers, class V>
SHEAF_INLINE void sweep_lower(const Workers& workers, const Input<V>& a, int bands, Diagonal diagonal,
                              const MatrixView<V>& b, const MatrixView<const Index>& pivots = {}) {
  const auto solved = [&](int k, int j) {
    return diagonal == Diagonal::unit ? b(k, j) : b(k, j) * reciprocal(a.get(k, k));
  };
  const bool ahead = sweeps_ahead(workers, bands, b.columns);
  if constexpr (!Workers::is_serial) {
    if (ahead) sweep_one_column(workers, a, bands, diagonal, pivots, b);
  }
  for (int k = 0; !ahead && k + 1 < a.rows; ++k) {
    exchange_rows(workers, b, pivots, k);
    subtract_outer(
        workers, lesser(bands, a.rows - k - 1), b.columns, b.row_range(k + 1, a.rows),
        [&](int i) { return a.get(k + 1 + i, k); }, [&](int j) { return solved(k, j); });
    workers.barrier();
  }
  // Dividing last spares each step a barrier.
  if (diagonal == Diagonal::stored) assign(workers, b, solved);
}

/// A RowStep other than 0 is that of both matrices. Knowing it frees enough registers to gain a third.
template <int Rows, int Columns, int RowStep = 0, class V>
SHEAF_FUNCTION void solve_lower_serially(Input<V> a, Diagonal diagonal, MatrixView<V> b) {
  if constexpr (RowStep != 0) {
    a.row_step = b.row_step = RowStep;
  } else if constexpr (lanes_of<V> > 1 && !is_complex<V>) {
    if (a.row_step == 1 && b.row_step == 1) return solve_lower_serially<Rows, Columns, 1>(a, diagonal, b);
    if (a.row_step == -1 && b.row_step == -1) return solve_lower_serially<Rows, Columns, -1>(a, diagonal, b);
  }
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
  const int panel = lanes_of<V> > 1 || sweeps_ahead(workers, n, b.columns) ? n : workers.panel;
  // Updating a block just before its turn writes least, but is work for a whole team only if there are many columns.
  const bool is_wide = b.columns >= 64;
  for (int first = 0; first < n; first += panel) {
    const int end = lesser(first + panel, n);
    const MatrixView<V> level = b.row_range(first, end);
    if (is_wide) subtract_product(workers, a.block(first, 0, end - first, first), b.row_range(0, first), level);
    solve_small_lower(workers, a.block(first, first, end - first, end - first), diagonal, level);
    if (!is_wide) subtract_product(workers, a.block(end, first, n - end, end - first), level, b.row_range(end, n));
  }
}

}  // namespace sheaf::dense
