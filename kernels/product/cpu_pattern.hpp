// The symbolic phase of a product on a CPU. Three factors are fused: a row of the first two's product, the middle row,
// is made and at once multiplied by the third.
#pragma once

#include <optional>

#include "kernels/product/cpu_column_set.hpp"
#include "kernels/product/engine.hpp"

namespace sheaf::product {

/// How a product shares out its rows and its workspace.
class Schedule {
 public:
  Schedule(Device& device, Chain factors, std::size_t workspace_bytes);

  /// The shape, of those that shape_for(Thrift) gives, for workers that may take `bytes` in all; and their number,
  /// which is 0 if not even one fits.
  template <class Worker, class ShapeFor>
  auto fit(const ShapeFor& shape_for, std::size_t bytes) const {
    const auto with = [&](Thrift thrift) {
      const auto shape = shape_for(thrift);
      const std::size_t count = bytes / std::max<std::size_t>(1, Crew<Worker>::bytes_of_each(shape));
      return std::pair(shape, static_cast<int>(std::min<std::size_t>(threads, count)));
    };
    const auto ample = with(thrift_);
    if (2 * ample.second >= threads) return ample;
    const auto thrifty = with({});
    return thrifty.second > 2 * ample.second ? thrifty : ample;
  }

  /// Throws Error if not even one worker fits beside the bytes that are held.
  template <class Worker, class ShapeFor>
  Crew<Worker> hire(const ShapeFor& shape_for, std::size_t held) const {
    const auto [shape, count] = fit<Worker>(shape_for, workspace - held);
    require_workspace(held + Crew<Worker>::bytes_of_each(shape), workspace);
    return {device, count, shape};
  }

  Device& device;
  std::size_t workspace;
  int threads = 1;
  Pieces pieces;
  /// Of the rows of the second factor, and of the third.
  std::array<RowSample, 2> samples;
  /// About how many times rows of each are read.
  std::array<double, 2> rows_read = {};

 private:
  Thrift thrift_;
};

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
      : set_(carver, shape.set), columns_(carver.take<Index>(shape.longest)) {}

  /// The columns are not sorted, and last until the next call. `words` are the second factor's, or empty.
  std::span<const Index> make(Chain factors, const CompressedRows<Word>& words, Index row);
  /// Of all the rows made.
  Index longest() const { return longest_; }
  Offset widest() const { return widest_; }

 private:
  ColumnSet set_;
  Index* columns_;
  Index longest_ = 0;
  Offset widest_ = 0;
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
  PatternSearch(const Schedule& schedule, Chain factors, bool is_masked);

  /// Keeps the result's rows, compressed, as far as they fit the workspace. For two factors it returns nothing.
  MiddleRows count(Chain factors, Index* lengths);
  void structure(Chain factors, const Index* row_starts, Index* columns);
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
  };

  /// 0 or 1 if a row of the result is sure to be the one before it plus that.
  std::optional<Index> shift_of(Chain factors, Index row) const;
  void count(Chain factors, Worker& worker, const Piece& piece, KeptPieces<Index>* middles, Index* lengths);

  const Schedule& schedule_;
  Crew<Worker> crew_;
  /// For a stencil: whether each row of the second factor follows the one before by a column.
  Array<bool> follows_;
  /// Of the second factor and the third, where it pays.
  std::array<CompressedRows<Word>, 2> words_;
  std::optional<KeptPieces<Word>> kept_;
};

}  // namespace sheaf::product
