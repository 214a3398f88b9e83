// The inspector: lays a pattern out for products, on the device.
//
// Rows are grouped in slices of `height` lanes, one row (or block row) to a lane or to a few, and a slice is stored
// step by step, so that each step is one contiguous load. Short rows are padded with zeros, which the kernels skip. A
// row much longer than the rest is laid across the lanes of slices of its own.
#pragma once

#include "kernels/sparse/device_csr.hpp"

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

/// Values to which every slice is padded.
inline constexpr int value_unit = 8;
inline constexpr int cpu_slice_height = value_unit;
inline constexpr int max_block_size = 5;
inline constexpr int window_bits = 12;

/// A layout as kernels see it.
struct SliceView {
  /// Those with rows in their lanes come first, then the pieces of split rows, and then whole rows.
  const Slice* slices = nullptr;
  Index slice_count = 0;
  Index lane_slices = 0;
  Index piece_count = 0;
  /// Above 1, lanes hold block rows, columns count blocks, and a step holds one dense block for each lane.
  int block_size = 1;
  /// Each row in lanes has 2 to this power of them, which take its entries in turn.
  int spread_bits = 0;
  /// The block rows in lanes, then the split ones, and then the whole ones. Null if that is their own order.
  const Index* rows = nullptr;
  Index lane_rows = 0;
  Index split_rows = 0;
  /// The steps of diagonals slices, shared among slices that agree, and the bases of windows.
  const Index* table = nullptr;
  const Index* indices = nullptr;
  const std::uint16_t* short_indices = nullptr;
  Index piece_length = 0;
  /// For each split row, its first piece; and the end.
  const Index* piece_starts = nullptr;
  /// For each piece, its place among the split rows.
  const Index* piece_owners = nullptr;

  SHEAF_INLINE Index row_at(Index place) const { return rows != nullptr ? rows[place] : place; }
  /// The block row in a lane, which is counted through all slices; or -1.
  SHEAF_INLINE Index row_in_lane(Offset lane) const {
    return lane >> spread_bits < lane_rows ? row_at(static_cast<Index>(lane >> spread_bits)) : -1;
  }
};

struct SliceLayout {
  SliceView view;
  Offset value_count = 0;

  Array<Slice> slices;
  Array<Index> rows;
  Array<Index> table;
  Array<Index> indices;
  Array<std::uint16_t> short_indices;
  Array<Index> piece_starts;
  Array<Index> piece_owners;

  std::size_t device_bytes() const {
    return slices.bytes() + rows.bytes() + table.bytes() + indices.bytes() + short_indices.bytes() +
           piece_starts.bytes() + piece_owners.bytes();
  }
};

struct SliceOptions {
  /// Leaves out rows without entries; the layout then only serves y += A x.
  bool skip_empty_rows = false;
  int largest_block = max_block_size;
  /// The columns are not those that the values will come with, so entries are matched by position alone.
  bool is_renumbered = false;
  /// If set, the order in which to take the rows, in device memory.
  const Index* row_order = nullptr;
};

/// Lanes that the device can keep busy. With fewer rows than this, shorter rows are worth spreading over lanes.
inline Offset slice_concurrency(const Device& device) {
  return device.is_gpu() ? Offset{1024} * device.properties().processors : 0;
}

/// Reads only the pattern, whose columns must be in range, but may be in any order and repeated. Waits a few times.
SliceLayout inspect(Cpu, Device& device, const DeviceCsrView& pattern, const SliceOptions& options);
SliceLayout inspect(Gpu, Device& device, const DeviceCsrView& pattern, const SliceOptions& options);

/// Factors for a matrix's rows and columns, in device memory; null stands for ones. An entry is multiplied by the
/// product of its two, which keeps a symmetric matrix so.
struct Scales {
  const Scalar* rows = nullptr;
  const Scalar* columns = nullptr;
  /// Across ranks, for the ghost columns.
  const Scalar* ghosts = nullptr;
};

/// Values for a layout, in one of two precisions.
struct SliceValues {
  Scalar* full = nullptr;
  float* single = nullptr;
};

/// Some rows of a matrix with the inspected pattern. No block row may be cut.
struct SourceRows {
  /// Of all the matrix's rows.
  const Index* row_starts;
  Index first_row;
  Index end_row;
  /// Both start at this entry of the matrix.
  Index first_entry;
  const Index* column_indices;
  const Scalar* values;
};

/// Queues the writing of those rows' values, and of the padding.
void pack_slices(Cpu, Device& device, const SliceView& layout, const SourceRows& rows, Scales scales, SliceValues into);
void pack_slices(Gpu, Device& device, const SliceView& layout, const SourceRows& rows, Scales scales, SliceValues into);

}  // namespace sheaf
