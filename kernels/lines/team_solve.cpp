// Solves lines of small blocks: inwards to the middle, and out again. A walker has one row of its arm's blocks.
#include "kernels/lines/team_pipeline.hpp"

namespace sheaf {
namespace {

template <int Size>
struct SolveLines {
  /// Of the block that takes a step's value from the one before.
  struct Row {
    Scalar at[Size | 1];
  };
  static constexpr std::size_t cell_bytes = 2 * Size * (sizeof(Row) + sizeof(Scalar));
  static constexpr int most_threads = Size <= 9 ? 512 : 256;
  static constexpr int least_teams = Size <= 9 ? 2 : 3;

  TeamLines lines;
  int cells;
  LineUpdate update;

  /// One chunk in one direction. Turns before the first and after the last have no chunk.
  struct Turn {
    bool exists;
    bool is_outward;
    int chunk;

    SHEAF_TEAM_INLINE Turn(const Seat<Size>& seat, int turn)
        : exists(turn >= 0 && turn < 2 * seat.chunks),
          is_outward(turn >= seat.chunks),
          chunk(is_outward ? turn - seat.chunks : seat.chunks - 1 - turn) {}
    /// The values of the two chunks nearest the middle stay in scratch between the sweeps.
    SHEAF_TEAM_INLINE bool leaves_scratch() const { return chunk >= 2; }
  };

  SHEAF_TEAM_INLINE Scalar* value_in(const gpu::Team& team, const Seat<Size>& seat, const Turn& turn) const {
    return team.scratch() + ((turn.chunk & 1) * cells + seat.cell) * Size + seat.component;
  }
  SHEAF_TEAM_INLINE Row* row_in(const gpu::Team& team, const Seat<Size>& seat, const Turn& turn) const {
    const int half = (turn.chunk + turn.is_outward) & 1;
    return reinterpret_cast<Row*>(team.scratch() + 2 * cells * Size) + (half * cells + seat.cell) * Size +
           seat.component;
  }

  /// Replaces each of a chunk's values by itself minus its block times the value before, which starts as `value`.
  template <int Direction>
  SHEAF_TEAM_INLINE void walk(const gpu::Team& team, const Seat<Size>& seat, const Turn& turn, Scalar& value) const {
    constexpr int stride = Direction * Size;
    // Operands are read from scratch this many steps early.
    constexpr int early = Size == 1 ? 4 : 1;
    const int steps = seat.steps_in(turn.chunk);
    const int first = Direction > 0 ? 0 : (steps - 1) * Size;
    Scalar* values = value_in(team, seat, turn) + first;
    const Row* rows = row_in(team, seat, turn) + first;
    Scalar given[early] = {};
    Scalar entries[early][Size] = {};
    const auto read = [&](int slot, int ahead, bool exists) {
      if (!exists || !seat.is_active) return;
      given[slot] = values[ahead * stride];
      SHEAF_UNROLL
      for (int j = 0; j < Size; ++j) entries[slot][j] = rows[ahead * stride].at[j];
    };
    SHEAF_UNROLL
    for (int slot = 0; slot < early; ++slot) read(slot, slot, slot < steps);
    SHEAF_UNROLL_BY(1)
    for (int left = steps; left > 0; left -= early, values += early * stride, rows += early * stride) {
      SHEAF_UNROLL
      for (int slot = 0; slot < early; ++slot) {
        if (slot >= left) break;
        constexpr int chains = Size < 4 ? 1 : 2;
        Scalar sums[2] = {given[slot], 0};
        SHEAF_UNROLL
        for (int j = 0; j < Size; ++j) sums[j % chains] -= entries[slot][j] * seat.from_component(team, value, j);
        read(slot, slot + early, slot + early < left);
        value = chains > 1 ? sums[0] + sums[1] : sums[0];
        if (seat.is_active) values[slot * stride] = value;
      }
    }
  }

  SHEAF_TEAM_INLINE void walk_all(const gpu::Team& team, const Seat<Size>& seat) const {
    Scalar value = 0;
    for (int number = 0; number < 2 * seat.chunks; ++number) {
      team.barrier();
      const Turn turn(seat, number);
      turn.is_outward ? walk<1>(team, seat, turn, value) : walk<-1>(team, seat, turn, value);
      if (number != seat.chunks - 1) continue;
      value += seat.from_other_arm(team, value);
      if (seat.is_active) *value_in(team, seat, turn) = value;
    }
    team.barrier();
  }

  /// Calls take(j, entry) along the carrier's row of a block, or of its transpose.
  template <class Take>
  SHEAF_TEAM_INLINE void for_each_in_row(const Seat<Size>& seat, const Scalar* blocks, int distance,
                                         const Take& take) const {
    const Scalar* block = blocks + Offset{seat.position(distance)} * Size * Size;
    if (update.transposed) {
      SHEAF_UNROLL
      for (int j = 0; j < Size; ++j) take(j, block + seat.component * Size + j);
    } else {
      SHEAF_UNROLL
      for (int j = 0; j < Size; ++j) take(j, block + seat.component + j * Size);
    }
  }

  SHEAF_TEAM_INLINE void fetch_block(const gpu::Team& team, const Seat<Size>& seat, const Turn& turn) const {
    const int distance = seat.distance(turn.chunk);
    const int before = turn.is_outward ? distance - 1 : distance + 1;
    Row& row = *row_in(team, seat, turn);
    if (before < 0 || before > seat.reach || distance > seat.reach) {
      row = {};
      return;
    }
    // The transpose takes the block by which the row before refers to this one.
    const bool is_upper = (seat.is_second != turn.is_outward) != update.transposed;
    for_each_in_row(seat, is_upper ? lines.upper : lines.lower, update.transposed ? before : distance,
                    [&](int j, const Scalar* entry) { gpu::start_copy(&row.at[j], entry); });
  }

  /// W or its transpose times the cell's values, which `get` gives where the carrier owns the row.
  template <class Get>
  SHEAF_TEAM_INLINE Scalar times_inverse(const gpu::Team& team, const Seat<Size>& seat, int distance,
                                         const Get& get) const {
    Scalar entries[Size] = {};
    Scalar value = 0;
    if (seat.owns(distance)) {
      for_each_in_row(seat, lines.inverse, distance, [&](int j, const Scalar* entry) { entries[j] = *entry; });
      value = get();
    }
    Scalar sum = 0;
    SHEAF_UNROLL
    for (int j = 0; j < Size; ++j) sum += entries[j] * seat.from_component(team, value, j);
    return sum;
  }

  SHEAF_TEAM_INLINE Scalar& saved(const Seat<Size>& seat, int distance) const {
    return lines.work[Offset{seat.position(distance)} * Size + seat.component];
  }

  SHEAF_TEAM_INLINE void carry_all(const gpu::Team& team, const Seat<Size>& seat) const {
    const auto row_for = [&](int number) {
      const Turn turn(seat, number < seat.chunks ? number : number - 2);
      return seat.row_at(lines, seat.distance(turn.chunk));
    };
    // The block row that a turn reads b for, or writes x for, is loaded a turn early.
    Index next_row = row_for(0);
    SHEAF_UNROLL_BY(1)
    for (int number = 0; number < 2 * seat.chunks + 2; ++number) {
      const Turn coming(seat, number);
      const Turn going(seat, number - 2);
      const int distance = seat.distance(coming.chunk);
      const int left_at = seat.distance(going.chunk);
      const Index row = next_row;
      next_row = row_for(number + 1);

      const bool takes = going.exists && seat.owns(left_at) && (going.is_outward || going.leaves_scratch());
      Scalar result = takes ? *value_in(team, seat, going) : 0;
      if (coming.exists && seat.is_active) fetch_block(team, seat, coming);
      if (takes && !going.is_outward) saved(seat, left_at) = result;

      Scalar value = 0;
      if (!coming.is_outward) {
        const auto residual = [&] { return update.residual<Size>(row, seat.component, Size); };
        if (!update.transposed) {
          value = times_inverse(team, seat, distance, residual);
        } else if (seat.owns(distance)) {
          value = residual();
        }
      } else if (coming.leaves_scratch() && seat.owns(distance)) {
        value = saved(seat, distance);
      }
      if (going.is_outward) {
        if (update.transposed) result = times_inverse(team, seat, left_at, [&] { return result; });
        if (takes) update.finish(row * Size + seat.component, result);
      }
      if (coming.exists && seat.is_active && (!coming.is_outward || coming.leaves_scratch()))
        *value_in(team, seat, coming) = value;
      gpu::finish_copies();
      if (number <= 2 * seat.chunks) team.barrier();
    }
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Seat<Size> seat(team, lines, cells);
    seat.is_walker ? walk_all(team, seat) : carry_all(team, seat);
  }
};

}  // namespace

void solve_in_pipeline(Device& device, const TeamLines& lines, int cells, const LineUpdate& update) {
  launch_pipeline<SolveLines>(device, "sheaf::lines::solve", lines, cells, update);
}

}  // namespace sheaf
