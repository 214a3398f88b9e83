// Those who inspect or pack one slice: a group of lanes on a GPU, or one thread for all lanes. For each back end.
#pragma once

#include <limits>

#include "kernels/backend/atomics.hpp"
#include "kernels/backend/bits.hpp"
#include "kernels/sparse/slice_layout.hpp"

namespace sheaf {

inline constexpr Index no_index = std::numeric_limits<Index>::max();

#ifdef SHEAF_FOR_GPU
namespace gpu {
struct SliceCrew {
  static constexpr int height = lanes;
  static constexpr int own_lanes = 1;
  const Team& team;

  SHEAF_TEAM_INLINE int lane(int /*own*/) const { return team.rank() % lanes; }
  SHEAF_TEAM_INLINE bool any(bool condition) const { return team.any_lane(condition); }
  SHEAF_TEAM_INLINE Index least(Index value) const {
    return team.shuffle(value, team.largest_lane<lanes>(unsigned(no_index) - unsigned(value), lane(0)), lanes);
  }
};

template <class Body>
struct EachSlice {
  static constexpr int threads = 128;
  Index count;
  Body body;
  SHEAF_TEAM_INLINE void operator()(const Team& team) const {
    const Offset index = Offset{team.index()} * (threads / lanes) + team.rank() / lanes;
    if (index < count) body(SliceCrew{team}, static_cast<Index>(index));
  }
};

template <class Body>
void for_each_slice(Device& device, const char* label, Index count, const Body& body) {
  constexpr int threads = EachSlice<Body>::threads;
  launch_teams<threads>(device, label, {divide_up(count, threads / lanes), threads}, EachSlice<Body>{count, body});
}
}  // namespace gpu
#else
namespace cpu {
struct SliceCrew {
  static constexpr int height = cpu_slice_height;
  /// The lanes that each member of the crew works for.
  static constexpr int own_lanes = height;

  static int lane(int own) { return own; }
  /// These two combine a value from each member, all of whom must call.
  static bool any(bool condition) { return condition; }
  static Index least(Index value) { return value; }
};

/// Calls body(crew, index) for each index below `count`.
template <class Body>
void for_each_slice(Device& /*device*/, const char* label, Index count, const Body& body) {
  for_each_range(label, count, 256, [&](Offset begin, Offset end) {
    const Body local = body;
    for (Offset index = begin; index < end; ++index) local(SliceCrew{}, static_cast<Index>(index));
  });
}
}  // namespace cpu
#endif

/// The entries that a lane takes: `first`, and then every `stride`th before `end`.
struct LaneEntries {
  /// -1 if the lane has none.
  Index row;
  Index first;
  Index end;
  /// A power of two.
  int stride;

  /// Of the entries from `first` to `end`, those of one lane. No sum exceeds `end`, which may be the largest Index.
  SHEAF_INLINE static LaneEntries among(Index row, Index first, Index end, int lane, int lanes) {
    return {row, first + std::min(lane, end - first), end, lanes};
  }

  SHEAF_INLINE Index count() const { return first < end ? ((end - first - 1) >> lowest_bit(unsigned(stride))) + 1 : 0; }
};

template <int Height>
SHEAF_INLINE LaneEntries entries_of_lane(const SliceView& layout, const Index* row_starts, Index slice, int lane) {
  if (slice < layout.lane_slices) {
    const int spread = Height == cpu_slice_height ? 1 : 1 << layout.spread_bits;
    const Index row = layout.row_in_lane(Offset{slice} * Height + lane);
    if (row < 0) return {row, 0, 0, spread};
    return LaneEntries::among(row, row_starts[row], row_starts[row + 1], lane & (spread - 1), spread);
  }
  const Index piece = slice - layout.lane_slices;
  const bool is_split = piece < layout.piece_count;
  const Index place = is_split ? layout.piece_owners[piece] : layout.split_rows + piece - layout.piece_count;
  const Index row = layout.row_at(layout.lane_rows + place);
  const Index first = row_starts[row] + (is_split ? (piece - layout.piece_starts[place]) * layout.piece_length : 0);
  return LaneEntries::among(row, first, first + std::min(row_starts[row + 1] - first, layout.piece_length), lane,
                            Height);
}

/// Merges the rows of a block row, whose entries are counted from `first_entry`. For each block that has any, calls
/// entry(i, j, k) for its entries k, and then block(column). Columns that are out of order start another block.
SHEAF_EITHER_SIDE
template <int Size, class Entry, class Block>
SHEAF_INLINE void merge_block_row(const Index* row_starts, const Index* columns, Index first_entry, Index block_row,
                                  const Entry& entry, const Block& block) {
  Index next[Size] = {};
  Index ends[Size] = {};
  Index heads[Size];
  const auto advance = [&](int i, Index by) {
    next[i] += by;
    heads[i] = next[i] < ends[i] ? columns[next[i]] : no_index;
  };
  SHEAF_UNROLL
  for (int i = 0; i < Size; ++i) {
    next[i] = row_starts[block_row * Size + i] - first_entry;
    ends[i] = row_starts[block_row * Size + i + 1] - first_entry;
    advance(i, 0);
  }
  while (true) {
    Index lowest = no_index;
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) lowest = std::min(lowest, heads[i]);
    if (lowest == no_index) return;
    const Index first = lowest / Size * Size;
    // A full block is recognised by loads that do not wait for each other.
    bool has_room = true;
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) has_room &= heads[i] == first && ends[i] - next[i] >= Size;
    Index differences = has_room ? 0 : 1;
    if (has_room) {
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) {
        SHEAF_UNROLL
        for (int j = 1; j < Size; ++j) differences |= columns[next[i] + j] ^ (first + j);
      }
    }
    if (differences == 0) {
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) {
        SHEAF_UNROLL
        for (int j = 0; j < Size; ++j) entry(i, j, next[i] + j);
        advance(i, Size);
      }
    } else {
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) {
        SHEAF_UNROLL
        for (int j = 0; j < Size; ++j) {
          for (; heads[i] == first + j; advance(i, 1)) entry(i, j, next[i]);
        }
      }
    }
    block(lowest / Size);
  }
}

}  // namespace sheaf
