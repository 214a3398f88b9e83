// Passes in their many-thread shape: a slice and a column are a group of lanes. The groups of a slice's columns are
// neighbours, and so share its values in cache.
#include "kernels/backend/gpu_loops.hpp"
#include "kernels/sparse/sweep_pass.hpp"

namespace sheaf {
namespace {

using gpu::lanes;

constexpr int small_team = 128;
template <int Block>
constexpr int large_team = Block == 1 ? 1024 : 256;

template <int Block, unsigned Terms = sweep_terms::any>
struct SliceWork {
  SweepView view;
  SweepPass pass;

  /// Steps whose loads are all issued before any is used.
  static constexpr int batch = Block == 1 ? 8 : Block == 2 ? 2 : 1;
  using Sums = std::array<Scalar, Block>;
  using Update = RowUpdate<Block, Terms, OneRow<Block>>;

  /// Over a share of the batches. The update's b is loaded along with z, as both wait for indices.
  template <bool IsDiagonal>
  SHEAF_TEAM_INLINE Sums sum_steps(const SweepSlice& slice, int lane, int column, Update& update, int share = 0,
                                   int shares = 1) const {
    constexpr int area = Block * Block;
    const Scalar* const z = pass.z + view.work_start(column) + (IsDiagonal ? lane : 0);
    int steps = slice.steps;
    if (!IsDiagonal && slice.rows == 0) steps = (steps * value_unit - lane + lanes - 1) / lanes;
    Sums sums{};
    if (share * batch >= steps) update.load_b();
    for (int first = share * batch; first < steps; first += shares * batch) {
      const Scalar* values = view.values + (Offset{slice.first_unit} * value_unit + first * lanes) * area + lane;
      const Index* indices = view.indices + slice.first_index + (IsDiagonal ? first : first * lanes + lane);
      Index columns[batch];
      Scalar entries[batch][area];
      Scalar x[batch][Block];
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        const bool within = first + k < steps;
        columns[k] = !within ? 0 : IsDiagonal ? indices[k] : gpu::load_once(indices + k * lanes);
        SHEAF_UNROLL
        for (int e = 0; e < area; ++e) entries[k][e] = within ? gpu::load_once(values + (k * area + e) * lanes) : 0;
      }
      if (first == share * batch) update.load_b();
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        SHEAF_UNROLL
        for (int j = 0; j < Block; ++j) x[k][j] = first + k < steps ? z[j * view.rows + columns[k]] : 0;
      }
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        SHEAF_UNROLL
        for (int e = 0; e < area; ++e) sums[e / Block] += entries[k][e] * (entries[k][e] != 0 ? x[k][e % Block] : 0);
      }
    }
    return sums;
  }

  SHEAF_TEAM_INLINE SweepSlice slice_at(Index index) const {
    return view.slices[index + (pass.upper ? view.slice_count : 0)];
  }

  SHEAF_TEAM_INLINE void deliver(Index row, Index position, int column) const {
    SHEAF_UNROLL
    for (int i = 0; i < Block; ++i) {
      pass.x[column * pass.x_leading + row * Block + i] =
          pass.partner_weight * pass.partners[view.work_start(column, i) + position];
    }
  }

  SHEAF_TEAM_INLINE void finish(const Update& update, const Sums& sums, const OneRow<Block>& own, int column) const {
    update.finish(sums);
    if (pass.partners == nullptr) return;
    const bool is_first = own.position < view.paired;
    if ((own.row ^ 1) < view.rows) deliver(own.row ^ 1, own.position + (is_first ? view.paired : -view.paired), column);
    // The last of an odd number of rows has no partner.
    if (!is_first && (own.row | 1) == view.rows - 2) deliver(view.rows - 1, view.paired - 1, column);
  }

  SHEAF_TEAM_INLINE void run_slice(const gpu::Team& team, Index index, int column) const {
    const int lane = team.rank() % lanes;
    const SweepSlice slice = slice_at(index);
    const bool has_row = lane < static_cast<int>(slice.rows);
    const Index position = slice.first + (has_row ? lane : 0);
    const OneRow<Block> own{position, view.row_at[position]};
    Update update(view, pass, own, column);
    Sums sums = slice.is_diagonal ? sum_steps<true>(slice, lane, column, update)
                                  : sum_steps<false>(slice, lane, column, update);
    if (slice.rows == 0) gpu::combine_lanes<lanes>(team, sums);
    if (has_row || lane == 0) finish(update, sums, own, column);
  }
};

/// Slices that are independent.
template <int Block, unsigned Terms>
struct RunSlices {
  SliceWork<Block, Terms> work;
  Index first;
  Index count;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const int columns = work.pass.columns;
    const unsigned item = team.index() * (small_team / lanes) + team.rank() / lanes;
    const auto k = static_cast<Index>(columns == 1 ? item : item / columns);
    // Each triangle starts where the other one ended, which is still in cache.
    if (k < count) work.run_slice(team, first + (work.pass.upper ? count - 1 - k : k), item - k * columns);
  }
};

/// One team takes the pass's colours in turn.
template <int Block>
struct RunSmallColours {
  SliceWork<Block> work;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const int columns = work.pass.columns;
    for (Index k = 0; k < work.pass.colours(); ++k) {
      const Index* const starts = work.view.colour_slices + work.pass.colour(k);
      for (int item = team.rank() / lanes; item < (starts[1] - starts[0]) * columns; item += team.size() / lanes) {
        work.run_slice(team, starts[0] + item / columns, item % columns);
      }
      team.barrier();
    }
  }
};

/// A team for each column of each very long row.
template <int Block>
struct RunTeamRows {
  SliceWork<Block> work;
  Index first;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const int column = team.index() % work.pass.columns;
    const SweepSlice slice = work.slice_at(first + team.index() / work.pass.columns);
    const OneRow<Block> own{slice.first, work.view.row_at[slice.first]};
    typename SliceWork<Block>::Update update(work.view, work.pass, own, column);
    auto sums = work.template sum_steps<false>(slice, team.rank() % lanes, column, update, team.rank() / lanes,
                                               team.size() / lanes);
    gpu::combine_team<large_team<Block>>(team, sums, team.scratch());
    if (team.rank() == 0) work.finish(update, sums, own, column);
  }
};

/// For rows without sums, which need no slices and few registers. They go backwards, to end where the next pass
/// starts.
template <int Block, unsigned Terms>
struct RunRows {
  SliceWork<Block, Terms> work;
  Index last;

  SHEAF_TEAM_INLINE void operator()(Offset item) const {
    const OneRow<Block> own{last - static_cast<Index>(item), work.view.row_at[last - item]};
    SHEAF_UNROLL_BY(1)
    for (int column = 0; column < work.pass.columns; ++column) {
      work.finish(RowUpdate<Block, Terms, OneRow<Block>>(work.view, work.pass, own, column).load_b(), {}, own, column);
    }
  }
};

template <int Block, unsigned Terms>
void run_pass(Device& device, const SweepLayout& layout, const SweepPass& pass) {
  constexpr int threads = large_team<Block>;
  const auto slices_of = [&](Index colour) {
    return layout.colours[colour + 1].first_slice - layout.colours[colour].first_slice;
  };
  const auto run_rows = [&](Index first_colour, Index end_colour) {
    const Index first = layout.colours[first_colour].first_position;
    const Index count = layout.colours[end_colour].first_position - first;
    gpu::for_each(device, "sheaf::sweep::rows", count, RunRows<Block, Terms>{{layout.view, pass}, first + count - 1});
  };
  if (!pass.has_sum) return run_rows(pass.first_colour, pass.end_colour);
  const auto is_plain = [&](Index colour) { return layout.colours[colour].team_rows == 0; };
  // A round of a team's groups takes about as long as a launch. Without an order, one launch serves any colours.
  const auto joins_others = [&](Index colour) {
    return is_plain(colour) && (!pass.is_ordered || Offset{slices_of(colour)} * pass.columns <= threads / lanes);
  };
  for (Index k = 0, end = 0; k < pass.colours(); k = end) {
    end = k + 1;
    while (joins_others(pass.colour(k)) && end < pass.colours() && joins_others(pass.colour(end))) ++end;
    SliceWork<Block> work{layout.view, pass};
    work.pass.first_colour = std::min(pass.colour(k), pass.colour(end - 1));
    work.pass.end_colour = work.pass.first_colour + end - k;
    if (pass.is_ordered && end > k + 1) {
      gpu::launch_teams<threads>(device, "sheaf::sweep::small_colours", {1, threads}, RunSmallColours<Block>{work});
      continue;
    }
    if (end == k + 1 && pass.colour(k) == (pass.upper ? layout.colour_count() - 1 : 0)) {
      run_rows(work.pass.first_colour, work.pass.end_colour);
      continue;
    }
    const SweepColour& colour = layout.colours[work.pass.first_colour];
    const Index count = layout.colours[work.pass.end_colour].first_slice - colour.first_slice - colour.team_rows;
    gpu::launch_teams<small_team, (Block == 1 ? 8 : 2)>(
        device, "sheaf::sweep::execute",
        {divide_up<Offset>(Offset{count} * pass.columns, small_team / lanes), small_team},
        RunSlices<Block, Terms>{{work.view, work.pass}, colour.first_slice, count});
    gpu::launch_teams<threads>(
        device, "sheaf::sweep::long_rows",
        {Offset{colour.team_rows} * pass.columns, threads, sizeof(Scalar) * Block * threads / lanes},
        RunTeamRows<Block>{work, colour.first_slice + count});
  }
}

}  // namespace

void run_passes(Gpu /*tag*/, Device& device, const SweepLayout& layout, std::span<const SweepPass> passes) {
  for (const SweepPass& pass : passes) {
    with_sweep_kernel(layout.view, pass,
                      [&]<int Block, unsigned Terms>() { run_pass<Block, Terms>(device, layout, pass); });
  }
}

void multiply_diagonal(Gpu /*tag*/, Device& device, const SweepLayout& layout, const Scalar* blocks,
                       const SweepPass& pass) {
  const MultiplyDiagonal body(layout, blocks, pass);
  gpu::for_each(device, "sheaf::sweep::diagonal", body.items(), body);
}

}  // namespace sheaf
