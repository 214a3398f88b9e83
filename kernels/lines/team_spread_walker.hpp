// Walks an arm whose blocks are too large for one lane's registers: a lane holds part of a column.
#pragma once

#include "kernels/dense/teams/pivot_keys.hpp"
#include "kernels/lines/team_cell.hpp"

namespace sheaf {

/// Gauss-Jordan elimination of a block, and of a second one beside it. A singular block leaves values that fail
/// is_regular().
///
/// Exchanging rows more than doubles the time of a step. So each block starts in the order that the one before ended
/// in, and rows are exchanged only for a pivot over four times as large.
template <int Size>
class Elimination {
 public:
  using Place = Seat<Size, factor_lanes(Size, gpu::lanes)>;
  /// The places in a column are dealt out to this many lanes, which have `slots` each.
  static constexpr int tiers = factor_tiers(Size, gpu::lanes);
  static constexpr int width = factor_lanes(Size, gpu::lanes) / tiers;
  static constexpr int slots = divide_up(Size, tiers);

  const int column;
  const bool is_active;
  Scalar own[slots];
  Scalar beside[slots];

  SHEAF_TEAM_INLINE explicit Elimination(const Place& seat)
      : column(lesser(seat.component % width, Size - 1)),
        is_active(seat.is_active && seat.component % width < Size),
        tier_(seat.component / width) {}

  SHEAF_TEAM_INLINE int place(int slot) const { return slot * tiers + tier_; }
  SHEAF_TEAM_INLINE bool is_inside(int slot) const { return (slot + 1) * tiers <= Size || place(slot) < Size; }
  /// The row of the blocks that belongs in a place. The lane's column ends as column origin(column) of the inverse.
  SHEAF_TEAM_INLINE int origin(int place) const { return static_cast<int>(origins_ >> 4 * place & 0xf); }

  /// Leaves the inverse in `own`, and the inverse times the second block in `beside`, with rows in their places.
  /// Returns whether the lane saw a need for exchanges, in which case the result without them is not to be used.
  template <bool Exchanges>
  SHEAF_TEAM_INLINE bool run(const gpu::Team& team, const Place& seat) {
    bool has_better = false;
    // The pivot column becomes a column of the inverse, but for this factor.
    Scalar factor = 0;
    SHEAF_UNROLL
    for (int k = 0; k < Size; ++k) {
      if (Exchanges && k + 1 < Size) has_better |= exchange(team, seat, k);
      const int top = k / tiers;
      const Scalar pivot = from(team, seat, own[top], k % tiers, k);
      const Scalar own_top = from(team, seat, own[top], k % tiers, column);
      const Scalar beside_top = from(team, seat, beside[top], k % tiers, column);
      Scalar multipliers[slots];
      SHEAF_UNROLL
      for (int slot = 0; slot < slots; ++slot) {
        multipliers[slot] =
            tiers * width == gpu::lanes ? team.shuffle(own[slot], k, width) : from(team, seat, own[slot], tier_, k);
      }
      // Keeps the shuffles together, so that their delays overlap.
      team.lane_barrier();
      const Scalar reciprocal = gpu::quick_reciprocal(pivot);
      const Scalar above = (column == k ? 0 : own_top) * reciprocal;
      const Scalar above_beside = beside_top * reciprocal;
      if (!Exchanges && k + 1 < Size) has_better |= may_have_better(multipliers, pivot, k);
      // The pivot row is replaced by the same operation as the others are updated by.
      if (tier_ == k % tiers) {
        multipliers[top] = -1;
        own[top] = column == k ? -1 : 0;
        beside[top] = 0;
      }
      SHEAF_UNROLL
      for (int step = 0; step < slots; ++step) {
        const int slot = ((k + 1) / tiers + step) % slots;
        own[slot] -= multipliers[slot] * above;
        beside[slot] -= multipliers[slot] * above_beside;
      }
      factor = column == k ? -reciprocal : factor;
    }
    SHEAF_UNROLL
    for (Scalar& entry : own) entry *= factor;
    return has_better && is_active;
  }

 private:
  /// The last four bits of a pivot's key make way for its place.
  static constexpr unsigned key_bits = 0x7ffffff0;
  static constexpr unsigned four_times = 2U << 20;

  template <class Value>
  SHEAF_TEAM_INLINE static Value from(const gpu::Team& team, const Place& seat, Value value, int tier, int column) {
    return seat.from_component(team, value, tier * width + column);
  }

  SHEAF_TEAM_INLINE bool is_below(int slot, int k) const {
    return slot >= k / tiers && (slot > k / tiers || tier_ > k % tiers) && is_inside(slot);
  }

  /// True whenever exchange() would be, whose keys are rounded.
  SHEAF_TEAM_INLINE bool may_have_better(const Scalar (&entries)[slots], Scalar pivot, int k) const {
    bool may = false;
    SHEAF_UNROLL
    for (int slot = k / tiers; slot < slots; ++slot) {
      const bool is_larger = dense::magnitude(entries[slot]) > 3.99 * dense::magnitude(pivot);
      may |= is_larger & is_below(slot, k);
    }
    return may;
  }

  /// Brings step k's pivot to place k, and returns whether it was elsewhere.
  SHEAF_TEAM_INLINE bool exchange(const gpu::Team& team, const Place& seat, int k) {
    const int top = k / tiers;
    const bool has_top = tier_ == k % tiers;
    unsigned own_best = 0;
    SHEAF_UNROLL
    for (int slot = top; slot < slots; ++slot) {
      const unsigned key = (dense::pivot_key(own[slot]) & key_bits) | place(slot);
      own_best = dense::larger(own_best, is_below(slot, k) ? key : slot == top && has_top ? key + four_times : 0);
    }
    unsigned best = 0;
    SHEAF_UNROLL
    for (int tier = 0; tier < tiers; ++tier) best = dense::larger(best, from(team, seat, own_best, tier, k));
    const int other = static_cast<int>(best & 0xf);

    const auto exchange_in = [&](Scalar(&values)[slots]) {
      const Scalar falling = from(team, seat, values[top], k % tiers, column);
      Scalar rising = 0;
      SHEAF_UNROLL
      for (int slot = top; slot < slots; ++slot) {
        const Scalar entry = gpu::in_register(values[slot]);
        rising = slot == top || place(slot) == other ? entry : rising;
        values[slot] = place(slot) == other ? falling : entry;
      }
      rising = from(team, seat, rising, other % tiers, column);
      if (has_top) values[top] = rising;
    };
    exchange_in(own);
    exchange_in(beside);
    const std::uint64_t difference = origin(k) ^ origin(other);
    origins_ ^= difference << 4 * k | difference << 4 * other;
    return other != k;
  }

  int tier_;
  std::uint64_t origins_ = 0xfedcba9876543210;
};

template <int Size>
class SpreadWalker {
 public:
  using Work = Elimination<Size>;
  using Place = typename Work::Place;
  using Cell = FactorCell<Size>;
  using Block = typename Cell::Block;

  /// `blocks` has one for each arm, which keeps its last inner block there, by columns.
  SHEAF_TEAM_INLINE SpreadWalker(const Place& seat, Block* blocks) : work_(seat), last_(blocks + seat.arm) {
    if (seat.is_active && seat.component < Size) last_[0][seat.component] = {};
  }

  SHEAF_TEAM_INLINE void walk(const gpu::Team& team, const Place& seat, const TeamLines& lines, Cell* cells,
                              int chunk) {
    SHEAF_UNROLL_BY(1)
    for (int step = seat.steps_in(chunk) - 1; step >= 0; --step)
      eliminate(team, seat, lines, cells[step], chunk * seat.steps + step);
  }

 private:
  SHEAF_TEAM_INLINE static void subtract_product(Scalar (&sums)[Work::slots], const int (&rows)[Work::slots],
                                                 const auto& block, const Strip<Size>& column) {
    SHEAF_UNROLL
    for (int k = 0; k < Size; ++k) {
      SHEAF_UNROLL
      for (int slot = 0; slot < Work::slots; ++slot) sums[slot] -= block[rows[slot]].at[k] * column.at[k];
    }
  }

  SHEAF_TEAM_INLINE void eliminate(const gpu::Team& team, const Place& seat, const TeamLines& lines, Cell& cell,
                                   int distance) {
    const bool is_middle = distance == 0;
    const int j = work_.column;
    int rows[Work::slots];
    Scalar left[Work::slots];
    SHEAF_UNROLL
    for (int slot = 0; slot < Work::slots; ++slot) {
      rows[slot] = work_.is_inside(slot) ? work_.origin(work_.place(slot)) : 0;
      left[slot] = cell.diagonal[rows[slot]].at[j];
    }
    subtract_product(left, rows, cell.outer, last_[0][j]);
    if (is_middle) {
      gpu::meet(team);
      if (!seat.is_second) subtract_product(left, rows, cell.inner, last_[1][j]);
    }
    const auto each_kept = [&](const auto& body) {
      SHEAF_UNROLL
      for (int slot = 0; slot < Work::slots; ++slot) {
        if (work_.is_active && work_.is_inside(slot)) body(slot, work_.place(slot));
      }
    };
    const bool is_doubtful = cell.is_doubtful(j, left, lines.growth_limit);
    const auto attempt = [&]<bool Exchanges>() {
      SHEAF_UNROLL
      for (int slot = 0; slot < Work::slots; ++slot) {
        work_.own[slot] = left[slot];
        work_.beside[slot] = cell.inner[rows[slot]].at[j];
      }
      const bool needs_them = work_.template run<Exchanges>(team, seat);
      each_kept([&](int slot, int i) {
        if (!is_middle) last_[0][j].at[i] = work_.beside[slot];
      });
      exchanges_ = team.any_lane(needs_them);
    };
    team.lane_barrier();
    if (!exchanges_) attempt.template operator()<false>();
    if (exchanges_) attempt.template operator()<true>();
    if (is_doubtful && work_.is_active && cell.has_unstable(rows, j, left, lines.growth_limit)) [[unlikely]]
      lines.note(seat.position(distance), BlockFault::unstable);
    team.lane_barrier();
    each_kept([&](int slot, int i) {
      cell.inner[i].at[j] = work_.beside[slot];
      cell.inverse[i].at[work_.origin(j)] = work_.own[slot];
    });
  }

  Work work_;
  Block* last_;
  /// Whether the row before needed them.
  bool exchanges_ = false;
};

}  // namespace sheaf
