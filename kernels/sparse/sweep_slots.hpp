// Where a SweepLayout keeps one row's entries, for the kernels that build it.
#pragma once

#include "kernels/backend/loops.hpp"
#include "kernels/sparse/sweep_layout.hpp"

namespace sheaf {

#ifdef SHEAF_FOR_GPU
namespace gpu {
inline constexpr int sweep_height = lanes;
}
#else
namespace cpu {
inline constexpr int sweep_height = cpu_slice_height;
}
#endif
using backend::sweep_height;

/// The entries of a row that a lane of its slice handles in set-up. All the lanes of a very long row take a share.
struct RowShare {
  static constexpr Index longest_unshared = 512;
  Index begin;
  Index end;

  SHEAF_INLINE RowShare(const DeviceCsrView& matrix, Index row, const SweepSlice& slice, int lane, int height)
      : begin(matrix.row_starts[row]), end(matrix.row_starts[row + 1]) {
    const Offset length = end - begin;
    if (slice.rows == 0 && length > longest_unshared) {
      end = begin + static_cast<Index>(length * (lane + 1) / height);
      begin += static_cast<Index>(length * lane / height);
    } else if (slice.rows == 0 && lane > 0) {
      end = begin;
    }
  }
};

/// The places that a slice has for the row in a lane.
template <int Height>
struct SlotsOfHeight {
  static_assert(Height % value_unit == 0);
  SweepSlice slice;
  int lane;

  /// A long row belongs to the first lane.
  SHEAF_INLINE bool has_row() const { return lane == 0 || lane < static_cast<int>(slice.rows); }
  SHEAF_INLINE Index position() const { return slice.first + (has_row() ? lane : 0); }
  SHEAF_INLINE Index count() const { return static_cast<Index>(slice.steps) * (slice.rows == 0 ? value_unit : 1); }
  SHEAF_INLINE Index place(Index k) const { return slice.rows == 0 ? k : k * Height + lane; }
  SHEAF_INLINE Index column(const SweepView& view, Index k) const {
    return slice.is_diagonal ? view.indices[slice.first_index + k] + lane : view.indices[slice.first_index + place(k)];
  }
  SHEAF_INLINE Scalar& value(const SweepView& view, Index k, int i, int j) const {
    const int area = view.block * view.block;
    const Offset line = Offset{place(k) / Height} * area + (i * view.block + j);
    return view.values[Offset{slice.first_unit} * value_unit * area + line * Height + place(k) % Height];
  }
};
using SweepSlots = SlotsOfHeight<sweep_height>;

}  // namespace sheaf
