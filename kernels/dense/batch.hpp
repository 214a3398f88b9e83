// Many matrices of one shape in device memory.
#pragma once

#include <bit>
#include <complex>

#include "kernels/backend/array.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/dense/member/matrix_view.hpp"

namespace sheaf::dense {

/// Make one with strided(), listed() or compact().
template <class T>
struct Batch {
  /// Every member's sizes and steps, and the address that `stride` and `offsets` count from.
  MatrixView<T> shape = {};
  Offset count = 0;
  /// From a member to the next, or from a pack to the next.
  Offset stride = 0;
  /// Packs of 2^width_bits members are interleaved entry by entry.
  int width_bits = 0;
  /// If one is set, it places the members instead of the stride. In device memory.
  T* const* pointers = nullptr;
  const Offset* offsets = nullptr;

  SHEAF_INLINE bool is_listed() const { return pointers != nullptr || offsets != nullptr; }
  SHEAF_INLINE bool exists() const { return shape.data != nullptr || pointers != nullptr; }
  SHEAF_INLINE T* address(Offset member) const {
    if (pointers != nullptr) return pointers[member];
    if (offsets != nullptr) return shape.data + offsets[member];
    const Offset pack = member >> width_bits;
    return shape.data + pack * stride + (member - (pack << width_bits));
  }
  SHEAF_INLINE MatrixView<T> operator[](Offset member) const {
    MatrixView<T> view = shape;
    view.data = address(member);
    return view;
  }

  Batch with(Op op) const { return {shape.with(op), count, stride, width_bits, pointers, offsets}; }
  /// In a compact batch these must be whole packs, but for the last.
  Batch members(Offset first, Offset how_many) const {
    Batch part = *this;
    part.count = how_many;
    if (pointers != nullptr) part.pointers += first;
    if (offsets != nullptr) part.offsets += first;
    if (!is_listed() && exists()) part.shape.data = address(first);
    return part;
  }

  template <std::same_as<const T> Constant>
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a pointer does.
  operator Batch<Constant>() const {
    return {shape, count, stride, width_bits, pointers, offsets};
  }
};

/// The type that kernels use for T.
template <class T>
struct Stored {
  using Type = T;
};
template <class Real>
struct Stored<std::complex<Real>> : Stored<Complex<Real>> {};
template <class T>
struct Stored<const T> {
  using Type = const typename Stored<T>::Type;
};
template <class T>
using StoredAs = typename Stored<T>::Type;

inline void require(bool condition, const char* what) {
  if (!condition) reject(what);
}

template <class T>
MatrixView<StoredAs<T>> column_major(T* data, int rows, int columns, Offset leading, int spacing = 1) {
  require(rows >= 0 && columns >= 0, "a matrix cannot have a negative size");
  require(leading >= rows, "a leading dimension cannot be less than the number of rows");
  narrow(leading * std::max(columns, 1) * spacing, "entries spanned by one member");
  return {reinterpret_cast<StoredAs<T>*>(data), rows, columns, spacing, static_cast<int>(leading * spacing)};
}

/// Column-major members, `stride` entries apart. An input may have a stride of 0.
template <class T>
Batch<StoredAs<T>> strided(T* data, Offset count, int rows, int columns, Offset leading, Offset stride) {
  return {column_major(data, rows, columns, leading), count, stride};
}

/// The same with no gaps.
template <class T>
Batch<StoredAs<T>> strided(T* data, Offset count, int rows, int columns = 1) {
  return strided(data, count, rows, columns, rows, Offset{rows} * columns);
}

/// Column-major members whose addresses are in device memory.
template <class T>
Batch<StoredAs<T>> listed(T* const* pointers, Offset count, int rows, int columns, Offset leading) {
  return {column_major<T>(nullptr, rows, columns, leading), count, 0, 0,
          reinterpret_cast<StoredAs<T>* const*>(pointers)};
}

/// The members in a pack of the compact layout: a SIMD register's lanes on a CPU, and a lane group's on a GPU.
template <class T>
int compact_width(const Device& device) {
  return device.properties().lanes *
         (device.is_gpu() ? 1 : sizeof(Scalar) / sizeof(ElementOf<std::remove_const_t<StoredAs<T>>>));
}

/// The entries that a compact batch takes, with its last pack filled up.
template <class T>
std::size_t compact_size(const Device& device, Offset count, int rows, int columns = 1) {
  return round_up<Offset>(count, compact_width<T>(device)) * rows * columns;
}

/// With w = compact_width(), entry (i, j) of member m is at ((m / w * columns + j) * rows + i) * w + m % w. What the
/// last pack's spare lanes hold never matters.
template <class T>
Batch<StoredAs<T>> compact(const Device& device, T* data, Offset count, int rows, int columns = 1) {
  const int width = compact_width<T>(device);
  return {column_major(data, rows, columns, rows, width), count, Offset{rows} * columns * width,
          std::countr_zero(unsigned(width))};
}

}  // namespace sheaf::dense
