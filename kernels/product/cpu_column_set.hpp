// The symbolic accumulator of a product on a CPU: the union of some rows of a factor, as bits.
#pragma once

#include <array>

#include "kernels/product/cpu_places.hpp"
#include "kernels/product/cpu_words.hpp"

namespace sheaf::product {

/// Its time depends on the rows added, and not on the number of columns.
class ColumnSet {
 public:
  struct Shape {
    TableShape table;
    Index most_words = 0;

    Shape() = default;
    /// For sets of at most `most` of `columns` columns.
    Shape(Index columns, Index most, Thrift thrift);
  };

  ColumnSet(Carver& carver, const Shape& shape);

  /// Makes an empty set the union of some rows. `words` are the matrix's, or empty.
  void unite(const DeviceCsrView& matrix, const CompressedRows<Word>& words, std::span<const Index> rows);
  Index word_count() const { return count_; }

  // Each of these two empties the set, and returns how many columns it had.
  Index discard();
  Index take_sorted(Word* words);

 private:
  /// A set of keys. Each level after the first holds the numbers of the words of the one before, to sort them.
  struct Level {
    std::uint32_t* bits = nullptr;
    /// Of the words that are not 0.
    Index* numbers = nullptr;
  };

  template <class Item>
  void unite(const Index* starts, const Item* items, Offset readable, std::span<const Index> rows);
  void sort(std::size_t level, Index count);

  Places places_;
  std::array<Level, 6> levels_;
  Index count_ = 0;
};

/// Fills a range with the columns of words, and returns the first word not used.
const Word* list_columns(const Word* words, Index* columns, const Index* end);

}  // namespace sheaf::product
