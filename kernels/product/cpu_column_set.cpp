#include "kernels/product/cpu_column_set.hpp"

#include "kernels/backend/bit_lanes.hpp"
#include "kernels/product/cpu_ranks.hpp"

namespace sheaf::product {
namespace {

SHEAF_INLINE Word word_of(Index column) { return {column >> 5, 1U << (column & 31)}; }
SHEAF_INLINE Word word_of(Word word) { return word; }

/// Sets the items' bits, and lists the words that had none from `listed` on. Returns the list's new end.
template <class Item, class Table>
SHEAF_INLINE Index* insert(const Item* item, const Item* end, Table& table, std::uint32_t* bits, Index* listed) {
  for (; item != end; ++item) {
    const Word word = word_of(*item);
    std::uint32_t& place = bits[table.claim(word.index)];
    const std::uint32_t before = place;
    place = before | word.bits;
    *listed = word.index;
    listed += before == 0;
  }
  return listed;
}

}  // namespace

ColumnSet::Shape::Shape(Index columns, Index most, Thrift thrift) {
  const Index words = divide_up(columns, Word::size);
  most_words = std::min(words, most);
  table = {{words, words, most_words}, sizeof(std::uint32_t), thrift};
}

ColumnSet::ColumnSet(Carver& carver, const Shape& shape) : places_(carver, shape.table) {
  Offset words = shape.table.places;
  for (Level& level : levels_) {
    const Offset most = std::min<Offset>(words, shape.most_words);
    if (most == 0) break;
    level = {carver.take_zeros<std::uint32_t>(words), carver.take_zeros<Index>(most + key_lanes)};
    if (shape.table.is_hashed || most <= most_ranked) break;
    words = divide_up<Offset>(words, Word::size);
  }
}

template <class Item>
void ColumnSet::unite(const Index* starts, const Item* items, Offset readable, std::span<const Index> rows) {
  // Short rows are first joined into one, since the end of each would be mispredicted.
  constexpr Index longest_joined = 4 * copied_at_once;
  constexpr Index room = 256;
  std::array<Item, room + longest_joined> joined;
  const Level level = levels_[0];
  Index* const listed = places_.visit([&](auto& table) {
    table.start_row();
    Index* next = level.numbers;
    for (auto row = rows.begin(); row != rows.end();) {
      Item* end = joined.data();
      std::span<const Item> alone;
      while (row != rows.end() && end < joined.data() + room) {
        const Offset first = starts[*row];
        const Offset length = starts[*row + 1] - first;
        ++row;
        if (length > longest_joined || first + longest_joined > readable) {
          alone = {items + first, static_cast<std::size_t>(length)};
          break;
        }
        std::memcpy(end, items + first, copied_at_once * sizeof(Item));
        if (length > copied_at_once) {
          std::memcpy(end + copied_at_once, items + first + copied_at_once,
                      (longest_joined - copied_at_once) * sizeof(Item));
        }
        end += length;
      }
      next = insert<Item>(joined.data(), end, table, level.bits, next);
      next = insert(alone.data(), alone.data() + alone.size(), table, level.bits, next);
    }
    return next;
  });
  count_ = static_cast<Index>(listed - level.numbers);
}

void ColumnSet::unite(const DeviceCsrView& matrix, const CompressedRows<Word>& words, std::span<const Index> rows) {
  if (words.is_empty()) return unite(matrix.row_starts, matrix.column_indices, matrix.entries, rows);
  unite(words.starts.data(), words.items.data(), std::ssize(words.items), rows);
}

Index ColumnSet::discard() {
  const Level level = levels_[0];
  return places_.visit([&](auto& table) {
    Index columns = 0;
    for (const Index number : std::span(level.numbers, std::exchange(count_, 0)))
      columns += std::popcount(std::exchange(level.bits[table.find(number)], 0));
    return columns;
  });
}

void ColumnSet::sort(std::size_t level, Index count) {
  Index* const numbers = levels_[level].numbers;
  if (count <= most_ranked) {
    std::array<Index, most_ranked> sorted;
    rank(numbers, count, [&](Index at, Index number) { sorted[at] = number; });
    std::copy_n(sorted.data(), count, numbers);
  } else if (places_.is_hashed()) {
    std::sort(numbers, numbers + count);
  } else {
    const Level above = levels_[level + 1];
    DensePlaces table{-1};
    const Index* const end = insert<Index>(numbers, numbers + count, table, above.bits, above.numbers);
    sort(level + 1, static_cast<Index>(end - above.numbers));
    Index* next = numbers;
    for (const Index* word = above.numbers; word != end; ++word)
      next = list_bits(std::exchange(above.bits[*word], 0), *word * Word::size, next);
  }
}

Index ColumnSet::take_sorted(Word* words) {
  const Level level = levels_[0];
  const Index count = std::exchange(count_, 0);
  if (count > most_ranked) sort(0, count);
  return places_.visit([&](auto& table) {
    Index columns = 0;
    const auto place = [&](Index at, Index number) {
      const std::uint32_t bits = std::exchange(level.bits[table.find(number)], 0);
      words[at] = {number, bits};
      columns += std::popcount(bits);
    };
    if (count <= most_ranked) {
      rank(level.numbers, count, place);
    } else {
      for (Index at = 0; at < count; ++at) place(at, level.numbers[at]);
    }
    return columns;
  });
}

const Word* list_columns(const Word* words, Index* columns, const Index* end) {
  for (; columns != end; ++words) columns = list_bits(words->bits, words->index * Word::size, columns);
  return words;
}

}  // namespace sheaf::product
