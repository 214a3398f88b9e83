// The symbolic phase of a product on a CPU. Three factors are fused: a row of the first two's product, the middle row,
// is made and at once multiplied by the third.
#pragma once

#include <optional>

#include "kernels/product/cpu_column_set.hpp"
#include "kernels/product/cpu_repeats.hpp"
#include "kernels/product/cpu_short_rows.hpp"

namespace sheaf::product {

/// Makes middle rows.
class MiddleRow {
 public:
  struct Shape {
    ColumnSet::Shape set;
    Index longest = 0;

    Shape() = default;
    Shape(const KeyBounds& bounds, Thrift thrift) : set(bounds.limit, bounds.count, thrift), longest(bounds.count) {}
  };

  MiddleRow(Carver& carver, const Shape& shape)
      : set_(carver, shape.set),
        words_(carver.take<Word>(shape.set.most_words)),
        columns_(carver.take<Index>(shape.longest)) {}

  /// The columns last until the next call. `words` are the second factor's, or empty.
  std::span<Index> make(Chain factors, const CompressedRows<Word>& words, Index row);
  /// Of all the rows made.
  Index longest() const { return longest_; }
  Index widest() const { return widest_; }

 private:
  ColumnSet set_;
  Word* words_;
  Index* columns_;
  Index longest_ = 0;
  Index widest_ = 0;
};

/// The middle rows, as far as they fit the workspace: for each its length, and then its columns.
struct MiddleRows {
  std::unique_ptr<KeptPieces<Index>> kept;
  KeyBounds bounds;

  std::size_t bytes() const { return kept ? kept->bytes() : 0; }
};

class PatternSearch {
 public:
  /// With a mask, count() finds only the middle rows, and takes no lengths.
  PatternSearch(const Workspace& workspace, const Schedule& schedule, Chain factors, bool is_masked);

  /// Keeps the result's rows, compressed, as far as they fit the workspace. For two factors it returns nothing.
  MiddleRows count(const Workspace& workspace, Chain factors, Index* lengths);
  void structure(Chain factors, const Index* row_starts, Index* columns);
  /// Ends the search. Null if the rows are not short.
  std::unique_ptr<ShortRows> release_short_rows() { return std::move(short_rows_); }
  double repeated_share() const { return repeats_.share(); }
  std::size_t bytes() const;

 private:
  struct alignas(64) Worker {
    struct Shape {
      MiddleRow::Shape middle;
      ColumnSet::Shape result;
    };
    Worker(Carver& carver, const Shape& shape)
        : middle(carver, shape.middle),
          result(carver, shape.result),
          words(carver.take<Word>(shape.result.most_words)) {}

    MiddleRow middle;
    ColumnSet result;
    Word* words;
    KeptPieces<Index>::Cursor middle_cursor;
    KeptPieces<Word>::Cursor cursor;
    ShortRows::Planner planner;
  };

  void look_for_short_rows(Chain factors, std::size_t allowance);
  /// Whether a row is made from an earlier one of its piece, and the first row after it for which that differs.
  std::pair<bool, Index> run_from(const Piece& piece, Index row) const;
  /// The few rows that do not repeat lie too far apart for the processor to fetch what they read ahead of time.
  void fetch_rows(Chain factors, const Piece& piece) const;
  Index count_row(Chain factors, Worker& worker, std::span<const Index> rows);
  void count_two(Chain factors, Worker& worker, const Piece& piece, Index* lengths);
  void count_three(Chain factors, Worker& worker, const Piece& piece, KeptPieces<Index>& middles, Index* lengths);
  const Word* sorted_row(Chain factors, Worker& worker, Index row);

  const Schedule& schedule_;
  Workers<Worker> workers_;
  Repeats repeats_;
  /// Of the second factor and the third, where it pays.
  std::array<CompressedRows<Word>, 2> words_;
  std::unique_ptr<ShortRows> short_rows_;
  /// The result's rows that are neither short nor repeats.
  std::optional<KeptPieces<Word>> kept_;
};

}  // namespace sheaf::product
