#include "solvers/krylov/sweep_schedule.hpp"

#include <algorithm>

namespace sheaf::krylov {
namespace {

/// Rounds of limited width, each a list of entries with their rows.
class Rounds {
 public:
  using Round = std::vector<std::pair<Index, FactorEntry*>>;

  explicit Rounds(int width) : width_(width) {}
  const std::vector<Round>& all() const { return rounds_; }

  /// Puts the entry in the first round from `earliest` that has room, and returns that.
  Index add(Index earliest, Index row, FactorEntry* entry) {
    Index round = earliest;
    while (round < std::ssize(skip_to_) && skip_to_[round] != round) round = skip_to_[round];
    for (Index full = earliest; full < round;) full = std::exchange(skip_to_[full], round);
    if (round == std::ssize(rounds_)) {
      rounds_.emplace_back();
      skip_to_.push_back(round);
    }
    rounds_[round].emplace_back(row, entry);
    if (std::ssize(rounds_[round]) == width_) ++skip_to_[round];
    return round;
  }

 private:
  int width_;
  std::vector<Round> rounds_;
  /// Itself if a round has room; otherwise a later one.
  std::vector<Index> skip_to_;
};

}  // namespace

Index schedule_sweep(SortedPattern& pattern, bool upper, SweepShape shape, Index first_factor,
                     std::vector<Update>& updates) {
  const Index rows = pattern.rows();
  const bool is_padded = shape.round_multiple > 0;
  Index next_factor = first_factor;
  Rounds rounds(shape.width);
  // The first round in which each row is final.
  std::vector<Index> ready(rows);
  std::vector<std::pair<Index, Index>> waiting;
  for (Index step = 0; step < rows; ++step) {
    const Index row = upper ? rows - 1 - step : step;
    const Index end = upper ? pattern.starts[row + 1] : pattern.diagonals[row];
    waiting.clear();
    for (Index k = upper ? pattern.diagonals[row] + 1 : pattern.starts[row]; k < end; ++k) {
      if (is_padded) pattern.entries[k].target = next_factor++;
      waiting.emplace_back(ready[pattern.entries[k].column], k);
    }
    std::ranges::sort(waiting);
    for (const auto& [earliest, k] : waiting) {
      ready[row] = 1 + rounds.add(std::max(earliest, ready[row]), row, &pattern.entries[k]);
    }
  }
  for (const Rounds::Round& round : rounds.all()) {
    for (const auto& [row, entry] : round) {
      if (!is_padded) entry->target = next_factor++;
      updates.push_back({std::uint32_t(row) | std::uint32_t(entry->column) << 16, entry->target});
    }
    if (is_padded) updates.resize(round_up<std::size_t>(updates.size(), shape.width));
  }
  if (is_padded) {
    updates.resize(round_up(updates.size(), std::size_t(shape.width) * shape.round_multiple));
  }
  return next_factor;
}

}  // namespace sheaf::krylov
