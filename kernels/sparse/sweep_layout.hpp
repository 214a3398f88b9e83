// A square matrix laid out for multicolour sweeps, by kernels.
//
// Rows are given positions, colour by colour, and columns are stored as positions. Entries in earlier colours make the
// lower triangle and those in later ones the upper; the diagonal is apart. Each triangle is in slices of consecutive
// positions, a row to a lane, stored step by step and padded with zeros. A long row lies across a slice of its own.
#pragma once

#include <array>
#include <vector>

#include "kernels/graph/device_colouring.hpp"
#include "kernels/sparse/slice_layout.hpp"

namespace sheaf {

struct alignas(16) SweepSlice {
  /// In value units of blocks.
  std::uint32_t first_unit;
  std::uint32_t first_index;
  /// The position in the first lane.
  Index first;
  /// For a long row, its length in value units.
  std::uint32_t steps : 24;
  /// 0 for a slice of one long row.
  std::uint32_t rows : 7;
  /// Whether a step has one index, the first lane's, from which the others follow on.
  std::uint32_t is_diagonal : 1;
};

struct SweepView {
  /// Rows, or block rows if `block` is above 1. A step then holds a dense block for each lane.
  Index rows = 0;
  int block = 1;
  /// The size of the diagonal blocks. Where it exceeds `block`, passes leave them to multiply_diagonal().
  int diagonal_block = 1;
  int height = 0;
  /// The lower triangle's slices, and then as many of the upper one's.
  const SweepSlice* slices = nullptr;
  Index slice_count = 0;
  /// Where each colour's slices start, and the end.
  const Index* colour_slices = nullptr;
  const Index* row_at = nullptr;
  const Index* position_of = nullptr;
  const Index* indices = nullptr;
  Scalar* values = nullptr;
  /// Entry (i, j) of a position's part of its block is at (i * diagonal_block + j) * rows + position. Only blocks have
  /// inverses.
  Scalar* diagonal = nullptr;
  Scalar* inverses = nullptr;
  /// If not 0, rows 2 k and 2 k + 1 are at positions k and k + paired, in either order, as on a red-black grid.
  Index paired = 0;

  /// Where a work vector has component i of a column, for every position. Padding reads up to `height` scalars beyond
  /// either end of the vector.
  SHEAF_INLINE Offset work_start(int column, int i = 0) const { return Offset{column * block + i} * rows; }
};

struct SweepColour {
  Index first_position;
  Index first_slice;
  /// Its last slices are rows so long that they need a team each.
  Index team_rows;
  /// In the lower triangle and in the upper one.
  std::array<Index, 2> first_units = {};
};

/// What lets one CPU thread run several passes close behind one another.
struct SweepRanges {
  /// Later colours share the last class.
  static constexpr int classes = 16;
  /// The largest distance between the rows that an entry joins, for each pair of classes; -1 where none does.
  std::vector<Index> reach;
  /// For each slice, the lowest row in it or later in its colour, and the highest in it or earlier.
  std::vector<Index> lowest;
  std::vector<Index> highest;
};

struct SweepLayout {
  SweepView view;
  /// With one more for the ends.
  std::vector<SweepColour> colours;
  /// Empty unless it is of use.
  SweepRanges ranges;
  Array<SweepSlice> slices;
  Array<Index> colour_slices;
  Array<Index> row_at;
  Array<Index> position_of;
  Array<Index> indices;
  Array<Scalar> values;
  Array<Scalar> diagonal;
  Array<Scalar> inverses;

  Index colour_count() const { return static_cast<Index>(colours.size()) - 1; }
  std::size_t bytes() const {
    return slices.bytes() + colour_slices.bytes() + row_at.bytes() + position_of.bytes() + indices.bytes() +
           values.bytes() + diagonal.bytes() + inverses.bytes() + 2 * ranges.lowest.size() * sizeof(Index);
  }
};

struct SweepPattern {
  /// Of blocks of `block` rows.
  DeviceCsrView pattern;
  int block = 1;
  /// `block`, unless that is 1.
  int diagonal_block = 1;
  /// Of the diagonal blocks.
  const Index* colours = nullptr;
  Index colour_count = 0;
};

/// For at least one row.
SweepLayout lay_out_sweeps(Cpu, Device& device, const SweepPattern& given);
SweepLayout lay_out_sweeps(Gpu, Device& device, const SweepPattern& given);

/// Takes the triangles from a matrix with the pattern, and the diagonal from blocks as diagonal_blocks() stores them.
void fill_sweeps(Cpu, Device& device, const SweepView& view, const DeviceCsrView& matrix, const Scalar* diagonal,
                 const Scalar* inverses);
void fill_sweeps(Gpu, Device& device, const SweepView& view, const DeviceCsrView& matrix, const Scalar* diagonal,
                 const Scalar* inverses);

/// The transpose of what is stored, without its zeros.
DeviceCsr transpose(Cpu, Device& device, const SweepView& view);
DeviceCsr transpose(Gpu, Device& device, const SweepView& view);

/// Adds a shift for each row to the magnitude of its diagonal entry in `blocks`, and gives the shift that entry's sign.
void shift_diagonal(Cpu, Device& device, Scalar* blocks, Scalar* shifts, Index rows, int block_size);
void shift_diagonal(Gpu, Device& device, Scalar* blocks, Scalar* shifts, Index rows, int block_size);

SweepRanges find_ranges(const SweepLayout& layout, const SweepPattern& given);

}  // namespace sheaf
