// Factors lines of small blocks. A walker holds one column of its arm's block in registers.
#include "kernels/dense/teams/pivot_keys.hpp"
#include "kernels/lines/team_pipeline.hpp"

namespace sheaf {
namespace {

/// Gauss-Jordan elimination of a block, and of a second one beside it. A singular block leaves values that fail
/// is_regular(). Rows are exchanged only for a pivot over four times as large, since that doubles the time of a step.
template <int Size>
struct Elimination {
  Scalar own[Size];
  Scalar beside[Size];
  /// Where each row came from, in four bits.
  std::uint64_t origins = 0;

  /// Leaves column index() of the inverse in `own`, and the inverse times the lane's column in `beside`. Returns
  /// whether any arm calls for exchanges, in which case the result without them is not to be used.
  template <bool Exchanges>
  SHEAF_TEAM_INLINE bool run(const gpu::Team& team, const Seat<Size>& seat, Strip<Size> (&messages)[2]) {
    origins = 0xfedcba9876543210;
    bool has_better = false;
    // The pivot column becomes a column of the inverse, but for this factor.
    Scalar factor = 0;
    SHEAF_UNROLL
    for (int k = 0; k < Size; ++k) {
      const bool is_pivot = seat.is_active && seat.component == k;
      const int best = best_row(k);
      has_better |= is_pivot && best != k;
      if (Exchanges && k + 1 < Size) exchange(k, seat.from_component(team, best, k));
      // The pivot goes first, and the rest of its column follows while it is inverted.
      const Scalar pivot = seat.from_component(team, own[k], k);
      Scalar column[Size];
      if constexpr (Size > 1) {
        if (is_pivot) messages[k & 1].write(own);
        team.lane_barrier();
        messages[k & 1].read(column);
      }
      const Scalar reciprocal = gpu::quick_reciprocal(pivot);
      const Scalar above = (is_pivot ? 0 : own[k]) * reciprocal;
      beside[k] *= reciprocal;
      SHEAF_UNROLL
      for (int step = 1; step < Size; ++step) {
        const int i = (k + step) % Size;
        own[i] -= column[i] * above;
        beside[i] -= column[i] * beside[k];
      }
      own[k] = is_pivot ? -1 : above;
      factor = is_pivot ? reciprocal : factor;
    }
    SHEAF_UNROLL
    for (Scalar& entry : own) entry *= -factor;
    return Size > 1 && team.any_lane(has_better);
  }

  SHEAF_TEAM_INLINE int index(int component) const { return static_cast<int>(origins >> 4 * component & 0xf); }

 private:
  SHEAF_TEAM_INLINE int best_row(int k) const {
    const auto key = [&](int i) { return (dense::pivot_key(own[i]) & 0x7ffffff0) | i; };
    constexpr unsigned four_times = 2U << 20;
    unsigned best = key(k) + four_times;
    SHEAF_UNROLL
    for (int i = k + 1; i < Size; ++i) best = dense::larger(best, key(i));
    return static_cast<int>(best & 0xf);
  }

  SHEAF_TEAM_INLINE void exchange(int k, int other) {
    const auto exchange_in = [&](Scalar(&column)[Size]) {
      const Scalar top = column[k];
      SHEAF_UNROLL
      for (int i = k + 1; i < Size; ++i) {
        const Scalar entry = gpu::in_register(column[i]);
        column[k] = other == i ? entry : column[k];
        column[i] = other == i ? top : entry;
      }
    };
    exchange_in(own);
    exchange_in(beside);
    const std::uint64_t difference = (origins >> 4 * k ^ origins >> 4 * other) & 0xf;
    origins ^= difference << 4 * k | difference << 4 * other;
  }
};

template <int Size>
struct FactorLines {
  using Block = Strip<Size>[Size];
  struct Cell {
    /// The row's blocks towards the end of its arm and towards the middle. The walkers multiply the second by W.
    Block outer;
    Block inner;
    Block diagonal;
    Block inverse;
    /// The diagonal of the block that was inverted.
    Strip<Size> eliminated;
    Strip<Size> messages[2];
  };
  static constexpr std::size_t cell_bytes = 2 * sizeof(Cell);
  static constexpr int most_threads = Size <= 12 ? 256 : 128;
  static constexpr int least_teams = Size <= 4 ? 4 : Size <= 6 ? 3 : Size <= 12 ? 2 : 3;

  TeamLines lines;
  int cells;
  LineBlocks source;

  /// `state` comes from the row before. Blocks that need exchanges tend to follow each other.
  SHEAF_TEAM_INLINE void eliminate(const gpu::Team& team, const Seat<Size>& seat, Cell& cell, bool is_middle,
                                   Elimination<Size>& state, bool& exchanges) const {
    const int j = seat.component;
    cell.diagonal[j].read(state.own);
    SHEAF_UNROLL
    for (int k = 0; k < Size; ++k) {
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) state.own[i] -= cell.outer[k].at[i] * state.beside[k];
    }
    if (is_middle) {
      SHEAF_UNROLL
      for (Scalar& entry : state.own) entry += seat.from_other_arm(team, entry);
    }
    Scalar eliminated = 0;
    if (seat.is_active) {
      cell.inverse[j].write(state.own);
      eliminated = cell.inverse[j].at[j];
      cell.inner[j].read(state.beside);
    }
    if (exchanges || state.template run<false>(team, seat, cell.messages)) {
      team.lane_barrier();
      if (seat.is_active) {
        cell.inverse[j].read(state.own);
        cell.inner[j].read(state.beside);
      }
      exchanges = state.template run<true>(team, seat, cell.messages);
    }
    if (!seat.is_active) return;
    cell.inverse[state.index(j)].write(state.own);
    cell.inner[j].write(state.beside);
    cell.eliminated.at[j] = eliminated;
  }

  /// Beyond an arm the walkers find the identity. The second arm finds only its own block of the middle row.
  SHEAF_TEAM_INLINE void fetch(const Seat<Size>& seat, Cell& cell, int distance, Index row) const {
    const int i = seat.component;
    const Offset first = Offset{row} * Size * Size + i;
    const auto fetch_row = [&](Block& to, const Scalar* from, bool exists, bool is_identity) {
      if (exists) {
        SHEAF_UNROLL
        for (int j = 0; j < Size; ++j) gpu::start_copy(&to[j].at[i], from + first + j * Size);
      } else {
        SHEAF_UNROLL_BY(1)
        for (int j = 0; j < Size; ++j) to[j].at[i] = is_identity && i == j ? 1 : 0;
      }
    };
    fetch_row(cell.outer, seat.is_second ? source.upper : source.lower, distance < seat.reach, false);
    fetch_row(cell.diagonal, source.diagonal, seat.owns(distance), distance > 0);
    fetch_row(cell.inner, seat.is_second ? source.lower : source.upper, seat.owns(distance) && seat.has_inner(distance),
              false);
  }

  SHEAF_TEAM_INLINE void store(const Seat<Size>& seat, const Cell& cell, int distance) const {
    const int i = seat.component;
    const Index position = seat.position(distance);
    const Offset first = Offset{position} * Size * Size + i;
    Scalar* const outer = (seat.is_second ? lines.upper : lines.lower) + first;
    Scalar* const inner = (seat.is_second ? lines.lower : lines.upper) + first;
    Scalar inverse[Size];
    bool is_sound = true;
    SHEAF_UNROLL
    for (int j = 0; j < Size; ++j) {
      lines.inverse[first + j * Size] = inverse[j] = cell.inverse[j].at[i];
      inner[j * Size] = cell.inner[j].at[i];
      is_sound &= is_regular(cell.diagonal[i].at[j], inverse[j]);
    }
    SHEAF_UNROLL
    for (int j = 0; j < Size; ++j) {
      Scalar sum = 0;
      SHEAF_UNROLL
      for (int k = 0; k < Size; ++k) sum += inverse[k] * cell.outer[j].at[k];
      outer[j * Size] = sum;
    }
    if (!is_sound) lines.note(position, BlockFault::singular);
    if (has_grown(cell.eliminated.at[i], cell.diagonal[i].at[i])) {
      lines.check_growth(source, position, i, cell.eliminated.at[i], seat.is_second || distance < seat.reach,
                         seat.is_second ? distance < seat.reach : seat.has_inner(distance));
    }
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Seat<Size> seat(team, lines, cells);
    const auto cell_for = [&](int chunk) {
      return reinterpret_cast<Cell*>(team.scratch()) + (chunk & 1) * cells + seat.cell;
    };
    if (seat.is_walker) {
      Elimination<Size> state{};
      bool exchanges = false;
      for (int chunk = seat.chunks - 1; chunk >= 0; --chunk) {
        team.barrier();
        SHEAF_UNROLL_BY(1)
        for (int step = seat.steps_in(chunk) - 1; step >= 0; --step)
          eliminate(team, seat, cell_for(chunk)[step], chunk + step == 0, state, exchanges);
      }
      team.barrier();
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
      if (chunk >= -1) team.barrier();
    }
  }
};

}  // namespace

void factor_in_pipeline(Device& device, const TeamLines& lines, int cells, const LineBlocks& source) {
  launch_pipeline<FactorLines>(device, "sheaf::lines::factor", lines, cells, source);
}

}  // namespace sheaf
