// One matrix, anywhere in memory.
#pragma once

#include <concepts>

#include "kernels/dense/member/numbers.hpp"

namespace sheaf::dense {

enum class Op { none, transpose, adjoint };
enum class Triangle { lower, upper, both };
enum class Diagonal { stored, unit };
enum class Side { left, right };

template <class T>
struct MatrixView {
  using Value = std::remove_const_t<T>;

  T* data = nullptr;
  int rows = 0;
  int columns = 0;
  /// The distances from an entry to the one below it, and to the one on its right.
  int row_step = 1;
  int column_step = rows;
  /// Only for a matrix that is read and not written.
  bool conjugated = false;

  SHEAF_INLINE T& operator()(int i, int j = 0) const { return data[i * row_step + j * column_step]; }
  SHEAF_INLINE Value get(int i, int j = 0) const {
    const Value value = (*this)(i, j);
    return is_complex<Value> && conjugated ? conjugate(value) : value;
  }
  SHEAF_INLINE void set(int i, int j, const Value& value) const { (*this)(i, j) = value; }

  SHEAF_INLINE MatrixView block(int i, int j, int height, int width) const {
    return {data + (i * row_step + j * column_step), height, width, row_step, column_step, conjugated};
  }
  SHEAF_INLINE MatrixView row_range(int first, int end) const { return block(first, 0, end - first, columns); }
  SHEAF_INLINE MatrixView column_range(int first, int end) const { return block(0, first, rows, end - first); }
  SHEAF_INLINE MatrixView transposed() const { return {data, columns, rows, column_step, row_step, conjugated}; }
  SHEAF_INLINE MatrixView adjoint() const { return {data, columns, rows, column_step, row_step, !conjugated}; }
  SHEAF_INLINE MatrixView with(Op op) const {
    return op == Op::none ? *this : op == Op::adjoint ? adjoint() : transposed();
  }
  SHEAF_INLINE MatrixView upside_down() const {
    return {data + (rows - 1) * row_step, rows, columns, -row_step, column_step, conjugated};
  }
  /// Makes an upper triangle a lower one.
  SHEAF_INLINE MatrixView turned() const { return upside_down().transposed().upside_down().transposed(); }

  template <std::same_as<const T> Constant>
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a pointer does.
  SHEAF_INLINE operator MatrixView<Constant>() const {
    return {data, rows, columns, row_step, column_step, conjugated};
  }
};

/// An argument that is only read, and takes its type from the others.
template <class V>
using Input = std::type_identity_t<MatrixView<const V>>;

/// Views a Kokkos::View of rank 1 or 2, in any layout.
SHEAF_EITHER_SIDE
template <class View>
SHEAF_INLINE auto view_of(const View& view) {
  return MatrixView<typename View::value_type>{view.data(), int(view.extent(0)), int(view.extent(1)),
                                               int(view.stride_0()), int(view.stride_1())};
}

}  // namespace sheaf::dense
