#include "kernels/product/cpu_words.hpp"

#include <bit>

namespace sheaf::product {
namespace {

constexpr Offset rows_in_a_task = 2048;

template <class Item>
constexpr int shift_of = std::countr_zero(unsigned{Item::size});

template <class Item>
Index count_items(std::span<const Index> columns) {
  Index count = columns.empty() ? 0 : 1;
  for (std::size_t k = 1; k < columns.size(); ++k) count += (columns[k] ^ columns[k - 1]) >= Item::size;
  return count;
}

void set(Word& word, Index number, std::uint32_t bits) { word = {number, bits}; }
void set(Octet& octet, Index number, std::uint32_t bits) { octet = {static_cast<std::uint32_t>(number) << 8 | bits}; }

template <class Item>
void compress(std::span<const Index> columns, Item* items) {
  Offset at = -1;
  Index last = -1;
  std::uint32_t bits = 0;
  for (const Index column : columns) {
    const Index number = column >> shift_of<Item>;
    const std::uint32_t is_new = number != std::exchange(last, number);
    at += is_new;
    bits = (bits & (is_new - 1)) | 1U << (column & (Item::size - 1));
    set(items[at], number, bits);
  }
}

}  // namespace

template <class Item>
CompressedRows<Item>::CompressedRows(Device& device, const DeviceCsrView& matrix, std::size_t allowance) {
  if ((std::size_t(matrix.rows) + 1) * sizeof(Index) > allowance) return;
  Array<Index> counts(device, "sheaf::product::word_starts", std::size_t(matrix.rows) + 1);
  Index* const first = counts.data();
  for_each_range("sheaf::product::count_words", matrix.rows, rows_in_a_task, [&](Offset begin, Offset end) {
    for (auto row = static_cast<Index>(begin); row < end; ++row)
      first[row] = count_items<Item>(columns_of(matrix, row));
  });
  const std::size_t count = count_to_starts(Cpu{}, device, first, matrix.rows, "words");
  if (counts.bytes() + (count + copied_at_once) * sizeof(Item) > allowance) return;
  starts = std::move(counts);
  items = {device, "sheaf::product::words", count + copied_at_once};
  std::fill_n(items.data() + count, copied_at_once, Item{});
  for_each_range("sheaf::product::compress_columns", matrix.rows, rows_in_a_task, [&](Offset begin, Offset end) {
    for (auto row = static_cast<Index>(begin); row < end; ++row)
      compress(columns_of(matrix, row), items.data() + first[row]);
  });
}

template struct CompressedRows<Word>;
template struct CompressedRows<Octet>;

RowSample::RowSample(const DeviceCsrView& left, const DeviceCsrView& right) {
  const int count = std::clamp(left.entries / 128, 1, 256);
  for (int i = 0; i < count; ++i) {
    const Index row = left.column_indices[pick(i, left.entries)];
    entries += right.length(row);
    words += count_items<Word>(columns_of(right, row));
    octets += count_items<Octet>(columns_of(right, row));
  }
  for (double* sum : {&entries, &words, &octets}) *sum /= count;
}

Index longest_row(const DeviceCsrView& matrix) {
  Index longest = 0;
  for (Index row = 0; row < matrix.rows; ++row) longest = std::max(longest, matrix.length(row));
  return longest;
}

}  // namespace sheaf::product
