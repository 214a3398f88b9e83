// Lines: lists of block rows, each coupled to the one before and the one after it.
#pragma once

#include <span>
#include <vector>

#include "mpi/communicator.hpp"

namespace sheaf {

/// The lines that one rank lists. A line is listed whole, by one rank, and its rows may belong to any. Lines are
/// numbered from 0 in the order of the ranks. A block row on no line is solved as a line of its own.
struct Lines {
  /// Global block rows.
  std::vector<Offset> rows;
  std::vector<Offset> starts{0};
  /// For each line, whether its last row is also coupled to its first.
  std::vector<bool> periodic;

  Offset count() const { return std::ssize(starts) - 1; }
  std::span<const Offset> operator[](Offset line) const {
    return {rows.data() + starts[line], rows.data() + starts[line + 1]};
  }
  /// Makes a line of the rows that have been added since the last.
  void end_line(bool is_periodic = false) {
    starts.push_back(std::ssize(rows));
    periodic.push_back(is_periodic);
  }
  void add(std::span<const Offset> line, bool is_periodic = false) {
    rows.insert(rows.end(), line.begin(), line.end());
    end_line(is_periodic);
  }
};

/// Collective. Lines of `length` consecutive block rows, of which this rank owns the next `block_rows`. They run on
/// across ranks, and the last may be shorter.
Lines consecutive_lines(const Communicator& ranks, Index block_rows, Offset length, bool periodic = false);

/// Lines that have been checked, and what each rank's own block rows know of them.
struct PlacedLines {
  static constexpr Offset none = -1;
  /// For one block row. In a periodic line of one or two rows, `previous` and `next` are the same.
  struct Link {
    /// The line's place among all ranks' `listed`.
    Offset line;
    /// Global block rows, or none.
    Offset previous;
    Offset next;
  };

  /// The lines that this rank gave, and then one for each of its block rows that is on no line.
  Lines listed;
  /// How many it gave, and the users' number for the first of them.
  Offset given = 0;
  Offset first_given = 0;
  /// The `line` of listed[0].
  Offset first_line = 0;
  Offset first_block_row = 0;
  std::vector<Link> links;
};

/// Collective, and so is the Error, which names the line and the row, if lines overlap or a row is out of range. An
/// empty line is allowed, and keeps its number.
PlacedLines place_lines(const Communicator& ranks, Index block_rows, Lines lines);

}  // namespace sheaf
