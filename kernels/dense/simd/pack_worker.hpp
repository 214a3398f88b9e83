// Products, triangular solves and reflections on a pack of members. No entry of a pack serves two lanes, so loads and
// stores limit the speed. Everything therefore keeps a square block of the right-hand factor in registers, and streams
// rows past it.
#pragma once

#include "kernels/dense/member/triangle.hpp"
#include "kernels/dense/simd/cpu_worker.hpp"
#include "kernels/dense/simd/lookahead.hpp"

namespace sheaf::dense {

/// Selects the overloads here and in pack_lu.hpp wherever kernels/dense/member calls their general forms.
struct PackWorker : Serial {
  Lookahead& ahead;
};

/// The side of the block.
template <class V>
inline constexpr int block_size = (is_complex<V> ? 2 : 3) + (has_many_registers ? 1 : 0);

/// A position in a matrix, with steps in bytes, which an instruction can add to an address as they are.
template <class T>
class Cursor {
 public:
  template <class Entry>
  SHEAF_INLINE explicit Cursor(const MatrixView<Entry>& a)
      : at_(reinterpret_cast<Byte*>(a.data)),
        row_step_(a.row_step * Offset{sizeof(T)}),
        column_step_(a.column_step * Offset{sizeof(T)}),
        conjugated_(a.conjugated) {}

  /// The entry j places to the right.
  SHEAF_INLINE T& operator[](Offset j) const { return *reinterpret_cast<T*>(at_ + j * column_step_); }
  SHEAF_INLINE auto get(Offset j) const { return is_complex<T> && conjugated_ ? conjugate((*this)[j]) : (*this)[j]; }

  SHEAF_INLINE void move(Offset down, Offset across = 0) {
    at_ += down * row_step_ + across * column_step_;
    // A compiler that sees through this keeps a pointer for each entry of a block, and runs out of registers.
    if (!__builtin_constant_p(column_step_)) asm("" : "+r"(at_));
  }
  SHEAF_INLINE Cursor moved(Offset down, Offset across) const {
    Cursor other = *this;
    other.move(down, across);
    return other;
  }

 private:
  using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
  Byte* at_;
  Offset row_step_;
  Offset column_step_;
  bool conjugated_;
};

/// The pieces of `count` columns, as body<width>(first).
template <int Width, class Body>
SHEAF_INLINE void for_each_block(int count, const Body& body) {
  int first = 0;
  for (; first + Width <= count; first += Width) body.template operator()<Width>(first);
  with_constant<1, Width - 1>(
      count - first, [&]<int Rest>() __attribute__((always_inline)) { body.template operator()<Rest>(first); });
}

/// row -= a x, for the first `depth` entries at `a`.
template <class V, int Depth, int Width>
SHEAF_INLINE void subtract_row(V (&row)[Width], const Cursor<const V>& a, const Tile<V, Depth, Width>& x, int depth) {
  SHEAF_UNROLL
  for (int k = 0; k < depth; ++k) {
    const V factor = a.get(k);
    SHEAF_UNROLL
    for (int j = 0; j < Width; ++j) row[j] = minus_product(row[j], factor, x.at[k][j]);
  }
}

template <class V, int Width>
SHEAF_INLINE void read_row(V (&row)[Width], const Cursor<V>& from) {
  SHEAF_UNROLL
  for (int j = 0; j < Width; ++j) row[j] = from[j];
}

/// Also moves to the next row.
template <class V, int Width>
SHEAF_INLINE void write_row(const V (&row)[Width], Cursor<V>& to) {
  // Addresses shared with the loads would each take an instruction.
  to.move(0);
  SHEAF_UNROLL
  for (int j = 0; j < Width; ++j) to[j] = row[j];
  to.move(1);
}

/// c -= a x, or without reading it c = -a x.
template <bool Reads, class V, int Depth, int Width>
SHEAF_INLINE void stream_rows(int rows, Cursor<const V> a, const Tile<V, Depth, Width>& x, Cursor<V> c) {
  for (; rows > 0; --rows, a.move(1)) {
    V row[Width];
    SHEAF_UNROLL
    for (int j = 0; j < Width; ++j) row[j] = Reads ? c[j] : spread<V>(0);
    subtract_row(row, a, x, Depth);
    write_row(row, c);
  }
}

/// c = alpha a b + c, or without that last term. `a` has at least one column.
template <class V>
[[gnu::noinline]] void add_product(Lookahead& ahead, PlainOf<V> alpha, const Input<V>& a, const Input<V>& b,
                                   bool keeps_c, const MatrixView<V>& c) {
  constexpr int block = block_size<V>;
  const V scale = spread<V>(0) - spread<V>(alpha);
  const int rows = c.rows;
  const int depth = a.columns;
  const int first_depth = (depth - 1) % block + 1;
  for_each_block<block>(
      c.columns, [&]<int Width>(int column) __attribute__((always_inline)) {
        Cursor<const V> left(a);
        Cursor<const V> right = Cursor<const V>(b).moved(0, column);
        const Cursor<V> result = Cursor<V>(c).moved(0, column);
        const auto pass = [&]<int Depth>(bool reads) __attribute__((always_inline)) {
          ahead.step();
          Tile<V, Depth, Width> x;
          SHEAF_UNROLL
          for (int k = 0; k < Depth; ++k, right.move(1)) {
            SHEAF_UNROLL
            for (int j = 0; j < Width; ++j) x.at[k][j] = scale * right.get(j);
          }
          reads ? stream_rows<true>(rows, left, x, result) : stream_rows<false>(rows, left, x, result);
          left.move(0, Depth);
        };
        with_constant<1, block - 1>(
            first_depth, [&]<int Depth>() __attribute__((always_inline)) { pass.template operator()<Depth>(keeps_c); });
        for (int k = first_depth % block; k < depth; k += block) pass.template operator()<block>(keeps_c || k > 0);
      });
}

template <class T, class V>
SHEAF_INLINE void multiply(const PackWorker& worker, const Blend<T>& blend, const Input<V>& a, const Input<V>& b,
                           const MatrixView<V>& c) {
  const bool has_product = a.columns > 0 && magnitude(blend.alpha) != 0;
  const bool scales_c = blend.reads_c() ? magnitude(blend.beta - spread<T>(1)) != 0 : !has_product;
  share(worker, c.rows, scales_c ? c.columns : 0, [&](int i, int j) {
    if (blend.covers(i, j)) c(i, j) = blend.reads_c() ? spread<V>(blend.beta) * c(i, j) : spread<V>(0);
  });
  if (!has_product) return;
  if (blend.part == Triangle::both) return add_product<V>(worker.ahead, blend.alpha, a, b, blend.reads_c(), c);

  const auto add = [&](int top, int bottom, int left, int right) {
    bottom = lesser(bottom, c.rows);
    if (top >= bottom) return;
    add_product<V>(worker.ahead, blend.alpha, a.row_range(top, bottom), b.column_range(left, right), blend.reads_c(),
                   c.block(top, left, bottom - top, right - left));
  };
  // The rows that a block of columns has whole, and then those that the diagonal cuts.
  const bool is_lower = blend.part == Triangle::lower;
  for (int left = 0; left < c.columns; left += block_size<V>) {
    const int right = lesser(left + block_size<V>, c.columns);
    add(is_lower ? right - 1 : 0, is_lower ? c.rows : left + 1, left, right);
    for (int k = left + 1; k < right; ++k) is_lower ? add(k - 1, k, left, k) : add(k, k + 1, k, right);
  }
}

/// Solves for the first `Depth` rows of b, and takes them out of the rest. Null `inverses` mean a unit diagonal.
template <int Depth, int Width, class V>
SHEAF_INLINE void eliminate_block(Cursor<const V> lower, const V* inverses, int rows, Cursor<V> b) {
  Tile<V, Depth, Width> x;
  SHEAF_UNROLL
  for (int i = 0; i < Depth; ++i, lower.move(1)) {
    read_row(x.at[i], b);
    subtract_row(x.at[i], lower, x, i);
    if (inverses != nullptr) {
      SHEAF_UNROLL
      for (V& value : x.at[i]) value = value * inverses[i];
    }
    write_row(x.at[i], b);
  }
  stream_rows<true>(rows - Depth, lower, x, b);
}

template <class V>
[[gnu::noinline]] void solve_small_lower(const PackWorker& worker, const Input<V>& a, Diagonal diagonal,
                                         const MatrixView<V>& b) {
  constexpr int block = block_size<V>;
  // Blocks side by side do not wait for each other, so each step takes as many columns as stay in the nearest cache.
  constexpr int in_cache = 20000 / sizeof(V);
  const int group = Offset{b.rows} * b.columns <= in_cache ? b.columns : block * (1 + in_cache / block / b.rows);
  Lookahead& ahead = worker.ahead;
  for (int first = 0; first < b.columns; first += group) {
    const int columns = lesser(group, b.columns - first);
    Cursor<const V> lower(a);
    Cursor<V> level = Cursor<V>(b).moved(0, first);
    int rows = a.rows;
    const auto in_blocks = [&]<int Depth>() __attribute__((always_inline)) {
      for (; rows >= Depth; rows -= Depth, lower.move(Depth, Depth), level.move(Depth)) {
        V inverses[Depth];
        if (diagonal == Diagonal::stored) {
          SHEAF_UNROLL
          for (int k = 0; k < Depth; ++k) inverses[k] = reciprocal(lower.moved(k, 0).get(k));
        }
        Cursor<V> at = level;
        for_each_block<block>(
            columns, [&]<int Width>(int /*left*/) __attribute__((always_inline)) {
              ahead.step();
              eliminate_block<Depth, Width>(lower, diagonal == Diagonal::stored ? inverses : nullptr, rows, at);
              at.move(0, Width);
            });
      }
    };
    in_blocks.template operator()<block>();
    in_blocks.template operator()<1>();
  }
}

template <class V>
[[gnu::noinline]] void reflect(const PackWorker& worker, const Input<V>& column, const V& weight,
                               const MatrixView<V>& b) {
  const int rows = b.rows - 1;
  const Cursor<const V> direction = Cursor<const V>(column).moved(1, 0);
  worker.ahead.step();
  for_each_block<block_size<V>>(
      b.columns, [&]<int Width>(int first) __attribute__((always_inline)) {
        Cursor<V> top = Cursor<V>(b).moved(0, first);
        Tile<V, 1, Width> amounts;
        read_row(amounts.at[0], top);
        Cursor<const V> along = direction;
        Cursor<V> at = top.moved(1, 0);
        for (int i = 0; i < rows; ++i, along.move(1), at.move(1)) {
          const V entry = conjugate(along.get(0));
          amounts.each([&](int, int j, V& dot) { dot = dot + entry * at[j]; });
        }
        amounts.each([&](int, int j, V& amount) {
          amount = weight * amount;
          top[j] = top[j] - amount;
        });
        stream_rows<true>(rows, direction, amounts, top.moved(1, 0));
      });
}

}  // namespace sheaf::dense
