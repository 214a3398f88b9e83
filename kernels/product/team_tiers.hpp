// What the kernels that find a product's pattern share.
#pragma once

#include "kernels/backend/atomics.hpp"
#include "kernels/product/team_crew.hpp"
#include "kernels/product/team_pattern.hpp"

namespace sheaf::product {

/// Rows that wait for the next tier.
struct RowList {
  Index* count = nullptr;
  Index* rows = nullptr;

  SHEAF_INLINE void add(Index row) const { rows[add_atomically(count, 1)] = row; }
};

struct alignas(8) WordRun {
  Index start;
  Index length;
};

struct PatternTask {
  DeviceCsrView left;
  WordsView right;
  PatternOutput output;

  SHEAF_INLINE WordRun run_of(Index entry) const {
    const Index row = left.column_indices[entry];
    const Index start = right.row_starts[row];
    return {start, right.row_starts[row + 1] - start};
  }
};

/// Each lane gives a word, in ascending order. Returns how many columns they have.
SHEAF_TEAM_INLINE Index write_columns(const Crew& crew, Word word, Index* columns) {
  return for_each_bit(crew, word.index, word.bits, [&](bool is_live, Index place, Index column) {
    if (is_live) columns[place] = column;
  });
}

/// The rows of the last tier, which takes any.
struct DenseLists {
  /// A row with more entries in the left factor is shared among teams, and so is a short one that leads to more words.
  static constexpr Index most_for_a_team = 1 << 15;
  SHEAF_INLINE static bool may_have_long_runs(const WordsView& right) {
    return lesser(right.columns, right.count) > most_for_a_team;
  }
  static Index most_shared(const PatternTask& task) {
    if (may_have_long_runs(task.right)) return task.left.rows;
    return task.left.columns > most_for_a_team ? std::min(task.left.rows, task.left.entries / most_for_a_team) : 0;
  }

  /// The counters start at 0, and those of the lists are consecutive.
  RowList own;
  RowList shared;
  Index* tickets;
  static constexpr int counters = 4;
};

void run_dense_rows(const Workspace& workspace, const PatternTask& task, const DenseLists& lists, PatternHints& hints);

}  // namespace sheaf::product
