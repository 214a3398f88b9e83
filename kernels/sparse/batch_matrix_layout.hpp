// Finds the entries of a batch's rows among its values, on the host and in kernels alike.
#pragma once

#include "kernels/backend/array.hpp"
#include "kernels/sparse/batch_group.hpp"

namespace sheaf {

/// Throws Error, naming the group, unless all are valid and their rows together fit an Index.
void check_groups(std::span<const BatchGroup> groups);

/// Fewer than its values, for a band.
Index entries_per_member(const BatchGroup& group);

/// For each group, the first that differs from it in nothing but the count.
std::vector<Index> first_of_same_shape(std::span<const BatchGroup> groups);

/// The entries of one row of a member: their columns in the member, and their places among its values.
struct BatchRow {
  Index count;
  Index first_column;
  Index first_place;
  Index step;
  /// Where these are null, columns are consecutive and places are `step` apart.
  const Index* columns;
  const Index* places;

  SHEAF_INLINE Index column(Index k) const { return columns != nullptr ? columns[k] : first_column + k; }
  SHEAF_INLINE Index place(Index k) const { return places != nullptr ? places[k] : first_place + k * step; }

  /// -1 for a column outside the pattern.
  SHEAF_INLINE Index place_of(Index wanted) const {
    if (columns == nullptr) {
      return wanted >= first_column && wanted - first_column < count ? place(wanted - first_column) : -1;
    }
    for (Index k = 0; k < count; ++k) {
      if (columns[k] == wanted) return place(k);
    }
    return -1;
  }
};

/// The pattern of a group's members, or of their transposes.
struct MemberShape {
  Index rows = 0;
  /// Without `starts`: the diagonals on either side, and entry (i, j) is value base + i row_step + j column_step.
  Index lower = 0;
  Index upper = 0;
  Index base = 0;
  Index row_step = 0;
  Index column_step = 0;
  /// Compressed rows. Without `places`, the values are in the order of the columns.
  const Index* starts = nullptr;
  const Index* columns = nullptr;
  const Index* places = nullptr;

  SHEAF_INLINE BatchRow row(Index i) const {
    if (starts != nullptr) {
      const Index first = starts[i];
      return {starts[i + 1] - first, 0, first, 1, columns + first, places != nullptr ? places + first : nullptr};
    }
    const Index first = i > lower ? i - lower : 0;
    const Index end = upper < rows - i ? i + upper + 1 : rows;
    return {end - first, first, base + i * row_step + first * column_step, column_step, nullptr, nullptr};
  }
};

/// Points into `group`.
MemberShape shape_of(const BatchGroup& group);
/// A CSR group's shape points into `tables`, which is filled with its starts, columns and places, in that order.
MemberShape transposed_shape_of(const BatchGroup& group, std::vector<Index>& tables);

/// Tells a kernel which of many consecutive ranges holds its item, without a search unless ranges are short.
class RangeTable {
 public:
  static constexpr Offset items_per_hint = 256;

  struct View {
    const Offset* starts;
    const Index* hints;

    SHEAF_INLINE Index range_of(Offset item) const {
      Index low = hints[item / items_per_hint];
      for (Index high = hints[item / items_per_hint + 1]; low < high;) {
        const Index middle = high - (high - low) / 2;
        if (starts[middle] <= item) {
          low = middle;
        } else {
          high = middle - 1;
        }
      }
      return low;
    }
  };

  RangeTable() = default;
  /// Range r has the items from starts[r] to starts[r + 1] - 1, and starts[0] is 0.
  RangeTable(Device& device, const char* label, const std::vector<Offset>& starts);

  Offset items() const { return items_; }
  View view() const { return {starts_.data(), hints_.data()}; }
  std::size_t bytes() const { return starts_.bytes() + hints_.bytes(); }

 private:
  Offset items_ = 0;
  Array<Offset> starts_;
  Array<Index> hints_;
};

}  // namespace sheaf
