// Copies a team's members between a batch and scratch, with neighbouring threads on neighbouring addresses.
#pragma once

#include "kernels/dense/teams/job_list.hpp"

namespace sheaf::dense {

/// Divides numbers below 2^16 by one of them, with a multiplication.
class SmallDivisor {
 public:
  SHEAF_INLINE explicit SmallDivisor(int divisor)
      : divisor_(divisor), inverse_(0xffffffffU / unsigned(greater(divisor, 1))) {}
  struct Result {
    int quotient;
    int remainder;
  };
  SHEAF_INLINE Result divide(int value) const {
    const int quotient = static_cast<int>(std::uint64_t{unsigned(value + 1)} * inverse_ >> 32);
    return {quotient, value - quotient * divisor_};
  }

 private:
  int divisor_;
  unsigned inverse_;
};

/// A team's copy of its members of one operand. Odd steps spread them over the banks of scratch.
template <class T>
struct Stage {
  MatrixView<T> first;
  int stride;

  SHEAF_INLINE static Stage at(T* scratch, const MatrixView<T>& shape, bool pads_columns) {
    const int leading = pads_columns && shape.columns > 1 ? shape.rows | 1 : shape.rows;
    return {{scratch, shape.rows, shape.columns, 1, leading, shape.conjugated}, (leading * shape.columns) | 1};
  }

  SHEAF_INLINE MatrixView<T> operator[](int member) const {
    MatrixView<T> view = first;
    view.data += member * stride;
    return view;
  }

  /// Needs gpu::finish_copies() and a barrier.
  SHEAF_TEAM_INLINE void load(const gpu::Team& team, const Batch<T>& from, Offset member, int members) const {
    pair_up(team, from, member, members, [](T* staged, T* home) { gpu::start_copy(staged, home); });
  }
  SHEAF_TEAM_INLINE void store(const gpu::Team& team, const Batch<T>& to, Offset member, int members) const {
    pair_up(team, to, member, members, [](T* staged, T* home) { *home = *staged; });
  }

 private:
  template <class Move>
  SHEAF_TEAM_INLINE void pair_up(const gpu::Team& team, const Batch<T> batch, Offset member, int members,
                                 const Move& move) const {
    // Rows run along whichever way the batch's memory does.
    const bool across = batch.shape.row_step > batch.shape.column_step;
    const MatrixView<T> home = across ? batch.shape.transposed() : batch.shape;
    const MatrixView<T> staged = across ? first.transposed() : first;
    const int size = home.rows * home.columns;
    const bool interleaved = batch.width_bits > 0;
    const SmallDivisor by_member(interleaved ? members : size);
    const SmallDivisor by_column(home.rows);
    const bool gapless =
        !batch.is_listed() && batch.stride == size && home.row_step == 1 && home.column_step == home.rows;
    if (gapless) {
      T* all = batch.address(member);
      SHEAF_UNROLL_BY(4)
      for (int k = team.rank(); k < members * size; k += team.size()) {
        const auto [m, entry] = by_member.divide(k);
        const auto [j, i] = by_column.divide(entry);
        move(&staged(i, j) + m * stride, all + k);
      }
      return;
    }
    for (int k = team.rank(); k < members * size; k += team.size()) {
      const auto [slow, fast] = by_member.divide(k);
      const int m = interleaved ? fast : slow;
      const auto [j, i] = by_column.divide(interleaved ? slow : fast);
      move(&staged(i, j) + m * stride, batch.address(member + m) + (i * home.row_step + j * home.column_step));
    }
  }
};

}  // namespace sheaf::dense
