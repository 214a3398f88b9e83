// A column of a small block in a CPU's registers, for work that has no other lines to fill SIMD lanes with.
#pragma once

#include "kernels/backend/pack.hpp"

namespace sheaf::simd_lines {

/// A few short vectors. The last may overlap the one before, so that no load or store leaves the column.
template <int N>
class Column {
 public:
  SHEAF_INLINE static Column load(const Scalar* from) {
    return made_by([&](int k) { return Part(from + offset(k), unaligned); });
  }
  SHEAF_INLINE void store(Scalar* to) const {
    // In this order more of the later loads find all their bytes in one store.
    SHEAF_UNROLL
    for (int k = count - 1; k >= 0; --k) parts_[k].copy_to(to + offset(k), unaligned);
  }

  /// Rows must be known at compile time, here and below.
  SHEAF_INLINE Scalar operator[](int row) const { return parts_[row / width][row - offset(row / width)]; }
  SHEAF_INLINE Column with(int row, Scalar value) const {
    Column column = *this;
    SHEAF_UNROLL
    for (int k = 0; k < count; ++k) where(rows_of(k) == row, column.parts_[k]) = value;
    return column;
  }
  /// Whether an entry from `first_row` on is above the bound.
  SHEAF_INLINE bool exceeds(Scalar bound, int first_row) const {
    typename Part::mask_type does(false);
    SHEAF_UNROLL
    for (int k = first_row / width; k < count; ++k) does |= parts_[k] > bound && rows_of(k) >= first_row;
    return any_of(does);
  }

  SHEAF_INLINE Column magnitudes() const {
    return made_by([&](int k) { return abs(parts_[k]); });
  }
  SHEAF_INLINE Column operator+(const Column& other) const {
    return made_by([&](int k) { return parts_[k] + other.parts_[k]; });
  }
  SHEAF_INLINE Column operator-(const Column& other) const {
    return made_by([&](int k) { return parts_[k] - other.parts_[k]; });
  }
  SHEAF_INLINE Column operator*(Scalar factor) const {
    return made_by([&](int k) { return parts_[k] * factor; });
  }

 private:
  static constexpr int width = std::min<int>(std::bit_floor(unsigned{N}), pack_lanes);
  static constexpr int count = divide_up(N, width);
  using Part = std::experimental::simd<Scalar, std::experimental::simd_abi::deduce_t<Scalar, width>>;
  static constexpr auto unaligned = std::experimental::element_aligned;

  static constexpr int offset(int k) { return std::min(k * width, N - width); }
  SHEAF_INLINE static Part rows_of(int k) {
    return Part([k](auto lane) { return Scalar(offset(k) + int(lane)); });
  }
  template <class Make>
  SHEAF_INLINE static Column made_by(const Make& make) {
    Column column;
    SHEAF_UNROLL
    for (int k = 0; k < count; ++k) column.parts_[k] = make(k);
    return column;
  }

  Part parts_[count];
};

}  // namespace sheaf::simd_lines
