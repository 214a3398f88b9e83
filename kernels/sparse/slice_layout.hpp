// The inspector: lays a pattern out for products.
//
// Rows are grouped in slices of `height`, one row (or block row) to a lane, and a slice is stored step by step, so
// that each step is one contiguous load. Short rows are padded with zeros, which the kernels skip. A row much longer
// than the rest is laid across the lanes of slices of its own.
#pragma once

#include <vector>

#include "kernels/backend/device.hpp"
#include "kernels/sparse/csr.hpp"

namespace sheaf {

enum class SliceKind : std::uint16_t {
  diagonals,      ///< one index a step: every lane's column minus its row
  short_columns,  ///< a 16-bit column for each lane, counted from `base`
  windows,        ///< as short_columns, but the top bits choose one of the bases listed from table[base]
  columns,        ///< a 32-bit column for each lane
  whole_row,      ///< 32-bit columns, all of row `base`
  row_piece,      ///< 32-bit columns of part of a row, whose sum is piece number `base`
};

struct alignas(16) Slice {
  /// In value units.
  std::uint32_t first_value;
  /// Into the table, the short indices or the indices, as the kind says.
  std::uint32_t first_index;
  Index base;
  /// For a slice of one row, its length in value units.
  std::uint16_t steps;
  SliceKind kind;
};

struct SplitRow {
  Index row;
  Index first_piece;
  Index pieces;
};

/// Scalars to which every slice is padded.
inline constexpr int value_unit = 8;
inline constexpr int cpu_slice_height = value_unit;
inline constexpr int max_block_size = 5;
inline constexpr int window_bits = 12;

struct SliceOptions {
  int height;
  /// Lanes that the device can keep busy. With fewer rows than this, shorter rows are worth spreading over lanes.
  Offset concurrency;
  /// Leaves out rows without entries; the layout then only serves y += A x.
  bool skip_empty_rows;
  /// Whether the kernel takes SliceKind::windows, which trades a look-up for bytes.
  bool windows;
};

SliceOptions slice_options(const Device& device, bool skip_empty_rows);

/// What the host keeps in order to pack new values.
struct SliceLayout {
  int height = 0;
  /// Above 1, lanes hold block rows, columns count blocks, and a step holds one dense block for each lane.
  int block_size = 1;
  Index block_rows = 0;
  /// Those with a row in each lane come first; there are lane_slices of them.
  std::vector<Slice> slices;
  Index lane_slices = 0;
  /// The block row in each lane of those slices, or -1; empty when rows keep their order.
  std::vector<Index> lane_rows;
  /// For each later slice, the first and the end of its CSR entries.
  std::vector<std::pair<Index, Index>> row_entries;
  std::vector<SplitRow> split_rows;
  /// For each piece, its place in split_rows.
  std::vector<Index> piece_owners;
  Offset value_count = 0;
  /// The steps of diagonals slices, shared among slices that agree, and the bases of windows.
  std::vector<Index> table;

  Offset value_start(Offset slice) const {
    return slice == std::ssize(slices) ? value_count : Offset{slices[slice].first_value} * value_unit;
  }
  /// The block row in a lane, or -1.
  Index row_at(Offset slice, int lane) const {
    const Offset place = slice * height + lane;
    return !lane_rows.empty() ? lane_rows[place] : place < block_rows ? static_cast<Index>(place) : -1;
  }
};

/// What only the device needs.
struct SliceIndices {
  std::vector<Index> indices;
  std::vector<std::uint16_t> short_indices;
  /// If not empty, the slices' column k is entry column_order[k] of x.
  std::vector<Index> column_order;
};

struct Inspection {
  SliceLayout layout;
  SliceIndices indices;
};

/// Reads only the pattern, which must be valid.
Inspection inspect(const CsrView& matrix, const SliceOptions& options);

/// Writes one slice's values into zeroed memory. `matrix` must have the inspected pattern.
void pack_slice(const SliceLayout& layout, Offset slice, const CsrView& matrix, Scalar* values);

}  // namespace sheaf
