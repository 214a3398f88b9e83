// Matrix products on one member.
#pragma once

#include "kernels/dense/member/workers.hpp"

namespace sheaf::dense {

template <class V, int Rows, int Columns>
struct Tile {
  V at[Rows][Columns];

  template <class Body>
  SHEAF_INLINE void each(const Body& body) {
    SHEAF_UNROLL
    for (int j = 0; j < Columns; ++j) {
      SHEAF_UNROLL
      for (int i = 0; i < Rows; ++i) body(i, j, at[i][j]);
    }
  }

  /// Subtracts left(i, k) right(k, j) for each k in turn. The factors of `Together` steps are loaded at once.
  template <int Together = 1, class Left, class Right>
  SHEAF_INLINE void subtract(int depth, const Left& left, const Right& right) {
    int first = 0;
    for (; Together > 1 && first + Together <= depth; first += Together) {
      Tile<V, Rows, Together> lefts;
      Tile<V, Together, Columns> rights;
      lefts.each([&](int i, int k, V& value) { value = left(i, first + k); });
      rights.each([&](int k, int j, V& value) { value = right(first + k, j); });
      SHEAF_UNROLL
      for (int k = 0; k < Together; ++k)
        each([&](int i, int j, V& sum) { sum = minus_product(sum, lefts.at[i][k], rights.at[k][j]); });
    }
    for (int k = first; k < depth; ++k) {
      V row[Columns];
      SHEAF_UNROLL
      for (int j = 0; j < Columns; ++j) row[j] = right(k, j);
      SHEAF_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const V factor = left(i, k);
        SHEAF_UNROLL
        for (int j = 0; j < Columns; ++j) at[i][j] = minus_product(at[i][j], factor, row[j]);
      }
    }
  }
};

/// Calls body<rows, columns>(i, j) for tiles that cover a matrix, each column of tiles from the top.
template <int Rows, int Columns, class Body>
SHEAF_INLINE void for_each_tile(int rows, int columns, const Body& body) {
  for (int j = 0; j < columns; j += Columns) {
    with_constant<1, Columns>(lesser(Columns, columns - j), [&]<int Width>() {
      int i = 0;
      for (; i + Rows <= rows; i += Rows) body.template operator()<Rows, Width>(i, j);
      with_constant<1, Rows - 1>(rows - i, [&]<int Height>() { body.template operator()<Height, Width>(i, j); });
    });
  }
}

/// The scalars of c = alpha a b + beta c, and the part of c to compute.
template <class T>
struct Blend {
  T alpha;
  T beta;
  Triangle part = Triangle::both;

  SHEAF_INLINE bool covers(int i, int j) const {
    return part == Triangle::both || (part == Triangle::lower ? i >= j : i <= j);
  }
  SHEAF_INLINE bool reads_c() const { return !(magnitude(beta) == 0); }
  SHEAF_INLINE bool only_subtracts() const {
    return magnitude(alpha + spread<T>(1)) == 0 && magnitude(beta - spread<T>(1)) == 0;
  }
};

/// The entries of c in rows row(i) and columns column(j), which rise. One past the last is skipped.
template <int Rows, int Columns, bool MayOverhang, class T, class A, class B, class C, class Row, class Column>
SHEAF_INLINE void multiply_tile(const Blend<T>& blend, const A& a, const B& b, const C& c, const Row& row,
                                const Column& column) {
  using V = typename C::Value;
  if (!blend.covers(row(Rows - 1), column(0)) && !blend.covers(row(0), column(Columns - 1))) return;
  const auto safe_row = [&](int i) { return MayOverhang ? lesser(row(i), c.rows - 1) : row(i); };
  const auto safe_column = [&](int j) { return MayOverhang ? lesser(column(j), c.columns - 1) : column(j); };
  const auto is_inside = [&](int i, int j) { return !MayOverhang || (row(i) < c.rows && column(j) < c.columns); };
  Tile<V, Rows, Columns> sums;
  // Starting from c, a blocked factorisation rounds exactly as an unblocked one does.
  const bool from_c = blend.only_subtracts();
  if (from_c) {
    sums.each([&](int i, int j, V& sum) { sum = is_inside(i, j) ? c.get(row(i), column(j)) : spread<V>(0); });
  } else {
    sums.each([&](int, int, V& sum) { sum = spread<V>(0); });
  }
  // A team's operands may be far from it in memory.
  sums.template subtract<!MayOverhang     ? 1
                         : Rows == 1      ? 8
                         : sizeof(V) <= 8 ? 3
                                          : 2>(
      magnitude(blend.alpha) == 0 ? 0 : a.columns, [&](int i, int k) { return a.get(safe_row(i), k); },
      [&](int k, int j) { return V(b.get(k, safe_column(j))); });
  if (!from_c) {
    sums.each([&](int, int, V& sum) { sum = minus_product(spread<V>(0), spread<V>(blend.alpha), sum); });
    if (blend.reads_c()) {
      sums.each([&](int i, int j, V& sum) {
        if (is_inside(i, j)) sum = sum + spread<V>(blend.beta) * c.get(row(i), column(j));
      });
    }
  }
  const bool covered = blend.part == Triangle::both;
  if (covered && !MayOverhang) return sums.each([&](int i, int j, V& sum) { c.set(row(i), column(j), sum); });
  sums.each([&](int i, int j, V& sum) {
    if (is_inside(i, j) && blend.covers(row(i), column(j))) c.set(row(i), column(j), sum);
  });
}

template <int Rows, int Columns, class T, class A, class B, class C>
SHEAF_FUNCTION void multiply_serially(const Blend<T> blend, const A a, const B b, const C c) {
  for_each_tile<Rows, Columns>(c.rows, c.columns, [&]<int Height, int Width>(int top, int left) {
    multiply_tile<Height, Width, false>(
        blend, a, b, c, [&](int i) { return top + i; }, [&](int j) { return left + j; });
  });
}

/// A thread's rows lie apart, so that neighbouring threads read neighbouring entries.
template <int Rows, int Columns, class Workers, class T, class V>
SHEAF_INLINE void multiply_together(const Workers& workers, const Blend<T>& blend, const Input<V>& a, const Input<V>& b,
                                    const MatrixView<V>& c) {
  const int down = divide_up(c.rows, Rows);
  share(workers, down * divide_up(c.columns, Columns), [&](int tile) {
    const int across = tile / down;
    const int top = tile - across * down;
    multiply_tile<Rows, Columns, true>(
        blend, a, b, c, [&](int i) { return top + i * down; }, [&](int j) { return across * Columns + j; });
  });
}

/// c = alpha a b + beta c. With beta = 0, c is not read; with alpha = 0, a and b are not.
template <class Workers, class T, class V>
SHEAF_INLINE void multiply(const Workers& workers, const Blend<T>& blend, Input<V> a, const Input<V>& b,
                           MatrixView<V> c) {
  constexpr int rows = Workers::tile_rows;
  constexpr int columns = Workers::tile_columns;
  if constexpr (requires { workers.multiply_top(blend, a, b, c); }) workers.multiply_top(blend, a, b, c);
  if constexpr (Workers::is_serial) {
    multiply_serially<rows, columns>(blend, a, b, c);
  } else if (c.columns > 1 && 2 * c.rows * c.columns >= rows * columns * workers.size()) {
    multiply_together<rows, columns>(workers, blend, a, b, c);
  } else {
    multiply_together<1, 1>(workers, blend, a, b, c);
  }
  workers.barrier();
}

/// The plain number of which V holds one in each lane.
template <class V>
using PlainOf =
    std::conditional_t<lanes_of<V> == 1, V, std::conditional_t<is_complex<V>, Complex<ElementOf<V>>, ElementOf<V>>>;

/// c -= a b.
template <class Workers, class V>
SHEAF_INLINE void subtract_product(const Workers& workers, const Input<V>& a, const Input<V>& b, const MatrixView<V>& c,
                                   Triangle part = Triangle::both) {
  using T = PlainOf<V>;
  if (a.columns > 0 && c.rows > 0 && c.columns > 0)
    multiply(workers, Blend<T>{spread<T>(-1), spread<T>(1), part}, a, b, c);
}

}  // namespace sheaf::dense
