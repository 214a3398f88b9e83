// A block row in scratch while it is factored, and the test of its growth.
#pragma once

#include "kernels/lines/team_pipeline.hpp"

namespace sheaf {

/// Blocks are stored by rows.
template <int Size>
struct FactorCell {
  using Block = Strip<Size>[Size];
  /// For blocks that are read an entry at a time.
  struct OddRow {
    Scalar at[Size | 1];
  };

  /// The row's blocks towards the end of its arm and towards the middle. The walkers multiply the second by W.
  Block outer;
  OddRow inner[Size];
  OddRow diagonal[Size];
  /// A spare entry spreads the cells of scalars over the banks of scratch.
  OddRow inverse[Size > 1 ? Size : 2];

  /// False if none of these entries of column j of the eliminated block can be unstable.
  template <int Count>
  SHEAF_TEAM_INLINE bool is_doubtful(int j, const Scalar (&left)[Count], Scalar limit) const {
    bool is = false;
    SHEAF_UNROLL
    for (const Scalar entry : left) is |= has_grown(entry, diagonal[j].at[j], limit);
    return is;
  }

  /// Whether any of them is, given their rows. Seldom needed, so it is kept small.
  template <int Count>
  SHEAF_TEAM_INLINE bool has_unstable(const int (&rows)[Count], int j, const Scalar (&left)[Count],
                                      Scalar limit) const {
    const auto given = [&](int i, int j) {
      return largest_magnitude(outer[i].at[j], diagonal[i].at[j], inner[i].at[j]);
    };
    Scalar in_column = 0;
    Scalar in_row = 0;
    SHEAF_UNROLL_BY(4)
    for (int k = 0; k < Size; ++k) {
      in_column = dense::larger(in_column, dense::magnitude(diagonal[k].at[j]));
      in_row = dense::larger(in_row, dense::magnitude(diagonal[j].at[k]));
    }
    bool may = false;
    SHEAF_UNROLL
    for (int slot = 0; slot < Count; ++slot)
      may |= has_grown(left[slot], rows[slot] == j && in_row < in_column ? in_row : in_column, limit);
    if (!may) return false;
    bool has = false;
    SHEAF_UNROLL_BY(1)
    for (int slot = 0; slot < Count; ++slot) {
      Scalar entry = 0;
      int i = 0;
      SHEAF_UNROLL
      for (int k = 0; k < Count; ++k) {
        entry = k == slot ? gpu::in_register(left[k]) : entry;
        i = k == slot ? gpu::in_register(rows[k]) : i;
      }
      has |= has_grown(entry, diagonal[j].at[j], limit) && is_unstable(entry, i, j, Size, given, limit);
    }
    return has;
  }
};

}  // namespace sheaf
