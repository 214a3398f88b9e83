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

Schedule::Schedule(Device& device, Chain factors, std::size_t workspace_bytes)
    : device(device), workspace(workspace_bytes) {
  double products = 0;
  for (std::size_t i = 1; i < factors.size(); ++i) {
    samples[i - 1] = {factors[i - 1], factors[i]};
    // In a Galerkin product, about a quarter of the first products start a new entry.
    rows_read[i - 1] = i == 1 ? factors[0].entries : products / 4;
    products += rows_read[i - 1] * (1 + samples[i - 1].entries);
  }
  constexpr double products_for_a_thread = 20000;
  const Index rows = factors[0].rows;
  const double work = products * factors[0].height * factors.back().width + rows;
  threads = static_cast<int>(std::clamp<double>(work / products_for_a_thread, 1, std::min(rows, host_thread_count())));
  pieces = {rows, std::clamp(rows / (16 * threads), 1, 256)};
  thrift_ = {4096 + static_cast<Offset>(4 * products / threads)};
}

std::span<const Index> MiddleRow::make(Chain factors, const CompressedRows<Word>& words, Index row) {
  set_.unite(factors[1], words, columns_of(factors[0], row));
  widest_ = std::max(widest_, set_.span());
  const Index length = set_.take(columns_);
  longest_ = std::max(longest_, length);
  return {columns_, static_cast<std::size_t>(length)};
}

PatternSearch::PatternSearch(const Schedule& schedule, Chain factors, bool is_masked) : schedule_(schedule) {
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
  crew_ = schedule.hire<Worker>(shape_for, 0);

  const auto spare = [&] { return (schedule.workspace - bytes()) / 2; };
  if (!is_triple && factors[0].entries > last.rows && is_stencil(factors[0]) && is_stencil(last) &&
      std::size_t(last.rows) <= spare()) {
    follows_ = {schedule.device, "sheaf::product::follows", std::size_t(last.rows)};
    for_each_range("sheaf::product::find_stencil", last.rows, 4096, [&](Offset begin, Offset end) {
      for (auto row = static_cast<Index>(begin); row < end; ++row) follows_.data()[row] = follows(last, row, 1);
    });
    return;
  }
  for (std::size_t i = 0; i + (is_masked ? 2 : 1) < factors.size(); ++i) {
    const double saved = schedule.rows_read[i] * (schedule.samples[i].entries - schedule.samples[i].words);
    const double cost = 1.5 * factors[i + 1].entries + 4.0 * factors[i + 1].rows;
    if (saved > cost) words_[i] = {schedule.device, factors[i + 1], spare()};
  }
}

std::optional<Index> PatternSearch::shift_of(Chain factors, Index row) const {
  if (follows_.size() > 0 && follows(factors[0], row, 1) &&
      std::ranges::all_of(columns_of(factors[0], row), [&](Index k) { return follows_.data()[k]; })) {
    return 1;
  }
  if (follows(factors[0], row, 0)) return 0;
  return {};
}

void PatternSearch::count(Chain factors, Worker& worker, const Piece& piece, KeptPieces<Index>* middles,
                          Index* lengths) {
  std::span<const Index> rows;
  for (Index row = piece.first; row < piece.end; ++row) {
    const std::optional<Index> shift = row > piece.first ? shift_of(factors, row) : std::nullopt;
    if (middles == nullptr) {
      rows = columns_of(factors[0], row);
    } else {
      if (!shift) rows = worker.middle.make(factors, words_[0], row);
      if (auto& cursor = worker.middle_cursor; middles->has_room(cursor, std::ssize(rows) + 1)) {
        *cursor.next = static_cast<Index>(rows.size());
        cursor.next = std::ranges::copy(rows, cursor.next + 1).out;
      }
      if (lengths == nullptr) continue;
    }
    if (shift) {
      lengths[row] = lengths[row - 1];
      if (lengths[row] > 0 && kept_->has_room(worker.cursor, 1))
        *worker.cursor.next++ = repeated_row(lengths[row], *shift);
      continue;
    }
    worker.result.unite(factors.back(), words_[factors.size() - 2], rows);
    const Index words = worker.result.word_count();
    lengths[row] = kept_->has_room(worker.cursor, words)
                       ? worker.result.take_sorted(std::exchange(worker.cursor.next, worker.cursor.next + words))
                       : worker.result.discard();
  }
  if (middles != nullptr) middles->close(worker.middle_cursor, piece);
  if (lengths != nullptr) kept_->close(worker.cursor, piece);
}

MiddleRows PatternSearch::count(Chain factors, Index* lengths) {
  const Pieces& pieces = schedule_.pieces;
  std::size_t spare = schedule_.workspace - bytes();
  MiddleRows middles;
  if (factors.size() == 3) {
    const std::size_t share = spare - spare / 4;
    middles.kept = std::make_unique<KeptPieces<Index>>(schedule_.device, pieces.count(),
                                                       std::size_t(factors[0].entries) / schedule_.threads, share);
    spare -= share;
  }
  if (lengths != nullptr)
    kept_.emplace(schedule_.device, pieces.count(), 2 * std::size_t(pieces.rows) / schedule_.threads, spare);
  crew_.run("sheaf::product::count", pieces,
            [&](Worker& worker, const Piece& piece) { count(factors, worker, piece, middles.kept.get(), lengths); });
  middles.bounds.limit = factors[1].columns;
  for (const Worker& worker : crew_.workers()) {
    middles.bounds.count = std::max(middles.bounds.count, worker.middle.longest());
    middles.bounds.span =
        static_cast<Index>(std::clamp<Offset>(worker.middle.widest(), middles.bounds.span, middles.bounds.limit));
  }
  if (kept_ && kept_->is_complete()) words_ = {};
  return middles;
}

void PatternSearch::structure(Chain factors, const Index* row_starts, Index* columns) {
  crew_.run("sheaf::product::structure", schedule_.pieces, [&](Worker& worker, const Piece& piece) {
    if (const std::span<const Word> kept = (*kept_)[piece]; kept.data() != nullptr) {
      list_columns(kept, columns + row_starts[piece.first]);
      return;
    }
    for (Index row = piece.first; row < piece.end; ++row) {
      worker.result.unite(
          factors.back(), words_[factors.size() - 2],
          factors.size() == 3 ? worker.middle.make(factors, words_[0], row) : columns_of(factors[0], row));
      const std::span words(worker.words, worker.result.word_count());
      worker.result.take_sorted(words.data());
      list_columns(words, columns + row_starts[row]);
    }
  });
}

std::size_t PatternSearch::bytes() const {
  return crew_.bytes() + follows_.bytes() + words_[0].bytes() + words_[1].bytes() + (kept_ ? kept_->bytes() : 0);
}

}  // namespace sheaf::product
