// Measures how rows divide between the triangles of a SweepLayout, once they have positions.
#pragma once

#include "kernels/sparse/sweep_layout.hpp"

namespace sheaf {

inline constexpr Index longest_in_lane = 127;

/// Entries in the lower triangle and in the upper one.
using TriangleLengths = std::array<Index, 2>;

/// A row's entries outside the diagonal blocks.
struct RowNeighbours {
  static constexpr Index chunk = 256;
  DeviceCsrView pattern;
  /// Rows of the pattern in a diagonal block.
  int group;
  const Index* position_of;
  /// For each aligned chunk of the pattern's entries that lies within one row.
  TriangleLengths* chunk_lengths;

  /// Calls visit(position of the column) for some of a row's entries, while it returns true.
  template <class Visit>
  SHEAF_INLINE void for_each(Index row, Index begin, Index end, const Visit& visit) const {
    const Index first = group == 1 ? row : row - row % group;
    for (Index k = begin; k < end; ++k) {
      const Index column = pattern.column_indices[k];
      if ((column < first || column >= first + group) && !visit(position_of[column])) return;
    }
  }
  template <class Visit>
  SHEAF_INLINE void for_each(Index row, const Visit& visit) const {
    for_each(row, pattern.row_starts[row], pattern.row_starts[row + 1], visit);
  }

  SHEAF_INLINE TriangleLengths count(Index row, Index begin, Index end) const {
    const Index own = position_of[row];
    TriangleLengths lengths{};
    for_each(row, begin, end, [&](Index position) {
      lengths[0] += position < own;
      lengths[1] += position > own;
      return true;
    });
    return lengths;
  }

  /// Of the row's entries before `end`, by chunks.
  SHEAF_INLINE TriangleLengths count_before(Index row, Index end) const {
    TriangleLengths lengths{};
    for (Index k = pattern.row_starts[row], size = 0; k < end; k += size) {
      size = std::min(chunk - k % chunk, end - k);
      const TriangleLengths part = size == chunk ? chunk_lengths[k / chunk] : count(row, k, k + size);
      lengths = {lengths[0] + part[0], lengths[1] + part[1]};
    }
    return lengths;
  }
};

struct MeasureChunk {
  RowNeighbours neighbours;

  SHEAF_INLINE void operator()(Offset item) const {
    const Index begin = static_cast<Index>(item) * RowNeighbours::chunk;
    const Index row = count_below(neighbours.pattern.row_starts, neighbours.pattern.rows, begin + 1) - 1;
    if (neighbours.pattern.row_starts[row + 1] - begin < RowNeighbours::chunk) return;
    neighbours.chunk_lengths[item] = neighbours.count(row, begin, begin + RowNeighbours::chunk);
  }
};

struct alignas(16) RowShape {
  /// Equal for rows whose entries are on the same diagonals.
  std::uint64_t hash;
  TriangleLengths lengths;
};

struct MeasureRow {
  RowNeighbours neighbours;
  RowShape* shapes;

  SHEAF_INLINE void operator()(Offset row) const {
    if (neighbours.pattern.length(static_cast<Index>(row)) > longest_in_lane) {
      shapes[row] = {0, neighbours.count_before(static_cast<Index>(row), neighbours.pattern.row_starts[row + 1])};
      return;
    }
    const Index own = neighbours.position_of[row];
    std::uint64_t hash = 0;
    Index lower = 0;
    Index upper = 0;
    neighbours.for_each(static_cast<Index>(row), [&](Index position) {
      hash = ((hash ^ hash >> 32) + static_cast<std::uint32_t>(position - own)) * 0x9e3779b97f4a7c15;
      lower += position < own;
      upper += position > own;
      return true;
    });
    shapes[row] = {hash, {lower, upper}};
  }
};

}  // namespace sheaf
