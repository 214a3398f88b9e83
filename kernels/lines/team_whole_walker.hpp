// Walks an arm of very small blocks. Every lane eliminates the whole block in its own registers, for one column of the
// inverse and one of the inner block. That repeats arithmetic, but no pivot waits for another lane.
#pragma once

#include <cmath>

#include "kernels/lines/team_cell.hpp"

namespace sheaf {

template <int Size>
class WholeWalker {
 public:
  using Place = Seat<Size, Size>;
  using Cell = FactorCell<Size>;
  using Block = typename Cell::Block;

  /// `blocks` has one for each arm, in which its lanes put their columns together.
  SHEAF_TEAM_INLINE WholeWalker(const Place& seat, Block* blocks)
      : column_(seat.component), eliminated_(blocks[seat.arm]) {}

  SHEAF_TEAM_INLINE void walk(const gpu::Team& team, const Place& seat, const TeamLines& lines, Cell* cells,
                              int chunk) {
    int step = seat.steps_in(chunk) - 1;
    read_ahead(cells[step]);
    SHEAF_UNROLL_BY(1)
    for (; step >= 0; --step)
      eliminate(team, seat, lines, cells[step], cells[greater(step - 1, 0)], chunk * seat.steps + step);
  }

 private:
  /// The eliminated block, and then the lane's columns of the inner block and of the identity.
  using Rows = Scalar[Size][Size + 2];

  SHEAF_TEAM_INLINE void read_ahead(const Cell& cell) {
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) {
      cell.outer[i].read(outer_[i]);
      diagonal_[i] = cell.diagonal[i].at[column_];
    }
  }

  /// Gauss-Jordan elimination. A singular block leaves values that fail is_regular(). Returns whether a pivot had a
  /// rival over four times as large, in which case the result without exchanges is not to be used.
  template <bool Exchanges>
  SHEAF_TEAM_INLINE static bool invert(Rows& rows) {
    bool is_beaten = false;
    SHEAF_UNROLL
    for (int k = 0; k < Size; ++k) {
      Scalar bar = 4 * dense::magnitude(rows[k][k]);
      SHEAF_UNROLL
      for (int i = k + 1; i < Size; ++i) {
        const bool rises = dense::magnitude(rows[i][k]) > bar;
        is_beaten |= rises;
        if (!Exchanges) continue;
        bar = rises ? dense::magnitude(rows[i][k]) : bar;
        SHEAF_UNROLL
        for (int j = k; j < Size + 2; ++j) {
          const Scalar top = rows[k][j];
          rows[k][j] = rises ? rows[i][j] : top;
          rows[i][j] = rises ? top : rows[i][j];
        }
      }
      const Scalar reciprocal = gpu::quick_reciprocal(rows[k][k]);
      SHEAF_UNROLL
      for (int j = k + 1; j < Size + 2; ++j) {
        rows[k][j] *= reciprocal;
        // The next pivot comes first. Both forms must round alike, since another line may choose between them.
        SHEAF_UNROLL
        for (int i = k + 1; i < k + Size; ++i)
          rows[i % Size][j] = std::fma(-rows[i % Size][k], rows[k][j], rows[i % Size][j]);
      }
    }
    return is_beaten;
  }

  /// The lane's column of what elimination leaves of the diagonal block.
  SHEAF_TEAM_INLINE void subtract_neighbours(const gpu::Team& team, const Place& seat, const Cell& cell, bool is_middle,
                                             Scalar (&left)[Size]) const {
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) {
      left[i] = diagonal_[i];
      SHEAF_UNROLL
      for (int k = 0; k < Size; ++k) left[i] -= outer_[i][k] * last_[k];
    }
    if (!is_middle) [[likely]]
      return;
    SHEAF_UNROLL
    for (int k = 0; k < Size; ++k) {
      const Scalar other = team.shuffle(last_[k], (seat.first_lane + Size + column_) % gpu::lanes, gpu::lanes);
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) left[i] -= seat.is_second ? 0 : cell.inner[i].at[k] * other;
    }
  }

  SHEAF_TEAM_INLINE void eliminate(const gpu::Team& team, const Place& seat, const TeamLines& lines, Cell& cell,
                                   const Cell& next, int distance) {
    Scalar left[Size];
    subtract_neighbours(team, seat, cell, distance == 0, left);
    if (seat.is_active) eliminated_[column_].write(left);
    team.lane_barrier();
    Rows rows;
    const auto attempt = [&]<bool Exchanges>() {
      SHEAF_UNROLL
      for (int j = 0; j < Size; ++j) {
        SHEAF_UNROLL
        for (int i = 0; i < Size; ++i) rows[i][j] = eliminated_[j].at[i];
      }
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) {
        rows[i][Size] = cell.inner[i].at[column_];
        rows[i][Size + 1] = i == column_ ? 1 : 0;
      }
      read_ahead(next);
      const bool is_doubtful = cell.is_doubtful(column_, left, lines.growth_limit);
      needs_care_ = team.any_lane(invert<Exchanges>(rows) | is_doubtful);
    };
    if (!needs_care_) [[likely]]
      attempt.template operator()<false>();
    if (needs_care_) [[unlikely]] {
      int numbers[Size];
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) numbers[i] = i;
      eliminated_[column_].read(left);
      if (seat.is_active && cell.is_doubtful(column_, left, lines.growth_limit) &&
          cell.has_unstable(numbers, column_, left, lines.growth_limit))
        lines.note(seat.position(distance), BlockFault::unstable);
      attempt.template operator()<true>();
    }
    team.lane_barrier();
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) {
      last_[i] = rows[i][Size];
      if (!seat.is_active) continue;
      cell.inner[i].at[column_] = rows[i][Size];
      cell.inverse[i].at[column_] = rows[i][Size + 1];
    }
  }

  int column_;
  Block& eliminated_;
  /// The next step's outer block and column of the diagonal one, which are read while the step before waits for pivots.
  Scalar outer_[Size][Size];
  Scalar diagonal_[Size];
  /// The lane's column of W times the last inner block.
  Scalar last_[Size] = {};
  /// Whether the row before needed exchanges, or a closer look at its growth.
  bool needs_care_ = false;
};

}  // namespace sheaf
