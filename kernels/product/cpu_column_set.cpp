#include "kernels/product/cpu_column_set.hpp"

#include "kernels/backend/bit_lanes.hpp"
#include "kernels/backend/pack.hpp"

namespace sheaf::product {
namespace {

using Keys = std::experimental::native_simd<Index>;
constexpr Index key_lanes = Keys::size();
/// Up to here, comparing all pairs is the quickest sort.
constexpr Index most_ranked = 4 * key_lanes;

/// Calls place(rank, key) for each of some distinct keys, which may be read up to the next multiple of key_lanes.
template <class Place>
SHEAF_INLINE void rank(const Index* keys, Index count, const Place& place) {
  for (Index first = 0; first < count; first += key_lanes) {
    const Keys some(keys + first, std::experimental::element_aligned);
    Keys ranks = 0;
    for (Index k = 0; k < count; ++k) where(some > keys[k], ranks) += 1;
    std::array<Index, key_lanes> listed;
    ranks.copy_to(listed.data(), std::experimental::element_aligned);
    for (Index k = 0, end = std::min(key_lanes, count - first); k < end; ++k) place(listed[k], keys[first + k]);
  }
}

SHEAF_INLINE Word word_of(Index column) { return Word::of(column); }
SHEAF_INLINE Word word_of(Word word) { return word; }

/// Sets the items' bits, and lists the words that had none from `listed` on. Returns the list's new end.
template <class Item, class Table>
SHEAF_INLINE Index* insert(const Item* item, const Item* end, Table& table, std::uint32_t* bits, Index* listed) {
  for (; item != end; ++item) {
    const Word word = word_of(*item);
    std::uint32_t& place = bits[table.claim(word.number)];
    const std::uint32_t before = place;
    place = before | word.bits;
    *listed = word.number;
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

Offset ColumnSet::span() const {
  Index least = INT32_MAX;
  Index greatest = 0;
  for (const Index number : std::span(levels_[0].numbers, count_)) {
    least = std::min(least, number);
    greatest = std::max(greatest, number);
  }
  return count_ == 0 ? 0 : (Offset{greatest} - least + 1) * Word::size;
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

Index ColumnSet::take(Index* columns) {
  const Level level = levels_[0];
  return places_.visit([&](auto& table) {
    Index* end = columns;
    for (const Index number : std::span(level.numbers, std::exchange(count_, 0)))
      end = list_bits(std::exchange(level.bits[table.find(number)], 0), number * Word::size, end);
    return static_cast<Index>(end - columns);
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

Index* list_columns(std::span<const Word> words, Index* columns) {
  // Repeats read the last row that was listed, whose stores have long finished.
  const Index* model = nullptr;
  Index shift = 0;
  for (const Word word : words) {
    if (word.bits != 0) {
      columns = list_bits(word.bits, word.number * Word::size, columns);
      model = nullptr;
      continue;
    }
    const Index length = word.number < 0 ? ~word.number : word.number;
    if (model == nullptr) {
      model = columns - length;
      shift = 0;
    }
    shift += word.number < 0 ? 1 : 0;
#pragma omp simd
    for (Index k = 0; k < length; ++k) columns[k] = model[k] + shift;
    columns += length;
  }
  return columns;
}

}  // namespace sheaf::product
