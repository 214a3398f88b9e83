// The inspector's kernels for one slice: choosing how its columns are stored, and writing them. For each back end.
#pragma once

#include "kernels/sparse/slice_crew.hpp"

#ifdef SHEAF_FOR_GPU
namespace sheaf::gpu {
#else
namespace sheaf::cpu {
#endif

/// The arrays that slices have a share of. The table counts indices, and the others count value units.
enum SliceArray { in_values, in_indices, in_short_indices, in_table, slice_arrays };

/// The aligned windows that hold a slice's columns, in the order met. Every lane has the whole list.
struct Windows {
  static constexpr int capacity = 1 << (16 - window_bits);
  static constexpr Index mask = (1 << window_bits) - 1;
  Index bases[capacity] = {};
  int count = 0;

  /// The place of a column's window, which is added if it is new; or -1 in all lanes if there is no room. A column of
  /// no_index needs none.
  SHEAF_TEAM_INLINE int admit(const SliceCrew& crew, Index column) {
    const Index base = column & ~mask;
    int place = column == no_index ? 0 : -1;
    SHEAF_UNROLL
    for (int k = 0; k < capacity; ++k) place = k < count && bases[k] == base ? k : place;
    for (; crew.any(place < 0); ++count) {
      if (count == capacity) return -1;
      const Index added = crew.least(place < 0 ? base : no_index);
      SHEAF_UNROLL
      for (int k = 0; k < capacity; ++k) bases[k] = k == count ? added : bases[k];
      if (base == added) place = count;
    }
    return place;
  }
};

/// A slice's columns, as one member of its crew sees them.
struct SliceColumns {
  static constexpr int height = SliceCrew::height;
  static constexpr int own_lanes = SliceCrew::own_lanes;
  /// Windows trade a look-up for bytes, which pays only on a GPU.
  static constexpr bool has_windows = own_lanes == 1;

  const SliceCrew& crew;
  const Index* columns;
  LaneEntries lanes[own_lanes];

  SHEAF_TEAM_INLINE SliceColumns(const SliceCrew& members, const SliceView& layout, const DeviceCsrView& pattern,
                                 Index index)
      : crew(members), columns(pattern.column_indices) {
    for (int own = 0; own < own_lanes; ++own) {
      lanes[own] = entries_of_lane<height>(layout, pattern.row_starts, index, crew.lane(own));
    }
  }

  /// no_index past the lane's last.
  SHEAF_TEAM_INLINE Index at(int own, Index step) const {
    const LaneEntries& lane = lanes[own];
    return step * lane.stride < lane.end - lane.first ? columns[lane.first + step * lane.stride] : no_index;
  }

  SHEAF_TEAM_INLINE Index steps() const {
    Index most = 0;
    for (const LaneEntries& lane : lanes) most = std::max(most, lane.count());
    return -crew.least(-most);
  }

  SHEAF_TEAM_INLINE bool has_consecutive_rows(Index first_row) const {
    bool differs = false;
    for (int own = 0; own < own_lanes; ++own)
      differs |= lanes[own].row >= 0 && lanes[own].row - crew.lane(own) != first_row;
    return !crew.any(differs);
  }

  /// Whether each row is the one before it moved by a column, as inside a grid. For one thread with all the lanes.
  SHEAF_TEAM_INLINE bool is_shifted_row() const {
    const Index first = lanes[0].first;
    const Index length = lanes[0].end - first;
    Index differences = 0;
    for (int own = 0; own < own_lanes; ++own) differences |= lanes[own].end - first - (own + 1) * length;
    if (differences != 0) return false;
    for (Index k = first + 1; k < first + length; ++k) differences |= Index{columns[k] <= columns[k - 1]};
    for (Index k = first + length; k < first + own_lanes * length; ++k)
      differences |= columns[k] - columns[k - length] - 1;
    return differences == 0;
  }

  /// Calls visit(step, offset) for each diagonal that the rows have an entry in, ascending. Returns their number, or
  /// 0 if there are over `limit` or a row's columns do not ascend.
  template <class Visit>
  SHEAF_TEAM_INLINE Index merge_diagonals(Index limit, const Visit& visit) const {
    if (own_lanes > 1 && is_shifted_row()) {
      for (Index step = 0; step < lanes[0].count(); ++step) visit(step, columns[lanes[0].first + step] - lanes[0].row);
      return lanes[0].count();
    }
    Index next[own_lanes] = {};
    Index heads[own_lanes];
    const auto load = [&](int own) {
      heads[own] = next[own] < lanes[own].end ? columns[next[own]] - lanes[own].row : no_index;
    };
    for (int own = 0; own < own_lanes; ++own) {
      next[own] = lanes[own].first;
      load(own);
    }
    for (Index step = 0, last = 0;; ++step) {
      Index offset = no_index;
      for (const Index head : heads) offset = std::min(offset, head);
      offset = crew.least(offset);
      if (offset == no_index) return step;
      if (step == limit || (step > 0 && offset <= last)) return 0;
      visit(step, offset);
      last = offset;
      for (int own = 0; own < own_lanes; ++own) {
        next[own] += heads[own] == offset;
        load(own);
      }
    }
  }
};

/// What the kernels below share.
struct SliceDraft {
  SliceView layout;
  DeviceCsrView pattern;
  Slice* slices;
  /// For each array, what each slice takes of it; and then where that starts, counted through all the arrays.
  Index* shares;
  /// Slices whose diagonals have one hash share a list, which the first in their bucket writes. As with
  /// pattern_fingerprint(), 64 bits are trusted to tell patterns apart. Null if no slice may have diagonals.
  std::uint64_t* hashes;
  Index* first_in_bucket;
  Index buckets;

  SHEAF_INLINE Index& share(SliceArray array, Index slice) const {
    return shares[Offset{array} * layout.slice_count + slice];
  }
  SHEAF_INLINE Index start(SliceArray array, Index slice) const { return share(array, slice) - share(array, 0); }
  SHEAF_INLINE Index* bucket(Index slice) const { return first_in_bucket + (hashes[slice] & (buckets - 1)); }
  SHEAF_INLINE Index writer_of_diagonals(Index slice) const {
    const Index first = *bucket(slice);
    return hashes[first] == hashes[slice] ? first : slice;
  }
};

struct ChooseKinds : SliceDraft {
  static constexpr int height = SliceCrew::height;

  SHEAF_TEAM_INLINE bool try_diagonals(const SliceColumns& columns, Index index, Slice& slice) const {
    const Index first_row = layout.row_in_lane(Offset{index} * height);
    if (layout.rows != nullptr && !columns.has_consecutive_rows(first_row)) return false;
    std::uint64_t hash = 1;
    bool is_inside = true;
    const Index count = columns.merge_diagonals(slice.steps + slice.steps / 4, [&](Index /*step*/, Index offset) {
      hash = (hash ^ std::uint32_t(offset)) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 29;
      // Every lane loads x at every step, whether it has an entry there or not.
      is_inside &= Offset{first_row} + offset >= 0 && Offset{first_row} + offset + height <= pattern.columns;
    });
    if (count == 0 || !is_inside) return false;
    slice = {0, 0, first_row, static_cast<std::uint16_t>(count), SliceKind::diagonals};
    if (columns.crew.lane(0) == 0) {
      hashes[index] = hash;
      if (load_published(bucket(index)) > index) lower_atomically(bucket(index), index);
    }
    return true;
  }

  /// Returns the number of windows.
  SHEAF_TEAM_INLINE static int choose_columns(const SliceColumns& columns, Slice& slice) {
    Index lowest = no_index;
    Index highest = 0;
    for (const LaneEntries& lane : columns.lanes) {
      for (Offset k = lane.first; k < lane.end; k += lane.stride) {
        lowest = std::min(lowest, columns.columns[k]);
        highest = std::max(highest, columns.columns[k]);
      }
    }
    lowest = columns.crew.least(lowest);
    if (!columns.crew.any(highest - lowest > 0xffff)) {
      slice.kind = SliceKind::short_columns;
      slice.base = slice.steps == 0 ? 0 : lowest;
    } else if constexpr (SliceColumns::has_windows) {
      Windows windows;
      for (Index step = 0; step < slice.steps; ++step) {
        if (windows.admit(columns.crew, columns.at(0, step)) < 0) return 0;
      }
      slice.kind = SliceKind::windows;
      return windows.count;
    }
    return 0;
  }

  /// Long rows are padded to a multiple of this.
  Index row_multiple;

  SHEAF_TEAM_INLINE void operator()(const SliceCrew& crew, Index index) const {
    const SliceColumns columns(crew, layout, pattern, index);
    Slice slice{0, 0, 0, 0, SliceKind::columns};
    Index units = 0;
    int windows = 0;
    if (index < layout.lane_slices) {
      slice.steps = static_cast<std::uint16_t>(columns.steps());
      if (hashes == nullptr || !try_diagonals(columns, index, slice)) windows = choose_columns(columns, slice);
      units = slice.steps * (height / value_unit);
    } else {
      const LaneEntries& first = columns.lanes[0];
      const Index piece = index - layout.lane_slices;
      const bool is_split = piece < layout.piece_count;
      units = round_up(first.end - first.first, row_multiple) / value_unit;
      slice = {0, 0, is_split ? piece : first.row, static_cast<std::uint16_t>(units),
               is_split ? SliceKind::row_piece : SliceKind::whole_row};
    }
    if (crew.lane(0) != 0) return;
    slices[index] = slice;
    share(in_values, index) = units * layout.block_size * layout.block_size;
    share(in_indices, index) = slice.kind >= SliceKind::columns ? units : 0;
    share(in_short_indices, index) =
        slice.kind == SliceKind::short_columns || slice.kind == SliceKind::windows ? units : 0;
    share(in_table, index) = windows;
  }
};

struct ShareDiagonals : SliceDraft {
  SHEAF_TEAM_INLINE void operator()(Offset item) const {
    const auto index = static_cast<Index>(item);
    if (slices[index].kind == SliceKind::diagonals && writer_of_diagonals(index) == index) {
      share(in_table, index) = slices[index].steps;
    }
  }
};

struct WriteIndices : SliceDraft {
  static constexpr int height = SliceCrew::height;
  Index* table;
  Index* indices;
  std::uint16_t* short_indices;

  /// Writes `count` codes, and 0 for padding.
  template <class Code, class Encode>
  SHEAF_TEAM_INLINE static void write(const SliceColumns& columns, Code* codes, Index count, const Encode& encode) {
    for (int own = 0; own < SliceCrew::own_lanes; ++own) {
      for (Index step = 0, place = columns.crew.lane(own); place < count; ++step, place += height) {
        const Index column = columns.at(own, step);
        const Index code = encode(column);
        codes[place] = static_cast<Code>(column == no_index ? 0 : code);
      }
    }
  }

  SHEAF_TEAM_INLINE void write_columns(const SliceColumns& columns, Index index, Slice& slice) const {
    const Index count = slice.steps * (slice.kind >= SliceKind::whole_row ? value_unit : height);
    const bool is_short = slice.kind < SliceKind::columns;
    slice.first_index = std::uint32_t(start(is_short ? in_short_indices : in_indices, index)) * value_unit;
    if (!is_short) {
      write(columns, indices + slice.first_index, count, [](Index column) { return column; });
    } else if (slice.kind == SliceKind::short_columns) {
      write(columns, short_indices + slice.first_index, count, [&](Index column) { return column - slice.base; });
    } else if constexpr (SliceColumns::has_windows) {
      Windows windows;
      write(columns, short_indices + slice.first_index, count, [&](Index column) {
        return windows.admit(columns.crew, column) << window_bits | (column & Windows::mask);
      });
      slice.base = start(in_table, index);
      SHEAF_UNROLL
      for (int k = 0; k < Windows::capacity; ++k) {
        if (k < windows.count && columns.crew.lane(0) == 0) table[slice.base + k] = windows.bases[k];
      }
    }
  }

  SHEAF_TEAM_INLINE void operator()(const SliceCrew& crew, Index index) const {
    Slice slice = slices[index];
    slice.first_value = start(in_values, index);
    if (slice.kind != SliceKind::diagonals) {
      write_columns({crew, layout, pattern, index}, index, slice);
    } else {
      const Index writer = writer_of_diagonals(index);
      slice.first_index = start(in_table, writer);
      if (writer == index) {
        SliceColumns(crew, layout, pattern, index).merge_diagonals(slice.steps, [&](Index step, Index offset) {
          if (crew.lane(0) == 0) table[slice.first_index + step] = offset;
        });
      }
    }
    // All lanes have read the slice before it changes.
    if (crew.any(true) && crew.lane(0) == 0) slices[index] = slice;
  }
};

}  // namespace sheaf::gpu or sheaf::cpu
