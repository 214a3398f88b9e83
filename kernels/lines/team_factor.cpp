// Factors lines of small blocks.
#include "kernels/lines/team_scalar_walker.hpp"
#include "kernels/lines/team_spread_walker.hpp"
#include "kernels/lines/team_whole_walker.hpp"

namespace sheaf {
namespace {

template <int Size>
struct FactorLines {
  using BlockWalker = std::conditional_t<Size <= largest_whole_block, WholeWalker<Size>, SpreadWalker<Size>>;
  using Walker = std::conditional_t<Size == 1, ScalarWalker, BlockWalker>;
  using Place = typename Walker::Place;
  using Cell = FactorCell<Size>;
  using Block = typename Cell::Block;
  /// The walkers have a block for each arm.
  static constexpr int most_arms = std::max(2, gpu::lanes / factor_lanes(Size, gpu::lanes));
  static constexpr std::size_t fixed_bytes = most_arms * sizeof(Block);
  static constexpr std::size_t cell_bytes = 2 * sizeof(Cell);
  static constexpr int most_threads = Size <= 2 ? 256 : 128;
  static constexpr int least_teams = Size == 6 ? 5 : Size == 3 || (Size > 6 && Size <= 10) ? 4 : 3;
  static constexpr bool may_start_early = false;

  TeamLines lines;
  LineSharing sharing;
  LineBlocks source;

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
    Block* const blocks = reinterpret_cast<Block*>(team.scratch());
    const auto cell_for = [&](int chunk) {
      return reinterpret_cast<Cell*>(blocks + most_arms) + (chunk & 1) * sharing.cells + seat.cell;
    };
    if (seat.is_walker) {
      Walker walker(seat, blocks);
      for (int chunk = seat.chunks - 1; chunk >= 0; --chunk) {
        gpu::meet(team);
        walker.walk(team, seat, lines, cell_for(chunk), chunk);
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
      // Spread walkers have one more, where the arms meet.
      if (Size > largest_whole_block && chunk == -1) gpu::meet(team);
    }
  }
};

}  // namespace

void factor_in_pipeline(Device& device, const TeamLines& lines, LineSharing sharing, const LineBlocks& source) {
  launch_pipeline<FactorLines>(device, "sheaf::lines::factor", lines, sharing, source);
}

}  // namespace sheaf
