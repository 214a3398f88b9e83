// The pattern of a product of two matrices, on a GPU.
#pragma once

#include <optional>

#include "kernels/product/team_words.hpp"

namespace sheaf::product {

/// Either the lengths of the rows, or with their starts given, their columns.
struct PatternOutput {
  Index* lengths = nullptr;
  const Index* row_starts = nullptr;
  Index* columns = nullptr;
};

/// What find_pattern() learns of a product's rows the first time, to spare later calls the wait.
struct PatternHints {
  /// What a row asks of a table.
  struct Sample {
    Index entries;
    Index words;
  };
  /// What all but a few rows stay within.
  std::optional<Sample> usual;
  /// About how many get a team of their own, and how many are shared among teams.
  struct Dense {
    Index own;
    Index shared;
  };
  std::optional<Dense> dense;
};

/// A thread merges a row, or a crew does in a small hash table. Rows that are too long for that pass to a large table,
/// and then to a team with a bit for each column. The row starts of `left` need not begin at 0.
void find_pattern(const Workspace& workspace, const DeviceCsrView& left, const WordsView& right,
                  const PatternOutput& output, PatternHints& hints);

/// What find_pattern() needs at least, beside three indices for each row.
std::size_t pattern_workspace();

}  // namespace sheaf::product
