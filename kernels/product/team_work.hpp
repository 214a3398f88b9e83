// The work of one launch for a product's values.
#pragma once

#include "kernels/product/engine.hpp"

namespace sheaf::product {

/// The most scalars that a crew sums at one time. A longer row of the result is cut into stretches.
inline constexpr int most_sums = 768;
/// The most crews that share one stretch.
inline constexpr int most_parts = 256;

/// Two factors and their product.
struct Operands {
  Blocks left;
  Blocks right;
  Blocks result;
};

/// A crew's part of a stretch. The parts of one are consecutive, and come before the stretches that have only one.
struct Portion {
  Index row;
  /// The stretch's first entry within the row of the result.
  Index first;
  /// Places in the bin's leads if it has any, and else within the row of the left factor.
  Index begin;
  Index end;
  /// Whether an earlier launch has made some of the sums.
  bool adds = false;
  std::int16_t part = 0;
  std::int16_t parts = 1;
  /// The stretch's place in the bin's reaches.
  Index reaches = 0;

  /// How many crews share a stretch with so many leads, if each should have at most `walk`.
  SHEAF_INLINE static int parts_for(Index leads, Index walk) {
    return leads <= walk ? 1 : lesser(divide_up(leads, walk), most_parts);
  }
  /// Of a whole stretch.
  SHEAF_INLINE Portion piece(int number, int count) const {
    Portion made = *this;
    made.begin += Index(Offset{end - begin} * number / count);
    made.end = begin + Index(Offset{end - begin} * (number + 1) / count);
    made.part = std::int16_t(number);
    made.parts = std::int16_t(count);
    return made;
  }
};

/// Whole rows, or portions of rows that are cut.
struct Bin {
  Index count = 0;
  /// Of a row or a stretch.
  Index longest_result = 0;

  Index longest_inner = 0;
  Index left_entries = 0;
  /// Null if it has every row.
  const Index* rows = nullptr;

  Array<Portion> portions = {};
  /// Entries within rows of the left factor.
  Array<Index> leads = {};
  /// For each stretch of a row, and for its end: where the rows of the right factor that its entries lead to get
  /// there. Without these each use searches for them.
  Array<Index> reaches = {};
  /// For each portion that is one of several, its sums, and a count of the finished ones.
  Array<Scalar> partial_sums = {};
  Array<Index> arrivals = {};

  /// For the first `parted` portions, whose blocks have `area` scalars.
  void allocate_parts(const Workspace& workspace, Index parted, int area);
  std::size_t bytes() const {
    return portions.bytes() + leads.bytes() + reaches.bytes() + partial_sums.bytes() + arrivals.bytes();
  }
};

}  // namespace sheaf::product
