// Lines that a CPU works on together, one in each SIMD lane, and where their factors lie.
//
// Kernels are templates on V, which is Pack, or Scalar for a lone line; and on N, the block size, or 0 for any.
#pragma once

#include "kernels/backend/pack_moves.hpp"
#include "kernels/dense/member/numbers.hpp"
#include "kernels/lines/line_factors.hpp"

namespace sheaf::simd_lines {

inline constexpr int largest_fixed_block = 16;

/// Calls function.operator()<N>() with the N that serves a block size.
template <class Function>
void with_block_size(int size, const Function& function) {
  with_constant<0, largest_fixed_block>(size <= largest_fixed_block ? size : 0, function);
}

/// Calls body<count>(first) for pieces that cover `size`.
template <int N, int Piece, class Body>
SHEAF_INLINE void for_each_piece(int size, const Body& body) {
  if constexpr (N > 0) size = N;
  const int whole = size - size % Piece;
  SHEAF_UNROLL_BY(1)
  for (int first = 0; first < whole; first += Piece) body.template operator()<Piece>(first);
  if constexpr (N == 0) {
    with_constant<1, Piece - 1>(size - whole, [&]<int Rest>() { body.template operator()<Rest>(whole); });
  } else if constexpr (N % Piece != 0) {
    body.template operator()<N % Piece>(whole);
  }
}

template <class V, class T>
using EachLane = std::array<T, dense::lanes_of<V>>;

/// Column j of each block is kept in plane j % planes, because a core's prefetchers draw a third more from memory with
/// three streams than with one.
inline constexpr int planes = 3;

/// Where a block starts in each plane. Its columns there follow each other, and an entry has a scalar for each live
/// lane and no more.
using KeptBlock = std::array<Scalar*, planes>;

/// `height` is the scalars in a column: the block size times the live lanes.
SHEAF_INLINE Scalar* kept_column(const KeptBlock& block, int j, int height) {
  return block[j % planes] + Offset{j / planes} * height;
}

/// Step t takes row t of each line that has one. The longest line comes first, so those are the first lanes: the live
/// ones.
///
/// A slot holds one lane of one block. With W the inverse of what elimination leaves of a diagonal block, step t keeps
/// its lower block and then its W, upwards from the first slot; and step t - 1's W times upper block, downwards from
/// the last. Step 0 keeps only W. So a solve reads the slots in their order.
struct LinePack {
  int lines = 0;
  std::array<Index, pack_lanes> segments{};
  /// Zero after the last line.
  std::array<Index, pack_lanes + 1> lengths{};
  std::array<const Index*, pack_lanes> rows{};
  Scalar* factors = nullptr;
  Offset slots = 0;

  bool is_lone() const { return lines == 1; }

  SHEAF_INLINE KeptBlock block_at(Offset slot, int size) const {
    KeptBlock block;
    Offset columns_before = 0;
    SHEAF_UNROLL
    for (int plane = 0; plane < planes; ++plane) {
      const int columns = (size - plane + planes - 1) / planes;
      block[plane] = factors + (slots * columns_before + slot * columns) * size;
      columns_before += columns;
    }
    return block;
  }

  /// The steps from first_step(live) up to end_step(live) have that many live lanes.
  Index first_step(int live) const { return lengths[live]; }
  Index end_step(int live) const { return lengths[live - 1]; }

  /// The other lanes follow the first line.
  template <class V>
  SHEAF_INLINE EachLane<V, const Index*> live_rows(int live) const {
    EachLane<V, const Index*> lists;
    for (int lane = 0; lane < dense::lanes_of<V>; ++lane) lists[lane] = rows[lane < live ? lane : 0];
    return lists;
  }
};

/// Lanes that are not live read what follows in memory, so the factors are followed by a pack of padding.
template <class V>
SHEAF_INLINE V load_entry(const Scalar* from) {
  if constexpr (dense::lanes_of<V> == 1) {
    return *from;
  } else {
    return load_pack(from);
  }
}

template <class V>
SHEAF_INLINE Scalar in_lane(const V& value, [[maybe_unused]] int lane) {
  if constexpr (dense::lanes_of<V> == 1) {
    return value;
  } else {
    return value[lane];
  }
}

template <class Mask>
SHEAF_INLINE bool in_any_lane(const Mask& condition) {
  if constexpr (std::is_same_v<Mask, bool>) {
    return condition;
  } else {
    return any_of(condition);
  }
}

/// Lane l of to[i * step] gets from[l][i], for i below `count`.
template <class V>
SHEAF_INLINE void load_across(const EachLane<V, const Scalar*>& from, int count, V* to, Offset step = 1) {
  if constexpr (dense::lanes_of<V> == 1) {
    for (int i = 0; i < count; ++i) to[i * step] = from[0][i];
  } else {
    SHEAF_UNROLL_BY(2)
    for (int i = 0; i + 1 < count; i += 2) load_pairs(from, i, to[i * step], to[(i + 1) * step]);
    if (count % 2 != 0) to[(count - 1) * step] = V([&](auto lane) { return from[lane][count - 1]; });
  }
}

/// to[l][i] gets lane l of from[i].
template <class V>
SHEAF_INLINE void store_across(const V* from, int count, const EachLane<V, Scalar*>& to) {
  if constexpr (dense::lanes_of<V> == 1) {
    std::copy_n(from, count, to[0]);
  } else {
    SHEAF_UNROLL_BY(2)
    for (int i = 0; i + 1 < count; i += 2) store_pairs(to, i, from[i], from[i + 1]);
    if (count % 2 == 0) return;
    SHEAF_UNROLL
    for (int lane = 0; lane < pack_lanes; ++lane) to[lane][count - 1] = from[count - 1][lane];
  }
}

/// The values V of aligned `work` that any kernel below needs.
inline Offset work_values(const LinePack& pack, Offset size) {
  return std::max(7 * size * size + 2 * size, (pack.lengths[0] + 4) * size);
}

/// What all packs of one factorisation share.
struct Factoring {
  int size;
  LineSource source;
  Scalar growth_limit;
  /// Keeps the factors out of the caches.
  bool streams;
  /// faults[s] is set for each segment s that has one.
  SegmentFault* faults;
};

void factor_pack(const LinePack& pack, const Factoring& factoring, Scalar* work);
void solve_pack(const LinePack& pack, int size, const LineUpdate& update, Scalar* work);
/// `blocks` starts with the corners of `first_segment`.
void find_corners(const LinePack& pack, int size, Index first_segment, Scalar* blocks, Scalar* work);

}  // namespace sheaf::simd_lines
