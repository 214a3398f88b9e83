// Host matrices in extended precision. They stand for all four types, so that each check is compiled once.
#pragma once

#include <array>
#include <complex>
#include <vector>

#include "kernels/dense/member/matrix_view.hpp"

namespace sheaf::test {

using dense::Op;
using dense::Triangle;
using Wide = std::complex<long double>;

enum class Type { real32, real64, complex32, complex64 };
inline constexpr std::array all_types{Type::real32, Type::real64, Type::complex32, Type::complex64};
inline constexpr std::array all_ops{Op::none, Op::transpose, Op::adjoint};
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline bool is_complex(Type type) { return type == Type::complex32 || type == Type::complex64; }
inline bool is_double(Type type) { return type == Type::real64 || type == Type::complex64; }
inline std::size_t bytes_of(Type type) { return std::size_t{4} << is_double(type) << is_complex(type); }
inline double epsilon_of(Type type) { return is_double(type) ? 0x1p-52 : 0x1p-23; }
/// As in tuning tables.
const char* name_of(Type type);
inline std::ostream& operator<<(std::ostream& text, Type type) { return text << name_of(type); }

void encode(Type type, const Wide& value, void* to);
Wide decode(Type type, const void* from);
Wide rounded(Type type, const Wide& value);

struct Matrix {
  int rows;
  int columns;
  /// Column by column.
  std::vector<Wide> entries;

  explicit Matrix(int height = 0, int width = 0, const Wide& value = 0)
      : rows(height), columns(width), entries(std::size_t(height) * width, value) {}
  Wide& operator()(int i, int j = 0) { return entries[i + std::size_t(j) * rows]; }
  const Wide& operator()(int i, int j = 0) const { return entries[i + std::size_t(j) * rows]; }
};
using Matrices = std::vector<Matrix>;

template <class Entry>
Matrix tabulate(int rows, int columns, const Entry& entry) {
  Matrix a(rows, columns);
  for (int j = 0; j < columns; ++j) {
    for (int i = 0; i < rows; ++i) a(i, j) = entry(i, j);
  }
  return a;
}

template <class Member>
Matrices members(Offset count, const Member& member) {
  Matrices all(count);
  for (Offset m = 0; m < count; ++m) all[m] = member(m);
  return all;
}

/// Restarts the numbers that random_entries() draws.
void seed_entries(unsigned seed);
/// Parts from -1 to 1, with `boost` added to the size of each diagonal entry. The type holds them exactly.
Matrix random_entries(Type type, int rows, int columns, double boost = 0);
Matrix positive_definite(Type type, int n);
Matrix from_rows(const std::vector<std::vector<double>>& rows);
Matrix identity(int n);

Matrix with(Op op, const Matrix& a);
Matrix top_rows(const Matrix& a, int rows);
inline bool is_in(Triangle part, int i, int j) {
  return part == Triangle::both || (part == Triangle::lower ? i >= j : i <= j);
}
/// Keeps one triangle, and puts `rest` in the other.
Matrix only(Triangle part, const Matrix& a, const Wide& rest = 0);
/// In LAPACK's band storage, with NaN wherever that holds no entry.
Matrix band_storage(const Matrix& a, int lower, int upper);

Matrix operator*(const Matrix& a, const Matrix& b);
Matrix operator*(const Wide& factor, const Matrix& a);
Matrix operator+(const Matrix& a, const Matrix& b);
Matrix operator-(const Matrix& a, const Matrix& b);
/// Whether all entries have the same bits, or are both NaN.
bool are_same(const Matrix& a, const Matrix& b);

/// The largest row sum; infinite if an entry is NaN.
long double norm(const Matrix& a);
/// These two are infinite where they would be NaN.
double relative_error(const Matrix& actual, const Matrix& expected);
/// The normwise backward error of a x = b, seen through one mix of the columns so that it costs n^2.
double backward_error(const Matrix& a, const Matrix& x, const Matrix& b);
/// The same for P a = L U.
double lu_error(const Matrix& a, const Matrix& factors, const std::vector<Index>& pivots);

}  // namespace sheaf::test
