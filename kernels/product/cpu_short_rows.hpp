// Rows of a product of two factors that are short enough to be made in SIMD registers, and their reuse plan.
#pragma once

#include "kernels/product/cpu_schedule.hpp"

namespace sheaf::product {

/// Each entry of the left factor has a mask, with a bit for each entry of the result's row: whether the right factor's
/// row has that column. The mask spreads that row into place, so new values read no columns of the right factor or the
/// result, and no branch depends on the length of the right factor's row.
class ShortRows {
 public:
  /// A thread's state.
  struct Planner {
    /// One for each column, and 0 between batches of rows.
    std::uint8_t* marks = nullptr;
    KeptPieces<std::uint8_t>::Cursor cursor;
    Index batch_rows = 4;
  };

  static bool can_plan(const Schedule& schedule, Chain factors, std::size_t planners, std::size_t allowance);
  static Index longest_that_pays(const Schedule& schedule);

  ShortRows(const Schedule& schedule, Chain factors, std::size_t planners, std::size_t allowance);

  // Planning goes by the schedule's pieces. Calls on a range of rows stop at the first that is not short, and return
  // it, or `end`.
  Planner planner(std::size_t number) const;
  Index plan(Planner& planner, Chain factors, Index first, Index end, Index* lengths);
  /// Rows take the masks of those `period` before them, in the same piece.
  void repeat(Index first, Index end, Index period);
  /// Returns whether the piece's masks fitted the allowance. If not, none of its rows is short.
  bool close(Planner& planner, const Piece& piece);
  void end_planning() { marks_ = {}; }

  Index list_columns(Chain factors, const Index* row_starts, Index first, Index end, Index* columns) const;
  Index multiply(Chain factors, const Index* row_starts, Index first, Index end, Scalar* values) const;

  /// Whether all rows are short.
  bool is_complete() const { return is_complete_; }
  std::size_t bytes() const { return marks_.bytes() + starts_.bytes() + masks_.bytes(); }

 private:
  template <class Spread, class Item, class Add>
  Index spread(Chain factors, const Index* row_starts, Index first, Index end, const Item* from, Item* into,
               Add add) const;

  Pieces pieces_;
  double right_length_;
  std::size_t marks_of_each_;
  Array<std::uint8_t> marks_;
  /// Of each row's masks among those of its piece; -1 if it is not short.
  Array<Index> starts_;
  KeptPieces<std::uint8_t> masks_;
  std::atomic<bool> is_complete_ = true;
};

}  // namespace sheaf::product
