// A factor's rows with their columns compressed to bits, and a sample of its rows that says whether that pays.
#pragma once

#include "kernels/backend/host_threads.hpp"
#include "kernels/product/word.hpp"
#include "kernels/sparse/device_csr.hpp"

namespace sheaf::product {

/// As a Word, for the columns whose sums share a cache line.
struct Octet {
  static constexpr int size = 8;
  static constexpr Index most_columns = size << 24;
  std::uint32_t number_and_bits;

  Index first_column() const { return static_cast<Index>(number_and_bits >> 8) * size; }
  std::uint8_t bits() const { return static_cast<std::uint8_t>(number_and_bits); }
};

/// Short rows are copied this many items at a time, whatever their length, which spares a branch on it.
inline constexpr int copied_at_once = 8;

template <class Item>
struct CompressedRows {
  Array<Index> starts;
  /// With copied_at_once to spare.
  Array<Item> items;

  CompressedRows() = default;
  /// Stays empty if it would take more than `allowance` bytes.
  CompressedRows(Device& device, const DeviceCsrView& matrix, std::size_t allowance);

  bool is_empty() const { return items.size() == 0; }
  std::size_t bytes() const { return starts.bytes() + items.bytes(); }
};

inline std::span<const Index> columns_of(const DeviceCsrView& matrix, Index row) {
  return {matrix.column_indices + matrix.row_starts[row], static_cast<std::size_t>(matrix.length(row))};
}

/// Means over the rows of a right factor that a left one's entries pick.
struct RowSample {
  double entries = 0;
  double words = 0;
  double octets = 0;

  RowSample() = default;
  RowSample(const DeviceCsrView& left, const DeviceCsrView& right);
};

/// A sample's item i of `count`, by steps of the golden ratio, which no grid's period matches.
inline Index pick(int i, Index count) {
  const std::uint32_t fraction = static_cast<std::uint32_t>(i + 1) * 0x9e3779b9U;
  return static_cast<Index>(Offset{fraction} * count >> 32);
}

Index longest_row(const DeviceCsrView& matrix);

}  // namespace sheaf::product
