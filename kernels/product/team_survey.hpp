// Counts the rows of a product by their work, and chooses where the long ones are cut.
#pragma once

#include <array>

#include "kernels/product/team_work.hpp"

namespace sheaf::product {

/// What says how much work each row is.
struct RowSizes {
  DeviceCsrView left;
  const Index* result_starts = nullptr;
  /// The scalars in a block of the result.
  int area = 1;
  /// Of the first product, if two are fused.
  const Index* inner_starts = nullptr;
};

/// Where rows are cut.
struct Cuts {
  /// The most entries of the result, and of the left factor, that a crew should have.
  Index stretch;
  Index walk;
  bool lists_leads;
};

/// Of some rows.
struct Tally {
  /// Of portions, or for listed and whole rows, of rows.
  Index count;
  Index left_entries;
  /// These two are negated, as only the least of some numbers can be found atomically.
  Index longest_result;
  Index longest_inner;
};

SHEAF_INLINE Tally joined(const Tally& a, const Tally& b) {
  return {a.count + b.count, a.left_entries + b.left_entries, lesser(a.longest_result, b.longest_result),
          lesser(a.longest_inner, b.longest_inner)};
}

/// How many rows of each kind a product has.
struct Survey {
  /// Rows before `whole` are cut. Each kind after it has half the work of the one before.
  enum Kind { listed, parted, cut_and_slow, cut, whole, kinds = whole + 6 };
  /// Of the result. This is right even if the starts have wrapped round.
  unsigned long long entries;
  /// How many a Bin would have.
  unsigned long long reaches;
  /// What the bins may take to be quicker.
  std::size_t spare_bytes;
  Cuts cuts;
  /// How many more rows of a sample span half of the left factor's columns than do not.
  Index scattered;
  std::array<Tally, kinds> tallies;

  bool has_cut_rows() const;
};

/// Waits.
Survey survey_rows(const Workspace& workspace, const RowSizes& sizes, std::size_t spare_bytes);

/// One row's part of a Survey.
struct Classed {
  int kind;
  Tally tally;
  Offset reaches = 0;
};

/// Right even if the starts have wrapped round.
SHEAF_INLINE Index span_of(const Index* starts, Offset first, Offset end) {
  return static_cast<Index>(unsigned(starts[end]) - unsigned(starts[first]));
}

SHEAF_INLINE Classed classify(const RowSizes& sizes, const Cuts& cuts, Offset row) {
  const Index left = span_of(sizes.left.row_starts, row, row + 1);
  const Index result = span_of(sizes.result_starts, row, row + 1);
  const Index inner = sizes.inner_starts != nullptr ? span_of(sizes.inner_starts, row, row + 1) : 0;
  const Index longer = greater(result, inner);
  if (longer > cuts.stretch || (left > cuts.walk && longer > 0)) {
    const Index stretches = divide_up(longer, cuts.stretch);
    // Up to either bound, the stretches' searches are a small multiple of the row's terms.
    if (cuts.lists_leads && left > 2048 && stretches > 64) return {Survey::listed, {1, left, -result, -inner}};
    const int kind = left > cuts.walk ? Survey::parted : left > cuts.walk / 4 ? Survey::cut_and_slow : Survey::cut;
    return {
        kind, {stretches * Portion::parts_for(left, cuts.walk), left, -result, -inner}, Offset{stretches + 1} * left};
  }
  // A long walk needs a wide crew, even if it has few sums.
  const Index work = greater(longer * sizes.area, left / 4);
  int kind = Survey::whole;
  while (kind < Survey::kinds - 1 && work <= 512 >> (kind - Survey::whole)) ++kind;
  return {kind, {1, left, -result, -inner}};
}

}  // namespace sheaf::product
