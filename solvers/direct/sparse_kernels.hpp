// Sparse LU and Cholesky on one member, in a fixed order, as kernels for the jobs of kernels/dense/job.hpp.
//
// The factors are A = L D^-1 U, where L and U both have the diagonal D, whose reciprocal is what is stored. Cholesky's
// U is its L.
#pragma once

#include "kernels/backend/lane.hpp"
#include "kernels/dense/kernels.hpp"

#ifndef SHEAF_FOR_GPU
#include "kernels/backend/pack.hpp"
#endif

namespace sheaf::dense {

/// An Elimination in device memory.
struct SparseTables {
  Index n;
  bool symmetric;
  const Index* row_order;
  const Index* column_order;
  const Index* starts;
  const Index* diagonals;
  const Index* rows;
  /// Entry (i, j) of the factors is their value where[i + j n].
  const Index* where;
  /// For each of a member's values: its place among the factors; `unused`; or if symmetric and above the diagonal, the
  /// complement of that place.
  const Index* targets;

  static constexpr Index unused = std::numeric_limits<Index>::min();

  SHEAF_INLINE Index at(int i, int j) const { return where[i + j * n]; }
};

/// Whether the difference between an entry and its mirror image is no more than assembly's rounding could leave.
template <class V>
SHEAF_INLINE auto is_rounding(const V& difference, const V& one_diagonal, const V& other_diagonal) {
  using std::sqrt;
  return magnitude(difference) <= 64 * epsilon<V> * sqrt(magnitude(one_diagonal)) * sqrt(magnitude(other_diagonal));
}

/// Operands: the values; the factors; the row and column scales; two columns of workspace.
struct SparseFactorKernel {
  static constexpr const char* name = "sparse";
  static constexpr int operands = 4;
  /// The status of a member that no pivoting could cure.
  static constexpr int not_finite = -1;
  enum class Scales { none, found, given };
  SparseTables tables;
  Scales scales;

  Effort effort(const auto& m) const {
    const int per_column = m[1].rows / tables.n;
    return {per_column, Offset{per_column} * per_column / 8, 1};
  }

  template <class Workers, class V>
  SHEAF_INLINE V operator()(const Workers& workers, const std::array<MatrixView<V>, 4>& m,
                            const Pivots& /*pivots*/) const {
    const SparseTables t = tables;
    const MatrixView<V> f = m[1];
    const MatrixView<V> work = m[3];
    V status = 0;
    if (t.symmetric) note_failure(status, !is_symmetric(workers, m[0], f), 0);
    load(workers, m[0], f);
    scale(workers, f, m[2]);
    share(workers, t.n, [&](int i) {
      work(i, 0) =
          t.symmetric ? f(t.at(i, i)) : along_row(f, i, t.starts[i], t.starts[i + 1], [](int) { return V(1); });
    });
    workers.barrier();

    for (int k = 0; k < t.n; ++k) {
      const Index* later = t.rows + t.diagonals[k] + 1;
      const int count = t.starts[k + 1] - t.diagonals[k] - 1;
      const Index pivot = t.at(k, k);
      const V inverse = reciprocal(f(pivot));
      const auto left = [&](int i) { return f(pivot + 1 + i); };
      if (t.symmetric) {
        share(workers, count, count, [&](int i, int j) {
          if (i >= j) f(t.at(later[i], later[j])) -= left(i) * (left(j) * inverse);
        });
      } else {
        subtract_outer(
            workers, count, count, [&](int i, int j) -> V& { return f(t.at(later[i], later[j])); }, left,
            [&](int j) { return f(t.at(k, later[j])) * inverse; });
      }
      workers.barrier();
    }

    const V last_steps = judge(workers, f, work);
    workers.barrier();
    share(workers, t.n, [&](int k) { f(t.at(k, k)) = reciprocal(f(t.at(k, k))); });
    return choose(status == 0 && last_steps > 0, t.n + 1 - last_steps, status);
  }

 private:
  /// The sum of |f(i, j)| weight(j) over the columns j that some of column i's rows name.
  template <class V>
  SHEAF_INLINE V along_row(const MatrixView<V>& f, int i, int first, int end, const auto& weight) const {
    V sum = 0;
    for (int e = first; e < end; ++e) sum += magnitude(f(tables.at(i, tables.rows[e]))) * weight(tables.rows[e]);
    return sum;
  }

  template <class V>
  SHEAF_INLINE void load(const auto& workers, const MatrixView<V>& values, const MatrixView<V>& f) const {
    assign(workers, f, [](int, int) { return V(0); });
    share(workers, values.rows, [&](int e) {
      if (tables.targets[e] >= 0) f(tables.targets[e]) = values(e);
    });
    workers.barrier();
  }

  /// Overwrites f.
  template <class V>
  SHEAF_INLINE auto is_symmetric(const auto& workers, const MatrixView<V>& values, const MatrixView<V>& f) const {
    const SparseTables& t = tables;
    load(workers, values, f);
    share(workers, values.rows, [&](int e) {
      if (t.targets[e] < 0 && t.targets[e] != t.unused) f(~t.targets[e]) -= values(e);
    });
    workers.barrier();
    const V misfits = sum_of(workers, t.n, [&](int j) {
      V count = 0;
      for (int e = t.diagonals[j] + 1; e < t.starts[j + 1]; ++e) {
        const int i = t.rows[e];
        count += choose(is_rounding(f(t.at(i, j)), f(t.at(i, i)), f(t.at(j, j))), V(0), V(1));
      }
      return count;
    });
    workers.barrier();
    return misfits == 0;
  }

  /// Found scales are powers of two that bring each row's, and then each column's, largest entry near 1.
  template <class V>
  SHEAF_INLINE void scale(const auto& workers, const MatrixView<V>& f, const MatrixView<V>& by) const {
    const SparseTables& t = tables;
    if (scales == Scales::none) return assign(workers, by, [](int, int) { return V(1); });
    const auto found = [&](int k, const auto& entry) {
      V most = 0;
      for (int e = t.starts[k]; e < t.starts[k + 1]; ++e) most = larger(most, magnitude(entry(e)));
      return exponent_power(most, -1);
    };
    share(workers, scales == Scales::found ? t.n : 0,
          [&](int i) { by(t.row_order[i], 0) = found(i, [&](int e) { return f(t.at(i, t.rows[e])); }); });
    workers.barrier();
    share(workers, t.n, [&](int j) {
      const auto row_scaled = [&](int e) { return f(e) * by(t.row_order[t.rows[e]], 0); };
      const V factor =
          scales == Scales::found ? by(t.column_order[j], 1) = found(j, row_scaled) : by(t.column_order[j], 1);
      for (int e = t.starts[j]; e < t.starts[j + 1]; ++e) f(e) = row_scaled(e) * factor;
    });
    workers.barrier();
  }

  /// The steps from the first unsound one to the end. A row's backward error is at most rounding times its sum in
  /// |L| |D^-1| |U|, so that must stay near its sum in |A|; and its pivot must be more than that error.
  template <class V>
  SHEAF_INLINE V judge(const auto& workers, const MatrixView<V>& f, const MatrixView<V>& work) const {
    const SparseTables& t = tables;
    constexpr Scalar rounding = 8 * epsilon<V>;
    const Scalar most_growth = lesser(32 * t.n, 1000);
    share(workers, t.symmetric ? 0 : t.n, [&](int k) {
      work(k, 1) =
          along_row(f, k, t.diagonals[k], t.starts[k + 1], [](int) { return V(1); }) / magnitude(f(t.diagonals[k]));
    });
    workers.barrier();
    return largest_of(workers, t.n, [&](int i) {
      const V pivot = f(t.at(i, i));
      auto sound = is_invertible(pivot);
      if (t.symmetric) {
        sound = sound && pivot > rounding * work(i, 0);
      } else {
        const V bound = along_row(f, i, t.starts[i], t.diagonals[i] + 1, [&](int k) { return work(k, 1); });
        sound = sound && bound <= most_growth * work(i, 0) && magnitude(pivot) > rounding * bound;
      }
      return choose(is_finite(work(i, 0)), choose(sound, V(0), spread<V>(t.n - i)), spread<V>(t.n + 1 - not_finite));
    });
  }
};

/// Operands: the factors; the scales; the right-hand sides; a column of workspace.
struct SparseSolveKernel {
  static constexpr const char* name = "sparse_solve";
  static constexpr int operands = 4;
  SparseTables tables;
  bool transposed;

  Effort effort(const auto& m) const { return {m[0].rows / tables.n, m[0].rows / tables.n, 3}; }

  template <class Workers, class V>
  SHEAF_INLINE void operator()(const Workers& workers, const std::array<MatrixView<V>, 4>& m,
                               const Pivots& /*pivots*/) const {
    const SparseTables t = tables;
    const MatrixView<V> f = m[0];
    const MatrixView<V> work = m[3];
    const Index* from = transposed ? t.column_order : t.row_order;
    const Index* to = transposed ? t.row_order : t.column_order;
    const auto solved = [&](int k) { return work(k) * f(t.symmetric ? t.at(k, k) : t.diagonals[k]); };
    const auto subtract = [&](int k, int first, int end) {
      const V value = solved(k);
      if (transposed || t.symmetric) {
        share(workers, end - first, [&](int e) { work(t.rows[first + e]) -= f(t.at(k, t.rows[first + e])) * value; });
      } else {
        share(workers, end - first, [&](int e) { work(t.rows[first + e]) -= f(first + e) * value; });
      }
      workers.barrier();
    };
    for (int j = 0; j < m[2].columns; ++j) {
      assign(workers, work, [&](int k, int) { return m[1](from[k], transposed) * m[2](from[k], j); });
      for (int k = 0; k < t.n; ++k) subtract(k, t.diagonals[k] + 1, t.starts[k + 1]);
      for (int k = t.n - 1; k > 0; --k) subtract(k, t.starts[k], t.diagonals[k]);
      share(workers, t.n, [&](int k) { m[2](to[k], j) = m[1](to[k], !transposed) * solved(k); });
      workers.barrier();
    }
  }
};

}  // namespace sheaf::dense
