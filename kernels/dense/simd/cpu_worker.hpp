// A CPU thread as the Workers of kernels/dense/member, which gives a lone member SIMD down its columns.
#pragma once

#include "kernels/dense/member/qr.hpp"
#include "kernels/dense/simd/packs.hpp"

namespace sheaf::dense {

/// Consecutive rows of a matrix as the lanes of packs. The second pack starts `overlap` rows early.
template <class T>
struct RowPacks {
  using Value = RealPack<std::remove_const_t<T>>;
  T* data;
  Offset column_step;
  int overlap;
  int columns;
  /// Only products that may overhang read this.
  int rows = 0;

  SHEAF_INLINE T* at(int i, Offset j) const {
    return data + j * column_step + (i > 0 ? Offset{i} * lanes_of<Value> - overlap : 0);
  }
  SHEAF_INLINE Value get(int i, Offset j) const { return {at(i, j), std::experimental::element_aligned}; }
  SHEAF_INLINE void set(int i, Offset j, const Value& value) const {
    value.copy_to(at(i, j), std::experimental::element_aligned);
  }
};

/// A matrix whose steps need no widening inside a loop.
template <class T>
struct WideView {
  const T* data;
  Offset row_step;
  Offset column_step;
  SHEAF_INLINE T get(Offset i, Offset j) const { return data[i * row_step + j * column_step]; }
};

/// A whole product with SIMD down the columns of a and c, which are contiguous and fill at least one pack. Rows that do
/// not fill the packs make the first two overlap. Those are in one tile, which reads all before it writes.
template <class T>
[[gnu::noinline]] void multiply_by_columns(T alpha, T beta, const Input<T>& a, const Input<T>& b,
                                           const MatrixView<T>& c) {
  constexpr int lanes = lanes_of<RealPack<T>>;
  constexpr int height = 4;
  constexpr int width = has_many_registers ? 4 : 3;
  // A strip of a stays in cache for this many columns.
  constexpr int group = 8 * width;
  const int packs = divide_up(c.rows, lanes);
  const auto same = [](int i) { return i; };
  for (int first = 0; first < c.columns; first += group) {
    const int end = lesser(first + group, c.columns);
    for (int pack = 0; pack < packs; pack += height) {
      const int overlap = pack == 0 ? packs * lanes - c.rows : 0;
      const int top = pack == 0 ? 0 : c.rows - (packs - pack) * lanes;
      const RowPacks<const T> left{a.data + top, a.column_step, overlap, a.columns};
      with_constant<1, height>(lesser(height, packs - pack), [&]<int Height>() {
        for (int j = first; j < end; j += width) {
          const WideView<T> right{b.data + j * b.column_step, b.row_step, b.column_step};
          const RowPacks<T> result{&c(top, j), c.column_step, overlap, width};
          with_constant<1, width>(
              lesser(width, end - j), [&]<int Width>() __attribute__((always_inline)) {
                multiply_tile<Height, Width, false>(Blend<T>{alpha, beta}, left, right, result, same, same);
              });
        }
      });
    }
  }
}

/// Whether multiply_by_columns() can serve, if need be with both matrices upside down.
template <class T>
SHEAF_INLINE bool has_simd_columns(const Blend<T>& blend, const Input<T>& a, const Input<T>& c) {
  return blend.part == Triangle::both && a.row_step == c.row_step && std::abs(a.row_step) == 1 &&
         c.rows >= lanes_of<RealPack<T>>;
}

template <class V>
struct CpuWorker : Serial {
  static constexpr int tile_rows = is_real_pack<V> ? 4 : 2;
  static constexpr int tile_columns = !is_real_pack<V> ? 2 : has_many_registers ? 4 : 3;

  /// Does a lone member's product with SIMD along its columns if it can, and then leaves no columns in `c`.
  void multiply_top(const Blend<V>& blend, Input<V>& a, const Input<V>& b,
                    MatrixView<V>& c) const requires std::is_arithmetic_v<V> {
    if (!has_simd_columns<V>(blend, a, c)) return;
    if (a.row_step < 0) {
      a = a.upside_down();
      c = c.upside_down();
    }
    multiply_by_columns<V>(blend.alpha, blend.beta, a, b, c);
    c.columns = 0;
  }
};

// The steps that take a lone member's time outside products, with SIMD down its columns where those are contiguous.

template <class T>
SHEAF_INLINE void subtract_multiple(int count, T* column, const T* other, T factor) {
#pragma omp simd
  for (int i = 0; i < count; ++i) column[i] = minus_product(column[i], other[i], factor);
}

template <std::floating_point T>
[[gnu::noinline]] void eliminate(const CpuWorker<T>& /*worker*/, const MatrixView<T>& a, int k, int row_end,
                                 int column_end, T& status) {
  const int rows = row_end - k - 1;
  if (a.row_step != 1 || rows < lanes_of<RealPack<T>>) return eliminate(Serial{}, a, k, row_end, column_end, status);
  const Divider<T> divided(a(k, k), k, status);
  T* const multipliers = &a(k + 1, k);
#pragma omp simd
  for (int i = 0; i < rows; ++i) multipliers[i] = divided(multipliers[i]);
  for (int j = k + 1; j < column_end; ++j) subtract_multiple(rows, &a(k + 1, j), multipliers, a(k, j));
}

template <std::floating_point T>
[[gnu::noinline]] void reflect(const CpuWorker<T>& /*worker*/, const Input<T>& column, const T& weight,
                               const MatrixView<T>& b) {
  const int rows = b.rows - 1;
  if (column.row_step != 1 || b.row_step != 1 || rows < lanes_of<RealPack<T>>)
    return reflect(Serial{}, column, weight, b);
  const T* const direction = &column(1);
  for (int j = 0; j < b.columns; ++j) {
    T* const rest = &b(1, j);
    T dot = 0;
#pragma omp simd reduction(+ : dot)
    for (int i = 0; i < rows; ++i) dot += direction[i] * rest[i];
    const T amount = weight * (b(0, j) + dot);
    b(0, j) -= amount;
    subtract_multiple(rows, rest, direction, amount);
  }
}

}  // namespace sheaf::dense
