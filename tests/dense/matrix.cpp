#include "tests/dense/matrix.hpp"

#include <algorithm>
#include <cstring>
#include <random>

namespace sheaf::test {
namespace {

constexpr long double infinity = std::numeric_limits<long double>::infinity();

std::mt19937_64& generator() {
  static std::mt19937_64 random;
  return random;
}

double random_part() { return static_cast<double>(generator()() >> 11) * 0x1p-52 - 1; }

/// Weights that differ, none of them small.
Matrix mix(int n) {
  return tabulate(n, 1, [](int i, int) { return Wide((i % 3 == 1 ? -1 : 1) * (1 - (i * 37 % 101) / 256.0)); });
}

double ratio(long double error, long double scale) {
  return static_cast<double>(error == 0 ? 0 : std::isfinite(error) && std::isfinite(scale) ? error / scale : infinity);
}

}  // namespace

const char* name_of(Type type) {
  constexpr std::array names{"float", "double", "complex_float", "complex_double"};
  return names.at(static_cast<int>(type));
}

void encode(Type type, const Wide& value, void* to) {
  const std::complex<double> as_double(value);
  const std::complex<float> as_float(as_double);
  std::memcpy(to, is_double(type) ? static_cast<const void*>(&as_double) : &as_float, bytes_of(type));
}

Wide decode(Type type, const void* from) {
  std::complex<double> as_double;
  std::complex<float> as_float;
  std::memcpy(is_double(type) ? static_cast<void*>(&as_double) : &as_float, from, bytes_of(type));
  return is_double(type) ? as_double : std::complex<double>(as_float);
}

Wide rounded(Type type, const Wide& value) {
  std::complex<double> room;
  encode(type, value, &room);
  return decode(type, &room);
}

void seed_entries(unsigned seed) { generator().seed(seed); }

Matrix random_entries(Type type, int rows, int columns, double boost) {
  return tabulate(rows, columns, [&](int i, int j) {
    const double real = random_part();
    return rounded(type, {real + (i == j ? std::copysign(boost, real) : 0), random_part()});
  });
}

Matrix positive_definite(Type type, int n) {
  const Matrix a = random_entries(type, n, n, 3 * std::sqrt(n));
  return tabulate(n, n, [&](int i, int j) {
    return i == j ? Wide(std::abs(a(i, i).real())) : i > j ? a(i, j) : std::conj(a(j, i));
  });
}

Matrix from_rows(const std::vector<std::vector<double>>& rows) {
  return tabulate(int(rows.size()), int(rows[0].size()), [&](int i, int j) { return Wide(rows[i][j]); });
}

Matrix identity(int n) {
  return tabulate(n, n, [](int i, int j) { return Wide(i == j); });
}

Matrix with(Op op, const Matrix& a) {
  if (op == Op::none) return a;
  return tabulate(a.columns, a.rows, [&](int i, int j) { return op == Op::adjoint ? std::conj(a(j, i)) : a(j, i); });
}

Matrix top_rows(const Matrix& a, int rows) { return tabulate(rows, a.columns, a); }

Matrix only(Triangle part, const Matrix& a, const Wide& rest) {
  return tabulate(a.rows, a.columns, [&](int i, int j) { return is_in(part, i, j) ? a(i, j) : rest; });
}

Matrix band_storage(const Matrix& a, int lower, int upper) {
  return tabulate(2 * lower + upper + 1, a.columns, [&](int row, int j) {
    const int i = row - lower - upper + j;
    return row >= lower && i >= 0 && i < a.rows ? a(i, j) : Wide(not_a_number);
  });
}

Matrix operator*(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows, b.columns, [&](int i, int j) {
    long double real = 0;
    long double imaginary = 0;
    for (int k = 0; k < a.columns; ++k) {
      real += a(i, k).real() * b(k, j).real() - a(i, k).imag() * b(k, j).imag();
      imaginary += a(i, k).real() * b(k, j).imag() + a(i, k).imag() * b(k, j).real();
    }
    return Wide(real, imaginary);
  });
}

Matrix operator*(const Wide& factor, const Matrix& a) {
  return tabulate(a.rows, a.columns, [&](int i, int j) { return factor * a(i, j); });
}

Matrix operator+(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows, a.columns, [&](int i, int j) { return a(i, j) + b(i, j); });
}

Matrix operator-(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows, a.columns, [&](int i, int j) { return a(i, j) - b(i, j); });
}

bool are_same(const Matrix& a, const Matrix& b) {
  return std::ranges::equal(a.entries, b.entries, [](const Wide& one, const Wide& other) {
    const auto alike = [](long double x, long double y) { return x == y && std::signbit(x) == std::signbit(y); };
    return std::isnan(one.real()) ? std::isnan(other.real())
                                  : alike(one.real(), other.real()) && alike(one.imag(), other.imag());
  });
}

long double norm(const Matrix& a) {
  long double largest = 0;
  for (int i = 0; i < a.rows; ++i) {
    long double sum = 0;
    for (int j = 0; j < a.columns; ++j) sum += std::abs(a(i, j).real()) + std::abs(a(i, j).imag());
    largest = std::isnan(sum) ? infinity : std::max(largest, sum);
  }
  return largest;
}

double relative_error(const Matrix& actual, const Matrix& expected) {
  return ratio(norm(actual - expected), norm(expected));
}

double backward_error(const Matrix& a, const Matrix& x, const Matrix& b) {
  const Matrix weights = mix(x.columns);
  return ratio(norm(a * (x * weights) - b * weights), norm(a) * norm(x) + norm(b));
}

double lu_error(const Matrix& a, const Matrix& factors, const std::vector<Index>& pivots) {
  const int steps = std::min(a.rows, a.columns);
  const Matrix weights = mix(a.columns);
  Matrix expected = a * weights;
  for (int k = 0; k < std::ssize(pivots); ++k) {
    if (pivots[k] < k || pivots[k] >= a.rows) return infinity;
    std::swap(expected(k), expected(pivots[k]));
  }
  const Matrix lower = tabulate(a.rows, steps, [&](int i, int j) { return i > j ? factors(i, j) : Wide(i == j); });
  const Matrix upper = tabulate(steps, a.columns, [&](int i, int j) { return i <= j ? factors(i, j) : Wide(0); });
  return ratio(norm(lower * (upper * weights) - expected), norm(a));
}

}  // namespace sheaf::test
