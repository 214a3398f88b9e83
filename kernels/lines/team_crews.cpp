// Lines of any block size on a GPU, by the dense routines for a team.
#include <bit>

#include "kernels/backend/array.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/dense/teams/crew.hpp"
#include "kernels/lines/steps.hpp"
#include "kernels/lines/team_lines.hpp"

namespace sheaf {
namespace {

using Crew = dense::Crew<Scalar>;
using Block = dense::MatrixView<Scalar>;
using Blend = dense::Blend<Scalar>;
constexpr int most_threads = 256;

SHEAF_TEAM_INLINE void prefetch_block(const Crew& crew, const dense::Input<Scalar>& block) {
  constexpr int in_sector = 4;
  dense::share(crew, divide_up(block.rows * block.columns, in_sector),
               [&](int k) { gpu::prefetch(block.data + k * in_sector); });
}

struct FactorWithCrew {
  TeamLines lines;
  LineBlocks source;
  /// Otherwise each row is eliminated in the place of its upper block.
  bool fits_scratch;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const int size = lines.size;
    const Crew crew{team, team.size(), team.rank(), 16};
    const TeamLine line = lines.lines[team.index()];
    Scalar* const scratch = dense::scratch_after_combine<Scalar>(team);
    const dense::Pivots pivots{reinterpret_cast<Index*>(scratch), size, 1};
    const Index first = line.middle - line.before;
    for (Index at = first; at <= line.middle; ++at) {
      const Index row = lines.rows[at];
      const auto given = [&](Band band) { return source.block(band, row, size); };
      const Block left = fits_scratch ? Block{scratch + size, size, size, 1, size | 1} : lines.block(lines.upper, at);
      const Block home = lines.block(lines.inverse, at);
      const Block inverse = fits_scratch ? Block{&left(0, size), size, size, 1, size | 1} : home;
      prefetch_block(crew, given(Band::upper));
      dense::assign(crew, left, given(Band::diagonal));
      if (at > first) {
        dense::subtract_product(crew, given(Band::lower), lines.block(lines.upper, at - 1), left);
        dense::share(crew, size, size, [&](int i, int j) {
          if (has_grown(left(i, j), given(Band::diagonal)(j, j), lines.growth_limit) &&
              is_unstable(left(i, j), i, j, size, GivenRow(source, row, size, true, at < line.middle),
                          lines.growth_limit))
            lines.note(at, BlockFault::unstable);
        });
        crew.barrier();
      }
      bool is_sound = dense::factor_lu(crew, left, pivots) == 0;
      dense::invert_lu(crew, left, pivots, inverse);
      dense::share(crew, size, size, [&](int i, int j) {
        is_sound &= is_regular(given(Band::diagonal)(j, i), inverse(i, j));
        if (fits_scratch) home(i, j) = inverse(i, j);
      });
      if (!is_sound) lines.note(at, BlockFault::singular);
      SHEAF_UNROLL_BY(1)
      for (int side = at > first ? 0 : 1; side < (at < line.middle ? 2 : 1); ++side) {
        dense::multiply(crew, Blend{1, 0}, inverse, given(side == 0 ? Band::lower : Band::upper),
                        lines.block(side == 0 ? lines.lower : lines.upper, at));
      }
    }
  }
};

struct SolveWithCrew {
  TeamLines lines;
  LineUpdate update;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const int size = lines.size;
    const Crew crew{team, team.size(), team.rank()};
    const TeamLine line = lines.lines[team.index()];
    const Index first = line.middle - line.before;
    const auto value = [&](Index at) { return Block{lines.work + Offset{at} * size, size, 1}; };
    const auto add_product = [&](Scalar sign, Scalar keep, const Block& block, const Block& x, const Block& sum) {
      dense::multiply_together<1, 1>(crew, Blend{sign, keep}, update.transposed ? block.transposed() : block, x, sum);
      crew.barrier();
    };
    const auto link = [&](Index at, Index before) {
      const bool is_upper = (before > at) != update.transposed;
      return lines.block(is_upper ? lines.upper : lines.lower, update.transposed ? before : at);
    };
    const Block spare{team.scratch(), size, 1};
    for (Index at = first; at <= line.middle; ++at) {
      if (at < line.middle) prefetch_block(crew, link(at + 1, at));
      if (at < line.middle && !update.transposed) prefetch_block(crew, lines.block(lines.inverse, at + 1));
      dense::assign(crew, update.transposed ? value(at) : spare,
                    [&](int i, int) { return update.residual(lines.rows[at], i, size); });
      if (!update.transposed) add_product(1, 0, lines.block(lines.inverse, at), spare, value(at));
      if (at > first) add_product(-1, 1, link(at, at - 1), value(at - 1), value(at));
    }
    for (Index at = line.middle; at >= first; --at) {
      if (at > first) prefetch_block(crew, link(at - 1, at));
      if (at < line.middle) add_product(-1, 1, link(at, at + 1), value(at + 1), value(at));
      if (update.transposed) add_product(1, 0, lines.block(lines.inverse, at), value(at), spare);
      dense::share(crew, size, [&](int i) {
        update.finish(lines.rows[at] * size + i, update.transposed ? spare(i) : value(at)(i));
      });
    }
  }
};

constexpr int blocks_for_arm = 4;

/// A group of lanes walks each arm. `Size` is the block size, or 0 for any.
template <int Size>
struct FindCorners {
  TeamLines all_lines;
  Index first_segment;
  Scalar* corners;
  /// Null if scratch will do.
  Scalar* workspace;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    TeamLines lines = all_lines;
    if (Size > 0) lines.size = Size;
    const TeamLine line = lines.lines[team.index()];
    const int arm = team.rank() / gpu::lanes;
    const Crew crew{team, gpu::lanes, team.rank() % gpu::lanes};
    const Index segment = line.segment - first_segment;
    Scalar* const room =
        Size == 0 && workspace != nullptr ? lines.block(workspace, 2 * blocks_for_arm * segment).data : team.scratch();
    const auto block = [&](int of_arm, int k) { return lines.block(room, of_arm * blocks_for_arm + k); };
    const auto corner = [&](int j) { return lines.block(corners, 4 * segment + 2 * arm + j); };
    Scalar* const inner = arm == 0 ? lines.upper : lines.lower;
    Scalar* const outer = arm == 0 ? lines.lower : lines.upper;
    const int inwards = arm == 0 ? 1 : -1;

    CornerWalk<Scalar> walk{block(arm, 0), block(arm, 1), block(arm, 2), block(arm, 3)};
    Index at = arm == 0 ? line.middle - line.before : line.middle + line.after;
    walk.start(crew, lines.block(lines.inverse, at));
    for (; at != line.middle; at += inwards) {
      if (at + inwards != line.middle) {
        prefetch_block(crew, lines.block(inner, at + inwards));
        prefetch_block(crew, lines.block(outer, at + 2 * inwards));
      }
      walk.advance(crew, lines.block(inner, at), lines.block(outer, at + inwards));
    }
    dense::assign(crew, corner(arm), walk.corner);
    // The walk has moved its other blocks about.
    dense::assign(crew, walk.corner, walk.column);
    team.barrier();
    dense::multiply(crew, Blend{1, 0}, walk.row, block(1 - arm, 2), corner(1 - arm));
  }
};

int threads_for(int items) {
  return std::min(most_threads, static_cast<int>(std::bit_ceil(unsigned(round_up(items, gpu::lanes)))));
}

}  // namespace

void factor_with_crews(Device& device, const TeamLines& lines, const LineBlocks& source) {
  const std::size_t size = lines.size;
  const std::size_t least = dense::combine_bytes + size * sizeof(Scalar);
  const std::size_t whole = least + 2 * size * (size | 1) * sizeof(Scalar);
  const std::size_t room = device.properties().scratch_bytes;
  if (least > room)
    throw Error(Error::Cause::unsupported, "blocks of " + std::to_string(size) + " rows are too large for this GPU");
  gpu::launch_teams<most_threads, 2>(device, "sheaf::lines::factor",
                                     {lines.count, threads_for(2 * lines.size), whole <= room ? whole : least},
                                     FactorWithCrew{lines, source, whole <= room});
}

void solve_with_crews(Device& device, const TeamLines& lines, const LineUpdate& update) {
  gpu::launch_teams<most_threads, 3>(device, "sheaf::lines::solve",
                                     {lines.count, threads_for(lines.size), lines.size * sizeof(Scalar)},
                                     SolveWithCrew{lines, update});
}

void find_corners(Device& device, const TeamLines& lines, Index first_segment, Scalar* corners) {
  const std::size_t for_line = std::size_t{2} * blocks_for_arm * lines.size * lines.size;
  const bool fits = for_line * sizeof(Scalar) <= device.properties().scratch_bytes;
  const Array<Scalar> workspace(device, "sheaf::lines::corners", fits ? 0 : lines.count * for_line);
  // The products of small blocks cost less than the loops round them.
  constexpr int largest_constant = 9;
  with_constant<0, largest_constant>(lines.size <= largest_constant ? lines.size : 0, [&]<int Size>() {
    gpu::launch_teams<2 * gpu::lanes, 8>(
        device, "sheaf::lines::corners", {lines.count, 2 * gpu::lanes, fits ? for_line * sizeof(Scalar) : 0},
        FindCorners<Size>{lines, first_segment, corners, fits ? nullptr : workspace.data()});
  });
  if (!fits) device.fence();
}

}  // namespace sheaf
