#include "kernels/product/cpu_pattern.hpp"

namespace sheaf::product {
namespace {

/// At least the length of each row of the first two factors' product.
Index bound_rows(const DeviceCsrView& left, const DeviceCsrView& right) {
  constexpr Offset not_worth_improving = 256;
  const Offset rough = std::min<Offset>(right.columns, Offset{longest_row(left)} * longest_row(right));
  if (rough <= std::max<Offset>(not_worth_improving, left.entries / 64)) return static_cast<Index>(rough);
  Index most = 0;
  for (Index row = 0; row < left.rows && most < rough; ++row) {
    Index products = 0;
    for (const Index k : columns_of(left, row)) products += right.length(k);
    most = std::max(most, products);
  }
  return std::min(most, right.columns);
}

}  // namespace

std::span<Index> MiddleRow::make(Chain factors, const CompressedRows<Word>& words, Index row) {
  set_.unite(factors[1], words, columns_of(factors[0], row));
  const Index length = set_.take_sorted(words_);
  list_columns(words_, columns_, columns_ + length);
  longest_ = std::max(longest_, length);
  if (length > 0) widest_ = std::max(widest_, columns_[length - 1] - columns_[0] + 1);
  return {columns_, static_cast<std::size_t>(length)};
}

PatternSearch::PatternSearch(const Workspace& workspace, const Schedule& schedule, Chain factors, bool is_masked)
    : schedule_(schedule) {
  const bool is_triple = factors.size() == 3;
  const Blocks& last = factors.back();
  const Index first_bound = bound_rows(factors[0], factors[1]);
  const Offset bound = is_triple ? Offset{first_bound} * longest_row(last) : first_bound;
  const auto shape_for = [&](Thrift thrift) {
    Worker::Shape shape;
    if (is_triple) shape.middle = {{factors[1].columns, factors[1].columns, first_bound}, thrift};
    if (!is_masked) shape.result = {last.columns, static_cast<Index>(std::min<Offset>(bound, last.entries)), thrift};
    return shape;
  };
  workers_ = schedule.hire<Worker>(workspace, shape_for);

  repeats_ = {schedule.device, factors, workspace.room() / 2};
  if (!is_triple && !has_blocks(factors)) look_for_short_rows(factors, workspace.room() / 4 * 3);
  for (std::size_t i = 0; !short_rows_ && i + (is_masked ? 2 : 1) < factors.size(); ++i) {
    const double saved =
        (1 - repeats_.share()) * schedule.rows_read[i] * (schedule.samples[i].entries - schedule.samples[i].words);
    const double cost = 1.5 * factors[i + 1].entries + 4.0 * factors[i + 1].rows;
    if (saved > cost) words_[i] = {schedule.device, factors[i + 1], workspace.room() / 2};
  }
}

void PatternSearch::look_for_short_rows(Chain factors, std::size_t allowance) {
  const std::span workers = workers_.all();
  if (!ShortRows::can_plan(schedule_, factors, workers.size(), allowance)) return;
  const int count = std::clamp(factors[0].rows / 32, 1, 64);
  int short_ones = 0;
  for (int i = 0; i < count; ++i) {
    workers[0].result.unite(factors[1], {}, columns_of(factors[0], pick(i, factors[0].rows)));
    short_ones += workers[0].result.discard() <= ShortRows::longest_that_pays(schedule_) ? 1 : 0;
  }
  if (3 * short_ones < 2 * count) return;
  short_rows_ = std::make_unique<ShortRows>(schedule_, factors, workers.size(), allowance);
  for (std::size_t i = 0; i < workers.size(); ++i) workers[i].planner = short_rows_->planner(i);
}

std::pair<bool, Index> PatternSearch::run_from(const Piece& piece, Index row) const {
  if (repeats_.share() == 0) return {false, piece.end};
  const Index first_with_model = piece.first + std::min(repeats_.period(), piece.end - piece.first);
  const bool copies = row >= first_with_model && repeats_.has(row);
  return {copies, repeats_.end_of_run(std::max(row, first_with_model), piece.end, copies)};
}

void PatternSearch::fetch_rows(Chain factors, const Piece& piece) const {
  constexpr Index most_entries = 16384;
  const DeviceCsrView left = factors[0];
  const DeviceCsrView right = factors[1];
  if (repeats_.share() < 0.5 || right.entries < 16 * most_entries ||
      left.row_starts[piece.end] - left.row_starts[piece.first] > most_entries)
    return;
  const auto for_each_entry = [&](Index stride, const auto& visit) {
    for (Index row = piece.first; row < piece.end;) {
      const auto [copies, end] = run_from(piece, row);
      for (Offset k = left.row_starts[row]; !copies && k < left.row_starts[end]; k += stride)
        visit(left.column_indices + k);
      row = end;
    }
  };
  for_each_entry(8, [](const Index* column) { __builtin_prefetch(column); });
  for_each_entry(1, [&](const Index* column) { __builtin_prefetch(right.column_indices + right.row_starts[*column]); });
}

Index PatternSearch::count_row(Chain factors, Worker& worker, std::span<const Index> rows) {
  worker.result.unite(factors.back(), words_[factors.size() - 2], rows);
  const Index words = worker.result.word_count();
  if (!kept_->has_room(worker.cursor, words)) return worker.result.discard();
  return worker.result.take_sorted(std::exchange(worker.cursor.next, worker.cursor.next + words));
}

void PatternSearch::count_two(Chain factors, Worker& worker, const Piece& piece, Index* lengths) {
  const Index period = repeats_.period();
  fetch_rows(factors, piece);
  for (Index row = piece.first; row < piece.end;) {
    const auto [copies, end] = run_from(piece, row);
    if (copies && short_rows_) short_rows_->repeat(row, end, period);
    for (; copies && row < end; ++row) lengths[row] = lengths[row - period];
    for (; row < end; ++row) {
      if (short_rows_) row = short_rows_->plan(worker.planner, factors, row, end, lengths);
      if (row == end) break;
      lengths[row] = count_row(factors, worker, columns_of(factors[0], row));
    }
  }
  if (!short_rows_ || short_rows_->close(worker.planner, piece)) kept_->close(worker.cursor, piece);
}

void PatternSearch::count_three(Chain factors, Worker& worker, const Piece& piece, KeptPieces<Index>& middles,
                                Index* lengths) {
  std::span<Index> middle;
  for (Index row = piece.first; row < piece.end;) {
    for (const auto [copies, end] = run_from(piece, row); row < end; ++row) {
      if (copies) {
        for (const Index shift = repeats_.shift(1); Index & column : middle) column += shift;
      } else {
        middle = worker.middle.make(factors, words_[0], row);
      }
      if (auto& cursor = worker.middle_cursor; middles.has_room(cursor, std::ssize(middle) + 1)) {
        *cursor.next = static_cast<Index>(middle.size());
        cursor.next = std::ranges::copy(middle, cursor.next + 1).out;
      }
      if (lengths != nullptr) lengths[row] = copies ? lengths[row - 1] : count_row(factors, worker, middle);
    }
  }
  middles.close(worker.middle_cursor, piece);
  if (lengths != nullptr) kept_->close(worker.cursor, piece);
}

MiddleRows PatternSearch::count(const Workspace& workspace, Chain factors, Index* lengths) {
  const Pieces& pieces = schedule_.pieces;
  std::size_t spare = workspace.room();
  if (short_rows_) spare /= 4;
  MiddleRows middles;
  if (factors.size() == 3) {
    const std::size_t share = spare - spare / 4;
    middles.kept = std::make_unique<KeptPieces<Index>>(schedule_.device, pieces.count(),
                                                       std::size_t(factors[0].entries) / schedule_.threads, share);
    spare -= share;
  }
  if (lengths != nullptr)
    kept_.emplace(schedule_.device, pieces.count(),
                  short_rows_ ? 256 : 2 * std::size_t(pieces.rows) / schedule_.threads, spare);
  workers_.run("sheaf::product::count", pieces, [&](Worker& worker, const Piece& piece) {
    middles.kept ? count_three(factors, worker, piece, *middles.kept, lengths)
                 : count_two(factors, worker, piece, lengths);
  });
  middles.bounds.limit = factors[1].columns;
  for (const Worker& worker : workers_.all()) {
    middles.bounds.count = std::max(middles.bounds.count, worker.middle.longest());
    middles.bounds.span = std::max(middles.bounds.span, worker.middle.widest());
  }
  if (kept_ && kept_->is_complete()) words_ = {};
  if (short_rows_) short_rows_->end_planning();
  return middles;
}

const Word* PatternSearch::sorted_row(Chain factors, Worker& worker, Index row) {
  worker.result.unite(factors.back(), words_[factors.size() - 2],
                      factors.size() == 3 ? worker.middle.make(factors, words_[0], row) : columns_of(factors[0], row));
  worker.result.take_sorted(worker.words);
  return worker.words;
}

void PatternSearch::structure(Chain factors, const Index* row_starts, Index* columns) {
  workers_.run("sheaf::product::structure", schedule_.pieces, [&](Worker& worker, const Piece& piece) {
    const Word* kept = (*kept_)[piece].data();
    if (short_rows_) fetch_rows(factors, piece);
    for (Index row = piece.first; row < piece.end;) {
      const auto [copies, end] = run_from(piece, row);
      if (copies) repeats_.copy_columns(row_starts, std::exchange(row, end), end, columns);
      while (row < end) {
        if (short_rows_) row = short_rows_->list_columns(factors, row_starts, row, end, columns);
        if (row == end) break;
        const Index stop = short_rows_ || kept == nullptr ? row + 1 : end;
        const Word* const words = kept != nullptr ? kept : sorted_row(factors, worker, row);
        const Word* const next = list_columns(words, columns + row_starts[row], columns + row_starts[stop]);
        if (kept != nullptr) kept = next;
        row = stop;
      }
    }
  });
}

std::size_t PatternSearch::bytes() const {
  return workers_.bytes() + repeats_.bytes() + words_[0].bytes() + words_[1].bytes() +
         (short_rows_ ? short_rows_->bytes() : 0) + (kept_ ? kept_->bytes() : 0);
}

}  // namespace sheaf::product
