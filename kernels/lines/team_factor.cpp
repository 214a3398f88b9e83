// Factors lines of small blocks. A walker holds part of a column of its arm's block in registers.
#include "kernels/dense/teams/pivot_keys.hpp"
#include "kernels/lines/team_pipeline.hpp"

namespace sheaf {
namespace {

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
struct FactorLines {
  using Work = Elimination<Size>;
  using Place = typename Work::Place;
  using Block = Strip<Size>[Size];
  /// For blocks that are read an entry at a time.
  struct OddRow {
    Scalar at[Size | 1];
  };
  /// Blocks are stored by rows.
  struct Cell {
    /// The row's blocks towards the end of its arm and towards the middle. The walkers multiply the second by W.
    Block outer;
    OddRow inner[Size];
    OddRow diagonal[Size];
    /// A spare entry spreads the cells of scalars over the banks of scratch.
    OddRow inverse[Size > 1 ? Size : 2];
  };
  /// Each arm also keeps its last inner block, by columns.
  static constexpr int most_arms = std::max(2, gpu::lanes / factor_lanes(Size, gpu::lanes));
  static constexpr std::size_t fixed_bytes = most_arms * sizeof(Block);
  static constexpr std::size_t cell_bytes = 2 * sizeof(Cell);
  static constexpr int most_threads = Size <= 3 ? 256 : 128;
  static constexpr int least_teams = Size <= 3 ? 3 : Size <= 6 ? 5 : Size <= 10 ? 4 : 3;

  TeamLines lines;
  LineSharing sharing;
  LineBlocks source;

  SHEAF_TEAM_INLINE static void subtract_product(Scalar (&sums)[Work::slots], const int (&rows)[Work::slots],
                                                 const auto& block, const Strip<Size>& column) {
    SHEAF_UNROLL
    for (int k = 0; k < Size; ++k) {
      SHEAF_UNROLL
      for (int slot = 0; slot < Work::slots; ++slot) sums[slot] -= block[rows[slot]].at[k] * column.at[k];
    }
  }

  /// Whether any of the lane's entries of the eliminated block is unstable. Seldom needed, so it is kept small.
  SHEAF_TEAM_INLINE bool has_unstable(const Cell& cell, const Work& work, const int (&rows)[Work::slots],
                                      const Scalar (&left)[Work::slots]) const {
    const auto given = [&](int i, int j) {
      return largest_magnitude(cell.outer[i].at[j], cell.diagonal[i].at[j], cell.inner[i].at[j]);
    };
    const int j = work.column;
    Scalar in_column = 0;
    Scalar in_row = 0;
    SHEAF_UNROLL_BY(4)
    for (int k = 0; k < Size; ++k) {
      in_column = dense::larger(in_column, dense::magnitude(cell.diagonal[k].at[j]));
      in_row = dense::larger(in_row, dense::magnitude(cell.diagonal[j].at[k]));
    }
    bool may = false;
    SHEAF_UNROLL
    for (int slot = 0; slot < Work::slots; ++slot)
      may |= has_grown(left[slot], rows[slot] == j && in_row < in_column ? in_row : in_column, lines.growth_limit);
    if (!may) return false;
    bool has = false;
    SHEAF_UNROLL_BY(1)
    for (int slot = 0; slot < Work::slots; ++slot) {
      Scalar entry = 0;
      int i = 0;
      SHEAF_UNROLL
      for (int k = 0; k < Work::slots; ++k) {
        entry = k == slot ? gpu::in_register(left[k]) : entry;
        i = k == slot ? gpu::in_register(rows[k]) : i;
      }
      has |= has_grown(entry, cell.diagonal[j].at[j], lines.growth_limit) &&
             is_unstable(entry, i, j, Size, given, lines.growth_limit);
    }
    return has;
  }

  /// `exchanges` tells whether the row before needed them, and then whether this one did.
  SHEAF_TEAM_INLINE void eliminate(const gpu::Team& team, const Place& seat, Cell& cell, Block* last, int distance,
                                   Work& work, bool& exchanges) const {
    const bool is_middle = distance == 0;
    const int j = work.column;
    int rows[Work::slots];
    Scalar left[Work::slots];
    SHEAF_UNROLL
    for (int slot = 0; slot < Work::slots; ++slot) {
      rows[slot] = Size > 1 && work.is_inside(slot) ? work.origin(work.place(slot)) : 0;
      left[slot] = cell.diagonal[rows[slot]].at[j];
    }
    subtract_product(left, rows, cell.outer, last[0][j]);
    if (is_middle) {
      gpu::meet(team);
      if (!seat.is_second) subtract_product(left, rows, cell.inner, last[1][j]);
    }
    const auto each_kept = [&](const auto& body) {
      SHEAF_UNROLL
      for (int slot = 0; slot < Work::slots; ++slot) {
        if (work.is_active && work.is_inside(slot)) body(slot, work.place(slot));
      }
    };
    bool is_doubtful = false;
    SHEAF_UNROLL
    for (const Scalar entry : left) is_doubtful |= has_grown(entry, cell.diagonal[j].at[j], lines.growth_limit);
    const auto attempt = [&]<bool Exchanges>() {
      SHEAF_UNROLL
      for (int slot = 0; slot < Work::slots; ++slot) {
        work.own[slot] = left[slot];
        work.beside[slot] = cell.inner[rows[slot]].at[j];
      }
      const bool needs_them = work.template run<Exchanges>(team, seat);
      each_kept([&](int slot, int i) {
        if (!is_middle) last[0][j].at[i] = work.beside[slot];
      });
      exchanges = Size > 1 && team.any_lane(needs_them);
    };
    team.lane_barrier();
    if (!exchanges) attempt.template operator()<false>();
    if (exchanges) attempt.template operator()<true>();
    if (is_doubtful && work.is_active && has_unstable(cell, work, rows, left)) [[unlikely]]
      lines.note(seat.position(distance), BlockFault::unstable);
    team.lane_barrier();
    each_kept([&](int slot, int i) {
      cell.inner[i].at[j] = work.beside[slot];
      cell.inverse[i].at[work.origin(j)] = work.own[slot];
    });
  }

  /// Beyond an arm the walkers find the identity.
  SHEAF_TEAM_INLINE void fetch(const Place& seat, Cell& cell, int distance, Index row) const {
    const int i = seat.component;
    const Offset first = Offset{row} * Size * Size + i;
    const auto fetch_row = [&](auto& to, const Scalar* from, bool exists, bool is_identity) {
      if (exists) {
        SHEAF_UNROLL
        for (int j = 0; j < Size; ++j) gpu::start_copy(&to[i].at[j], from + first + j * Size);
      } else {
        SHEAF_UNROLL_BY(1)
        for (int j = 0; j < Size; ++j) to[i].at[j] = is_identity && i == j ? 1 : 0;
      }
    };
    fetch_row(cell.outer, seat.is_second ? source.upper : source.lower, seat.owns(distance) && distance < seat.reach,
              false);
    fetch_row(cell.diagonal, source.diagonal, seat.owns(distance), true);
    fetch_row(cell.inner, seat.is_second ? source.lower : source.upper, seat.owns(distance) && seat.has_inner(distance),
              false);
  }

  SHEAF_TEAM_INLINE void store(const Place& seat, const Cell& cell, int distance) const {
    const int i = seat.component;
    const Index position = seat.position(distance);
    const Offset first = Offset{position} * Size * Size + i;
    Scalar* const outer = (seat.is_second ? lines.upper : lines.lower) + first;
    Scalar* const inner = (seat.is_second ? lines.lower : lines.upper) + first;
    Scalar inverse[Size];
    bool is_sound = true;
    SHEAF_UNROLL
    for (int j = 0; j < Size; ++j) {
      lines.inverse[first + j * Size] = inverse[j] = cell.inverse[i].at[j];
      inner[j * Size] = cell.inner[i].at[j];
      is_sound &= is_regular(cell.diagonal[j].at[i], inverse[j]);
    }
    SHEAF_UNROLL
    for (int j = 0; j < Size; ++j) {
      Scalar sum = 0;
      SHEAF_UNROLL
      for (int k = 0; k < Size; ++k) sum += inverse[k] * cell.outer[k].at[j];
      outer[j * Size] = sum;
    }
    if (!is_sound) lines.note(position, BlockFault::singular);
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Place seat(team, lines, sharing);
    Block* const last = reinterpret_cast<Block*>(team.scratch());
    const auto cell_for = [&](int chunk) {
      return reinterpret_cast<Cell*>(last + most_arms) + (chunk & 1) * sharing.cells + seat.cell;
    };
    if (seat.is_walker) {
      Work work(seat);
      bool exchanges = false;
      if (seat.is_active && seat.component < Size) last[seat.arm][seat.component] = {};
      for (int chunk = seat.chunks - 1; chunk >= 0; --chunk) {
        gpu::meet(team);
        SHEAF_UNROLL_BY(1)
        for (int step = seat.steps_in(chunk) - 1; step >= 0; --step)
          eliminate(team, seat, cell_for(chunk)[step], last + seat.arm, chunk * seat.steps + step, work, exchanges);
      }
      gpu::meet(team);
      return;
    }
    Index row = seat.row_at(lines, seat.distance(seat.chunks - 1));
    SHEAF_UNROLL_BY(1)
    for (int chunk = seat.chunks - 1; chunk >= -2; --chunk) {
      if (seat.owns(seat.distance(chunk + 2))) store(seat, *cell_for(chunk), seat.distance(chunk + 2));
      team.lane_barrier();
      if (chunk >= 0 && seat.is_active) fetch(seat, *cell_for(chunk), seat.distance(chunk), row);
      row = seat.row_at(lines, seat.distance(chunk - 1));
      gpu::finish_copies();
      if (chunk >= -1) gpu::meet(team);
      // The walkers have one more, where the arms meet.
      if (chunk == -1) gpu::meet(team);
    }
  }
};

}  // namespace

void factor_in_pipeline(Device& device, const TeamLines& lines, LineSharing sharing, const LineBlocks& source) {
  launch_pipeline<FactorLines>(device, "sheaf::lines::factor", lines, sharing, source);
}

}  // namespace sheaf
