// The pattern of a product of two matrices, on a GPU.
#pragma once

#include "kernels/product/team_words.hpp"

namespace sheaf::product {

/// Either the lengths of the rows, or with their starts given, their columns.
struct PatternOutput {
  Index* lengths = nullptr;
  const Index* row_starts = nullptr;
  Index* columns = nullptr;
};

/// A thread merges a row, or a crew does in a small hash table. Rows that are too long for that pass to a large table,
/// and then to a team with a bit for each column. The row starts of `left` need not begin at 0.
void find_pattern(const Workspace& workspace, const DeviceCsrView& left, const WordsView& right,
                  const PatternOutput& output);

/// What find_pattern() needs at least, beside two indices for each row.
std::size_t pattern_workspace();

}  // namespace sheaf::product
