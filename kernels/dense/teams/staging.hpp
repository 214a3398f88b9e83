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

/// Whether the entries of a row lie closer together than those of a column.
SHEAF_INLINE bool runs_across(const auto& view) { return std::abs(view.row_step) > std::abs(view.column_step); }

/// Calls move(staged entry, home entry) throughout `home`, a block of one member.
template <class T, class Home, class Move>
SHEAF_TEAM_INLINE void pair_up_block(const gpu::Team& team, MatrixView<T> staged, MatrixView<Home> home,
                                     const Move& move) {
  constexpr int run = 16;
  if (runs_across(home)) {
    home = home.transposed();
    staged = staged.transposed();
  }
  SHEAF_UNROLL_BY(1)
  for (int i = team.rank() % run; i < home.rows; i += run) {
    SHEAF_UNROLL_BY(4)
    for (int j = team.rank() / run; j < home.columns; j += team.size() / run) move(&staged(i, j), &home(i, j));
  }
}

/// Needs gpu::finish_copies() and a barrier.
template <class T>
SHEAF_TEAM_INLINE void load_block(const gpu::Team& team, const MatrixView<T>& staged, const Input<T>& from) {
  pair_up_block(team, staged, from, [](T* to, const T* entry) { gpu::start_copy(to, entry); });
}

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
    pair_up(team, from, member, members, [](auto* staged, auto* home) { gpu::start_copy(staged, home); });
  }
  SHEAF_TEAM_INLINE void store(const gpu::Team& team, const Batch<T>& to, Offset member, int members) const {
    pair_up(team, to, member, members, [](auto* staged, auto* home) { *home = *staged; });
  }

 private:
  /// For entries that lie alike in both places, and so can move several at a time.
  template <class Move>
  SHEAF_TEAM_INLINE void pair_up_run(const gpu::Team& team, T* home, int count, const Move& move) const {
    constexpr int together = 16 / sizeof(T);
    struct alignas(16) Several {
      T at[together];
    };
    const auto addresses = reinterpret_cast<std::uintptr_t>(home) | reinterpret_cast<std::uintptr_t>(first.data);
    const int several = addresses % sizeof(Several) == 0 ? count / together : 0;
    SHEAF_UNROLL_BY(2)
    for (int k = team.rank(); k < several; k += team.size())
      move(reinterpret_cast<Several*>(first.data) + k, reinterpret_cast<Several*>(home) + k);
    SHEAF_UNROLL_BY(1)
    for (int k = several * together + team.rank(); k < count; k += team.size()) move(first.data + k, home + k);
  }

  template <class Move>
  SHEAF_TEAM_INLINE void pair_up(const gpu::Team& team, const Batch<T> batch, Offset member, int members,
                                 const Move& move) const {
    // Rows run along whichever way the batch's memory does.
    const bool across = runs_across(batch.shape);
    const MatrixView<T> home = across ? batch.shape.transposed() : batch.shape;
    const MatrixView<T> staged = across ? first.transposed() : first;
    const int size = home.rows * home.columns;
    const auto is_gapless = [&](const MatrixView<T>& view, Offset step) {
      return step == size && view.row_step == 1 && view.column_step == view.rows;
    };
    const bool gapless = !batch.is_listed() && is_gapless(home, batch.stride);
    if (gapless && is_gapless(staged, stride)) return pair_up_run(team, batch.address(member), members * size, move);
    const bool interleaved = batch.width_bits > 0;
    const SmallDivisor by_member(interleaved ? members : size);
    const SmallDivisor by_column(home.rows);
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
