// Sorts the rows of a product by their work, so that each kind gets crews and scratch that suit it.
#pragma once

#include "kernels/product/team_workspace.hpp"

namespace sheaf::product {

/// The most scalars that a crew sums at one time. A longer row of the result is cut into stretches.
inline constexpr int most_sums = 768;

/// The row starts that say how much work each row is.
struct RowSizes {
  Index rows = 0;
  const Index* left = nullptr;
  const Index* result = nullptr;
  /// Of the first product, if two are fused.
  const Index* inner = nullptr;
  /// The scalars in a block of the result.
  int area = 1;
  /// The most entries of the result in a stretch.
  Index stretch = most_sums;
};

struct alignas(8) Stretch {
  Index row;
  /// Its first entry within the row of the result.
  Index first;
};

struct Bin {
  /// Rows, or stretches if they are cut.
  Index count = 0;
  Index left_entries = 0;
  Index longest_result = 0;
  Index longest_inner = 0;
  bool is_cut = false;
  /// Null if it has every row.
  const Stretch* stretches = nullptr;
};

class RowBins {
 public:
  RowBins() = default;
  RowBins(const Workspace& workspace, const RowSizes& sizes);

  /// From the heaviest.
  const std::vector<Bin>& bins() const { return bins_; }
  std::size_t bytes() const { return stretches_.bytes(); }

 private:
  std::vector<Bin> bins_;
  Array<Stretch> stretches_;
};

}  // namespace sheaf::product
