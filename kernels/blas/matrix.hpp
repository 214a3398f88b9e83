// The inspector-executor sparse BLAS: a handle to one rank's matrix on a device. docs/sparse-blas.md is its manual.
#pragma once

#include <complex>
#include <memory>

#include "kernels/blas/description.hpp"

namespace sheaf::blas {

/// Holds its own copy of the entries, as sorted rows. T is double or std::complex<double>. Vectors and dense matrices
/// are device arrays, and work on them is queued. The same calls give the same bits. Bad input throws Error and
/// changes nothing. Even `const` calls share workspace, so they are for one thread at a time.
template <class T>
class Matrix {
  static_assert(std::same_as<T, Scalar> || std::same_as<T, std::complex<Scalar>>);

 public:
  /// Entries may come in any order; repeated ones are added in the order given. Null values stand for zeros.
  Matrix(Device& device, const Layout& layout, const Sizes& sizes, Indices major, Indices minor, const T* values,
         Fill fill = Fill::none);
  Matrix(Matrix&&) noexcept;
  Matrix& operator=(Matrix&&) noexcept;
  ~Matrix();

  Index rows() const { return csr().rows; }
  Index columns() const { return csr().columns; }
  Index entries() const { return csr().entries; }
  /// The sorted rows, which last as long as the handle. Complex values are pairs of Scalars.
  const DeviceCsrView& csr() const;

  // Inspection. It changes only speed, memory and rounding.

  /// A hint for optimize(), in place of any earlier one for this operation and form.
  void expect(Operation operation, const Form& form, Offset calls);
  /// The most for bytes().optimized; at first there is no limit. What does not fit goes at once.
  void limit_memory(std::size_t bytes);
  /// Builds what the hinted calls repay and the limit allows, the most calls first, in place of what was
  /// kept. If hints and limit are as last time, it only brings values up to date.
  void optimize();
  /// For the two products.
  Method method(Operation operation, const Form& form = {}) const;
  Bytes bytes() const;

  // Execution. A result is not read if beta is 0, nor A and x if alpha is 0.

  /// y = alpha op(A) x + beta y, for vectors or dense matrices. x and y must not overlap.
  void multiply(const Form& form, T alpha, const T* x, T beta, T* y, const DenseLayout& dense = {}) const;
  void multiply(const T* x, T* y) const { multiply({}, 1, x, 0, y); }
  /// The same for vectors, and then waits and returns conj(w) . y. w may be x or y.
  T multiply_dot(const Form& form, T alpha, const T* x, T beta, T* y, const T* w) const;
  /// X = alpha op(A)^-1 B for a triangular form. x may be b. Error names a row whose diagonal cannot be inverted.
  void solve(const Form& form, T alpha, const T* b, T* x, const DenseLayout& dense = {}) const;

  // New values. What optimize() built follows them at its next use, without a new inspection.

  /// In the order that the constructor was given; for a result of another call, that of csr().
  void set_values(const T* values, Place place = Place::host);
  /// Of an entry that is stored. Counts from 0, and waits.
  void set_value(Offset row, Offset column, T value);
  /// Both take a device array. Error names a row that stores no diagonal; see Fill.
  void set_diagonal(const T* diagonal);
  /// Adds alpha times `diagonal`, or alpha if that is null.
  void add_to_diagonal(T alpha, const T* diagonal = nullptr);
  /// Into a device array; 0 where none is stored.
  void get_diagonal(T* diagonal) const;

  // Export, in sorted order. BSR's blocks are filled with zeros.

  Sizes sizes(const Layout& layout = {}) const;
  /// Null arrays are left out.
  void export_to(const Layout& layout, MutableIndices major, MutableIndices minor, T* values) const;

  // New general matrices. Each stores every entry that its operands reach, even if the value is 0.

  /// The form written out: a transpose, a triangle, or both halves of a symmetric matrix.
  Matrix copy(const Form& form = {}) const;
  /// alpha op(A) + beta op(B)
  static Matrix sum(T alpha, const Matrix& a, const Form& a_form, T beta, const Matrix& b, const Form& b_form);
  /// op(A) op(B)
  static Matrix product(const Matrix& a, const Form& a_form, const Matrix& b, const Form& b_form);

 private:
  struct State;
  explicit Matrix(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

template <class T>
Matrix<T> transpose(const Matrix<T>& a) {
  return a.copy({Op::transpose});
}

template <class T>
Matrix<T> operator+(const Matrix<T>& a, const Matrix<T>& b) {
  return Matrix<T>::sum(1, a, {}, 1, b, {});
}

template <class T>
Matrix<T> operator*(const Matrix<T>& a, const Matrix<T>& b) {
  return Matrix<T>::product(a, {}, b, {});
}

/// op(A) times its own adjoint, with both triangles: A A^T for real values, or A^T A with Op::transpose.
template <class T>
Matrix<T> gram(const Matrix<T>& a, Op op = Op::none) {
  const Op adjoint = op == Op::none        ? Op::adjoint
                     : op == Op::adjoint   ? Op::none
                     : op == Op::transpose ? Op::conjugate
                                           : Op::transpose;
  return Matrix<T>::product(a, {op}, a, {adjoint});
}

/// Sorts the caller's arrays in place and adds up repeated entries. Returns how many entries are left.
template <IndexType Major, IndexType Minor, class T>
Offset sort(Device& device, const Layout& layout, const Sizes& sizes, Major* major, Minor* minor, T* values) {
  const Matrix<T> sorted(device, layout, sizes, major, minor, values);
  sorted.export_to(layout, major, minor, values);
  return sorted.sizes(layout).entries;
}

}  // namespace sheaf::blas
