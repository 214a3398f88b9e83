// Solves lines of small blocks: inwards to the middle, and out again. A walker has one row of its arm's blocks.
#include "kernels/lines/team_pipeline.hpp"

namespace sheaf {
namespace {

template <int Size>
struct SolveLines {
  /// A cell has its values, and the rows of the block that takes them from those of the step before.
  using Row = Strip<Size>;
  static constexpr std::size_t cell_bytes = 2 * (Size + 1) * sizeof(Row);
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

  SHEAF_TEAM_INLINE Row* values_in(const gpu::Team& team, const Seat<Size>& seat, const Turn& turn) const {
    return reinterpret_cast<Row*>(team.scratch()) + (turn.chunk & 1) * cells + seat.cell;
  }
  SHEAF_TEAM_INLINE Scalar& value_in(const gpu::Team& team, const Seat<Size>& seat, const Turn& turn) const {
    return values_in(team, seat, turn)->at[seat.component];
  }
  SHEAF_TEAM_INLINE Row* row_in(const gpu::Team& team, const Seat<Size>& seat, const Turn& turn) const {
    const int half = (turn.chunk + turn.is_outward) & 1;
    return reinterpret_cast<Row*>(team.scratch()) + 2 * cells + (half * cells + seat.cell) * Size + seat.component;
  }

  /// Takes `Count` steps from these places, and moves them on. Each takes the block times `last` from the cell's
  /// values, which then become `last`. All operands are read first, so that no step waits for them.
  template <int Direction, int Count>
  SHEAF_TEAM_INLINE static void take_steps(const gpu::Team& team, const Seat<Size>& seat, Row*& values,
                                           const Row*& rows, Scalar (&last)[Size]) {
    Scalar given[Count];
    Scalar entries[Count][Size];
    SHEAF_UNROLL
    for (int step = 0; step < Count; ++step) {
      given[step] = seat.is_active ? values[step * Direction].at[seat.component] : 0;
      rows[step * Direction * Size].read(entries[step]);
    }
    SHEAF_UNROLL
    for (int step = 0; step < Count; ++step, values += Direction, rows += Direction * Size) {
      constexpr int chains = Size < 5 ? 1 : 2;
      Scalar sums[2] = {given[step], 0};
      SHEAF_UNROLL
      for (int j = 0; j < Size; ++j) sums[j % chains] -= entries[step][j] * last[j];
      last[0] = chains > 1 ? sums[0] + sums[1] : sums[0];
      if (seat.is_active) values->at[seat.component] = last[0];
      if constexpr (Size > 1) {
        team.lane_barrier();
        values->read(last);
      }
    }
  }

  template <int Direction>
  SHEAF_TEAM_INLINE void walk(const gpu::Team& team, const Seat<Size>& seat, const Turn& turn,
                              Scalar (&last)[Size]) const {
    constexpr int together = Size == 1 ? 8 : Size <= 3 ? 4 : Size <= 5 ? 3 : 1;
    int left = seat.steps_in(turn.chunk);
    const int first = Direction > 0 ? 0 : left - 1;
    Row* values = values_in(team, seat, turn) + first;
    const Row* rows = row_in(team, seat, turn) + first * Size;
    SHEAF_UNROLL_BY(1)
    for (; together > 1 && left >= together; left -= together)
      take_steps<Direction, together>(team, seat, values, rows, last);
    SHEAF_UNROLL_BY(1)
    for (; left > 0; --left) take_steps<Direction, 1>(team, seat, values, rows, last);
  }

  SHEAF_TEAM_INLINE void walk_all(const gpu::Team& team, const Seat<Size>& seat) const {
    Scalar last[Size] = {};
    for (int number = 0; number < seat.chunks; ++number) {
      team.barrier();
      walk<-1>(team, seat, Turn(seat, number), last);
    }
    Scalar& middle = value_in(team, seat, Turn(seat, seat.chunks));
    const Scalar own = seat.is_active ? middle : 0;
    const Scalar other = seat.from_other_arm(team, own);
    team.lane_barrier();
    if (seat.is_active) middle = own + other;
    for (int number = seat.chunks; number < 2 * seat.chunks; ++number) {
      team.barrier();
      walk<1>(team, seat, Turn(seat, number), last);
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

  /// So that only the first of a row's tiles waits for memory.
  SHEAF_TEAM_INLINE void prefetch_off_line(const Seat<Size>& seat, Index row) const {
    if (Size == 1 || update.off_line.tile != Size) return;
    constexpr int in_sector = 4;
    const OffLineView::Range range = update.off_line.ranges[row];
    const Scalar* tiles = update.off_line.values + Offset{range.first} * Size * Size;
    for (int k = Size * Size + seat.component * in_sector; k < (range.end - range.first) * Size * Size;
         k += Size * in_sector)
      gpu::prefetch(tiles + k);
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
      Scalar result = takes ? value_in(team, seat, going) : 0;
      if (coming.exists && seat.is_active) fetch_block(team, seat, coming);
      if (takes && !going.is_outward) saved(seat, left_at) = result;

      Scalar value = 0;
      if (!coming.is_outward) {
        const auto residual = [&] {
          if (update.has_residual()) prefetch_off_line(seat, row);
          return update.residual<Size>(row, seat.component, Size);
        };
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
        value_in(team, seat, coming) = value;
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
