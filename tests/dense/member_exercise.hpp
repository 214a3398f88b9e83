// Calls every function of kernels/dense/member.hpp on problems with known answers, on the host or inside a kernel.
#pragma once

#include "kernels/dense/member.hpp"

namespace sheaf::test {

/// All threads of the workers make the same calls, and get the same result.
template <class Workers, class V>
class MemberExercise {
 public:
  static constexpr int sides = 2;
  static constexpr int extra_rows = 3;

  /// The entries of `room`, which all threads share. `pivots` needs n.
  SHEAF_INLINE static std::size_t room_for(int n) { return std::size_t(n + 8) * (2 * n + 2 * sides + 1); }

  SHEAF_INLINE MemberExercise(const Workers& workers, int n, int seed, V* room, Index* pivots)
      : workers_(workers), n_(n), seed_(seed), all_{room, n + 8, 2 * n + 2 * sides + 1}, pivots_{pivots, n, 1} {}

  /// Returns 0, or the line of the first check that failed.
  SHEAF_FUNCTION int run() {
    for (int op = 0; op < 3; ++op) {
      lu(dense::Op(op));
      band(dense::Op(op));
      qr(dense::Op(op));
    }
    products();
    cholesky_and_triangles();
    return failed_line_;
  }

 private:
  using View = dense::MatrixView<V>;
  using Op = dense::Op;

  SHEAF_INLINE View first(int rows) const { return all_.block(0, 0, rows, n_); }
  SHEAF_INLINE View second() const { return all_.block(0, n_, n_, n_); }
  SHEAF_INLINE View vectors(int which, int rows) const { return all_.block(0, 2 * n_ + which * sides, rows, sides); }

  /// Looks random, with parts from -1 to 1.
  SHEAF_FUNCTION V noise(int i, int j) const {
    unsigned bits = (i * 131U + j) * 2654435761U + seed_ * 40503U;
    bits = (bits ^ bits >> 15) * 2246822519U;
    const auto part = [&](int shift) { return dense::ElementOf<V>(int(bits >> shift & 0xfff) - 2048) / 2048; };
    if constexpr (dense::is_complex<V>) {
      return V(part(20), part(8));
    } else {
      return part(20);
    }
  }
  SHEAF_FUNCTION V dominant(int i, int j) const { return noise(i, j) + dense::spread<V>(i == j ? 2 * n_ + 2 : 0); }
  /// Well conditioned, but needs exchanges.
  SHEAF_FUNCTION V shuffled(int i, int j) const { return dominant((i ^ 1) < n_ ? i ^ 1 : i, j); }
  SHEAF_FUNCTION V answer(int i, int j) const { return noise(i + 500, j); }

  /// b = op(a) x by the definition, where op(a) has `depth` columns.
  template <class A, class X>
  SHEAF_INLINE void set_product(const View& b, Op op, int depth, const A& a, const X& x) const {
    dense::assign(workers_, b, [&](int i, int j) {
      V sum = dense::spread<V>(0);
      for (int k = 0; k < depth; ++k)
        sum = sum + (op == Op::none ? a(i, k) : op == Op::adjoint ? dense::conjugate(a(k, i)) : a(k, i)) * x(k, j);
      return sum;
    });
  }

  SHEAF_INLINE void expect(int line, bool condition) {
    if (!condition && failed_line_ == 0) failed_line_ = line;
  }

  template <class Expected>
  SHEAF_INLINE void expect_entries(int line, const View& actual, const Expected& expected) {
    constexpr dense::ElementOf<V> tolerance = 30 * dense::epsilon<V>;
    for (int j = 0; j < actual.columns; ++j) {
      for (int i = 0; i < actual.rows; ++i) {
        const V wanted = expected(i, j);
        expect(line, dense::magnitude(actual(i, j) - wanted) <= tolerance * (n_ + dense::magnitude(wanted)));
      }
    }
    workers_.barrier();
  }

  SHEAF_FUNCTION void lu(Op op) {
    const auto entry = [&](int i, int j) { return shuffled(i, j); };
    const auto x = [&](int i, int j) { return answer(i, j); };
    const View a = first(n_);
    const View b = vectors(0, n_);
    dense::assign(workers_, a, entry);
    set_product(b, op, n_, entry, x);
    expect(__LINE__, dense::factor_lu(workers_, a, pivots_) == 0);
    expect(__LINE__, n_ == 1 || pivots_(0) == 1);
    dense::solve_lu(workers_, a, pivots_, b, op);
    expect_entries(__LINE__, b, x);

    dense::invert_lu(workers_, a, pivots_, second());
    set_product(a, Op::none, n_, entry, second());
    expect_entries(__LINE__, a, [](int i, int j) { return dense::spread<V>(i == j ? 1 : 0); });

    dense::assign(workers_, a, [&](int i, int j) { return j == n_ - 1 ? dense::spread<V>(0) : dominant(i, j); });
    expect(__LINE__, dense::factor_lu(workers_, a, {}) == n_);
  }

  SHEAF_FUNCTION void band(Op op) {
    const dense::Bands bands{2, 3};
    const auto entry = [&](int i, int j) { return i - j > 2 || j - i > 3 ? dense::spread<V>(0) : shuffled(i, j); };
    const auto x = [&](int i, int j) { return answer(i, j); };
    const View storage = first(bands.storage_rows());
    const View b = vectors(0, n_);
    dense::assign(workers_, storage, [&](int row, int j) { return entry(row - bands.lower - bands.upper + j, j); });
    set_product(b, op, n_, entry, x);
    expect(__LINE__, dense::factor_band(workers_, bands, storage, pivots_) == 0);
    dense::solve_band(workers_, bands, storage, pivots_, b, op);
    expect_entries(__LINE__, b, x);
  }

  SHEAF_FUNCTION void qr(Op op) {
    const int rows = n_ + extra_rows;
    const auto entry = [&](int i, int j) { return shuffled(i, j); };
    const View a = first(rows);
    const View tau = all_.block(0, 2 * n_ + 2 * sides, n_, 1);
    const View b = vectors(0, rows);
    const View x = vectors(1, op == Op::none ? n_ : rows);
    dense::assign(workers_, a, entry);
    expect(__LINE__, dense::factor_qr(workers_, a, tau) == 0);
    // The shortest solution is the one in the range of op(a)'s adjoint.
    const auto range = [&](int i, int j) {
      const V value = dense::scaled(entry(i, j), dense::ElementOf<V>(0.5) / n_);
      return op == Op::transpose ? dense::conjugate(value) : value;
    };
    set_product(x, Op::none, n_, range, [&](int i, int j) { return answer(i, j); });
    set_product(op == Op::none ? b : b.row_range(0, n_), op, x.rows, entry, x);
    dense::solve_qr(workers_, a, tau, b, op);
    expect_entries(__LINE__, b.row_range(0, x.rows), x);
  }

  SHEAF_FUNCTION void products() {
    const View a = first(n_);
    const View x = vectors(0, n_);
    const View c = vectors(1, n_);
    const View expected = all_.block(0, n_, n_, lesser(n_, sides));
    const auto entry = [&](int i, int j) { return noise(i, j); };
    dense::assign(workers_, a, entry);
    dense::assign(workers_, x, [&](int i, int j) { return answer(i, j); });
    dense::assign(workers_, c, entry);
    set_product(expected, Op::adjoint, n_, entry, x);
    const V alpha = noise(7, 7);
    const V beta = noise(8, 8);
    dense::multiply(workers_, dense::Blend<V>{alpha, beta}, a.adjoint(), x, c);
    dense::subtract_product(workers_, a.adjoint(), x, c);
    expect_entries(__LINE__, c.column_range(0, expected.columns),
                   [&](int i, int j) { return alpha * expected(i, j) + beta * entry(i, j) - expected(i, j); });
  }

  SHEAF_FUNCTION void cholesky_and_triangles() {
    const auto entry = [&](int i, int j) { return dominant(i, j) + dense::conjugate(dominant(j, i)); };
    const auto x = [&](int i, int j) { return answer(i, j); };
    const View a = first(n_);
    const View b = vectors(0, n_);
    dense::assign(workers_, a, entry);
    expect(__LINE__, dense::factor_cholesky(workers_, a) == 0);
    set_product(b, Op::none, n_, entry, x);
    dense::solve_cholesky(workers_, a, b);
    expect_entries(__LINE__, b, x);

    set_product(b, Op::none, n_, entry, x);
    dense::solve_triangle(workers_, a, dense::Triangle::lower, dense::Diagonal::stored, b);
    dense::solve_triangle(workers_, a.adjoint(), dense::Triangle::upper, dense::Diagonal::stored, b);
    expect_entries(__LINE__, b, x);
  }

  const Workers& workers_;
  int n_;
  int seed_;
  View all_;
  dense::Pivots pivots_;
  int failed_line_ = 0;
};

}  // namespace sheaf::test
