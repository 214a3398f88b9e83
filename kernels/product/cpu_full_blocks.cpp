#include "kernels/product/cpu_full_blocks.hpp"

#include <atomic>

#include "kernels/product/cpu_words.hpp"

namespace sheaf::product {
namespace {

bool is_full(const DeviceCsrView& matrix, Index first_row, int height, Index width) {
  const std::span<const Index> columns = columns_of(matrix, first_row);
  if (columns.size() % width != 0) return false;
  for (std::size_t k = 0; width > 1 && k < columns.size(); k += width) {
    if (columns[k] % width != 0 || columns[k + width - 1] - columns[k] != width - 1) return false;
  }
  for (Index row = first_row + 1; row < first_row + height; ++row) {
    const std::span<const Index> other = columns_of(matrix, row);
    if (!std::equal(columns.data(), columns.data() + columns.size(), other.data(), other.data() + other.size()))
      return false;
  }
  return true;
}

}  // namespace

bool has_full_blocks(const DeviceCsrView& matrix, int height, int width) {
  std::atomic<bool> are_full = true;
  for_each_range("sheaf::product::check_blocks", matrix.rows / height, 512, [&](Offset begin, Offset end) {
    for (auto block = static_cast<Index>(begin); block < end && are_full; ++block) {
      if (!is_full(matrix, block * height, height, width)) are_full = false;
    }
  });
  return are_full;
}

}  // namespace sheaf::product
