// Rows of a product whose pattern is an earlier row's, shifted: most rows on a grid, and the unknowns of one node.
#pragma once

#include <array>
#include <cstring>

#include "kernels/product/engine.hpp"

namespace sheaf::product {

class Repeats {
 public:
  Repeats() = default;
  /// Finds none if a sample shows few, or if it would take more than `allowance` bytes. For three factors the period
  /// is 1.
  Repeats(Device& device, Chain factors, std::size_t allowance);

  /// Whether the row's products are those of the row period() before it, with their columns shifted. Needs a share().
  bool has(Index row) const { return flags_.data()[row]; }
  /// The first row from `row` to `end` for which has() is not `repeats`, or `end`.
  Index end_of_run(Index row, Index end, bool repeats) const {
    const void* const found = std::memchr(flags_.data() + row, repeats ? 0 : 1, end - row);
    return found == nullptr ? end : static_cast<Index>(static_cast<const bool*>(found) - flags_.data());
  }
  Index period() const { return steps_[0]; }
  /// Of the columns of a factor.
  Index shift(std::size_t factor) const { return steps_[factor + 1]; }
  /// About how many of the rows it has.
  double share() const { return share_; }

  /// Writes the columns of consecutive rows that it has, from the product's rows before them.
  void copy_columns(const Index* row_starts, Index first, Index end, Index* columns) const;
  std::size_t bytes() const { return flags_.bytes(); }

 private:
  /// In factor i, rows that are steps[i] apart have columns that are steps[i + 1] apart.
  using Steps = std::array<Index, 4>;
  Steps steps_ = {};
  Index last_step_ = 0;
  double share_ = 0;
  Array<bool> flags_;
};

}  // namespace sheaf::product
