// Checks results on the host, with none of Sheaf's kernels. Matrices are compared by their products with a random
// vector, so that a check costs little more than reading them.
#include <algorithm>
#include <set>

#include "benchmarks/dense/problem.hpp"
#include "benchmarks/problems.hpp"

namespace sheaf::bench {
namespace {

using Vector = std::vector<Entry>;

struct Matrix {
  int rows;
  int columns;
  std::function<Entry(int, int)> entry;
  /// Entries further below or above the diagonal are zero.
  int lower = rows;
  int upper = columns;

  Matrix within(int below, int above) const { return {rows, columns, entry, below, above}; }
  Matrix transposed(bool conjugates) const {
    const auto turned = [entry = entry, conjugates](int i, int j) {
      return conjugates ? std::conj(entry(j, i)) : entry(j, i);
    };
    return {columns, rows, turned, upper, lower};
  }
};

/// A vector, and a bound on the sizes of the terms that were summed to make it.
struct Product {
  Vector values;
  double scale = 1;
};

Product operator*(const Matrix& matrix, const Product& x) {
  Product y{Vector(matrix.rows), 0};
  for (int i = 0; i < matrix.rows; ++i) {
    double sum = 0;
    for (int j = std::max(0, i - matrix.lower); j < std::min(matrix.columns, i + matrix.upper + 1); ++j) {
      const Entry entry = matrix.entry(i, j);
      y.values[i] += entry * x.values[j];
      sum += dense::magnitude(entry);
    }
    y.scale = std::max(y.scale, sum * x.scale);
  }
  return y;
}

/// Multiplies by the exchanges and L. In band storage, an exchange was not made in the columns before it.
Product undo_elimination(const Matrix& factors, const std::vector<Index>& pivots, bool is_band, Product y) {
  const int n = factors.rows;
  const auto exchange = [&](int k) { std::swap(y.values[k], y.values[pivots[k]]); };
  for (int k = n - 1; k >= 0; --k) {
    for (int i = k + 1; i < std::min(n, k + factors.lower + 1); ++i) y.values[i] += factors.entry(i, k) * y.values[k];
    if (is_band) exchange(k);
  }
  for (int k = int(pivots.size()) - 1; k >= 0 && !is_band; --k) exchange(k);
  return y;
}

Product undo_reflections(const Matrix& factors, const Matrix& tau, Product y) {
  const int n = factors.rows;
  for (int k = n - 1; k >= 0; --k) {
    Entry amount = y.values[k];
    for (int i = k + 1; i < n; ++i) amount += std::conj(factors.entry(i, k)) * y.values[i];
    amount *= tau.entry(k, 0);
    y.values[k] -= amount;
    for (int i = k + 1; i < n; ++i) y.values[i] -= factors.entry(i, k) * amount;
  }
  return y;
}

double difference(const Product& one, const Product& other) {
  double largest = 0;
  for (std::size_t i = 0; i < one.values.size(); ++i) {
    const double size = std::abs(one.values[i] - other.values[i]);
    largest = std::isfinite(size) ? std::max(largest, size) : INFINITY;
  }
  return std::isfinite(largest) ? largest / one.scale : largest;
}

double residual(const Problem& problem, Offset member, int first_pivot) {
  const Task& task = problem.task;
  const int n = task.size;
  const auto result = [&](const Matrices& matrices, bool is_band = false) {
    const int shift = is_band ? task.bands.lower + task.bands.upper : 0;
    const Offset step = matrices.rows - int(is_band);
    const auto entries = std::make_shared<Vector>(problem.download(matrices, member));
    return Matrix{n, matrices.columns, [=](int i, int j) { return (*entries)[shift + i + j * step]; }};
  };
  Matrix a{n, n, [&](int i, int j) { return problem.a_entry(member, i, j); }};
  if (task.is_band()) a = a.within(task.bands.lower, task.bands.upper);
  const Matrix b{n, problem.b.columns, [&](int i, int j) { return problem.b_entry(member, i, j); }};
  Product v;
  for (int i = 0; i < n; ++i) v.values.emplace_back((1 + problems::uniform(i)) / 2);

  Index status = 0;
  problem.device.transfer(&status, problem.status.data() + member, sizeof(status));
  if (status != 0) return INFINITY;
  if (task.traits().solves) return difference(a * (result(problem.x) * v), b * v);
  const Matrix c = result(problem.c);
  if (task.work == Work::inverse) return difference(a * (c * v), v);
  if (task.work == Work::gemm || task.work == Work::gemv) return difference(a * (b * v), c * v);
  if (task.work == Work::syrk) {
    const Matrix whole{n, n, [&](int i, int j) { return c.entry(std::max(i, j), std::min(i, j)); }};
    return difference(a * (a.transposed(false) * v), whole * v);
  }
  if (task.traits().factoring == Factoring::never) return difference(a * v, c * v);

  const Matrix factors = result(problem.factors, task.is_band()).within(a.lower, a.lower + a.upper);
  const Matrix lower = factors.within(n, 0);
  if (task.work == Work::cholesky) return difference(a * v, lower * (lower.transposed(true) * v));
  const Product upper = factors.within(0, factors.upper) * v;
  if (task.work == Work::qr) return difference(a * v, undo_reflections(factors, c, upper));
  std::vector<Index> pivots(task.has_pivots() ? n : 0);
  if (!pivots.empty()) problem.device.transfer(pivots.data(), problem.pivots.data() + member * n, n * sizeof(Index));
  for (Index& row : pivots) {
    row -= first_pivot;
    if (row < 0 || row >= n) return INFINITY;
  }
  return difference(a * v, undo_elimination(factors, pivots, task.is_band(), upper));
}

}  // namespace

double error_ratio(const Problem& problem, int first_pivot) {
  const Task& task = problem.task;
  const Offset last = task.count - 1;
  double worst = 0;
  for (const Offset member : std::set<Offset>{0, last * 2 / 7, last * 8 / 11, last})
    worst = std::max(worst, residual(problem, member, first_pivot));
  const double epsilon = task.type.is_single() ? dense::epsilon<float> : dense::epsilon<double>;
  return worst / (4 * (task.stored_rows() + 2) * epsilon);
}

}  // namespace sheaf::bench
