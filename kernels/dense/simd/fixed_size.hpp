// The smallest members on a CPU, where loops would cost more than their work: a pack of N x N matrices, column-major
// without gaps, with every loop unrolled.
#pragma once

#include "kernels/dense/kernels.hpp"
#include "kernels/dense/simd/pack_lu.hpp"

namespace sheaf::dense {

/// Above these the loops of pack_worker.hpp are as fast, and 0 stands for none.
template <class Kernel>
inline constexpr int largest_fixed_size = 0;
template <>
inline constexpr int largest_fixed_size<LuKernel> = 6;
template <class T>
inline constexpr int largest_fixed_size<ProductKernel<T>> = 10;
template <class T>
inline constexpr int largest_fixed_size<SubstitutionKernel<T>> = 10;

template <int N, class V>
SHEAF_INLINE MatrixView<V> fixed(const MatrixView<V>& a) {
  return {a.data, N, a.columns, 1, N};
}

/// Whether run_fixed() takes this kernel, given that all matrices have the rows of `last`, and the first is square.
bool has_fixed_form(const LuKernel& /*kernel*/, const auto& /*last*/) { return true; }
template <class T>
bool has_fixed_form(const ProductKernel<T>& kernel, const auto& /*last*/) {
  return kernel.blend.part == Triangle::both && kernel.blend.alpha != 0;
}
template <class T>
bool has_fixed_form(const SubstitutionKernel<T>& kernel, const auto& last) {
  const bool is_quicker = last.rows <= 6 || last.columns <= kernel.few_columns;
  return is_quicker && kernel.alpha != 0 && !kernel.from_identity && !kernel.sweeps.mirrored &&
         kernel.sweeps.exchanges == Sweeps::Exchanges::before;
}

/// Exchanges row k of a tile, in each lane, with the row that `rows` names.
template <class V, int N, int Columns>
SHEAF_INLINE void exchange_fixed(Tile<V, N, Columns>& a, int k, const V& rows) {
  SHEAF_UNROLL
  for (int i = k + 1; i < N; ++i) {
    const auto takes = rows == spread<V>(i);
    SHEAF_UNROLL
    for (int j = 0; j < Columns; ++j) {
      const V top = a.at[k][j];
      a.at[k][j] = choose(takes, a.at[i][j], top);
      a.at[i][j] = choose(takes, top, a.at[i][j]);
    }
  }
}

template <int N, class V>
SHEAF_INLINE V run_fixed(const LuKernel& /*kernel*/, const std::array<MatrixView<V>, 1>& m, const Pivots& pivots) {
  const MatrixView<V> home = fixed<N>(m[0]);
  StepWatch<V> watch;
  if (pivots.data == nullptr) {
    factor_in_order<N>(Cursor<V>(home), N, watch);
    return watch.status(home);
  }
  Tile<V, N, N> a;
  a.each([&](int i, int j, V& value) { value = home(i, j); });
  SHEAF_UNROLL
  for (int k = 0; k < N; ++k) {
    PivotSearch<V> search(k);
    SHEAF_UNROLL
    for (int i = k; i < N; ++i) search.consider(a.at[i][k], i);
    record_pivots(pivots, k, k + 1 < N ? search.row : spread<V>(k));
    if (any_of(search.row != spread<V>(k))) exchange_fixed(a, k, search.row);
    watch.see_pivot(a.at[k][k]);
    const V inverse = reciprocal(a.at[k][k]);
    SHEAF_UNROLL
    for (int i = k + 1; i < N; ++i) {
      a.at[i][k] = quotient(a.at[i][k], a.at[k][k], inverse);
      SHEAF_UNROLL
      for (int j = k + 1; j < N; ++j) a.at[i][j] = minus_product(a.at[i][j], a.at[i][k], a.at[k][j]);
    }
  }
  a.each([&](int i, int j, V& value) { home(i, j) = value; });
  return watch.status(home);
}

template <int N, class T, class V>
SHEAF_INLINE V run_fixed(const ProductKernel<T>& kernel, const std::array<MatrixView<V>, 3>& m,
                         const Pivots& /*pivots*/) {
  const MatrixView<V> a = fixed<N>(m[0]);
  const MatrixView<V> b = fixed<N>(m[1]);
  const MatrixView<V> c = fixed<N>(m[2]);
  for (int j = 0; j < c.columns; ++j) {
    Tile<V, N, 1> sums;
    sums.each([&](int i, int, V& sum) { sum = a(i, 0) * b(0, j); });
    SHEAF_UNROLL
    for (int k = 1; k < N; ++k) sums.each([&](int i, int, V& sum) { sum += a(i, k) * b(k, j); });
    if (kernel.blend.reads_c()) {
      sums.each([&](int i, int, V& sum) { c(i, j) = kernel.blend.alpha * sum + kernel.blend.beta * c(i, j); });
    } else {
      sums.each([&](int i, int, V& sum) { c(i, j) = kernel.blend.alpha * sum; });
    }
  }
  return 0;
}

template <int N, class T, class V>
SHEAF_INLINE V run_fixed(const SubstitutionKernel<T>& kernel, const std::array<MatrixView<V>, 2>& m,
                         const Pivots& pivots) {
  const MatrixView<V> a = fixed<N>(m[0]);
  const MatrixView<V> b = fixed<N>(m[1]);
  const Sweeps& sweeps = kernel.sweeps;
  const bool has_lower = sweeps.triangles != Triangle::upper;
  const bool has_upper = sweeps.triangles != Triangle::lower;
  const bool lower_divides = has_lower && sweeps.lower == Diagonal::stored;
  const bool upper_divides = has_upper && sweeps.upper == Diagonal::stored;
  V inverses[N];
  SHEAF_UNROLL
  for (int k = 0; k < N; ++k) inverses[k] = lower_divides || upper_divides ? reciprocal(a(k, k)) : V(1);
  for (int j = 0; j < b.columns; ++j) {
    Tile<V, N, 1> x;
    x.each([&](int i, int, V& value) { value = kernel.alpha * b(i, j); });
    const auto sweep = [&](bool divides, const auto& order) {
      SHEAF_UNROLL
      for (int step = 0; step < N; ++step) {
        const int k = order(step);
        if (divides) x.at[k][0] *= inverses[k];
        SHEAF_UNROLL
        for (int later = step + 1; later < N; ++later) x.at[order(later)][0] -= a(order(later), k) * x.at[k][0];
      }
    };
    if (pivots.data != nullptr) {
      SHEAF_UNROLL
      for (int k = 0; k + 1 < N; ++k) exchange_fixed(x, k, pivot_rows<V>(pivots, k));
    }
    if (has_lower) sweep(lower_divides, [](int step) { return step; });
    if (has_upper) sweep(upper_divides, [](int step) { return N - 1 - step; });
    x.each([&](int i, int, V& value) { b(i, j) = value; });
  }
  return 0;
}

}  // namespace sheaf::dense
