// Products and inverses of the square blocks of a pack of lines, which are column-major without gaps.
#pragma once

#include "kernels/dense/run_simd.hpp"
#include "kernels/lines/simd_pack.hpp"

namespace sheaf::simd_lines {

/// The size of the fewest and most even pieces of `total` that are no larger than `most`.
constexpr int even_piece(int total, int most) { return divide_up(total, divide_up(total, most)); }

/// c = start - a b if it `Subtracts`, or else a b.
template <int N, bool Subtracts, class V>
SHEAF_INLINE void multiply_blocks(int size, const V* start, const V* a, const V* b, V* c) {
  if constexpr (N == 0) {
    if (Subtracts) std::copy_n(start, size * size, c);
    dense::multiply(dense::CpuWorker<V>{}, dense::Blend<Scalar>{Subtracts ? -1 : 1, Subtracts ? 1 : 0}, {a, size, size},
                    {b, size, size}, dense::MatrixView<V>{c, size, size});
  } else {
    constexpr int rows = even_piece(N, dense::has_many_registers || N == 5 ? 5 : N == 4 ? 4 : 3);
    constexpr int columns = even_piece(N, dense::has_many_registers ? 5 : rows == 5 ? 2 : 3);
    for_each_piece<N, columns>(
        N, [&]<int Width>(int left) __attribute__((always_inline)) {
          for_each_piece<N, rows>(
              N, [&]<int Height>(int top) __attribute__((always_inline)) {
                V sums[Width][Height];
                const int corner = top + left * N;
                SHEAF_UNROLL
                for (int j = 0; j < Width; ++j) {
                  SHEAF_UNROLL
                  for (int i = 0; i < Height; ++i) sums[j][i] = Subtracts ? start[corner + i + j * N] : V(0);
                }
                constexpr int together = N <= 5 ? N : 1;
                SHEAF_UNROLL_BY(1)
                for (int first = 0; first < N; first += together) {
                  SHEAF_UNROLL
                  for (int k = first; k < first + together; ++k) {
                    SHEAF_UNROLL
                    for (int i = 0; i < Height; ++i) {
                      const V factor = a[top + i + k * N];
                      SHEAF_UNROLL
                      for (int j = 0; j < Width; ++j) {
                        const V product = factor * b[k + (left + j) * N];
                        sums[j][i] = Subtracts ? sums[j][i] - product : sums[j][i] + product;
                      }
                    }
                  }
                }
                SHEAF_UNROLL
                for (int j = 0; j < Width; ++j) {
                  SHEAF_UNROLL
                  for (int i = 0; i < Height; ++i) c[corner + i + j * N] = sums[j][i];
                }
              });
        });
  }
}

/// The row exchanges of one inversion. Most blocks need none, so they are kept out of the way of the arithmetic.
/// Pivots stay in packs, since a trip through each lane's index would cost more than the exchange.
template <int N, class V>
class Exchanges {
 public:
  /// `room` is for a value for each row.
  Exchanges(V* block, int size, V* room) : block_(block), size_(size), pivots_(room) {}

  /// Exchanges row k in the lanes that `are_beaten`.
  [[gnu::noinline]] void pivot(int k, const auto are_beaten) {
    for (; steps_ < k; ++steps_) pivots_[steps_] = V(steps_);
    steps_ = k + 1;
    dense::PivotSearch<V> search(k);
    for (int i = k; i < size(); ++i) search.consider(block_[i + k * size()], i);
    pivots_[k] = dense::choose(are_beaten, search.row, V(k));
    exchange(k, 1, size());
  }

  /// Turns the inverse of the exchanged block into that of the given one.
  SHEAF_INLINE void undo() {
    if (steps_ > 0) exchange_columns();
  }

 private:
  SHEAF_INLINE int size() const { return N > 0 ? N : size_; }

  [[gnu::noinline]] void exchange_columns() {
    while (steps_ > 0) exchange(--steps_, size(), 1);
  }

  /// Of rows or columns that are `apart`, and whose own entries are `along` apart.
  SHEAF_INLINE void exchange(int k, int apart, int along) {
    const V others = pivots_[k];
    V* const top = block_ + k * apart;
    for (int i = k + 1; i < size(); ++i) {
      const auto takes = others == V(i);
      // For small blocks a wrong guess at this branch costs more than the work.
      if (size() > 6 && !in_any_lane(takes)) continue;
      V* const other = block_ + i * apart;
      for (int j = 0; j < size() * along; j += along) {
        const V old_top = top[j];
        top[j] = dense::choose(takes, other[j], old_top);
        other[j] = dense::choose(takes, old_top, other[j]);
      }
    }
  }

  V* block_;
  int size_;
  V* pivots_;
  int steps_ = 0;
};

/// The Gauss-Jordan steps of the `Width` columns from `first`, on those columns alone.
template <int Width, class V>
SHEAF_INLINE void invert_panel(V* a, int size, int first, auto& exchanges) {
  V* const panel = a + first * size;
  SHEAF_UNROLL
  for (int c = 0; c < Width; ++c) {
    const int k = first + c;
    V* const column = panel + c * size;
    // As on a GPU, a pivot is kept unless another is over four times as large.
    const V diagonal = 4 * dense::magnitude(column[k]);
    auto is_beaten = diagonal < 0;
    for (int i = k + 1; i < size; ++i) is_beaten |= dense::magnitude(column[i]) > diagonal;
    if (in_any_lane(is_beaten)) [[unlikely]]
      exchanges.pivot(k, is_beaten);
    const V inverse = 1 / column[k];
    V row[Width];
    SHEAF_UNROLL
    for (int j = 0; j < Width; ++j) row[j] = j == c ? -inverse : panel[k + j * size] * inverse;
    for (int i = 0; i < size; ++i) {
      const V factor = column[i];
      SHEAF_UNROLL
      for (int j = 0; j < Width; ++j)
        panel[i + j * size] = j == c ? factor * row[j] : panel[i + j * size] - factor * row[j];
    }
    SHEAF_UNROLL
    for (int j = 0; j < Width; ++j) panel[k + j * size] = j == c ? inverse : row[j];
  }
}

/// Applies the steps of the `Depth` columns from `first` to the `Width` columns at `target`.
template <int Depth, int Width, class V>
SHEAF_INLINE void apply_panel(const V* a, int size, int first, V* target) {
  V rows[Width][Depth];
  SHEAF_UNROLL
  for (int j = 0; j < Width; ++j) {
    SHEAF_UNROLL
    for (int k = 0; k < Depth; ++k) rows[j][k] = std::exchange(target[first + k + j * size], V(0));
  }
  const V* const panel = a + first * size;
#pragma GCC ivdep
  SHEAF_UNROLL_BY(1)
  for (int i = 0; i < size; ++i) {
    V factors[Depth];
    SHEAF_UNROLL
    for (int k = 0; k < Depth; ++k) factors[k] = panel[i + k * size];
    SHEAF_UNROLL
    for (int j = 0; j < Width; ++j) {
      V sum = target[i + j * size];
      SHEAF_UNROLL
      for (int k = 0; k < Depth; ++k) sum += factors[k] * rows[j][k];
      target[i + j * size] = sum;
    }
  }
}

/// Inverts in place by Gauss-Jordan elimination with partial pivoting, which takes size^3 multiply-adds where LU and
/// its solves take a third more. A zero pivot leaves entries that are not finite.
template <int N, class V>
SHEAF_INLINE void invert_block(V* a, int size, auto& exchanges) {
  constexpr int panel = N > 0 && N <= 5 ? N : 3;
  for_each_piece<N, panel>(
      size, [&]<int Depth>(int first) __attribute__((always_inline)) {
        invert_panel<Depth>(a, size, first, exchanges);
        if constexpr (panel != N) {
          for_each_piece<N, panel>(
              size, [&]<int Width>(int left) __attribute__((always_inline)) {
                if (left == first) return;
                apply_panel<Depth, Width>(a, size, first, a + left * size);
              });
        }
      });
  exchanges.undo();
}

}  // namespace sheaf::simd_lines
