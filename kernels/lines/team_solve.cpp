// Solves lines of small blocks: inwards to the middle, and out again. A walker has one row of its arm's blocks.
#include "kernels/lines/team_pipeline.hpp"

namespace sheaf {
namespace {

template <int Size>
struct SolveLines {
  using Place = Seat<Size, Size>;
  /// A cell has its values, and the rows of the block that takes them from those of the step before.
  using Row = Strip<Size>;
  static constexpr std::size_t fixed_bytes = 0;
  static constexpr std::size_t cell_bytes = 2 * (Size + 1) * sizeof(Row);
  static constexpr int most_threads = Size <= 9 ? 512 : 256;
  static constexpr int least_teams = Size <= 9 ? 2 : 3;
  /// A factorisation is waited for, so the first factors can be fetched while any kernel before this one ends.
  static constexpr bool may_start_early = true;

  TeamLines lines;
  LineSharing sharing;
  LineUpdate update;

  /// A chunk's values are in the same half of scratch in both sweeps. Those of the two nearest the middle never leave.
  SHEAF_TEAM_INLINE Row* values_in(const gpu::Team& team, const Place& seat, int chunk) const {
    return reinterpret_cast<Row*>(team.scratch()) + (chunk & 1) * sharing.cells + seat.cell;
  }
  SHEAF_TEAM_INLINE Scalar& value_in(const gpu::Team& team, const Place& seat, int chunk) const {
    return values_in(team, seat, chunk)->at[seat.component];
  }
  template <bool Outward>
  SHEAF_TEAM_INLINE Row* row_in(const gpu::Team& team, const Place& seat, int chunk) const {
    const int half = (chunk + Outward) & 1;
    return reinterpret_cast<Row*>(team.scratch()) + 2 * sharing.cells + (half * sharing.cells + seat.cell) * Size +
           seat.component;
  }

  /// Takes `Count` steps from these places, and moves them on. Each takes the block times `last` from the cell's
  /// values, which then become `last`. All operands are read first, so that no step waits for them.
  template <int Direction, int Count>
  SHEAF_TEAM_INLINE static void take_steps(const gpu::Team& team, const Place& seat, Row*& values, const Row*& rows,
                                           Scalar (&last)[Size]) {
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
  SHEAF_TEAM_INLINE void walk(const gpu::Team& team, const Place& seat, int chunk, Scalar (&last)[Size]) const {
    constexpr int together = Size == 1 ? 8 : Size <= 3 ? 4 : Size <= 5 ? 3 : 1;
    int left = seat.steps_in(chunk);
    const int first = Direction > 0 ? 0 : left - 1;
    Row* values = values_in(team, seat, chunk) + first;
    const Row* rows = row_in<(Direction > 0)>(team, seat, chunk) + first * Size;
    SHEAF_UNROLL_BY(1)
    for (; together > 1 && left >= together; left -= together)
      take_steps<Direction, together>(team, seat, values, rows, last);
    SHEAF_UNROLL_BY(1)
    for (; left > 0; --left) take_steps<Direction, 1>(team, seat, values, rows, last);
  }

  SHEAF_TEAM_INLINE void walk_all(const gpu::Team& team, const Place& seat) const {
    Scalar last[Size] = {};
    for (int chunk = seat.chunks - 1; chunk >= 0; --chunk) {
      gpu::meet(team);
      walk<-1>(team, seat, chunk, last);
    }
    gpu::admit_next_launch();
    Scalar& middle = value_in(team, seat, 0);
    const Scalar own = seat.is_active ? middle : 0;
    const Scalar other =
        team.shuffle(own, seat.first_lane + seat.component + (seat.is_second ? -Size : Size), gpu::lanes);
    team.lane_barrier();
    if (seat.is_active) middle = own + other;
    for (int chunk = 0; chunk < seat.chunks; ++chunk) {
      gpu::meet(team);
      walk<1>(team, seat, chunk, last);
    }
    gpu::meet(team);
  }

  /// The first entry of the carrier's row of a block, or of its transpose.
  template <bool Transposed>
  SHEAF_TEAM_INLINE static const Scalar* row_of(const Place& seat, const Scalar* blocks, int distance) {
    return blocks + Offset{seat.position(distance)} * (Size * Size) + seat.component * (Transposed ? Size : 1);
  }

  template <bool Outward, bool Transposed>
  SHEAF_TEAM_INLINE void fetch_link(const gpu::Team& team, const Place& seat, int chunk) const {
    const int distance = seat.distance(chunk);
    Row& row = *row_in<Outward>(team, seat, chunk);
    if (Outward ? distance > 0 && distance <= seat.reach : distance < seat.reach) {
      // The transpose takes the block by which the row before refers to this one.
      const Scalar* links = seat.is_second != (Outward != Transposed) ? lines.upper : lines.lower;
      const Scalar* from = row_of<Transposed>(seat, links, distance + (!Transposed ? 0 : Outward ? -1 : 1));
      SHEAF_UNROLL
      for (int j = 0; j < Size; ++j) gpu::start_copy(&row.at[j], from + j * (Transposed ? 1 : Size));
    } else if (seat.is_active) {
      row = {};
    }
  }

  /// W or its transpose times the cell's values, which `get` gives where the carrier owns the row.
  template <bool Transposed, class Get>
  SHEAF_TEAM_INLINE Scalar times_inverse(const gpu::Team& team, const Place& seat, int distance, const Get& get) const {
    Scalar entries[Size] = {};
    Scalar value = 0;
    if (seat.owns(distance)) {
      const Scalar* from = row_of<Transposed>(seat, lines.inverse, distance);
      SHEAF_UNROLL
      for (int j = 0; j < Size; ++j) entries[j] = from[j * (Transposed ? 1 : Size)];
      value = get();
    }
    Scalar sum = 0;
    SHEAF_UNROLL
    for (int j = 0; j < Size; ++j) sum += entries[j] * seat.from_component(team, value, j);
    return sum;
  }

  SHEAF_TEAM_INLINE Scalar& saved(const Place& seat, int distance) const {
    return lines.work[seat.position(distance) * Size + seat.component];
  }

  /// So that only the first of a row's tiles waits for memory. Larger tiles keep it busy without.
  SHEAF_TEAM_INLINE void prefetch_off_line(const Place& seat, Index row) const {
    if (Size == 1 || Size > 6 || update.off_line.tile != Size) return;
    constexpr int in_sector = 4;
    const OffLineView::Range range = update.off_line.ranges[row];
    const Scalar* tiles = update.off_line.values + Offset{range.first} * Size * Size;
    for (int k = Size * Size + seat.component * in_sector; k < (range.end - range.first) * Size * Size;
         k += Size * in_sector)
      gpu::prefetch(tiles + k);
  }

  /// The carriers fetch one chunk while the walkers have the one before, and store the one before that.
  template <bool Transposed>
  SHEAF_TEAM_INLINE void carry_inwards(const gpu::Team& team, const Place& seat) const {
    Index next_row = seat.row_at(lines, seat.distance(seat.chunks - 1));
    SHEAF_UNROLL_BY(1)
    for (int chunk = seat.chunks - 1; chunk >= 0; --chunk) {
      const int distance = seat.distance(chunk);
      const Index row = next_row;
      fetch_link<false, Transposed>(team, seat, chunk);
      next_row = seat.row_at(lines, distance - seat.steps);
      const auto residual = [&] {
        if (update.has_residual()) prefetch_off_line(seat, row);
        gpu::await_earlier_launches();
        return update.residual<Size>(row, seat.component, Size);
      };
      Scalar value = 0;
      if constexpr (Transposed) {
        if (seat.owns(distance)) value = residual();
      } else {
        value = times_inverse<false>(team, seat, distance, residual);
      }
      if (seat.owns(distance + 2 * seat.steps)) saved(seat, distance + 2 * seat.steps) = value_in(team, seat, chunk);
      if (seat.is_active) value_in(team, seat, chunk) = value;
      gpu::finish_copies();
      gpu::meet(team);
    }
  }

  template <bool Transposed>
  SHEAF_TEAM_INLINE void carry_outwards(const gpu::Team& team, const Place& seat) const {
    Index next_row = 0;
    SHEAF_UNROLL_BY(1)
    for (int chunk = 0; chunk < seat.chunks + 2; ++chunk) {
      const int distance = seat.distance(chunk);
      const int done = distance - 2 * seat.steps;
      const Index row = next_row;
      if (chunk < seat.chunks) fetch_link<true, Transposed>(team, seat, chunk);
      next_row = seat.row_at(lines, done + seat.steps);
      if (chunk >= 2) {
        const Scalar value = seat.owns(distance) ? saved(seat, distance) : 0;
        const auto solved = [&] { return value_in(team, seat, chunk); };
        const Scalar result = Transposed ? times_inverse<true>(team, seat, done, solved) : 0;
        if (seat.owns(done)) update.finish(row * Size + seat.component, Transposed ? result : solved());
        if (seat.is_active) value_in(team, seat, chunk) = value;
      }
      gpu::finish_copies();
      if (chunk <= seat.chunks) gpu::meet(team);
    }
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Place seat(team, lines, sharing);
    if (seat.is_walker) return walk_all(team, seat);
    with_constant<0, 1>(update.transposed, [&]<int Transposed>() {
      carry_inwards<Transposed>(team, seat);
      gpu::admit_next_launch();
      carry_outwards<Transposed>(team, seat);
    });
  }
};

}  // namespace

void solve_in_pipeline(Device& device, const TeamLines& lines, LineSharing sharing, const LineUpdate& update) {
  launch_pipeline<SolveLines>(device, "sheaf::lines::solve", lines, sharing, update);
}

}  // namespace sheaf
