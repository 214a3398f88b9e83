#include "solvers/ilu/level_fill.hpp"

#include <algorithm>
#include <limits>
#include <queue>

#include "kernels/backend/error.hpp"

namespace sheaf::ilu {
namespace {

struct Entry {
  Index column;
  int level;
};

void check_count(Offset blocks, int levels, int block_size) {
  const Offset most = std::numeric_limits<Index>::max();
  if (blocks <= most / block_size / block_size) return;
  throw Error(Error::Cause::unsupported, "ILU(" + std::to_string(levels) + ") would have more than " +
                                             std::to_string(most) +
                                             " entries on one rank, which exceed 32-bit indices; use fewer levels");
}

/// A lower bound, by which a dense early row is refused before memory is spent on it.
Offset least_entries(const CsrView& pattern) {
  std::vector<Index> uppers(pattern.rows);
  Offset total = 0;
  for (Index row = 0; row < pattern.rows; ++row) {
    Index least = pattern.length(row);
    for (const Index column : pattern.columns_of(row)) {
      if (column < row) least = std::max(least, uppers[column]);
      uppers[row] += column > row ? 1 : 0;
    }
    total += least;
  }
  return total;
}

}  // namespace

Csr fill_to_level(const CsrView& pattern, int levels, int block_size) {
  check_count(least_entries(pattern), levels, block_size);
  Csr filled;
  filled.columns = pattern.columns;
  filled.row_starts.reserve(std::size_t(pattern.rows) + 1);
  // Pages that are reserved but never written cost nothing.
  filled.column_indices.reserve(std::size_t{3} * pattern.entries());
  // Each row's upper entries whose level is low enough to cause fill, by level.
  std::vector<Entry> causes;
  causes.reserve(pattern.entries());
  std::vector<Index> cause_starts(std::size_t(pattern.rows) + 1);
  constexpr int absent = std::numeric_limits<int>::max();
  levels = std::min(levels, pattern.rows);
  std::vector<int> level_of(pattern.rows, absent);
  std::vector<Index> found(std::size_t(pattern.rows) + 1);
  // The lower fill that causes more, and is not yet eliminated.
  std::priority_queue<Index, std::vector<Index>, std::greater<>> waiting;
  for (Index row = 0; row < pattern.rows; ++row) {
    const std::span<const Index> given = pattern.columns_of(row);
    Index count = 0;
    for (const Index column : given) level_of[found[count++] = column] = 0;
    for (auto next = given.begin();;) {
      const bool has_given = next != given.end() && *next < row;
      if (!has_given && waiting.empty()) break;
      const bool takes_given = has_given && (waiting.empty() || *next < waiting.top());
      const Index earlier = takes_given ? *next++ : waiting.top();
      if (!takes_given) waiting.pop();
      const int base = level_of[earlier] + 1;
      for (Index k = cause_starts[earlier], end = cause_starts[earlier + 1]; k < end; ++k) {
        const Entry cause = causes[k];
        if (cause.level > levels - base) break;
        const int level = base + cause.level;
        const int old = level_of[cause.column];
        if (level < levels && old >= levels && cause.column < row) waiting.push(cause.column);
        level_of[cause.column] = std::min(old, level);
        found[count] = cause.column;
        count += old == absent ? 1 : 0;
      }
    }
    check_count(std::ssize(filled.column_indices) + count, levels, block_size);
    filled.column_indices.insert(filled.column_indices.end(), found.begin(), found.begin() + count);
    filled.end_row();
    for (const Index column : std::span(found).first(count)) {
      const int level = std::exchange(level_of[column], absent);
      if (column > row && level < levels) causes.push_back({column, level});
    }
    if (levels > 1) std::ranges::sort(causes.begin() + cause_starts[row], causes.end(), {}, &Entry::level);
    cause_starts[row + 1] = static_cast<Index>(causes.size());
  }
  return filled;
}

}  // namespace sheaf::ilu
