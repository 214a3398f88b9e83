// A batch in any layout as SIMD packs: where they lie if it is compact, and otherwise as copies.
#pragma once

#include "kernels/backend/pack_moves.hpp"
#include "kernels/dense/batch.hpp"
#include "kernels/dense/member/workers.hpp"

namespace sheaf::dense {

/// Field by field. GCC copies a whole view in overlapping pieces, which the loads that follow must wait for.
template <class T>
SHEAF_INLINE MatrixView<T> copy_of(const MatrixView<T>& a) {
  return a.block(0, 0, a.rows, a.columns);
}

template <class V, class T>
SHEAF_INLINE V gather_lanes(const std::array<T*, lanes_of<V>>& members, int at) {
  if constexpr (lanes_of<V> == 1) {
    return members[0][at];
  } else if constexpr (is_complex<T>) {
    return {RealOf<V>([&](auto lane) { return members[lane][at].re; }),
            RealOf<V>([&](auto lane) { return members[lane][at].im; })};
  } else {
    return V([&](auto lane) { return members[lane][at]; });
  }
}

template <class V, class T>
SHEAF_INLINE void scatter_lanes(const V value, const std::array<T*, lanes_of<V>>& members, int at) {
  SHEAF_UNROLL
  for (int lane = lanes_of<V> - 1; lane >= 0; --lane) {
    if constexpr (lanes_of<V> == 1) {
      members[0][at] = value;
    } else if constexpr (is_complex<T>) {
      members[lane][at] = {value.re[lane], value.im[lane]};
    } else {
      members[lane][at] = value[lane];
    }
  }
}

/// A batch as values V, which are its own numbers or packs of them.
template <class V, class T>
class BatchAs {
 public:
  static constexpr int lanes = lanes_of<V>;

  explicit BatchAs(const Batch<T>& batch) : batch_(batch) {}

  bool is_direct() const {
    if (lanes == 1 || !batch_.exists()) return batch_.exists();
    return !is_complex<T> && 1 << batch_.width_bits == lanes &&
           std::bit_cast<std::uintptr_t>(batch_.shape.data) % alignof(V) == 0;
  }

  SHEAF_INLINE V* direct_data(Offset first) const { return reinterpret_cast<V*>(batch_.address(first)); }
  MatrixView<V> direct(Offset first) const {
    const MatrixView<T>& shape = batch_.shape;
    return {direct_data(first),        shape.rows,      shape.columns, shape.row_step / lanes,
            shape.column_step / lanes, shape.conjugated};
  }
  /// From a direct pack to the next.
  Offset stride() const { return batch_.stride / lanes; }

  /// Fills `packs` matrices like `to`, which are `stride` apart.
  [[gnu::noinline]] void load(Offset first, int packs, const MatrixView<V>& start, Offset stride) const {
    for (auto to = copy_of(start); packs > 0; --packs, first += lanes, to.data += stride) {
      if (is_direct()) {
        assign(Serial{}, to, direct(first));
        continue;
      }
      const auto members = addresses<const T>(first);
      each_entry(
          to, [&](V& value, int at) { value = gather_lanes<V>(members, at); },
          [&](auto* pair, int at) { load_pairs(members, at, pair[0], pair[1]); });
    }
  }

  [[gnu::noinline]] void store(Offset first, int packs, const MatrixView<V>& start, Offset stride) const {
    for (auto from = copy_of(start); packs > 0; --packs, first += lanes, from.data += stride) {
      const auto members = addresses<T>(first);
      // A pair's lanes are written in no order, which is safe only without spare lanes.
      each_entry(
          from, [&](V& value, int at) { scatter_lanes(value, members, at); },
          [&](auto* pair, int at) { store_pairs(members, at, pair[0], pair[1]); }, first + lanes <= batch_.count);
    }
  }

 private:
  /// Calls one(entry of `view`, its distance from a member's start), or where it can two(address, distance).
  template <class One, class Two>
  SHEAF_INLINE void each_entry(const MatrixView<V>& view, const One& one, const Two& two, bool in_pairs = true) const {
    const MatrixView<T> shape = copy_of(batch_.shape);
    const bool are_dense = shape.row_step == 1 && view.row_step == 1;
    const bool are_whole = are_dense && shape.column_step == view.rows && view.column_step == view.rows;
    const int rows = are_whole ? view.rows * view.columns : view.rows;
    for (int j = 0; j < (are_whole ? 1 : view.columns); ++j) {
      int i = 0;
      if constexpr (std::is_same_v<V, Pack>) {
        for (; in_pairs && are_dense && i + 1 < rows; i += 2) two(&view(0, j) + i, i + j * shape.column_step);
      }
      for (; i < rows; ++i) one(view(i, j), i * shape.row_step + j * shape.column_step);
    }
  }

  /// Spare lanes repeat the last member; scatter_lanes() writes its own lane last.
  template <class Entry>
  SHEAF_INLINE std::array<Entry*, lanes> addresses(Offset first) const {
    const bool are_even = !batch_.is_listed() && batch_.width_bits == 0 && first + lanes <= batch_.count;
    if (!are_even) return uneven_addresses<Entry>(first);
    std::array<Entry*, lanes> members;
    SHEAF_UNROLL
    for (int lane = 0; lane < lanes; ++lane) members[lane] = batch_.shape.data + (first + lane) * batch_.stride;
    return members;
  }
  template <class Entry>
  [[gnu::noinline]] std::array<Entry*, lanes> uneven_addresses(Offset first) const {
    std::array<Entry*, lanes> members;
    SHEAF_UNROLL_BY(1)
    for (int lane = 0; lane < lanes; ++lane) members[lane] = batch_.address(std::min(first + lane, batch_.count - 1));
    return members;
  }

  const Batch<T>& batch_;
};

}  // namespace sheaf::dense
